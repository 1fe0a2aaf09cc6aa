"""Configs of the built-in priors."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, TypeAdapter, ValidationError, model_validator

from ...registry import ArrayRef, AutoOrPositive, BuildContext, InputFile, PriorConfig, PriorRef, hookimpl
from ..networks import Weights, weights_file

if TYPE_CHECKING:
    from ...core.protocols import Prior


Numbers = Annotated[
    list[PositiveFloat],
    Field(min_length=1),
    BeforeValidator(lambda v: [v] if isinstance(v, int | float) else v, json_schema_input_type=float | list[float]),
]


class LearnedConfig(PriorConfig):
    """The bundled U-Net, or any weights from `pnpkit train`. It sets its strength from the operator and the noise."""

    type: Literal["learned"] = "learned"
    strength = "sigma"
    weights: Weights = Field("learned", description="A file, or a bundled name: see the model cards.")
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told, in image units.")

    @property
    def default_solver(self) -> str | None:
        return "pnpkit:pnp_admm" if self.weights == "learned" and self.sigma == "auto" else None

    def build(self, ctx: BuildContext) -> Prior:
        from .learned import load_learned

        return load_learned(ctx, weights_file(self.weights), None if self.sigma == "auto" else self.sigma)


class CertifiedConfig(PriorConfig):
    """A bundled network that is firmly nonexpansive by construction, at every image size and strength."""

    type: Literal["certified"] = "certified"
    strength = "sigma"
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told, in image units.")

    def build(self, ctx: BuildContext) -> Prior:
        return LearnedConfig(weights="certified", sigma=self.sigma).build(ctx)


class LearnedKernelConfig(PriorConfig):
    """For the block `kernel`: a bundled denoiser, then the nearest non-negative kernel that sums to 1."""

    type: Literal["learned_kernel"] = "learned_kernel"
    strength, for_images = "sigma", False
    pull: float = Field(0.2, ge=0, le=1, description="The share of the way back to the first estimate, at each call.")
    weights: Weights = Field("kernel", description="A file from `pnpkit train`, or a bundled name.")
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told.")

    def build(self, ctx: BuildContext) -> Prior:
        from .operator_priors import kernel_prior

        return kernel_prior(ctx, weights_file(self.weights), self.sigma, self.pull)


class LearnedCoilsConfig(PriorConfig):
    """For the block `coils`: a bundled denoiser of their smooth departure from the calibrated maps."""

    type: Literal["learned_coils"] = "learned_coils"
    strength, for_images = "sigma", False
    frequencies: int = Field(8, ge=1, le=48, description="The cosines along each axis that the departure may hold.")
    weights: Weights = Field("coils", description="A file from `pnpkit train`, or a bundled name.")
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told.")

    def build(self, ctx: BuildContext) -> Prior:
        from .operator_priors import coil_prior

        return coil_prior(ctx, weights_file(self.weights), self.sigma, self.frequencies)


class GmmConfig(PriorConfig):
    """The exact MMSE denoiser of a Gaussian mixture, whose regulariser is known."""

    type: Literal["gmm"] = "gmm"
    strength = "sigma"
    means: ArrayRef = Field(
        [0.25, 0.75],
        validate_default=True,
        description="One for each component: numbers, for independent pixels, or whole images.",
    )
    variances: Numbers = Field([0.04], description="Of each entry: one, or one for each component.")
    weights: Numbers = Field([1.0], description="The components' shares. Default: equal.")
    sigma: float = Field(0.05, gt=0, description="The standard deviation of the noise that it removes.")

    def build(self, ctx: BuildContext) -> Prior:
        from .gmm import GaussianMixture

        return GaussianMixture(ctx.array(self.means), self.variances, self.weights, self.sigma, ctx.shape)


class IdentityConfig(PriorConfig):
    """No prior at all, which leaves a block to plain gradient steps."""

    type: Literal["identity"] = "identity"

    def build(self, ctx: BuildContext) -> Prior:
        from .linear import Identity

        return Identity()


class DncnnConfig(PriorConfig):
    """A chain of convolutions with ReLUs between them, and batch norm where the checkpoint has it."""

    type: Literal["dncnn"] = "dncnn"
    weights: InputFile = Field(description="A state dict: .pth, .pt or .safetensors.")
    output: Literal["noise", "image"] = Field("noise", description="noise: D(x) = x - net(x). image: net(x).")

    def build(self, ctx: BuildContext) -> Prior:
        from .dncnn import load_dncnn

        return load_dncnn(ctx, self.weights, self.output, stated="output" in self.model_fields_set)


class TvConfig(PriorConfig):
    """Isotropic total-variation denoising of each channel, solved to a tolerance."""

    type: Literal["tv"] = "tv"
    strength = "weight"
    weight: float = Field(0.01, gt=0, description="D(z) minimises |x - z|^2 / 2 + weight TV(x).")
    tol: float = Field(3e-4, ge=1e-7, lt=1, description="The error aimed for, relative to |z|.")
    iterations: int | None = Field(None, ge=1, description="In place of tol: a fixed number of inner steps.")

    def build(self, ctx: BuildContext) -> Prior:
        from .tv import TotalVariation

        return TotalVariation(self.weight, self.tol, self.iterations, math.prod(ctx.shape))


class WaveletConfig(PriorConfig):
    """Soft thresholding of the details in a periodic wavelet basis that is orthogonal at any image size."""

    type: Literal["wavelet"] = "wavelet"
    strength = "threshold"
    threshold: float = Field(0.02, gt=0, description="How far each detail coefficient moves towards zero.")
    wavelet: str = Field("db4", description="An orthogonal wavelet of PyWavelets: haar, dbN, symN or coifN.")
    levels: int = Field(3, ge=1, le=16, description="How many times the image is halved.")

    def build(self, ctx: BuildContext) -> Prior:
        from .wavelet import WaveletShrinkage

        return WaveletShrinkage(self.wavelet, self.levels, self.threshold, math.prod(ctx.shape))


class SubspaceConfig(PriorConfig):
    """The orthogonal projection onto a subspace."""

    type: Literal["subspace"] = "subspace"
    basis: ArrayRef | None = Field(None, description="Vectors that span it: images, or the columns of a matrix.")
    frequencies: int | None = Field(
        None, ge=1, description="In place of basis: the lowest cosines along each axis. Default 8."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("basis", "frequencies")
        return self

    def build(self, ctx: BuildContext) -> Prior:
        from .linear import Subspace, cosines

        if self.basis is not None:
            return Subspace(ctx.array(self.basis), ctx.shape)
        return Subspace(cosines(ctx.shape, self.frequencies or 8), ctx.shape)


class LinearConfig(PriorConfig):
    """A square matrix acting on the image, flattened row by row."""

    type: Literal["linear"] = "linear"
    matrix: ArrayRef = Field(description="One row and one column for each entry of the image.")

    def build(self, ctx: BuildContext) -> Prior:
        from .linear import LinearPrior

        return LinearPrior(ctx.array(self.matrix), ctx.shape)


class HardThresholdConfig(PriorConfig):
    """Keeps the k entries of largest magnitude and sets the others to zero."""

    type: Literal["hard_threshold"] = "hard_threshold"
    k: int | None = Field(None, ge=1, description="How many entries to keep. Default: a tenth.")

    def build(self, ctx: BuildContext) -> Prior:
        from .sparse import HardThreshold

        entries = math.prod(ctx.shape)
        return HardThreshold(min(entries, self.k or math.ceil(entries / 10)))


class RelaxedConfig(PriorConfig):
    """(1 - weight) I + weight D, which multiplies the residual by weight."""

    type: Literal["relaxed"] = "relaxed"
    strength = "weight"
    prior: PriorRef = Field(description="D.")
    weight: float = Field(0.5, gt=0, le=1, description="The share of D.")

    def build(self, ctx: BuildContext) -> Prior:
        from .wrappers import Relaxed

        return Relaxed(ctx.prior(self.prior), self.weight)


class ScaledConfig(PriorConfig):
    """D(scale x) / scale: a denoiser for noise sigma then serves noise sigma / scale."""

    type: Literal["scaled"] = "scaled"
    strength = "scale"
    prior: PriorRef = Field(description="D.")
    scale: float = Field(gt=0, description="What the input is multiplied by.")

    def build(self, ctx: BuildContext) -> Prior:
        from .wrappers import Scaled

        return Scaled(ctx.prior(self.prior), self.scale)


class ScheduledConfig(PriorConfig):
    """A prior that the run reaches in stages. Checks, and the test for convergence, see the final one."""

    type: Literal["scheduled"] = "scheduled"
    prior: PriorRef = Field(description="The final prior.")
    start: float | None = Field(None, gt=0, description="The first strength; it moves geometrically to the final one.")
    option: str | None = Field(None, description="The final prior's option that start is for. Default: its strength.")
    stages: int = Field(6, ge=1, le=100, description="How many strengths come before the final one.")
    before: list[PriorRef] | None = Field(None, min_length=1, description="In place of start: the earlier priors.")
    iterations: int = Field(
        60, ge=1, le=100_000, description="Shared among the earlier stages; they count towards max_iter."
    )

    @model_validator(mode="after")
    def _stages_are_valid(self) -> Self:
        self.at_most_one_of("before", "start")
        self._earlier()
        return self

    def _earlier(self) -> list[PriorConfig]:
        if self.before:
            return self.before
        option = self.option or self.prior.strength
        final = getattr(self.prior, option or "", None)
        if self.start is None or option is None or not isinstance(final, float) or final <= 0:
            raise ValueError(
                f"give start, with option naming a positive real option of {self.prior.type}; or list the "
                "earlier priors under before"
            )
        values = [self.start * (final / self.start) ** (stage / self.stages) for stage in range(self.stages)]
        try:  # model_copy checks nothing, and the values run between this one and a valid one
            TypeAdapter(Annotated[float, type(self.prior).model_fields[option]]).validate_python(self.start)
        except ValidationError as error:
            raise ValueError(f"start is no valid {option} of {self.prior.type}: {error.errors()[0]['msg']}") from None
        return [self.prior.model_copy(update={option: value}) for value in values]

    def build(self, ctx: BuildContext) -> Prior:
        from .scheduled import Scheduled

        return Scheduled(ctx.prior(self.prior), [ctx.prior(stage) for stage in self._earlier()], self.iterations)


@hookimpl
def pnpkit_components() -> list[type[PriorConfig]]:
    return [
        LearnedConfig,
        CertifiedConfig,
        DncnnConfig,
        TvConfig,
        WaveletConfig,
        SubspaceConfig,
        LinearConfig,
        HardThresholdConfig,
        GmmConfig,
        IdentityConfig,
        LearnedKernelConfig,
        LearnedCoilsConfig,
        RelaxedConfig,
        ScaledConfig,
        ScheduledConfig,
    ]
