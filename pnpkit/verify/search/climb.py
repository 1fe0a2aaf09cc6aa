"""A quick climb to a point where a local prior is steep.

A network that stretches a pair several times over does so within a few pixels. So the climb runs in a small window,
where a step costs a seventh of one on 64x64 pixels, and ends with a few steps on the whole image.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...core.tensors import corner, each, flat, mirrored, noise_like, norm, unflat, unit
from ..strategies import Probe, Scene
from ..study import Study
from ..unsupported import unless_unsupported
from .gradients import NO_GRADIENT, Adam
from .pairs import Pair

STEEP = 3.0
"""A prior that stretches by this much is far from the premise of any theorem."""
WINDOW, MARGIN = 24, 4
"""The two points agree on the margin, where the window's border is not the image's."""
BACKGROUNDS = ("picture", "flat", "ramp")
PACES, DISTANCES = (0.003, 0.04, 0.008, 0.025), (0.03, 0.3, 0.03, 0.2)
"""Of the climbers that start at an edge and on those backgrounds, in ranges of the data."""
CLOSING = 0.27
"""What a hundred steps leave of the distance. A wide pair sees where the slopes lead, and a close one their top."""


@dataclass(frozen=True)
class _Climbers:
    """A batch of pairs, each `distance` apart along its `direction`."""

    middle: Tensor
    direction: Tensor
    pace: Tensor
    distance: Tensor
    adam: Adam
    turn: Tensor
    """The momentum of the direction."""

    @classmethod
    def at_rest(cls, middle: Tensor, direction: Tensor, pace: Tensor, distance: Tensor) -> "_Climbers":
        return cls(middle, direction, pace, distance, Adam.at_rest(flat(middle), (0.85, 0.95)), 0 * direction)

    def alone(self, row: int) -> "_Climbers":
        middle, direction, pace, distance = (p[[row]] for p in (self.middle, self.direction, self.pace, self.distance))
        return _Climbers(middle, direction, pace, distance, self.adam.alone(row), self.turn[[row]])

    def stepped(self, study: Study, free: Tensor | float, brake: float, closer: float) -> tuple[Tensor, "_Climbers"]:
        """The ratios before the step. Adam moves the middles, and the power method turns the directions."""
        with torch.enable_grad():
            middle, direction = (part.detach().requires_grad_() for part in (self.middle, self.direction))
            half = each(self.distance, middle) / 2 * direction
            above, below = study.working.D(torch.cat([middle + half, middle - half])).chunk(2)
            ratios = norm(above - below) / (2 * norm(half))
            gradients = torch.autograd.grad(ratios.log().sum(), (middle, direction))
        uphill, across = (gradient.nan_to_num(0, 0, 0) for gradient in gradients)
        adam, turn = self.adam.after(study.prior_scene.range * flat(uphill)), self.turn / 2 + free * across
        moved = self.middle + brake * each(self.pace, middle) * unflat(adam.direction, middle)
        following = _Climbers(moved, unit(self.direction + turn), self.pace, closer * self.distance, adam, turn)
        return ratios.detach().nan_to_num(0, 0), following


def summit(study: Study) -> Pair | None:
    """A pair that D stretches about as far as it can, if that is `STEEP`. Ask through `study.shared`."""
    size = study.prior_scene.shape[1:]
    if study.working.prior.local and len(size) == 2 and min(size) >= WINDOW and math.prod(size) >= 2 * WINDOW**2:
        with unless_unsupported(*NO_GRADIENT):
            return _climbed(study, study.prior_scene)
    return None


def _starts(scene: Scene, seed: int) -> tuple[Tensor, Tensor]:
    """Windows, and directions in them. The first is one pixel in the black beside a bright edge."""
    others = [Probe(row=50, background=kind, noise=2, seed=seed + k) for k, kind in enumerate(BACKGROUNDS, start=1)]
    black = Probe(row=1, background="flat", noise=1, seed=seed)
    x = corner(torch.cat([scene.point(probe) for probe in (black, *others)]), WINDOW).clone()
    directions, middle = noise_like(x, seed + len(x)), (WINDOW - MARGIN) // 2
    x[0, ..., middle + 3 :] += 0.7 * scene.range
    directions[0], directions[0, :, middle, middle] = 0, 1
    return x, directions


def _climbed(study: Study, scene: Scene) -> Pair | None:
    x, directions = _starts(scene, study.seed)
    free = torch.zeros_like(x[:1].real)
    free[..., :-MARGIN, :-MARGIN] = 1
    pace, distance = (scene.range * free.new_tensor(values) for values in (PACES, DISTANCES))
    climbers = _Climbers.at_rest(x, unit(free * directions), pace, distance)
    # Each leg ends with the best climber alone. The short ones cost little where the prior turns out not to be steep.
    for steps, least, brakes in ((20, 1.0, False), (30, STEEP / 2, False), (130, STEEP, True)):
        ratio, climbers = _leg(study, climbers, free, study.effort(steps, scene.shape), brakes)
        if ratio < least:
            return None
    rows, columns = (mirrored(torch.arange(side, device=x.device), WINDOW) for side in scene.shape[1:])
    middle, direction = climbers.middle[..., rows, :][..., columns], torch.zeros_like(scene.like)
    direction[..., :WINDOW, :WINDOW] = climbers.direction
    whole = _Climbers.at_rest(middle, direction, climbers.pace / 8, climbers.distance)
    ratio, whole = _leg(study, whole, 1.0, study.effort(6, scene.shape), brakes=True)
    half = whole.distance / 2 * whole.direction
    return Pair(ratio, whole.middle - half, whole.middle + half) if ratio >= STEEP else None


def _leg(study: Study, climbers: _Climbers, free: Tensor | float, steps: int, brakes: bool) -> tuple[float, _Climbers]:
    """The highest ratio, and its climber: as it was there if the leg `brakes` to a halt, and else as it ends."""
    highest, row, at_highest = -1.0, 0, climbers
    closer = CLOSING ** (1 / study.effort(100, study.prior_scene.shape))
    for done in range(steps):
        brake = math.cos(math.pi / 2 * done / steps) if brakes else 1.0
        ratios, following = climbers.stepped(study, free, brake, closer)
        if ratios.max() > highest:
            highest, row, at_highest = float(ratios.max()), int(ratios.argmax()), climbers
        climbers = following
    return highest, (at_highest if brakes else climbers).alone(row)
