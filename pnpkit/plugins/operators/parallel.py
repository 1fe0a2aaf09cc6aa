"""Multi-coil MRI."""

from dataclasses import replace

import torch
from torch import Tensor

from ...core import formats
from ...core.errors import InputError, times
from ...core.operator import Operator
from ...core.structure import Spectrum
from ...core.tensors import Constant
from ...registry import ArraySource, BuildContext
from . import coils
from .fourier import Sampling
from .masks import kspace_mask
from .options import CoilsConfig

_ORDERS = {2: ["yx"], 3: ["cyx", "yxc"], 4: ["zcyx", "yxcz", "yxzc", "zyxc", "czyx"]}


def parallel_mri(config: CoilsConfig, noise: ArraySource | None, ctx: BuildContext) -> Operator:
    mask, centred = grey_mask(config, ctx), config.dc == "centre"
    if (maps := known_maps(config, ctx)) is None:
        assert ctx.measurements is not None
        maps = coils.calibrated(ctx.measurements, mask, centred)
    whitening = None if noise is None else coils.whitening(ctx.array(noise), len(maps))
    return ParallelFourier(maps, mask, centred, whitening)


def grey_mask(config: CoilsConfig, ctx: BuildContext) -> Tensor:
    if ctx.shape[0] != 1:
        raise InputError(f"the images have {ctx.shape[0]} channels, and MRI takes one; set data.grey: true")
    mask = kspace_mask(config, ctx)
    if config.mask is None and ctx.measurements is None:  # a drawn mask always has the points that calibration needs
        rows, columns = (
            torch.arange(coils.KERNEL) - coils.KERNEL // 2 + n // 2 * (config.dc == "centre") for n in mask.shape
        )
        mask = mask.clone()
        mask[rows[:, None] % len(mask), columns % mask.shape[1]] = 1
    return mask


def known_maps(config: CoilsConfig, ctx: BuildContext) -> Tensor | None:
    if config.maps is not None:
        return maps_from_file(ctx, config.maps)
    return coils.simulated(config.coils, ctx.shape[1:]) if ctx.measurements is None else None


def maps_from_file(ctx: BuildContext, source: ArraySource, of_guess: int | None = None) -> Tensor:
    """The maps of the slice in hand. Where the file states no axes, the k-space's sizes tell them.

    `of_guess` is the number of coils, for maps that may have any size.
    """
    image, size = ctx.image(source), ctx.shape[1:]
    orders = [image.axes] if image.axes and image.axes_are_stated else _ORDERS.get(image.values.ndim, [])
    if image.format == ".mat":
        orders = sorted(orders, key=lambda axes: not axes.startswith("yx"))
    coil_count = of_guess if ctx.measurements is None else len(ctx.measurements)
    layouts = {axes: replace(image, axes=axes).slices() for axes in orders}
    if image.format in formats.PICTURES + formats.MEDICAL and image.values.ndim == 3 and ctx.slice_count == 1:
        layouts["cyx"] = image.values[None]  # a stack of pages, with a coil on each
    fitting = {
        axes: maps
        for axes, maps in layouts.items()
        if len(maps) in (1, ctx.slice_count) and coil_count in (None, maps.shape[1])
    }
    fitting = {axes: maps for axes, maps in fitting.items() if maps.shape[2:] == size} or (fitting if of_guess else {})
    if not fitting:
        wanted = f"{coil_count or 'coils'}x{times(size)}"
        each = f", or {ctx.slice_count}x{wanted} for each slice" if ctx.slice_count > 1 else "; index chooses a slice"
        raise InputError(f"the maps are {times(image.values.shape)}; give {wanted}{each}")
    axes, maps = next(iter(fitting.items()))
    if axes == "yxcz" and "yxzc" in fitting:
        raise InputError(f"{source} has as many coils as slices; save the maps as (slice, coil, height, width)")
    if len(maps) < ctx.slice_count:
        ctx.warn(f"All {ctx.slice_count} slices share the one set of coil maps that was given.")
    elif len(fitting) > 1 and len(maps) > 1:
        ctx.infer("The maps were read as (slice, coil, height, width).")
    return torch.from_numpy(image.in_units(maps[ctx.slice % len(maps)]).astype(complex))


class ParallelFourier(Operator):
    """y is (batch, coil, height, width), whitened if there is a noise scan."""

    complex_images = True

    def __init__(self, maps: Tensor, mask: Tensor, centred: bool, whitening: Tensor | None) -> None:
        self.maps = Constant(maps if whitening is None else torch.tensordot(whitening, maps, dims=1))
        self.sampling = Sampling(mask, centred)
        self._whitening = None if whitening is None else Constant(whitening)

    def A(self, x: Tensor) -> Tensor:
        return self.sampling.forward(self.maps.like(x) * x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return (self.maps.like(y).conj() * self.sampling.adjoint(y)).sum(1, keepdim=True)

    def gram(self, x: Tensor) -> Tensor:
        maps = self.maps.like(x)
        return torch.linalg.vecdot(maps, self.sampling.aliased(maps * x), dim=-3)[:, None]

    def measured(self, y: Tensor) -> Tensor:
        return self.sampling.measured(y)

    def prepare(self, y: Tensor) -> Tensor:
        y = self.measured(y)
        return y if self._whitening is None else torch.einsum("dc,bchw->bdhw", self._whitening.like(y), y)

    def structure(self) -> Spectrum:
        power = self.maps.value.abs().square().sum(0)
        return Spectrum(float(power.max()), float(power.min() * self.sampling.mask.value.min()))
