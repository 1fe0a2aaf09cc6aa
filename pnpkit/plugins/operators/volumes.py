"""Operators on a volume: the blur of a real stack, and any operator for pictures on each slice."""

from functools import cached_property

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ...core.operator import Operator, OperatorWrapper
from ...core.structure import SameSpectrum, Spectrum
from ...core.tensors import Constant, Shape
from .convolution import perron_bound
from .periodic import Transfer, window

MARGIN = 8
"""The most voxels that are estimated beyond each face. A PSF can be as large as the stack, and they cost as much."""


class OpenVolumeBlur(Operator):
    """The specimen goes on beyond the stack, and shines into it.

    A margin of it is among the unknowns. Whatever the PSF reaches beyond that has the margin's mean brightness.
    """

    def __init__(self, psf: Tensor, sides: Shape) -> None:
        margins = [min(MARGIN, k // 2) for k in psf.shape]
        self._psf, self._sides, self.beyond_border = psf, sides, tuple(2 * margin for margin in margins)
        self.size = tuple(n + 2 * margin for n, margin in zip(sides, margins, strict=True))
        # Long enough that nothing wraps around into the stack, though it may into the margin.
        reaches = zip(sides, margins, psf.shape, strict=True)
        extent = [next_fast_len(max(n + m + k // 2, k), real=True) for n, m, k in reaches]
        self._transfer = Transfer(psf, extent, [k // 2 for k in psf.shape])
        self._kept = window(slice(margin, margin + n) for n, margin in zip(sides, margins, strict=True))
        self._from_afar = _light_from_afar(psf, sides, margins)
        self._margin_voxels = torch.Size(self.size).numel() - torch.Size(sides).numel()

    def A(self, x: Tensor) -> Tensor:
        y = self._transfer.convolved(x)[self._kept]
        if self._from_afar is None:
            return y.clone()
        of_margin = x.sum((2, 3, 4), keepdim=True) - x[self._kept].sum((2, 3, 4), keepdim=True)
        return torch.addcmul(y, self._from_afar.like(x), of_margin / self._margin_voxels)

    def A_adjoint(self, y: Tensor) -> Tensor:
        x = self._transfer.correlated(y, self._kept)[window(map(slice, self.size))]
        if self._from_afar is None:
            return x.clone()
        share = (y * self._from_afar.like(y)).sum((2, 3, 4), keepdim=True) / self._margin_voxels
        whole = x + share
        whole[self._kept] = x[self._kept]
        return whole

    def structure(self) -> Spectrum:
        return self._spectrum

    @cached_property
    def _spectrum(self) -> Spectrum:
        magnitude = OpenVolumeBlur(self._psf.abs(), self._sides)
        return Spectrum(perron_bound(magnitude.gram, self._psf.new_ones(1, 1, *self.size)))


def _light_from_afar(psf: Tensor, sides: Shape, margins: list[int]) -> Constant | None:
    """For each voxel of the stack, the weight of the PSF that lies beyond the margin."""
    if all(k // 2 <= margin for k, margin in zip(psf.shape, margins, strict=True)):
        return None
    within = psf
    for n, margin, k in zip(sides, margins, psf.shape, strict=True):
        sources = torch.arange(n)[:, None] + k // 2 - torch.arange(k)
        within = torch.tensordot(within, ((sources >= -margin) & (sources < n + margin)).to(psf), ([0], [1]))
    return Constant(psf.sum() - within)


class EachSlice(OperatorWrapper):
    def __init__(self, inner: Operator, depth: int) -> None:
        super().__init__(inner)
        self.depth = depth

    def into(self, value: Tensor) -> Tensor:
        return value.transpose(1, 2).flatten(0, 1)

    def back(self, value: Tensor) -> Tensor:
        return value.unflatten(0, (-1, self.depth)).transpose(1, 2)

    def structure(self) -> SameSpectrum:
        return SameSpectrum(self.inner)
