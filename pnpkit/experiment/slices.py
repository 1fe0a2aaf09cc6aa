"""Solving an experiment's slices, as many at a time as may share a batch."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from ..core.fidelity import Blocks
from ..core.setup import Setup
from ..solvers.answer import as_result, final_blocks
from ..solvers.driver import Solution, run
from .batches import as_one, batch_key
from .experiment import Experiment
from .groups import Group, Slice
from .misfit import misfit
from .sanity import require_true_adjoint

Progress = Callable[[str, float], None]
"""Told what is being worked on, and the share of all the work that is done."""

BATCH_PIXELS = {"cpu": 1 << 16, "cuda": 1 << 22}


@dataclass(frozen=True)
class SolvedSlice:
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
    noise: float
    explains_data: bool


@dataclass(frozen=True)
class _Job:
    """Slices of one group, and their setup."""

    group: Group
    slices: list[Slice]
    setup: Setup

    @property
    def pixels(self) -> int:
        return _pixels(self.group) * len(self.slices)


class Work:
    """Counts it in pixels, so that a large picture weighs as much as it takes."""

    def __init__(self, experiment: Experiment, progress: Progress | None) -> None:
        self.progress, self.done = progress, 0
        self.total = sum(_pixels(group) * len(group.slices) for group in experiment.groups)

    def tell(self, what: str, further: float = 0.0) -> None:
        if self.progress:
            self.progress(what, (self.done + further) / self.total)

    def during(self, jobs: Sequence[_Job], share: float, running: int) -> None:
        count = sum(len(job.slices) for job in jobs)
        self.tell(jobs[0].slices[0].input.name, _pixels(jobs[0].group) * (count - running * (1 - share)))


def solved_slices(experiment: Experiment, work: Work) -> Iterator[tuple[Slice, SolvedSlice]]:
    for jobs in _batches(experiment):
        work.tell(jobs[0].slices[0].input.name)
        results = _solve(experiment, jobs, partial(work.during, jobs) if work.progress else None)
        work.done += sum(job.pixels for job in jobs)
        jobs.clear()  # the setups of a large picture take the memory that writing it needs
        for part, result in results:
            experiment.release(part)
            yield part, result


def _pixels(group: Group) -> int:
    return math.prod(group.context.shape)


def _batches(experiment: Experiment) -> Iterator[list[_Job]]:
    """Slices with setups of their own wait for others of their kind, until there are enough for one batch."""
    most, waiting = BATCH_PIXELS[experiment.device.type], dict[Hashable, list[_Job]]()
    for group in experiment.groups:
        first, size = 0, max(1, most // _pixels(group))
        while first < len(group.slices):
            job = _next_job(experiment, group, group.slices[first : first + size])
            first += len(job.slices)
            waiting.setdefault(batch_key(job.setup), []).append(job)
            del job
            if sum(one.pixels for jobs in waiting.values() for one in jobs) + _pixels(group) > most:
                yield from waiting.values()
                waiting = {}
            elif isinstance(key := next(reversed(waiting)), int):  # it can join no other
                yield waiting.pop(key)
    yield from waiting.values()


def _next_job(experiment: Experiment, group: Group, slices: list[Slice]) -> _Job:
    setup = experiment.setup(group, slices)
    if slices[0] is group.slices[0]:
        with experiment.spec.blame("operator"), group.building.running():
            require_true_adjoint(setup)
    return _Job(group, slices[: len(setup.problem.y)], setup)


def _solve(
    experiment: Experiment, jobs: list[_Job], progress: Callable[[float, int], None] | None
) -> list[tuple[Slice, SolvedSlice]]:
    began = time.perf_counter() - sum(job.group.building.take() for job in jobs)
    solutions = run(as_one([job.setup for job in jobs]), progress)
    pace = (time.perf_counter() - began) / sum(len(solution.history) for solution in solutions)
    rows = [(job, row) for job in jobs for row in range(len(job.slices))]
    return [
        (job.slices[row], _finished(experiment, job, row, solution, pace * len(solution.history)))
        for (job, row), solution in zip(rows, solutions, strict=True)
    ]


def _finished(experiment: Experiment, job: _Job, row: int, solution: Solution, seconds: float) -> SolvedSlice:
    setup, part, context = job.setup, job.slices[row], job.group.context
    fidelity, survey = setup.problem.select(slice(row, row + 1)).fidelity, experiment.survey(part)
    blocks, fit, warning = final_blocks(setup, solution, row), None, None
    if solution.stop != "diverged":
        fit, warning = misfit(fidelity, blocks, survey)
    return SolvedSlice(
        part.index,
        as_result(setup, setup.start["x"][row : row + 1])[0],
        solution,
        as_result(setup, blocks["x"])[0],
        [name for name in setup.start if name != "x"],
        setup.operator_truth or {},
        seconds,
        fit,
        [*context.warnings, *survey.warnings, *filter(None, [warning])],
        [*context.inferred, *survey.inferred],
        "bfloat16" if solution.in_bfloat16 else str(setup.start["x"].real.dtype).removeprefix("torch."),
        0.0 if fit is None else survey.added_noise(fidelity),
        warning is None,
    )
