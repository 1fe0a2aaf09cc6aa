"""Configs of the priors that a formula defines."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from ....registry import ArrayRef, AutoOrPositive, BuildContext, PriorConfig

if TYPE_CHECKING:
    from ....core.prior import Prior


Numbers = Annotated[
    list[PositiveFloat],
    Field(min_length=1),
    BeforeValidator(lambda v: [v] if isinstance(v, int | float) else v, json_schema_input_type=float | list[float]),
]


class AnyShapeConfig(PriorConfig):
    @property
    def takes_volumes(self) -> bool:
        return True


class ShrinkageConfig(PriorConfig):
    """A prior whose strength has a usual value, which is made for faint Gaussian noise."""

    usual: ClassVar[float]
    for_light: ClassVar[float]
    """Its strength over the variance of the noise divided by the contrast, which is how Bayes' rule has it."""
    for_stacks: ClassVar[float]
    """Its strength over the level that an averaged denoiser would get."""

    @property
    def amplitude(self) -> float:
        return super().amplitude or self.usual

    def chosen(self, ctx: BuildContext) -> float:
        if super().amplitude or not ctx.is_light:
            return self.amplitude
        level, contrast = ctx.schedule(is_averaged=True).level or 0.0, ctx.conditions().contrast
        if ctx.conditions().is_stack:
            return self.for_stacks * level
        return self.for_light * level**2 / math.hypot(contrast, 3 * level)


class TvConfig(ShrinkageConfig):
    """Isotropic total-variation denoising of each channel, solved to a tolerance."""

    type: Literal["tv"] = "tv"
    strength, usual, for_light, for_stacks = "weight", 0.01, 2.0, 11.0
    weight: AutoOrPositive = Field(
        "auto",
        description="D(z) minimises |x - z|^2 / 2 + weight TV(x). auto is 0.01, or follows the noise of photons.",
    )
    tol: float = Field(3e-4, ge=1e-7, lt=1, description="The error that the inner solve aims for, relative to |z|.")
    iterations: int | None = Field(None, ge=1, description="In place of tol: a fixed number of inner steps.")

    def build(self, ctx: BuildContext) -> Prior:
        from ..tv import TotalVariation

        return TotalVariation(self.chosen(ctx), self.tol, self.iterations, math.prod(ctx.shape))


class WaveletConfig(ShrinkageConfig):
    """Soft thresholding of the details in a periodic wavelet basis that is orthogonal at any image size."""

    type: Literal["wavelet"] = "wavelet"
    strength, usual, for_light, for_stacks = "threshold", 0.02, 4.0, 9.0
    threshold: AutoOrPositive = Field(
        "auto", description="How far each detail moves towards zero. auto is 0.02, or follows the noise of photons."
    )
    wavelet: str = Field("db4", description="An orthogonal wavelet of PyWavelets: haar, dbN, symN or coifN.")
    levels: int = Field(3, ge=1, le=16, description="How many times the image is halved.")

    def build(self, ctx: BuildContext) -> Prior:
        from ..wavelet import WaveletShrinkage

        return WaveletShrinkage(self.wavelet, self.levels, self.chosen(ctx), math.prod(ctx.shape))


class SubspaceConfig(AnyShapeConfig):
    """The orthogonal projection onto a subspace."""

    type: Literal["subspace"] = "subspace"
    basis: ArrayRef | None = Field(None, description="Vectors that span it: images, or the columns of a matrix.")
    frequencies: int | None = Field(
        None, ge=1, description="In place of basis: how many of the lowest cosines along each axis. Default 8."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("basis", "frequencies")
        return self

    def build(self, ctx: BuildContext) -> Prior:
        from ..linear import Subspace, cosines

        if self.basis is not None:
            return Subspace(ctx.array(self.basis), ctx.shape)
        return Subspace(cosines(ctx.shape, self.frequencies or 8), ctx.shape)


class LinearConfig(AnyShapeConfig):
    """A square matrix acting on the image, flattened row by row."""

    type: Literal["linear"] = "linear"
    matrix: ArrayRef = Field(description="One row and one column for each entry of the image.")

    def build(self, ctx: BuildContext) -> Prior:
        from ..linear import LinearPrior

        return LinearPrior(ctx.array(self.matrix), ctx.shape)


class HardThresholdConfig(AnyShapeConfig):
    """Keeps the k entries of largest magnitude and sets the others to zero."""

    type: Literal["hard_threshold"] = "hard_threshold"
    k: int | None = Field(None, ge=1, description="How many entries to keep. Default: a tenth.")

    def build(self, ctx: BuildContext) -> Prior:
        from ..sparse import HardThreshold

        entries = math.prod(ctx.shape)
        return HardThreshold(min(entries, self.k or math.ceil(entries / 10)))


class GmmConfig(AnyShapeConfig):
    """The exact MMSE denoiser of a Gaussian mixture, whose regulariser is known."""

    type: Literal["gmm"] = "gmm"
    strength = "sigma"
    means: ArrayRef = Field(
        [0.25, 0.75],
        validate_default=True,
        description="The mean of each component: a number, for independent pixels, or a whole image.",
    )
    variances: Numbers = Field([0.04], description="The variance of each pixel: one number, or one for each component.")
    weights: Numbers = Field([1.0], description="The components' shares. Default: equal.")
    sigma: float = Field(0.05, gt=0, description="The standard deviation of the noise that it removes.")

    def build(self, ctx: BuildContext) -> Prior:
        from ..gmm import GaussianMixture

        return GaussianMixture(ctx.array(self.means), self.variances, self.weights, self.sigma, ctx.shape)


class IdentityConfig(AnyShapeConfig):
    """No prior at all, which leaves a block to plain gradient steps."""

    type: Literal["identity"] = "identity"

    def build(self, ctx: BuildContext) -> Prior:
        from ..linear import Identity

        return Identity()
