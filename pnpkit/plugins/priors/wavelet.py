"""Soft thresholding in an orthogonal wavelet basis.

Along an odd side the last sample passes into the approximation as it is. Padding it instead would
cost the orthogonality, and the denoiser would be expansive.
"""

import math

import pywt
import torch
from torch import Tensor

from ...core.bounds import Bounds
from ...core.errors import InputError, suggest
from ...core.prior import Prior
from ...core.structure import Shrinkage
from ...core.tensors import Constant, taken


class WaveletShrinkage(Prior):
    local = per_image = grey = True
    bounds = Bounds(lipschitz=1, alpha=1, averaged=0.5)

    def __init__(self, name: str, levels: int, threshold: float, entries: int) -> None:
        orthogonal = [wavelet for family in ("haar", "db", "sym", "coif") for wavelet in pywt.wavelist(family)]
        if name not in orthogonal:
            raise InputError(f'"{name}" is not an orthogonal wavelet; {suggest(name, orthogonal)}')
        wavelet = pywt.Wavelet(name)
        analysis = torch.tensor([wavelet.rec_lo, wavelet.rec_hi], dtype=torch.float64)
        self.levels, self.threshold, self._entries, self._taps = levels, threshold, entries, wavelet.dec_len
        self._analysis = Constant(analysis)
        self._synthesis = Constant(analysis.view(2, -1, 2).permute(2, 1, 0).flatten(1))

    def denoise(self, x: Tensor) -> Tensor:
        return x - self._clipped_details(x, self.levels)

    def structure(self) -> Shrinkage:
        return Shrinkage(self.threshold * math.sqrt(self._entries), exact_prox=True)

    def _clipped_details(self, x: Tensor, levels: int) -> Tensor:
        """R(x): what thresholding takes away."""
        if levels == 0:
            return torch.zeros_like(x)
        bands = self._split(self._split(x).mT).mT
        approximation = (..., slice(-(-x.shape[2] // 2)), slice(-(-x.shape[3] // 2)))
        removed = bands.clamp(-self.threshold, self.threshold)
        removed[approximation] = self._clipped_details(bands[approximation], levels - 1)
        return self._merge(self._merge(removed.mT).mT)

    def _split(self, x: Tensor) -> Tensor:
        """Rows to their approximation, any odd last row, and their details."""
        half = x.shape[2] // 2
        if half == 0:
            return x
        first = 2 * torch.arange(half, device=x.device)[:, None] + 1 - self._taps // 2
        rows = (first + torch.arange(self._taps, device=x.device)) % (2 * half)
        windows = taken(x.contiguous(), 2, rows.flatten()).unflatten(2, rows.shape)
        low, high = (self._analysis.like(x) @ windows).unbind(3)
        return torch.cat([low, x[:, :, 2 * half :], high], dim=2)

    def _merge(self, bands: Tensor) -> Tensor:
        half = bands.shape[2] // 2
        if half == 0:
            return bands
        pairs = torch.stack([bands[:, :, :half], bands[:, :, -half:]], dim=3)
        lags = torch.arange(self._taps // 2, device=bands.device)
        rows = (torch.arange(half, device=bands.device)[:, None] - lags) % half
        windows = taken(pairs, 2, rows.flatten()).unflatten(2, rows.shape).flatten(3, 4)
        merged = (self._synthesis.like(bands) @ windows).flatten(2, 3).roll(1 - self._taps // 2, dims=2)
        return torch.cat([merged, bands[:, :, half:-half]], dim=2)
