"""Running a spec's checks on its data."""

from collections.abc import Callable
from dataclasses import replace

import torch

from ..core.errors import InputError, one_line, times
from ..spec.model import Spec
from ..verify.guarantees import NOT_SHOWN, convergence, guarantees, none_apply
from ..verify.report import CheckResult, Report
from ..verify.runner import checking, run_check
from ..verify.study import Study
from .experiment import Experiment
from .groups import Group

MAX_SIZES, MAX_IMAGES = 8, 4


class Verification:
    def __init__(self, spec: Spec, device: str | torch.device = "auto") -> None:
        self.spec, self.configs = spec, spec.check_configs()
        with checking(spec.seed):
            self.experiment = Experiment(spec, device)
            by_shape: dict[tuple[int, ...], list[Group]] = {}
            for group in self.experiment.groups:
                by_shape.setdefault(group.context.shape, []).append(group)
            ranked = sorted(by_shape.values(), key=lambda groups: -sum(len(group.slices) for group in groups))
            self._sizes = len(ranked)
            # Where each slice has its own operator, the middle one is least likely to be empty.
            self.studies = [self._study(groups[len(groups) // 2]) for groups in ranked[:MAX_SIZES]]

    def run_one(self, index: int) -> CheckResult:
        with self.spec.blame(*(("checks", index) if self.spec.checks else ("prior",))):
            return run_check(self.configs[index], self.studies)

    def run(self, progress: Callable[[str, float], None] | None = None) -> Report:
        results, verdicts = [], dict[str, set[str]]()
        for index, config in enumerate(self.configs):
            if progress:
                progress(config.type, index / len(self.configs))
            results.append(self.run_one(index))
            verdicts.setdefault(config.type.rpartition(":")[2], set()).add(results[-1].verdict)
        try:
            with checking(self.spec.seed):
                answers = guarantees(self.studies[0], verdicts)
                conclusion = convergence(self.studies[0], answers)
        except Exception as error:  # the checks that need the same component have reported it already
            answers = none_apply(f"its premises could not be evaluated ({one_line(error)})")
            conclusion = NOT_SHOWN
        if self.spec.solver.acceleration == "nesterov":
            conclusion += " Nothing is shown for this spec's Nesterov momentum, which has no safeguard."
        if len(self.experiment.groups) > 1:
            where = self.studies[0].domain if self._sizes > 1 else "the middle slice"
            answers = [replace(a, summary=f"for {where}, {a.summary}") if a.applies else a for a in answers]
            conclusion = f"For {where}: {conclusion}"
        return Report(results, answers, conclusion, self._scope(), self.experiment.provenance())

    def study_of(self, shape: tuple[int, ...]) -> Study:
        for study in self.studies:
            if study.shape == shape:
                return study
        raise InputError(f"the witness is for {times(shape)} images, and this spec has none; use its own spec")

    def _study(self, group: Group) -> Study:
        experiment, spec = self.experiment, self.spec
        pictures = [
            image / experiment.scale(entry)
            for entry in experiment.inputs
            if entry.truth is not None
            for image in entry.truth
        ]
        return Study(
            lambda dtype: experiment.setup(group, group.slices[:MAX_IMAGES], dtype),
            pictures,
            group.context.array,
            seed=spec.seed,
            budget=spec.budget,
            named=spec.checks is not None,
        )

    def _scope(self) -> str:
        study, groups = self.studies[0], self.experiment.groups
        count = sum(len(group.slices) for group in groups)
        scope = f"Checked on {study.domain}."
        if count > 1:
            scope += f" Statements about runs and the truth concern at most {len(study.working.start['x'])} of {count}."
        if self._sizes > 1:
            scope += f" The operator and the step were checked at {len(self.studies)} of {self._sizes} sizes."
        if len(groups) > self._sizes:
            scope += " Slices have operators of their own, and the middle one was checked."
        if study.working.truth is None:
            scope += " With no ground truth, probes come from the starts, and no distance to the truth was checked."
        return scope
