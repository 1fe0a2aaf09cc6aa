"""A spec brought to life: its inputs, their units, and the problem of any of their slices."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..accel.precision import full_precision
from ..core.errors import InputError, times
from ..core.setup import Setup
from ..defaults.constants import FITTED, Constants
from ..io.reader import Reader
from ..spec.model import Spec
from .building import Builder
from .colours import with_colours
from .context import choose_device
from .groups import Group, Slice, grouped
from .inputs import Input, read_inputs
from .measuring import measurements
from .provenance import versions
from .starting import with_given_start
from .survey import Survey
from .units import Units, brightest, units_of
from .volumes import with_volumes


class Experiment:
    def __init__(self, spec: Spec, device: str | torch.device = "auto", constants: Constants = FITTED) -> None:
        self.spec, self.reader, self.constants = spec, Reader(), constants
        given = [source.values for source in spec.data.images or spec.data.measurements or []]
        devices = [values.device for values in given if isinstance(values, Tensor)]
        self.device = devices[0] if devices and device == "auto" else choose_device(device)
        self.inputs = [
            with_colours(one, spec) for one in with_volumes(read_inputs(spec, self.reader), spec, self.reader)
        ]
        for file in spec.registry.files:
            self.reader.record(file)
        self.groups = grouped(spec, self.inputs, self.reader, self.device)
        self._builder = Builder(spec)
        self._units: dict[str, Units] = {}
        self._surveys: dict[Hashable, Survey] = {}

    @full_precision()
    @torch.no_grad()
    def setup(self, group: Group, slices: list[Slice], dtype: torch.dtype | None = None) -> Setup:
        """The problem of these slices, in the units that the prior sees.

        It holds only the first of them if the prior or the operator is fitted to each image.
        """
        with group.building.running():
            dtype, slices = dtype or group.context.dtype, slices[:1] if self._builder.one_at_a_time else slices
            ys, truths = zip(*(measurements(group, p, self.units(p.input), dtype) for p in slices), strict=True)
            setup = self._builder.setup(group, torch.cat(ys), dtype, self.survey(slices[0]))
            slices = slices[: len(setup.problem.y)]
            if (shape := setup.problem.operator.image(setup.start["x"]).shape[1:]) != group.context.shape:
                with self.spec.blame("operator"):
                    raise InputError(f"A_adjoint gives {times(shape)} for {times(group.context.shape)} images")
            setup = with_given_start(setup, group, slices, [self.scale(part.input) for part in slices])
            truth = None if truths[0] is None else torch.cat(truths[: len(slices)])
            return replace(setup, truth=truth, operator_truth=group.true_blocks)

    def units(self, entry: Input) -> Units:
        if entry.name not in self._units:
            self._units[entry.name] = units_of(self.spec, entry, lambda: self._peak_of_start(entry))
        return self._units[entry.name]

    def scale(self, entry: Input) -> float:
        """The value, in the user's units, that the prior sees as 1."""
        return self.units(entry).scale

    def survey(self, part: Slice) -> Survey:
        if part.key not in self._surveys:
            self._surveys[part.key] = Survey(self.spec, part.input, self.scale(part.input), self.constants)
        return self._surveys[part.key]

    def release(self, part: Slice) -> None:
        """Free what was found out about a slice that is done."""
        self._surveys.pop(part.key, None)

    def provenance(self) -> dict[str, Any]:
        """What it takes to repeat this experiment."""
        return {
            "spec": self.spec.resolved(),
            "seed": self.spec.seed,
            "versions": versions(self.spec.registry),
            "device": str(self.device),
            "inputs": dict(self.reader.hashes),
        }

    @full_precision()
    @torch.no_grad()
    def _peak_of_start(self, entry: Input) -> float:
        assert entry.measured is not None
        largest, peaks = float(entry.measured.abs().max()), []
        for group in self.groups:
            for part in (part for part in group.slices if part.input is entry):
                with group.building.running():
                    y, _ = measurements(group, part, Units(largest, entry.white or 1.0), entry.dtype)
                    peaks.append(brightest(self._builder.rough_start(group, y, Survey(self.spec, entry, largest))))
        return largest * max(peaks)
