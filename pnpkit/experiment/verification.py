"""Running a spec's checks on its data."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial

import torch

from ..core.errors import InputError, times
from ..spec.model import Spec
from ..verify.conclusions import report_of
from ..verify.coverage import Coverage
from ..verify.report import CheckResult, Report
from ..verify.runner import checking, run_check
from ..verify.study import Part, Study
from ..verify.theory.splits import BoundedResult, Calibrated
from ..verify.verdicts import NotApplicable
from .calibration.bounds import ErrorBounds
from .experiment import Experiment
from .groups import Group
from .reconstruction import solved_with

STUDY_PIXELS = 1 << 24
"""Images that share an operator and a prior share a study, up to this size."""


class Verification:
    def __init__(self, spec: Spec, device: str | torch.device = "auto") -> None:
        self.spec, self.configs = spec, spec.check_configs()
        with checking(spec.seed):
            self.experiment = experiment = Experiment(spec, device)
            self._pictures = [
                image / experiment.scale(entry)
                for entry in experiment.inputs
                if entry.truth is not None
                for image in entry.truth
            ]
            self._calibrated = None
            if spec.calibration:
                run = Experiment(spec, device)  # one of its own, since a run frees what the studies must keep
                self._calibrated = Calibrated(partial(_with_bounds, run, ErrorBounds(run)), spec.seed, spec.budget)
                experiment.reader.hashes |= run.reader.hashes
            counts = Counter(part.input.name for group in experiment.groups for part in group.slices)
            sources = []
            for group in _hardest_first(experiment.groups):
                parts = [
                    Part(part.input.name, part.index, counts[part.input.name] > 1, experiment.scale(part.input))
                    for part in group.slices
                ]
                sources.append((parts, partial(self._study, group, parts)))
            self.coverage = Coverage(sources)

    def run_one(self, index: int) -> CheckResult:
        with self.spec.blame(*(("checks", index) if self.spec.checks else ("prior",))):
            return run_check(self.configs[index], self.coverage)

    def run(self, progress: Callable[[str, float], None] | None = None) -> Report:
        results, stages, tell = [], len(self.configs) + 1, progress or (lambda what, share: None)
        for index, config in enumerate(self.configs):
            tell(config.type, index / stages)
            results.append(self.run_one(index))
        tell("guarantees", 1 - 1 / stages)
        return report_of(results, self.coverage, self.experiment.provenance())

    def study_of(self, shape: tuple[int, ...], first_image: tuple[str, int] | None) -> Study:
        """The problem that a witness was found in or, where its inputs have been renamed, the first of that size."""
        is_here = any(part.key == first_image for part in self.coverage.parts)
        with checking(self.spec.seed):
            for study in self.coverage:
                if study.shape == shape and (not is_here or any(part.key == first_image for part in study.parts)):
                    return study
        raise InputError(f"the witness is for {times(shape)} images, and this spec has none; use its own spec")

    def _study(self, group: Group, parts: list[Part], first: int, share: float) -> Study:
        spec, held = self.spec, slice(first, first + max(1, STUDY_PIXELS // math.prod(group.context.shape)))
        return Study(
            partial(self.experiment.setup, group, group.slices[held]),
            parts[held],
            self._pictures,
            group.context.array,
            spec.registry,
            seed=spec.seed,
            budget=spec.budget,
            share=share,
            named=spec.checks is not None,
            calibrated=self._calibrated,
        )


def _with_bounds(experiment: Experiment, bounds: ErrorBounds) -> list[BoundedResult]:
    try:
        items = list(solved_with(experiment, bounds, None))
    except InputError as error:  # such as a wrong adjoint, which the other checks are there to explain
        raise NotApplicable(f"pnpkit run refuses this spec: {error}") from error
    return [BoundedResult(item.name, item.image, item.truth, item.error_map, item.bound, item.scale) for item in items]


def _hardest_first(groups: list[Group]) -> list[Group]:
    """The first problem gets the longest searches. That is the largest, and of a volume the middle slice."""
    by_shape: dict[tuple[int, ...], list[Group]] = {}
    for group in sorted(groups, key=lambda group: -math.prod(group.context.shape)):
        by_shape.setdefault(group.context.shape, []).append(group)
    middles = [alike.pop(len(alike) // 2) for alike in by_shape.values()]
    return middles + [group for alike in by_shape.values() for group in alike]
