"""Each result's error bound, from a calibration that matches its operator, size, units and noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

import torch
from torch import Tensor

from ...accel.precision import full_precision
from ...core import formats
from ...core.conformal import Bound, Calibration, Trial, as_percent, least_images
from ...core.errors import InputError
from ...core.tensors import dot, norm
from ...defaults.conditions import best_offset
from ..experiment import Experiment
from ..fingerprint import Fingerprint
from ..groups import Group, Slice
from ..inputs import Input
from ..measuring import measurements
from .images import CalibrationImages, Selection
from .lighting import Lighting, for_pictures, for_recorded_stacks, power_of_two
from .method import Method, of_behaviour
from .rehearsal import Rehearsal, Solved
from .store import Store
from .training import trained_on

FAINT_NOISE = 1e-3
"""Of what the prior sees as white. An estimate below this counts as no noise."""
LEAST_HOLE = 0.01
UNEXPLAINED = 0.05
"""Of the variation of y: what may be left beyond the noise when a calibration image is the one that was measured."""


@dataclass(frozen=True)
class Bounded:
    bound: Bound | None
    warnings: list[str]
    inferred: list[str]


class ErrorBounds:
    """All that can be refused is refused on construction, before anything is solved."""

    @full_precision()
    @torch.no_grad()
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._spec = experiment, experiment.spec
        assert self._spec.calibration is not None
        self._coverage = self._spec.calibration.coverage
        self._require_a_known_problem()
        self._parts: dict[str, list[tuple[Group, Slice]]] = {entry.name: [] for entry in experiment.inputs}
        for group, part in sorted(((g, p) for g in experiment.groups for p in g.slices), key=lambda gp: gp[1].index):
            self._parts[part.input.name].append((group, part))
        self._images = CalibrationImages(self._spec, experiment.reader)
        self._rehearsal = Rehearsal(self._spec, experiment.constants)
        for entry in experiment.inputs:
            self._images.require_apart(entry, self._selection(entry))
            if entry.truth is None:
                self._require_other_measurements(entry)
        self._store = Store(Method(self._spec, experiment.constants))
        self._behaviours: dict[tuple[int, int | None], list[str]] = {}
        self._calibrations: dict[tuple[str, Selection], Calibration] = {}
        self._training: dict[Selection, list[Input]] = {}

    @full_precision()
    @torch.no_grad()
    def of(self, entry: Input, solved: Solved, explains_data: bool, progress: Callable[[str], None]) -> Bounded:
        selection = self._selection(entry)
        lighting = self._lighting(entry, solved, selection)
        inferred = list(lighting.inferred())
        calibration = self._calibration(entry, selection, lighting, self._noise(solved, inferred), progress)
        inferred += selection.inferred
        if not calibration.gives_bounds:
            failed = sum(math.isinf(trial.error) for trial in calibration.trials)
            why = f"There is no error bound, as the solver diverged on {failed} of the calibration images."
            return Bounded(None, [why], inferred)
        progress(f"{entry.name}, error bound")
        if (prediction := self._rehearsal.prediction(entry, self._groups(entry), solved)) is None:
            return Bounded(None, ["There is no error bound, as the solve that predicts the error diverged."], inferred)
        images = solved.scale * solved.images
        trial = None if entry.truth is None else Trial.of(images - entry.truth.to(images.device), prediction)
        bound = Bound(calibration, prediction, trial, self._doubts(entry, selection, explains_data))
        if entry.truth is None:
            inferred.append("The error bound takes the operator and the kind of noise to be exactly as stated.")
        if len(calibration.trials) < (ample := 2 * least_images(self._coverage) + 1):
            inferred.append(f"With fewer than {ample} calibration images, the error map is much wider than it need be.")
        warnings = [f"The error bound may not cover {as_percent(self._coverage)}, since {why}." for why in bound.doubts]
        return Bounded(bound, [*warnings, *_out_of_range(bound), *_holes(bound), *self._store.warnings], inferred)

    def _require_a_known_problem(self) -> None:
        with self._spec.blame("calibration"):
            if self._spec.operator.is_blind or any(group.operator().is_blind for group in self._experiment.groups):
                raise InputError(
                    "the error of a blind problem depends on the unknown operator, which calibration images do not "
                    "show; remove calibration, or state the operator"
                )
            if self._spec.solver.init is not None:
                raise InputError(
                    "solver.init starts the input from an image of its own, and the calibration images have none "
                    "like it; remove one of the two"
                )

    def _groups(self, entry: Input) -> list[Group]:
        return [group for group, _ in self._parts[entry.name]]

    def _selection(self, entry: Input) -> Selection:
        groups = self._groups(entry)
        return self._images.selection(entry, len(groups), groups[0].operator().complex_images)

    def _require_other_measurements(self, entry: Input) -> None:
        """Real measurements are those of a calibration image if that explains them down to their noise."""
        group, part = self._parts[entry.name][len(self._parts[entry.name]) // 2]
        fidelity = self._experiment.setup(group, [part]).problem.fidelity
        of_ones = group.measure(torch.ones_like(group.black()))
        noise = self._experiment.survey(part).noise(fidelity) * norm(fidelity.operator.measured(_unit_noise(of_ones)))

        def varying(y: Tensor) -> Tensor:
            return y - best_offset(of_ones, y) * of_ones

        y = varying(fidelity.signal)
        limit = min(float(norm(y)) / 2, math.hypot(1.3 * noise, UNEXPLAINED * norm(y)))
        for example in self._selection(entry).examples:
            theirs = varying(self._rehearsal.clean(group, example.truth[len(example.truth) // 2]))
            if dot(y, theirs) > 0 and norm(y - best_offset(theirs, y) * theirs) < limit:
                self._images.refuse_copy(entry, example)

    def _lighting(self, entry: Input, solved: Solved, selection: Selection) -> Lighting:
        if entry.is_volume and entry.truth is None:
            units, parts = self._experiment.units(entry), self._parts[entry.name]
            ys = [measurements(group, part, units, group.context.dtype)[0] for group, part in parts]
            record = partial(self._rehearsal.clean, parts[0][0])
            return for_recorded_stacks(units.scale * torch.cat(ys), solved, selection.examples, record)
        return for_pictures(entry, solved, selection.examples, bool(self._spec.fidelity.simulated_count))

    def _noise(self, solved: Solved, inferred: list[str]) -> float:
        """In the input's units. An estimate is rounded, so that inputs can share it."""
        if self._spec.data.noise is not None or not any(solved.noises):
            return self._spec.data.noise or 0.0
        estimate = median(solved.noises)
        noise = power_of_two(solved.scale * estimate) if estimate > FAINT_NOISE else 0.0
        inferred.append(f"The calibration images were measured with a noise of {noise:.3g}; data.noise states it.")
        return noise

    def _calibration(
        self, entry: Input, selection: Selection, lighting: Lighting, noise: float, progress: Callable[[str], None]
    ) -> Calibration:
        groups = self._groups(entry)
        groups = groups[(len(groups) - selection.depth) // 2 :][: selection.depth]
        for group in groups:
            if (id(group), entry.levels) not in self._behaviours:
                self._behaviours[id(group), entry.levels] = of_behaviour(self._rehearsal.probe(entry, group))
        behaviours, space = [self._behaviours[id(group), entry.levels] for group in groups], groups[0].context.space
        units = (entry.levels, entry.white, entry.extension in formats.MEDICAL, lighting, noise)
        problem = Fingerprint((behaviours, str(space.dtype), space.device.type, units)).digest
        if (problem, selection) not in self._calibrations:
            trials = []
            for number, example in enumerate(selection.examples, start=1):
                if (trial := self._store.read(key := (problem, example.truth))) is None:
                    progress(f"calibration image {number} of {len(selection.examples)}")
                    trial = self._rehearsal.trial(entry, groups, lighting.of(example.truth), noise)
                    self._store.write(key, trial)
                trials.append(trial)
            self._calibrations[problem, selection] = Calibration(trials, self._coverage)
        return self._calibrations[problem, selection]

    def _doubts(self, entry: Input, selection: Selection, explains_data: bool) -> list[str]:
        reasons, count = [], len(selection.examples)
        if selection not in self._training:
            self._training[selection] = trained_on([e.entry for e in selection.examples], self._experiment.reader)
        if seen := self._training[selection]:
            reasons.append(f"the prior was trained on {len(seen)} of the {count} calibration images")
        if selection.depth < (depth := len(self._parts[entry.name])):
            reasons.append(f"too few calibration files have {depth} slices, and single slices stood in for them")
        if entry.truth is None and (estimated := self._spec.operator.estimated_part()):
            reasons.append(f"the bound leaves out the error of {estimated}")
        if entry.truth is None and not explains_data:
            reasons.append("the result does not explain the measurements")
        return reasons


def _unit_noise(y: Tensor) -> Tensor:
    return torch.full_like(y, 1 + 1j if y.is_complex() else 1)


def _holes(bound: Bound) -> list[str]:
    if (share := bound.prediction.unseen) < LEAST_HOLE:
        return []
    return [
        f"Nothing measures {share:.0%} of the pixels. The error map counts all pixels alike, so it may miss most of "
        "those and still keep its promise."
    ]


def _out_of_range(bound: Bound) -> list[str]:
    if bound.is_in_range:
        return []
    low, high = bound.calibration.predictor_range
    return [
        f"The error bound may not hold: the predicted error {bound.prediction.size:.3g} lies outside the calibrated "
        f"range, {low:.3g} to {high:.3g}. Calibrate on more images like this one."
    ]
