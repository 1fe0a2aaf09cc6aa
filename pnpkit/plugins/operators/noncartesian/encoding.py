"""The operator of non-Cartesian MRI: the coils' maps, then the Fourier transform along the trajectory."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from ....core.errors import InputError
from ....core.operator import Operator
from ....core.shortcuts import Shortcuts
from ....core.tensors import Constant
from ....registry import BuildContext
from .. import coils
from ..parallel import maps_from_file
from .calibration import maps_from_samples
from .nufft import Nufft
from .options import NoncartesianOptions
from .trajectories import golden_spokes, in_cycles_per_pixel, point_layouts

FAR_SHARE, ENOUGH_COILS, SAMPLES_FOR_EACH_COIL = 0.25, 6, 8
"""The share of the samples in which the coils show the noise, and what it takes for them to show it."""


def noncartesian_mri(config: NoncartesianOptions, ctx: BuildContext) -> Operator:
    if ctx.shape[0] != 1:
        raise InputError(f"the images have {ctx.shape[0]} channels, and MRI takes one; set data.grey: true")
    height, width = ctx.shape[1:]
    if ctx.scan:
        trajectory = ctx.scan.geometry
    elif config.trajectory:
        stored = point_layouts(ctx.image(config.trajectory).values, config.trajectory)[0]
        trajectory = in_cycles_per_pixel(stored, config.unit, (height, width), ctx)[0]
    else:
        trajectory = golden_spokes(config.spokes or max(1, max(height, width) // 4), 2 * max(height, width))
    points = torch.tensor(trajectory.reshape(-1, 2))
    nufft = ctx.once(("nufft", height, width, trajectory.tobytes()), lambda: Nufft(points, (height, width)))
    if config.maps is not None:
        maps = maps_from_file(ctx, config.maps)
    elif (kspace := ctx.measurements) is not None and ctx.scan:
        maps = ctx.once(("maps", ctx.scan, ctx.slice), lambda: maps_from_samples(kspace.flatten(1), points, nufft.size))
    elif config.coils == 1:
        maps = torch.ones(1, height, width, dtype=torch.complex128)
    else:
        maps = coils.simulated(config.coils, (height, width))
    return NonuniformFourier(maps, nufft, trajectory.shape[:-1])


class NonuniformFourier(Operator, Shortcuts):
    """y is (batch, coil, *layout)."""

    complex_images = is_ill_conditioned = True

    def __init__(self, maps: Tensor, nufft: Nufft, layout: tuple[int, ...]) -> None:
        self.maps, self.nufft, self.layout = Constant(maps), nufft, layout

    def A(self, x: Tensor) -> Tensor:
        return self.nufft.forward(self._coil_images(x)).view(len(x), -1, *self.layout)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self._combined(self.nufft.adjoint(y.flatten(2).flatten(0, 1)))

    def gram(self, x: Tensor) -> Tensor:
        return self._combined(self.nufft.gram(self._coil_images(x)))

    def weighted_gram(self, weights: Tensor) -> Callable[[Tensor], Tensor] | None:
        if not torch.equal(weights, weights[:1].expand_as(weights)):  # each coil would need a kernel of its own
            return None
        toeplitz = self.nufft.toeplitz(weights[0].flatten())
        return lambda x: self._combined(toeplitz(self._coil_images(x)))

    def sample_density(self) -> Tensor:
        power = self.maps.value.abs().square().sum(0)
        return (self.nufft.density * power.square().sum() / power.sum()).view(1, *self.layout)

    def noise_in(self, y: Tensor) -> float | None:
        """Smooth coils leave their weaker combinations almost free of signal, above all far out in k-space."""
        samples, radii = y[0].flatten(1), ((self.nufft.points.like(y.real) + 0.5) % 1 - 0.5).norm(dim=1)
        far = radii.masked_fill((samples == 0).all(0), 0).topk(int(FAR_SHARE * len(radii))).indices
        if len(samples) < ENOUGH_COILS or len(far) < SAMPLES_FOR_EACH_COIL * len(samples):
            return None
        strengths = torch.linalg.svdvals(samples[:, far].cpu().to(torch.complex128))
        weaker = strengths[len(strengths) // 2 :]
        if not weaker[-1] > 1e-5 * strengths[0]:  # a coil is silent, or a copy of others
            return None
        # The weaker half of pure noise falls short of its mean by this much (Marchenko and Pastur 1967).
        shortfall = 1 - 0.85 * math.sqrt(len(samples) / len(far))
        return math.sqrt(float(weaker.square().mean()) / (2 * len(far) * shortfall))

    @cached_property
    def norm_bound(self) -> float:
        return self.nufft.gram.norm_bound(torch.linalg.vector_norm(self.maps.value, dim=0))

    def _coil_images(self, x: Tensor) -> Tensor:
        return (self.maps.like(x) * x).flatten(0, 1)

    def _combined(self, images: Tensor) -> Tensor:
        maps = self.maps.like(images)
        return (maps.conj() * images.unflatten(0, (-1, len(maps)))).sum(1, keepdim=True)
