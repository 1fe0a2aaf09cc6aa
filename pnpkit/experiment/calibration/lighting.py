"""How bright the calibration images must be made, and on what background, to be like an input."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

import torch
from torch import Tensor

from ..inputs import Input
from ..units import ORDER_ONE, brightest
from .images import Example
from .rehearsal import Solved

SAME_UNITS = 2.0
"""An input may be this many times brighter or dimmer than all the calibration images, and still be in their units."""
DARK_SHARE, LEAST_BACKGROUND = 0.25, 0.01
"""A stack's background is the value above this share of it, and matters from this share of the recorded peak."""


@dataclass(frozen=True)
class Lighting:
    """From the calibration images' units to the input's. Both are powers of 2, so that inputs can share them."""

    factor: float = 1.0
    background: float = 0.0

    def of(self, truth: Tensor) -> Tensor:
        return self.factor * truth + self.background

    def inferred(self) -> Iterator[str]:
        if self.factor != 1:
            yield f"The calibration images were multiplied by {self.factor:g}, to be as bright as the input."
        if self.background:
            yield f"The calibration images were put on a background of {self.background:g}, as the input has one."


def for_pictures(entry: Input, solved: Solved, examples: list[Example], are_counts: bool) -> Lighting:
    if entry.truth is None and are_counts:  # a result keeps the photons, but not the peak
        own = solved.scale * float(solved.images.abs().mean())
        return Lighting(_factor(own, [float(example.truth.abs().mean()) for example in examples]))
    theirs = [_white_of(example.entry.white, example.truth) for example in examples]
    return Lighting(_factor(_white_of_input(entry, solved), theirs))


def for_recorded_stacks(
    recorded: Tensor, solved: Solved, examples: list[Example], record: Callable[[Tensor], Tensor]
) -> Lighting:
    """They are compared as the microscope records them, since a deconvolution falls far short of a bead's peak."""
    recordings = (torch.cat([record(stack) for stack in example.truth]) for example in examples)
    peak, *peaks = (brightest(y - _dark(y)) for y in itertools.chain([recorded], recordings))
    dark, darks = solved.scale * _dark(solved.images), [_dark(example.truth) for example in examples]
    factor = _factor(peak, peaks)
    if dark <= max(SAME_UNITS * factor * max(darks), LEAST_BACKGROUND * peak):
        return Lighting(factor)
    return Lighting(factor, power_of_two(dark - factor * median(darks)))


def _white_of_input(entry: Input, solved: Solved) -> float:
    if entry.truth is not None:
        return _white_of(entry.white, entry.truth)
    return _white_of(entry.white if entry.is_picture else None, solved.scale * solved.images)


def power_of_two(value: float) -> float:
    return 2.0 ** round(math.log2(value))


def _dark(stacks: Tensor) -> float:
    values = stacks.real.flatten()
    return max(0.0, float(values.kthvalue(math.ceil(DARK_SHARE * len(values))).values))


def _factor(own: float, theirs: list[float]) -> float:
    if min(theirs) / SAME_UNITS <= own <= max(theirs) * SAME_UNITS or not (own and median(theirs)):
        return 1.0
    return power_of_two(own / median(theirs))


def _white_of(stated: float | None, images: Tensor) -> float:
    if stated:
        return stated
    peak = brightest(images) or 1.0
    return 1.0 if ORDER_ONE[0] <= peak <= ORDER_ONE[1] else peak
