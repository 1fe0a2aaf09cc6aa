"""Measuring and reconstructing a known image in just the way that an input was."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...core.conformal import Prediction, Trial
from ...core.pictures import shaped
from ...core.setup import Setup
from ...core.tensors import mirrored, noise_like
from ...defaults.constants import Constants
from ...solvers.answer import as_result, final_blocks
from ...solvers.driver import run
from ...spec.model import Spec
from ..building import Builder
from ..groups import Group
from ..inputs import Input
from ..measuring import seed_of, with_noise
from ..survey import Survey
from ..timing import Stopwatch
from ..units import brightest, units_of
from .predictor import predicted, unseen, warped


@dataclass(frozen=True)
class Solved:
    """The slices of one input after their solve."""

    images: Tensor
    """(slice, channel, *sides), in the prior's units."""
    scale: float
    noises: Sequence[float]
    """For each slice, the Gaussian noise that a simulation of it adds, in the prior's units."""


class Rehearsal:
    """Methods take the input that an image stands in for, and the group of each of its slices."""

    def __init__(self, spec: Spec, constants: Constants) -> None:
        self._spec, self._constants, self._builder = spec, constants, Builder(spec)
        self._groups: dict[int, Group] = {}

    def prediction(self, entry: Input, groups: Sequence[Group], first: Solved) -> Prediction | None:
        """One more solve. None if that diverges."""
        targets = warped(first.images)
        if self._spec.fidelity.simulated_count:
            targets = targets.clamp_min(0)  # there is no negative light
        parts = zip(groups, targets, first.noises, strict=True)
        ys = [self._measured(entry, group, target, first.scale, noise) for group, target, noise in parts]
        if (second := self._solved(entry, groups, ys, first.scale)) is None:
            return None
        is_unseen = torch.cat([unseen(group.operator(), group.black()) for group in groups])
        return predicted(first.images, targets, second.images - targets, is_unseen, first.scale)

    def trial(self, entry: Input, groups: Sequence[Group], truth: Tensor, noise: float) -> Trial:
        """`truth` and `noise` are in the input's units."""
        truth, unit = truth.to(groups[0].context.device), float(truth.abs().max()) or 1.0
        if entry.truth is not None:
            entry = replace(entry, truth=truth)
            scale = units_of(self._spec, entry, lambda: unit).scale
            parts = zip(groups, truth / scale, strict=True)
            ys = [self._measured(entry, group, image, scale, noise / scale) for group, image in parts]
        else:
            parts = zip(groups, truth / unit, strict=True)
            ys = [self._measured(entry, group, image, unit, noise / unit) for group, image in parts]
            scale = self._scale_of_measurements(entry, groups, ys, unit)
            ys = [y * (unit / scale) for y in ys]
        first = self._solved(entry, groups, ys, scale)
        if first is None or (prediction := self.prediction(entry, groups, first)) is None:
            return Trial.diverged()
        return Trial.of(scale * first.images - truth, prediction)

    def probe(self, entry: Input, group: Group) -> list[Tensor]:
        """What the operator, and one step of the whole method, make of a fixed picture."""
        like = group.operator().image(group.black()).real
        picture = shaped(noise_like(like, seed=0), 0.5, knee=1 / 16)
        picture = (0.5 + picture / (2 * picture.abs().max()))[0]
        entry = entry if entry.truth is None else replace(entry, truth=picture[None])
        setup, _ = self._setup(entry, group, self._measured(entry, group, picture, 1.0, 0.02), 1.0)
        state = setup.solver.step(setup.problem, setup.solver.init(setup.problem, setup.start))
        return [self.clean(group, picture), state["x"]]

    def clean(self, group: Group, image: Tensor) -> Tensor:
        """Ax. Where the operator sees beyond the border, the image is mirrored there."""
        like = group.black()
        x = image[None].to(like)
        for axis in range(2, x.ndim):
            index = torch.arange(like.shape[axis], device=x.device) - (like.shape[axis] - x.shape[axis]) // 2
            x = x.index_select(axis, mirrored(index, x.shape[axis]))
        return group.measure(x)

    def _measured(self, entry: Input, group: Group, image: Tensor, scale: float, noise: float) -> Tensor:
        count = Survey(self._spec, entry, scale).count
        seed = seed_of(image, self._spec.seed)
        return with_noise(group, self.clean(group, image), noise, seed, count)

    def _scale_of_measurements(self, entry: Input, groups: Sequence[Group], ys: list[Tensor], unit: float) -> float:
        def peak_of_start() -> float:
            survey, pairs = Survey(self._spec, entry, unit), zip(groups, ys, strict=True)
            return unit * max(brightest(self._builder.rough_start(self._own(group), y, survey)) for group, y in pairs)

        return units_of(self._spec, replace(entry, measured=unit * torch.cat(ys)), peak_of_start).scale

    def _solved(self, entry: Input, groups: Sequence[Group], ys: list[Tensor], scale: float) -> Solved | None:
        images, noises = [], []
        for group, y in zip(groups, ys, strict=True):
            setup, survey = self._setup(entry, group, y, scale)
            (solution,) = run(setup)
            images.append(as_result(setup, final_blocks(setup, solution)["x"]))
            if solution.stop == "diverged" or not math.isfinite(images[-1].abs().square().max()):
                return None
            noises.append(survey.added_noise(setup.problem.fidelity))
        return Solved(torch.cat(images), scale, noises)

    def _setup(self, entry: Input, group: Group, y: Tensor, scale: float) -> tuple[Setup, Survey]:
        uncompressed = replace(entry, original=replace(entry.original, coding_error=0.0))  # as a simulation is
        survey = Survey(self._spec, uncompressed, scale, self._constants)
        return self._builder.setup(self._own(group), y, group.context.dtype, survey), survey

    def _own(self, group: Group) -> Group:
        """With the same operator, but what is said or timed here belongs to no input."""
        if id(group) not in self._groups:
            context = replace(group.context, inferred=[], warnings=[])
            self._groups[id(group)] = replace(group, context=context, building=Stopwatch(context.reader))
        return self._groups[id(group)]
