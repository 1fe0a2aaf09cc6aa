"""Convolution on a grid that wraps around, which the FFT makes diagonal."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.fft import irfftn, rfftn

from ...core.krylov import conjugate_gradients
from ...core.pictures import picture_spectrum
from ...core.tensors import Constant, Entries, Shape, cast


def window(sides: Iterable[slice]) -> tuple[slice, ...]:
    """The index of this part of every channel of every image."""
    return slice(None), slice(None), *sides


class Transfer:
    """Circular convolution over the last axes, on a grid of `extent`. The entry `origin` stands for no shift."""

    def __init__(self, kernel: Tensor, extent: Sequence[int], origin: Sequence[int]) -> None:
        self._kernel, self.extent, self._origin = kernel, tuple(extent), origin
        self.dims = tuple(range(-kernel.ndim, 0))
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def wrapped(self) -> Tensor:
        places = (
            (torch.arange(k) - o) % n for k, o, n in zip(self._kernel.shape, self._origin, self.extent, strict=True)
        )
        index = torch.meshgrid(*places, indexing="ij")
        return self._kernel.new_zeros(self.extent).index_put_(index, self._kernel, accumulate=True)

    def like(self, x: Tensor) -> Tensor:
        """Only the precisions that are asked for are kept, since that of a volume is large."""
        if (key := (x.device, x.dtype)) not in self._copies:
            with torch.inference_mode(False):
                self._copies[key] = cast(rfftn(self.wrapped()), x.dtype, x.device)
        return self._copies[key]

    def convolved(self, x: Tensor) -> Tensor:
        """Of x, with zeros after it up to the extent."""
        return irfftn(rfftn(x, self.extent, self.dims).mul_(self.like(x)), self.extent, self.dims)

    def correlated(self, y: Tensor, kept: tuple[slice, ...]) -> Tensor:
        """The adjoint of `convolved(x)[kept]`, on the whole extent."""
        spectrum = y.new_zeros(*y.shape[:2], *self.extent)
        spectrum[kept] = y
        spectrum = rfftn(spectrum, dim=self.dims)
        return irfftn(spectrum.mul_(self.like(y).conj()), self.extent, self.dims)


class Periodic(Transfer):
    """The operator B that keeps every stride-th pixel of that convolution. The stride divides the extent."""

    def __init__(self, kernel: Tensor, extent: Sequence[int], origin: Sequence[int], stride: int) -> None:
        super().__init__(kernel, extent, origin)
        self.stride, self.coarse = stride, tuple(side // stride for side in extent)
        self.kept = window([slice(None, None, stride)] * len(extent))
        self._beyond: dict[tuple[Shape, torch.device], Entries] = {}

    @cached_property
    def eigenvalues(self) -> Constant:
        """Those of BB', which is a filter on the coarse grid."""
        with torch.inference_mode(False):
            return Constant(self._aliased(rfftn(self.wrapped()).abs().square()))

    def prox(self, z: Tensor, y: Tensor, gamma: float | Tensor, filling_steps: int = 0) -> Tensor:
        """argmin of |x - z|^2 + gamma |Bx - y|^2. Where z or y is short of its grid, zeros follow it.

        The filling steps move those of y towards the values at which they pull on nothing.
        """
        gain = gamma / (1 + gamma * self.eigenvalues.like(z))
        if self.stride == 1:
            of_z = rfftn(z, self.extent, self.dims).mul_(self.like(z))
        else:
            of_z = rfftn(self.convolved(z)[self.kept], dim=self.dims)
        misfit = self._filled(rfftn(y, self.coarse, self.dims) - of_z, gain, y.shape[1:], filling_steps)
        return z + self._back(misfit * gain, self.like(z))[window(map(slice, z.shape[2:]))]

    def linear_estimate(self, y: Tensor, ridge: float, knee: float, filling_steps: int = 0) -> Tensor:
        """C B'(B C B' + ridge)^-1 y. Where y is short of its grid, the rest is what C makes most likely."""
        prior, transfer = picture_spectrum(self.extent, knee, 1, y), self.like(y)
        gain = 1 / (self._aliased(prior * transfer.abs().square()) + ridge)
        spectrum = self._filled(rfftn(_bridged(y, self.coarse), dim=self.dims), gain, y.shape[1:], filling_steps)
        return self._back(spectrum * gain, prior * transfer)

    def covariance(self, like: Tensor, power: float, knee: float) -> Callable[[Tensor], Tensor]:
        """B C B', on the part of the coarse grid that `like` fills."""
        gain = self._aliased(picture_spectrum(self.extent, knee, power, like) * self.like(like).abs().square())
        part = window(map(slice, like.shape[2:]))
        return lambda y: irfftn(rfftn(y, self.coarse, self.dims).mul_(gain), self.coarse, self.dims)[part]

    def _filled(self, spectrum: Tensor, gain: Tensor, known: Shape, steps: int) -> Tensor:
        """With the entries beyond the known ones changed, so as to lower the sum of gain |spectrum|^2."""
        if not steps or known[1:] == self.coarse:
            return spectrum
        if (key := (known, spectrum.device)) not in self._beyond:
            with torch.inference_mode(False):
                is_beyond = torch.ones(1, known[0], *self.coarse, dtype=torch.bool)
                is_beyond[window(map(slice, known[1:]))] = False
                self._beyond[key] = Entries(is_beyond, spectrum.device)
        beyond = self._beyond[key]

        def pull(of: Tensor) -> Tensor:
            return beyond.of(irfftn(of * gain, self.coarse, self.dims))

        def spectrum_of(values: Tensor) -> Tensor:
            return rfftn(beyond.spread(values), dim=self.dims)

        return spectrum - spectrum_of(conjugate_gradients(lambda v: pull(spectrum_of(v)), pull(spectrum), steps, 0))

    def _back(self, spectrum: Tensor, transfer: Tensor) -> Tensor:
        """The adjoint for this transfer function, of the measurements that have this spectrum."""
        if self.stride > 1:
            y = irfftn(spectrum, self.coarse, self.dims)
            spread = y.new_zeros(*y.shape[:2], *self.extent)
            spread[self.kept] = y
            spectrum = rfftn(spread, dim=self.dims)
        return irfftn(spectrum * transfer.conj(), self.extent, self.dims)

    def _aliased(self, power: Tensor) -> Tensor:
        """A filter as the coarse grid sees it: its mean over the frequencies that alias."""
        if self.stride == 1:
            return power
        response = irfftn(power, self.extent, self.dims)[self.kept[2:]]
        return rfftn(response).real.clamp_min(0)


def _bridged(y: Tensor, size: Sequence[int]) -> Tensor:
    """Longer, by straight lines from each last entry back to the first."""
    for axis, length in enumerate(size, start=2):
        shares = torch.linspace(0, 1, length - y.shape[axis] + 2, dtype=y.dtype, device=y.device)[1:-1]
        bridge = y.narrow(axis, -1, 1).lerp(y.narrow(axis, 0, 1), shares.view(-1, *[1] * (y.ndim - axis - 1)))
        y = torch.cat([y, bridge], axis)
    return y
