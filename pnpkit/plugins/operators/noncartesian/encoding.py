"""The operator of non-Cartesian MRI: the coils' maps, then the Fourier transform along the trajectory."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from ....core.errors import InputError
from ....core.operator import Operator
from ....core.tensors import Constant
from ....registry import BuildContext
from .. import coils
from ..parallel import maps_from_file
from .calibration import maps_from_samples
from .nufft import Nufft
from .options import NoncartesianOptions
from .trajectories import golden_spokes, in_cycles_per_pixel, point_layouts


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


class NonuniformFourier(Operator):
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

    @cached_property
    def norm_bound(self) -> float:
        return self.nufft.gram.norm_bound(torch.linalg.vector_norm(self.maps.value, dim=0))

    def _coil_images(self, x: Tensor) -> Tensor:
        return (self.maps.like(x) * x).flatten(0, 1)

    def _combined(self, images: Tensor) -> Tensor:
        maps = self.maps.like(images)
        return (maps.conj() * images.unflatten(0, (-1, len(maps)))).sum(1, keepdim=True)
