"""Configs of the built-in operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ...core import formats
from ...core.errors import InputError
from ...registry import ArrayRef, ArraySource, BuildContext, ComponentConfig, OperatorConfig, hookimpl
from ..certificates import (
    AdapterProofs,
    CompositionProofs,
    DenseMatrixProofs,
    NufftProofs,
    OperatorProofs,
    WeightProofs,
)
from .composed import ChainConfig, StackConfig
from .noncartesian import NoncartesianMriConfig
from .options import DEFAULT_RATIO, CoilsConfig, KernelConfig, KSpaceConfig, Widths
from .tomography import TomographyConfig

if TYPE_CHECKING:
    from ...core.fidelity import Blocks
    from ...core.image import Image
    from ...core.operator import Operator

Padding = Literal["reflect", "circular", "replicate", "constant", "valid"]


class SameSizeConfig(OperatorConfig):
    """An operator whose measurements have the shape of the image."""

    def image_shape(self, measured: tuple[int, ...]) -> tuple[int, ...] | None:
        return formats.image_shape(measured)

    def picture_sampling(self) -> tuple[int, float]:
        return 1, 0.0


class MatrixConfig(OperatorConfig):
    """A dense matrix acting on the image, flattened row by row."""

    type: Literal["matrix"] = "matrix"
    file: ArrayRef = Field(description="The matrix, with a column for each entry of the image, or of one channel.")

    def build(self, ctx: BuildContext) -> Operator:
        from .dense import Matrix

        return Matrix(ctx.array(self.file), ctx.shape)


class BlockCsConfig(OperatorConfig):
    """Compressive sensing of each square block, with the image zero-padded right and below."""

    type: Literal["block_cs"] = "block_cs"
    ratio: float | None = Field(
        None, gt=0, le=1, description="Measurements for each pixel, by a random orthonormal matrix. Default 0.3."
    )
    matrix: ArrayRef | None = Field(
        None, description="In place of ratio: your own matrix, with a column for each pixel of a block."
    )
    block: int | None = Field(None, ge=1, le=96, description="The side of a block. Default 33, or the matrix's.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("matrix", "ratio")
        return self

    def unstated(self) -> str | None:
        return None if self.matrix or self.ratio else "the matrix that they were taken with; add matrix"

    def build(self, ctx: BuildContext) -> Operator:
        from .dense import BlockMatrix, orthonormal_rows

        if self.matrix is not None:
            return BlockMatrix(ctx.array(self.matrix), ctx.shape, self.block)
        columns = (self.block or 33) ** 2
        rows = max(1, round((self.ratio or DEFAULT_RATIO) * columns))
        return BlockMatrix(orthonormal_rows(rows, columns, ctx.generator()), ctx.shape, self.block)


class MriConfig(KSpaceConfig):
    """Single-coil MRI: a masked orthonormal Fourier transform. Images are real unless the data say otherwise."""

    type: Literal["mri"] = "mri"
    slice_dims = 2

    def build(self, ctx: BuildContext) -> Operator:
        from .fourier import MaskedFourier
        from .masks import kspace_mask

        return MaskedFourier(kspace_mask(self, ctx), self.dc == "centre", ctx.complex_images)


class ParallelMriConfig(CoilsConfig):
    """Multi-coil MRI of complex images. k-space is ([slice,] coil, height, width)."""

    type: Literal["parallel_mri"] = "parallel_mri"
    noise: ArrayRef | None = Field(None, description="A noise scan, (coil, sample), to whiten the coils with.")

    def build(self, ctx: BuildContext) -> Operator:
        from .parallel import parallel_mri

        return parallel_mri(self, self.noise, ctx)


class BlindMriConfig(CoilsConfig):
    """Multi-coil MRI whose maps, the block `coils`, are estimated with the image."""

    type: Literal["blind_mri"] = "blind_mri"
    maps: ArrayRef | None = Field(None, description="The true maps, for simulation only.")
    guess: ArrayRef | None = Field(None, description="Maps to start from, of any size. Default: fitted to the data.")
    default_priors: ClassVar = {"coils": "pnpkit:learned_coils"}

    def build(self, ctx: BuildContext) -> Operator:
        from .blind_mri import blind_mri

        return blind_mri(self, self.guess, ctx)

    def true_blocks(self, ctx: BuildContext) -> Blocks | None:
        from .parallel import known_maps

        maps = known_maps(self, ctx)
        return None if maps is None else {"coils": maps[None]}


class BlindBlurConfig(SameSizeConfig):
    """Blur whose kernel, the block `kernel`, is estimated with the image."""

    type: Literal["blind_blur"] = "blind_blur"
    kernel: ArrayRef | None = Field(None, description="The true kernel, for simulation only.")
    sigma: float | None = Field(None, gt=0, le=100, description="In place of kernel: a Gaussian. Default 1.6.")
    size: int | None = Field(
        None,
        ge=1,
        le=63,
        description="The side of the estimate, made odd. Default 27, or what image and guess ask.",
    )
    padding: Literal["reflect", "circular", "replicate", "constant"] | None = Field(
        None, description="Beyond the border. Default: reflect in simulation; for a real picture, estimated too."
    )
    guess: ArrayRef | None = Field(None, description="A kernel to start from. Default: fitted to the picture's edges.")
    default_priors: ClassVar = {"kernel": "pnpkit:learned_kernel"}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("kernel", "sigma")
        return self

    def build(self, ctx: BuildContext) -> Operator:
        from .blind_blur import blind_blur

        is_real = ctx.measurements is not None
        if ctx.complex_images:
            raise InputError("blind_blur takes real images only; give real data")
        if is_real and (self.kernel or self.sigma):
            raise InputError("the true kernel is for simulation; with real measurements give it as guess, or use blur")
        return blind_blur(ctx, self.size, self.padding or (None if is_real else "reflect"), self.guess)

    def true_blocks(self, ctx: BuildContext) -> Blocks:
        from . import kernels

        return {"kernel": kernels.given(ctx, self.kernel, self.sigma)[None, None]}


class BlurConfig(SameSizeConfig, KernelConfig):
    """Convolution with a kernel, centred on its entry (height // 2, width // 2). One in 3-D blurs a whole stack."""

    type: Literal["blur"] = "blur"
    kernel: ArrayRef | None = Field(None, description="The point spread function, of two or three dimensions.")
    sigma: Widths | None = Field(
        None, description="In place of kernel: a Gaussian's width in pixels, or [z, y, x] for a stack. Default 1.6."
    )
    padding: Padding | None = Field(
        None,
        description="Beyond the border: reflect, circular, replicate, constant, or valid for a y smaller than x. "
        "Default: reflect in simulation; for a real picture, estimated too.",
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("kernel", "sigma")
        return self

    def unstated(self) -> str | None:
        if self.kernel or self.sigma:
            return None
        return "the kernel that blurred them; add kernel or sigma, or use blind_blur to estimate it"

    def image_shape(self, measured: tuple[int, ...]) -> tuple[int, ...] | None:
        return None if self.padding == "valid" else formats.image_shape(measured)

    def spans_slices(self, read: Callable[[ArraySource], Image]) -> bool:
        return isinstance(self.sigma, tuple) or (self.kernel is not None and read(self.kernel).is_a_stack)

    def build(self, ctx: BuildContext) -> Operator:
        from . import kernels
        from .convolution import convolution, open_convolution
        from .volumes import OpenVolumeBlur

        if isinstance(self.sigma, tuple):
            kernel = kernels.gaussian_in_depth(self.sigma)
        elif self.kernel and len(ctx.shape) > 3:
            from . import psf

            kernel = psf.read(ctx, self.kernel, self)
        else:
            kernel = kernels.given(ctx, self.kernel, self.sigma, self)
        if self.padding is None and ctx.measurements is not None:
            return OpenVolumeBlur(kernel, ctx.shape[1:]) if kernel.ndim == 3 else open_convolution(kernel, ctx.shape)
        return convolution(kernel, ctx.shape, self.padding or "reflect")


class DenoisingConfig(SameSizeConfig):
    """Every pixel is measured, so that only the noise is to be removed."""

    type: Literal["denoising"] = "denoising"

    def build(self, ctx: BuildContext) -> Operator:
        return InpaintingConfig(ratio=1).build(ctx)


class InpaintingConfig(SameSizeConfig):
    """Some pixels are measured and the others are lost."""

    type: Literal["inpainting"] = "inpainting"
    mask: ArrayRef | None = Field(None, description="An array of 0 and 1, or a picture or layer painted in two tones.")
    marks: Literal["measured", "missing"] | None = Field(
        None, description="What the mask's non-zero, white or opaque pixels are. Default: measured, unless in doubt."
    )
    ratio: float | None = Field(None, gt=0, le=1, description="In place of mask: the share kept. Default 0.3.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("mask", "ratio")
        return self

    def unstated(self) -> str | None:
        return None if self.mask or self.ratio else "the mask that they were taken with; add mask"

    def build(self, ctx: BuildContext) -> Operator:
        from . import masks
        from .inpainting import Inpainting
        from .painted import inpainting_mask

        if self.mask is not None:
            return Inpainting(inpainting_mask(ctx, self.mask, self.marks))
        return Inpainting(masks.scattered(ctx.shape[1:], self.ratio or DEFAULT_RATIO, ctx.generator()))


class DownsampleConfig(KernelConfig):
    """A low-pass filter, then every factor-th pixel: the model of super-resolution."""

    type: Literal["downsample"] = "downsample"
    factor: int = Field(2, ge=1, le=64, description="How many times smaller each side becomes.")
    filter: Literal["bicubic", "lanczos", "bilinear", "box", "none"] = Field(
        "bicubic", description="The filter, which is centred on each block of pixels."
    )
    kernel: ArrayRef | None = Field(
        None, description="In place of filter: your own, which is centred on each block's first pixel."
    )
    padding: Padding = Field("reflect", description="What lies beyond the image's border.")

    def image_shape(self, measured: tuple[int, ...]) -> tuple[int, ...] | None:
        channels, height, width = formats.image_shape(measured)
        return None if self.padding == "valid" else (channels, height * self.factor, width * self.factor)

    def picture_sampling(self) -> tuple[int, float]:
        is_centred = self.padding == "valid" or not (self.kernel or self.filter == "none")
        return self.factor, (self.factor - 1) / 2 if is_centred else 0.0

    def build(self, ctx: BuildContext) -> Operator:
        from . import kernels
        from .convolution import convolution

        if self.kernel:
            return convolution(kernels.read(ctx, self.kernel, self), ctx.shape, self.padding, self.factor)
        if ctx.measurements is not None and "filter" not in self.model_fields_set:
            ctx.infer("The picture is taken to have been shrunk by a bicubic filter; filter states another.")
        kernel = kernels.antialiasing(self.filter, self.factor)
        offset = 0 if self.filter == "none" or self.padding == "valid" else (self.factor - 1) // 2
        return convolution(kernel, ctx.shape, self.padding, self.factor, offset)


@hookimpl
def pnpkit_components() -> list[type[ComponentConfig]]:
    return [
        MatrixConfig,
        BlockCsConfig,
        MriConfig,
        ParallelMriConfig,
        BlurConfig,
        DenoisingConfig,
        InpaintingConfig,
        DownsampleConfig,
        BlindMriConfig,
        BlindBlurConfig,
        TomographyConfig,
        NoncartesianMriConfig,
        ChainConfig,
        StackConfig,
        OperatorProofs,
        CompositionProofs,
        WeightProofs,
        NufftProofs,
        AdapterProofs,
        DenseMatrixProofs,
    ]
