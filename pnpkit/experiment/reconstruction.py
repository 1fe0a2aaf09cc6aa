"""Solving an experiment, input by input."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

import torch
from torch import Tensor

from ..core.conformal import Bound
from ..solvers.stops import Stop
from . import metrics
from .calibration.bounds import ErrorBounds
from .calibration.rehearsal import Solved
from .experiment import Experiment
from .inputs import Input
from .slices import Progress, SolvedSlice, Work, solved_slices
from .units import Units
from .volumes import joined, stacked, whole_volumes


@dataclass(frozen=True)
class Reconstruction:
    """One input's result, channel first and in the user's units. A volume reports its worst slice."""

    name: str
    """The stem of the input's file."""
    image: Tensor | None = field(repr=False)
    """The result, on the device that solved it. None after divergence."""
    start: Tensor = field(repr=False)
    """The estimate that the run began with."""
    truth: Tensor | None = field(repr=False)
    """The true image. For real measurements it is None, and so are the scores."""
    measured: Tensor | None = field(repr=False)
    """The measurements, where they were given and are not complex."""
    stop: Stop
    """Why the run ended: `converged`, `completed`, `max_iter`, `stalled` or `diverged`."""
    reason: str
    """The same in words, with a remedy after a stall or a divergence."""
    iterations: int
    """How many iterations the solver took, with the warm-up."""
    prior_calls: int
    """How often the denoiser was called."""
    residual: float
    """The change that one more iteration would make, relative to the image."""
    seconds: float
    """The time to build the components and to solve."""
    scale: float
    """The image value that the prior saw as 1."""
    white: float = field(repr=False)
    """The top of the range that PSNR, SSIM and pictures refer to, if the truth lies in it."""
    history: list[float] = field(repr=False)
    """The residual at each iteration."""
    blocks: Mapping[str, Tensor] = field(repr=False)
    """What a blind problem estimated beside the image, by name. Empty after divergence."""
    true_blocks: Mapping[str, Tensor] = field(repr=False)
    misfit: float | None = None
    """The RMS of Ax - y over the noise level: near 1 or below for a result that explains its data."""
    warnings: list[str] = field(default_factory=list)
    """Reasons to doubt the result, as sentences."""
    inferred: list[str] = field(default_factory=list)
    """What neither the file nor the spec stated, as sentences."""
    objective: list[float] | None = field(default=None, repr=False)
    """For `descent`: F at each iteration after the warm-up, in the units that the prior sees. A volume has the sum."""
    precision: str = "float32"
    """The lowest precision that any iteration used. The residual is always found in the spec's own."""

    bound: Bound | None = field(default=None, repr=False)
    """What lies behind `error_bound` and `error_map`, where the spec has a calibration."""

    @property
    def error_bound(self) -> float | None:
        """The calibrated bound on the RMS of `image` minus the truth."""
        return None if self.bound is None else self.bound.rms

    @property
    def error_map(self) -> Tensor | None:
        """The calibrated half-width at each pixel of `image`."""
        if self.bound is None:
            return None
        widths = self.bound.half_widths
        return whole_volumes(widths, len(self.start)) if widths.ndim > 4 else stacked(list(widths))

    @cached_property
    def psnr(self) -> float | None:
        """The peak signal-to-noise ratio against the truth, in dB."""
        return self._score(metrics.psnr, self.image)

    @cached_property
    def ssim(self) -> float | None:
        """The structural similarity to the truth. None for an image under 11 pixels a side."""
        return self._score(metrics.ssim, self.image)

    @cached_property
    def rmse(self) -> float | None:
        """The relative error |image - truth| / |truth|."""
        return self._score(metrics.rmse, self.image)

    def block_rmse(self, name: str) -> float | None:
        """The relative error of a further block, if the blind problem was simulated."""
        if name not in self.true_blocks:
            return None
        return metrics.rmse(self.blocks[name].cpu().numpy(), self.true_blocks[name].cpu().numpy())

    @cached_property
    def start_psnr(self) -> float | None:
        """The PSNR of `start`."""
        return self._score(metrics.psnr, self.start)

    def _score(self, metric: Callable[..., float | None], image: Tensor | None) -> float | None:
        if image is None or self.truth is None:
            return None
        return metric(image.cpu().numpy() / self.white, self.truth.cpu().numpy() / self.white)


def reconstruct(experiment: Experiment, progress: Progress | None = None) -> Iterator[Reconstruction]:
    """Each input's result, as soon as its last slice is done. A faulty calibration is refused at once."""
    return solved_with(experiment, ErrorBounds(experiment) if experiment.spec.calibration else None, progress)


def solved_with(
    experiment: Experiment, bounds: ErrorBounds | None, progress: Progress | None
) -> Iterator[Reconstruction]:
    expected = Counter(part.input.name for group in experiment.groups for part in group.slices)
    solved: dict[str, list[SolvedSlice]] = {}
    work = Work(experiment, progress)
    for part, result in solved_slices(experiment, work):
        name = part.input.name
        solved.setdefault(name, []).append(result)
        if len(solved[name]) == expected[name]:
            slices = sorted(solved.pop(name), key=lambda part: part.index)
            item = _assemble(part.input, slices, experiment.units(part.input))
            yield _with_bound(item, part.input, slices, bounds, work.tell) if bounds else item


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


def _with_bound(
    item: Reconstruction, entry: Input, slices: list[SolvedSlice], bounds: ErrorBounds, progress: Callable[[str], None]
) -> Reconstruction:
    if item.image is None:
        return item
    solved = Solved(torch.stack([part.image for part in slices]), item.scale, [part.noise for part in slices])
    found = bounds.of(entry, solved, all(part.explains_data for part in slices), progress)
    warnings, inferred = item.warnings + found.warnings, item.inferred + found.inferred
    return replace(item, bound=found.bound, warnings=warnings, inferred=inferred)


def _as_slices(entry: Input) -> Tensor | None:
    if entry.measured is None or not entry.is_volume:
        return entry.measured
    return joined(entry, list(entry.measured)).transpose(0, 1).squeeze(1)


def _assemble(entry: Input, slices: list[SolvedSlice], units: Units) -> Reconstruction:
    scale = units.scale
    solutions = [part.solution for part in slices]
    worst = max(solutions, key=lambda solution: (get_args(Stop).index(solution.stop), solution.residual))
    image = scale * joined(entry, [part.image for part in slices])
    further = [] if worst.stop == "diverged" else slices[0].further
    return Reconstruction(
        name=entry.name,
        image=None if worst.stop == "diverged" else image,
        start=scale * joined(entry, [part.start for part in slices]),
        truth=None if entry.truth is None else joined(entry, list(entry.truth)),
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
        measured=None if entry.measured is None or entry.measured.is_complex() else _as_slices(entry),
        history=worst.history,
        precision=min(part.precision for part in slices),  # the names sort as the precisions do
        objective=_total([solution.objective for solution in solutions]),
        blocks={name: stacked([solution.state[name][0] for solution in solutions]) for name in further},
        true_blocks={name: stacked([part.true_blocks[name][0] for part in slices]) for name in slices[0].true_blocks},
    )
