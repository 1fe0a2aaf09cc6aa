"""Parallel-beam line integrals through the bilinear interpolant of an image, with scikit-image's conventions.

A view is the sum of the image's rows, each shifted by its height times the tangent of the angle, and read at the
detector's bins. Views nearer to the horizontal take the columns. In the Fourier domain a shift is a phase, and the
phase of a row is that of its block times that of its place in the block. So the sum is a matrix product.
"""

import math
from functools import cached_property, partial

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ....core.limits import require_memory
from ....core.tensors import Constant, cast

FINENESS = 4
"""Points for each pixel, on the line that a view is read from by linear interpolation."""
SPREAD = 4
"""Pixels beyond the image's shadow, in which the interpolant dies away."""
NARROWING = 1 / 24
"""With this a, the filter [-a, 1 + 2a, -a] halves the interpolant's variance, to that of a square pixel."""


class ShearedSums:
    """The views in which pixel (row, column), counted from the axis, lands at column * across + row * down."""

    def __init__(
        self, size: tuple[int, int], across: Tensor, down: Tensor, positions: Tensor, narrowing: float
    ) -> None:
        """|down| <= |across| for each view. `positions` are those of the bins, counted from the axis."""
        self.height, self.width = height, width = size
        slopes = down / across
        reach = width // 2 + slopes.abs() * (height // 2) + SPREAD
        self.period = period = next_fast_len(2 * math.ceil(float(reach.max())) + 2, real=True)
        self.block = math.isqrt(height - 1) + 1
        self.blocks = -(-height // self.block)
        require_memory((period, len(slopes), 3 * self.block), 8, "the projector")
        # Up to the first zero of the interpolant's spectrum, at one cycle per pixel.
        self._frequencies = frequencies = torch.arange(period, dtype=torch.float64) / period
        self._slopes, self._phases = slopes, dict[tuple[torch.device, torch.dtype], tuple[Tensor, Tensor]]()
        self.response = _response(frequencies, slopes, narrowing)
        shift = torch.exp(2j * math.pi * frequencies * (width // 2))
        self._filter = Constant(FINENESS * self.response * shift)
        places = positions / across[:, None]
        gains = (places.abs() <= reach[:, None]) / across.abs()[:, None]
        below, share = (FINENESS * places).floor(), (FINENESS * places) % 1
        # The bins of one view are over two points apart, so no two that see the image share one.
        points = torch.cat([below, below + 1], dim=1).long() % (FINENESS * period)
        self._points = Constant(points.where(gains.repeat(1, 2) > 0, FINENESS * period // 2))
        self._weights = Constant(torch.cat([gains * (1 - share), gains * share], dim=1))

    def forward(self, planes: Tensor) -> Tensor:
        """(plane, height, width) to (plane, view, bin)."""
        within, of_blocks = self._tables(planes)
        padding = (0, self.period - self.width, 0, self.blocks * self.block - self.height)
        rows = torch.fft.fft(torch.nn.functional.pad(planes, padding))
        blocks = (row.T.contiguous().view(self.period, self.blocks, self.block) for row in rows)
        sums = [(block @ within).mul_(of_blocks).sum(1).T for block in blocks]
        lines = torch.fft.irfft(torch.stack(sums) * self._filter.like(planes), FINENESS * self.period)
        return self._read(lines)

    def adjoint(self, views: Tensor) -> Tensor:
        within, of_blocks = self._tables(views)
        # The real part is all that is kept, so the conjugate of each step serves, and needs no other tables.
        spectra = torch.fft.rfft(self._written(views), norm="forward")[..., : self.period].conj()
        spectra = spectra * self._filter.like(views)
        spectra = torch.cat([spectra[..., :1], 2 * spectra[..., 1:]], dim=-1)
        rows = [((of_blocks * spectrum.T.contiguous()[:, None]) @ within.mT).flatten(1).T for spectrum in spectra]
        return torch.fft.fft(torch.stack(rows)[:, : self.height]).real[..., : self.width]

    def norm_bound(self) -> float:
        """A bound on the squared norm: the sum of one for each view.

        Give each of two factors the root of the response. The first sums the rows, and by Cauchy and Schwarz gains at
        most their number times the response at a frequency and its alias. The second, times its own transpose, is
        the response's kernel between the bins, which Schur's test bounds by the absolute sums of its rows.
        """
        aliases = torch.nn.functional.pad(self.response[:, 1:].flip(1), (1, 0))
        kernel = FINENESS * torch.fft.irfft(self.response, FINENESS * self.period)
        ones = kernel.new_ones(1, len(kernel), self._points.value.shape[1] // 2)
        spread = torch.fft.irfft(torch.fft.rfft(kernel.abs()) * torch.fft.rfft(self._written(ones)))
        return self.height * float(((self.response + aliases).amax(1) * self._read(spread)[0].amax(1)).sum())

    def _read(self, lines: Tensor) -> Tensor:
        values = lines.gather(2, self._points.like(lines).expand(len(lines), -1, -1)) * self._weights.like(lines)
        return torch.add(*values.chunk(2, dim=2))

    def _written(self, views: Tensor) -> Tensor:
        values, lines = views.repeat(1, 1, 2) * self._weights.like(views), (*views.shape[:2], FINENESS * self.period)
        return views.new_zeros(lines).scatter_add(2, self._points.like(views).expand(len(views), -1, -1), values)

    def _tables(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """(frequency, row of a block, view) and (frequency, block, view)."""
        if (key := (like.device, like.dtype)) not in self._phases:
            turns = -2 * math.pi * torch.outer(self._frequencies, self._slopes)
            unit = torch.ones_like(turns)
            within, of_blocks = (
                torch.stack([cast(torch.polar(unit, turns * row), like.dtype, like.device) for row in rows], dim=1)
                for rows in (range(self.block), range(-(self.height // 2), -(-self.height // 2), self.block))
            )
            self._phases[key] = within, of_blocks
        return self._phases[key]


def _response(frequencies: Tensor, slopes: Tensor, narrowing: float) -> Tensor:
    """The spectrum of a pixel's shadow, over that of the linear interpolation which follows."""

    def of_one_axis(f: Tensor) -> Tensor:
        return torch.sinc(f) ** 2 * (1 + 4 * narrowing * torch.sin(math.pi * f) ** 2)

    oblique = (
        of_one_axis(frequencies)
        * of_one_axis(torch.outer(slopes, frequencies))
        / torch.sinc(frequencies / FINENESS) ** 2
    )
    # Along an axis all aliases add in phase. This curve makes up for those left out, so the view is the plain sum.
    return oblique.where(slopes.abs()[:, None] > 1e-6, torch.cos(math.pi / 2 * frequencies) ** 2)


class Projector:
    """Pixel (height // 2, width // 2) lies on the axis, which the detector sees at `centre`."""

    def __init__(
        self, size: tuple[int, int], angles: Tensor, bins: int, centre: float, is_narrow: bool = False
    ) -> None:
        """`angles` are in radians."""
        self.size, self.angles, self.bins, self.centre = size, angles, bins, centre
        positions, across, down = torch.arange(bins, dtype=torch.float64) - centre, angles.cos(), -angles.sin()
        is_upright = across.abs() >= down.abs()
        sums = partial(ShearedSums, positions=positions, narrowing=NARROWING * is_narrow)
        self._parts = [
            (turned, sums(size[::-1] if turned else size, first[chosen], second[chosen]))
            for turned, chosen, first, second in ((False, is_upright, across, down), (True, ~is_upright, down, across))
            if chosen.any()
        ]
        order = torch.argsort(~is_upright, stable=True)
        self._order, self._back = Constant(order), Constant(order.argsort())

    def forward(self, planes: Tensor) -> Tensor:
        views = [part.forward(planes.mT if turned else planes) for turned, part in self._parts]
        return torch.cat(views, dim=1)[:, self._back.like(planes)]

    def adjoint(self, views: Tensor) -> Tensor:
        pieces = views[:, self._order.like(views)].split([len(part.response) for _, part in self._parts], dim=1)
        images = [(turned, part.adjoint(piece)) for (turned, part), piece in zip(self._parts, pieces, strict=True)]
        return torch.stack([image.mT if turned else image for turned, image in images]).sum(0)

    @cached_property
    def norm_bound(self) -> float:
        return sum(part.norm_bound() for _, part in self._parts)
