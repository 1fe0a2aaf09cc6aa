"""Solving an experiment, input by input."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import get_args

import torch
from torch import Tensor

from ..core.fidelity import Blocks
from ..core.setup import Setup
from ..plugins.priors.levelled import is_rough
from ..solvers.driver import Solution, Stop, run
from . import metrics
from .experiment import Experiment
from .groups import Group, Slice
from .inputs import Input
from .misfit import misfit
from .sanity import require_true_adjoint
from .units import Units

Progress = Callable[[str, float], None]
"""Told what is being worked on, and the share of all the work that is done."""

BATCH_PIXELS = {"cpu": 1 << 16, "cuda": 1 << 22}


@dataclass(frozen=True)
class Reconstruction:
    """One input's result, channel first and in the user's units. A volume reports its worst slice."""

    name: str
    image: Tensor | None = field(repr=False)
    """None after divergence."""
    start: Tensor = field(repr=False)
    truth: Tensor | None = field(repr=False)
    measured: Tensor | None = field(repr=False)
    """The measurements, where they came from a file and are real."""
    stop: Stop
    reason: str
    iterations: int
    prior_calls: int
    residual: float
    seconds: float
    scale: float
    white: float = field(repr=False)
    """The top of the range that PSNR, SSIM and pictures refer to, if the truth lies in it."""
    history: list[float] = field(repr=False)
    blocks: Mapping[str, Tensor] = field(repr=False)
    """What a blind problem estimated beside the image, by name. Empty after divergence."""
    true_blocks: Mapping[str, Tensor] = field(repr=False)
    misfit: float | None = None
    """The RMS of Ax - y over the noise level: near 1 or below for a result that explains its data."""
    warnings: list[str] = field(default_factory=list)
    inferred: list[str] = field(default_factory=list)
    """What neither the file nor the spec stated, as sentences."""
    objective: list[float] | None = field(default=None, repr=False)
    """For `descent`: F at each iteration after the warm-up, in the units that the prior sees. A volume has the sum."""
    precision: str = "float32"
    """The lowest that any iteration used. The residual is always found in the spec's own."""

    @cached_property
    def psnr(self) -> float | None:
        return self._score(metrics.psnr, self.image)

    @cached_property
    def ssim(self) -> float | None:
        return self._score(metrics.ssim, self.image)

    @cached_property
    def rmse(self) -> float | None:
        return self._score(metrics.rmse, self.image)

    def block_rmse(self, name: str) -> float | None:
        if name not in self.true_blocks:
            return None
        return metrics.rmse(self.blocks[name].cpu().numpy(), self.true_blocks[name].cpu().numpy())

    @cached_property
    def start_psnr(self) -> float | None:
        return self._score(metrics.psnr, self.start)

    def _score(self, metric: Callable[..., float | None], image: Tensor | None) -> float | None:
        if image is None or self.truth is None:
            return None
        return metric(image.cpu().numpy() / self.white, self.truth.cpu().numpy() / self.white)


@dataclass(frozen=True)
class _SolvedSlice:
    index: int
    start: Tensor
    solution: Solution
    image: Tensor
    further: list[str]
    true_blocks: Blocks
    seconds: float
    misfit: float | None
    warnings: list[str]
    inferred: list[str]
    precision: str


def reconstruct(experiment: Experiment, progress: Progress | None = None) -> Iterator[Reconstruction]:
    """Each input's result, as soon as its last slice is done."""
    expected = Counter(part.input.name for group in experiment.groups for part in group.slices)
    solved: dict[str, list[_SolvedSlice]] = {}
    done = 0

    def report(batch: list[Slice], elapsed: float, running: int) -> None:
        if progress:
            share = done + len(batch) - running * (1 - elapsed)
            progress(batch[0].input.name, share / expected.total())

    for group in experiment.groups:
        size = max(1, BATCH_PIXELS[experiment.device.type] // math.prod(group.context.shape))
        first = 0
        while first < len(group.slices):
            setup = experiment.setup(group, group.slices[first : first + size])
            batch = group.slices[first : (first := first + len(setup.problem.y))]
            results = _solve(experiment, group, batch, setup, partial(report, batch))
            for part, result in zip(batch, results, strict=True):
                name = part.input.name
                experiment.release(part)
                solved.setdefault(name, []).append(result)
                if len(solved[name]) == expected[name]:
                    yield _assemble(part.input, solved.pop(name), experiment.units(part.input))
            done += len(batch)


def _solve(
    experiment: Experiment, group: Group, batch: list[Slice], setup: Setup, progress: Callable[[float, int], None]
) -> list[_SolvedSlice]:
    began = time.perf_counter() - group.building.take()
    if batch[0] is group.slices[0]:
        with experiment.spec.blame("operator"):
            require_true_adjoint(setup)
    solutions = run(setup, progress)
    seconds = time.perf_counter() - began
    seconds /= sum(len(solution.history) for solution in solutions)
    image, solved = setup.problem.operator.image, []
    for row, (part, solution) in enumerate(zip(batch, solutions, strict=True)):
        fidelity, survey = setup.problem.select(slice(row, row + 1)).fidelity, experiment.survey(part)
        blocks, fit, warning = {name: solution.state[name] for name in setup.start}, None, None
        if solution.stop != "diverged":
            if setup.schedule.is_fixed:
                blocks["x"] = fidelity.finished(blocks["x"].lerp(setup.start["x"][[row]], setup.schedule.start_share))
            fit, warning = misfit(fidelity, blocks, survey)
        start, x = (x + (0 if setup.spikes is None else setup.spikes) for x in (setup.start["x"][[row]], blocks["x"]))
        solved.append(
            _SolvedSlice(
                part.index,
                image(start)[0],
                solution,
                image(x)[0],
                [name for name in setup.start if name != "x"],
                setup.operator_truth or {},
                seconds * len(solution.history),
                fit,
                [*group.context.warnings, *survey.warnings, *filter(None, [warning])],
                [*group.context.inferred, *survey.inferred],
                _precision(setup),
            )
        )
    return solved


def _precision(setup: Setup) -> str:
    if any(map(is_rough, setup.schedule.warm_up.get("x", ()))):
        return "bfloat16"
    return str(setup.start["x"].real.dtype).removeprefix("torch.")


def _gathered(of_input: Sequence[str], of_slices: list[list[str]]) -> list[str]:
    """Each sentence once. Of those that differ between slices only in their numbers, the first stands for all."""
    kinds: dict[str, list[tuple[int, str]]] = {}
    for index, sentences in enumerate(of_slices):
        for sentence in dict.fromkeys(sentences):
            kinds.setdefault(re.sub(r"\d[\d.e+-]*", "", sentence), []).append((index, sentence))
    gathered = list(of_input)
    for found in kinds.values():
        texts, others = dict.fromkeys(text for _, text in found), len({index for index, _ in found}) - 1
        if len(of_slices) == 1 or len(found) == len(of_slices) * len(texts):
            gathered += texts
        else:
            gathered.append(f"Slice {found[0][0]}{f', and {others} more like it' * bool(others)}: {found[0][1]}")
    return gathered


def _total(objectives: list[list[float] | None]) -> list[float] | None:
    """Over the slices, each of which keeps its last value once it has stopped."""
    known = [values for values in objectives if values]
    steps = range(max(map(len, known), default=0))
    return [sum(values[min(k, len(values) - 1)] for values in known) for k in steps] or None


def _assemble(entry: Input, slices: list[_SolvedSlice], units: Units) -> Reconstruction:
    scale = units.scale

    def stacked(images: list[Tensor]) -> Tensor:
        return images[0] if len(images) == 1 else torch.stack(images, dim=1)

    slices = sorted(slices, key=lambda part: part.index)
    solutions = [part.solution for part in slices]
    worst = max(solutions, key=lambda solution: (get_args(Stop).index(solution.stop), solution.residual))
    image = scale * stacked([part.image for part in slices])
    further = [] if worst.stop == "diverged" else slices[0].further
    return Reconstruction(
        name=entry.name,
        image=None if worst.stop == "diverged" else image,
        start=scale * stacked([part.start for part in slices]),
        truth=None if entry.truth is None else stacked(list(entry.truth)),
        stop=worst.stop,
        reason=worst.reason,
        iterations=max(solution.iterations for solution in solutions),
        prior_calls=sum(solution.prior_calls for solution in solutions),
        residual=worst.residual,
        seconds=sum(part.seconds for part in slices),
        scale=scale,
        white=units.white,
        misfit=None if worst.stop == "diverged" else max(part.misfit or 0.0 for part in slices),
        warnings=_gathered(entry.warnings, [part.warnings for part in slices]),
        inferred=_gathered([*entry.inferred, *units.inferred], [part.inferred for part in slices]),
        measured=None if entry.measured is None or entry.measured.is_complex() else entry.measured,
        history=worst.history,
        precision=min(part.precision for part in slices),
        objective=_total([solution.objective for solution in solutions]),
        blocks={name: stacked([solution.state[name][0] for solution in solutions]) for name in further},
        true_blocks={name: stacked([part.true_blocks[name][0] for part in slices]) for name in slices[0].true_blocks},
    )
