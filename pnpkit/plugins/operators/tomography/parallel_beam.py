"""The operator of parallel-beam tomography, and filtered back-projection."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ....core.errors import InputError
from ....core.operator import Operator
from ....core.structure import Spectrum
from ....core.tensors import Constant
from ....registry import BuildContext
from .angles import stated_angles
from .options import TomographyOptions
from .projector import Projector


@dataclass(frozen=True)
class Geometry:
    angles: np.ndarray
    """In radians."""
    bins: int
    centre: float
    seen: np.ndarray | None = None
    """For each slice, the entries of its sinogram that count."""
    margins: tuple[int, int] = (0, 0)
    """How much taller and wider than the image the object is."""
    is_cut_off: bool = False
    """Whether the object reaches past the detector."""


def parallel_beam(config: TomographyOptions, ctx: BuildContext) -> Operator:
    geometry = ctx.scan.geometry if ctx.scan else _as_stated(config, ctx)
    height, width = (side + margin for side, margin in zip(ctx.shape[-2:], geometry.margins, strict=True))
    is_narrow = config.footprint == "narrow" if config.footprint else ctx.scan is not None
    projector = ctx.once(
        ("projector", height, width, geometry.angles.tobytes(), geometry.bins, geometry.centre, is_narrow),
        lambda: Projector((height, width), torch.tensor(geometry.angles), geometry.bins, geometry.centre, is_narrow),
    )
    return ParallelBeam(projector, geometry, ctx.slice)


def _as_stated(config: TomographyOptions, ctx: BuildContext) -> Geometry:
    if config.flat is not None or config.dark is not None:
        raise InputError("flat and dark are for real counts, and a simulation gives line integrals; remove them")
    bins = config.bins or math.ceil(math.sqrt(2) * max(ctx.shape[-2:]))
    centre = bins // 2 if config.centre is None else stated_centre(config, bins)
    return Geometry(stated_angles(config, ctx), bins, centre, is_cut_off=bins < min(ctx.shape[-2:]))


def stated_centre(config: TomographyOptions, bins: int) -> float:
    assert config.centre is not None
    if not 0 <= config.centre <= bins - 1:
        raise InputError(f"centre is {config.centre:g}, off the detector; give the axis as a bin from 0 to {bins - 1}")
    return config.centre


class ParallelBeam(Operator):
    """y is (batch, channel, angle, bin)."""

    is_ill_conditioned = True

    def __init__(self, projector: Projector, geometry: Geometry, row: int) -> None:
        self.projector, self._is_cut_off = projector, geometry.is_cut_off
        self.beyond_border = geometry.margins if any(geometry.margins) else ()
        is_whole = geometry.seen is None or geometry.seen[row].all()
        self._seen = None if is_whole else Constant(torch.tensor(np.asarray(geometry.seen)[row]))

    def A(self, x: Tensor) -> Tensor:
        return self.measured(self.projector.forward(x.flatten(0, -3)).unflatten(0, x.shape[:-2]))

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self.projector.adjoint(self.measured(y).flatten(0, -3)).unflatten(0, y.shape[:-2])

    def measured(self, y: Tensor) -> Tensor:
        return y if self._seen is None else y * self._seen.like(y)

    def direct_inverse(self, y: Tensor) -> Tensor | None:
        """Filtered back-projection (Kak and Slaney 1988, chapter 3), inside the circle that every view sees."""
        if self._is_cut_off:
            return None  # it would press all that lies outside into a bright rim
        projector, views = self.projector, y.flatten(0, -3)
        views = views if self._seen is None else filled(views, self._seen.like(y))
        image = projector.adjoint(_ramp_filtered(views) * _arcs(projector.angles).to(y)[:, None])
        rows, columns = (torch.arange(side, device=y.device) - side // 2 for side in projector.size)
        radius = min(projector.centre, projector.bins - 1 - projector.centre) + 1
        return (image * (rows[:, None] ** 2 + columns**2 <= radius**2)).unflatten(0, y.shape[:-2])

    def structure(self) -> Spectrum:
        return Spectrum(self.projector.norm_bound)


def filled(views: Tensor, seen: Tensor) -> Tensor:
    """With each gap in a view bridged by a line."""
    bins, seen = views.shape[-1], seen.expand_as(views)
    places = torch.arange(bins, device=views.device)
    left = torch.where(seen, places, -1).cummax(-1).values
    right = torch.where(seen, places, bins).flip(-1).cummin(-1).values.flip(-1)
    left, right = left.where(left >= 0, right).clamp_max(bins - 1), right.where(right < bins, left).clamp_min(0)
    share = ((places - left) / (right - left).clamp_min(1)).to(views)
    return (views * seen).gather(-1, left).lerp((views * seen).gather(-1, right), share)


def _ramp_filtered(views: Tensor) -> Tensor:
    """Each view fades out beyond the detector, since a step there would become a bright ring."""
    bins = views.shape[-1]
    fade = torch.linspace(1, 0, bins // 4 + 2).to(views)[1:-1] ** 2
    extended = torch.cat([views[..., :1] * fade.flip(0), views, views[..., -1:] * fade], dim=-1)
    length = 2 * extended.shape[-1]
    offsets = (torch.arange(length) + length // 2) % length - length // 2
    kernel = torch.where(offsets % 2 == 1, -1 / (math.pi * offsets.double()) ** 2, (offsets == 0) / 4).to(views)
    spectra = torch.fft.rfft(pad(extended, (0, length // 2))) * torch.fft.rfft(kernel).real
    return torch.fft.irfft(spectra)[..., len(fade) : len(fade) + bins]


def _arcs(angles: Tensor) -> Tensor:
    """The share of a half turn that each view stands for. Repeated and opposite views share theirs."""
    ticks = (angles / math.pi * 1e6).round() % 1e6
    directions, which, counts = ticks.unique(return_inverse=True, return_counts=True)
    gaps = directions.diff(append=directions[:1] + 1e6) * math.pi / 1e6
    gaps = gaps.clamp_max(4 * math.pi / len(directions))  # no view stands for a missing wedge
    return ((gaps + gaps.roll(1)) / 2 / counts)[which]
