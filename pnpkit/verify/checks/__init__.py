"""Configs of the built-in checks, in the order in which they run by default."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ...registry import ArrayRef, CheckConfig, ComponentConfig, hookimpl
from ..theorems import THEOREMS
from ..verdicts import Check
from .bounds import CoverageConfig, StabilityConfig


class AdjointConfig(CheckConfig):
    """The operator's adjoint is its transpose: the inner product of Ax and y is that of x and A'y."""

    type: Literal["adjoint"] = "adjoint"

    def build(self) -> Check:
        from .contracts import Adjoint

        return Adjoint()


class LinearConfig(CheckConfig):
    """A and its adjoint are linear."""

    type: Literal["linear"] = "linear"

    def build(self) -> Check:
        from .contracts import Linear

        return Linear()


class ProxConfig(CheckConfig):
    """The operator's closed-form data prox solves its optimality condition."""

    type: Literal["prox"] = "prox"

    def build(self) -> Check:
        from .contracts import Prox

        return Prox()


class GradientConfig(CheckConfig):
    """The fidelity's gradient agrees with finite differences of its value."""

    type: Literal["gradient"] = "gradient"

    def build(self) -> Check:
        from .contracts import Gradient

        return Gradient()


class RepeatableConfig(CheckConfig):
    """The prior and the operator keep no state, leave their input alone and do not mix the batch."""

    type: Literal["repeatable"] = "repeatable"

    def build(self) -> Check:
        from .repeatable import Repeatable

        return Repeatable()


class OperatorNormConfig(CheckConfig):
    """lambda, the largest eigenvalue of A'A, is at most what the operator declares."""

    type: Literal["operator_norm"] = "operator_norm"

    def build(self) -> Check:
        from .operator_norm import OperatorNorm

        return OperatorNorm()


class StepSizeConfig(CheckConfig):
    """The solver's step is inside its safe range."""

    type: Literal["step_size"] = "step_size"

    def build(self) -> Check:
        from .operator_norm import StepSize

        return StepSize()


class ConvergesConfig(CheckConfig):
    """The solver, run as `pnpkit run` does it, does not diverge on any image."""

    type: Literal["converges"] = "converges"

    def build(self) -> Check:
        from .converges import Converges

        return Converges()


class ResidualLipschitzConfig(CheckConfig):
    """alpha, the Lipschitz constant of the residual R = I - D."""

    type: Literal["residual_lipschitz"] = "residual_lipschitz"
    max: float | None = Field(None, ge=0, description="The claim: alpha is at most this.")

    def build(self) -> Check:
        from .lipschitz import ResidualLipschitz

        return ResidualLipschitz(self.max)


class NonexpansiveConfig(CheckConfig):
    """The Lipschitz constant of D. Naming the check claims that it is at most 1."""

    type: Literal["nonexpansive"] = "nonexpansive"
    averaged: float | None = Field(None, gt=0, le=1, description="Also claim that D is averaged, with this theta.")
    firmly: bool = Field(False, description="Also claim that D is firmly nonexpansive, which is averaged: 0.5.")

    def build(self) -> Check:
        from .lipschitz import Nonexpansive

        return Nonexpansive(min(self.averaged or 1, 0.5) if self.firmly else self.averaged)


class BoundedResidualConfig(CheckConfig):
    """delta, the largest |R(x)| over all inputs, which is the most that the prior removes from an image."""

    type: Literal["bounded_residual"] = "bounded_residual"
    failure_is_a_fault = False
    max: float | None = Field(None, ge=0, description="The claim: delta is at most this, in the units of the result.")

    def build(self) -> Check:
        from .bounded_residual import BoundedResidual

        return BoundedResidual(self.max)


class SRecConfig(CheckConfig):
    """How well A tells the images of a set apart: mu, the least |A(x - w)|^2 / |x - w|^2 among its pairs."""

    type: Literal["s_rec"] = "s_rec"
    failure_is_a_fault = False
    min: float | None = Field(None, gt=0, description="The claim: mu is at least this.")
    domain: Literal["denoised", "trajectory", "subspace"] = Field(
        "denoised",
        description="Denoised data, the solver's iterates, or the set that the prior projects onto.",
    )
    basis: ArrayRef | None = Field(None, description="For domain: subspace, vectors that span another subspace.")

    @model_validator(mode="after")
    def _basis_needs_its_domain(self) -> Self:
        if self.basis is not None and self.domain != "subspace":
            raise ValueError("basis describes a subspace; add domain: subspace")
        return self

    def build(self) -> Check:
        from .s_rec import SRec

        return SRec(self.min, self.domain, self.basis)


class SRecRangeConfig(CheckConfig):
    """The constant mu of s_rec among all outputs of the prior, which Liu et al. assume to be above zero."""

    type: Literal["s_rec_range"] = "s_rec_range"
    failure_is_a_fault = False
    min: float | None = Field(None, gt=0, description="The claim: mu is at least this.")

    def build(self) -> Check:
        from .s_rec import SRecRange

        return SRecRange(self.min)


class ContractionConfig(CheckConfig):
    """How much one step shrinks the distance between iterates. Naming the check claims that it does."""

    type: Literal["contraction"] = "contraction"

    def build(self) -> Check:
        from .contraction import Contraction

        return Contraction()


class FixedPointsConfig(CheckConfig):
    """The solver takes the step that it declares, and PnP and RED agree or differ by a measured gap."""

    type: Literal["fixed_points"] = "fixed_points"

    def build(self) -> Check:
        from .fixed_points import FixedPoints

        return FixedPoints()


class DescentConfig(CheckConfig):
    """D is the gradient step on a smooth energy that is bounded below, and each step of `descent` lowers F."""

    type: Literal["descent"] = "descent"

    def build(self) -> Check:
        from .descent import Descent

        return Descent()


class ErrorBoundConfig(CheckConfig):
    """The error bounds of Liu et al., as corrected, hold on the solver's iterates."""

    type: Literal["error_bound"] = "error_bound"

    def build(self) -> Check:
        from .error_bound import ErrorBound

        return ErrorBound()


class MmseJacobianConfig(CheckConfig):
    """The Jacobian of each prior that has a regulariser is positive definite, as an MMSE denoiser's must be."""

    type: Literal["mmse_jacobian"] = "mmse_jacobian"

    def build(self) -> Check:
        from .mmse_jacobian import MmseJacobian

        return MmseJacobian()


class BlockDescentConfig(CheckConfig):
    """Each step on a block, and each sweep, lowers the objective as far as the corrected lemmas of Gan et al. say."""

    type: Literal["block_descent"] = "block_descent"

    def build(self) -> Check:
        from .blocks import BlockDescent

        return BlockDescent()


class BlockRateConfig(CheckConfig):
    """The objective's gradient falls at the corrected rates of Gan et al., for sequential and for random blocks."""

    type: Literal["block_rate"] = "block_rate"

    def build(self) -> Check:
        from .blocks import BlockRate

        return BlockRate()


class GuaranteeConfig(CheckConfig):
    """A theorem applies to every image. With `expect: certified`, all its premises must be proved."""

    type: Literal["guarantee"] = "guarantee"
    by_default = False
    theorem: str | None = Field(
        None, description="The theorem, as `pnpkit list theorem` names it. Default: any on convergence."
    )

    def build(self) -> Check:
        from .guarantee import Guaranteed

        return Guaranteed(self.theorem)


@hookimpl
def pnpkit_components() -> list[type[ComponentConfig]]:
    return [
        AdjointConfig,
        LinearConfig,
        ProxConfig,
        GradientConfig,
        RepeatableConfig,
        OperatorNormConfig,
        StepSizeConfig,
        ConvergesConfig,
        ResidualLipschitzConfig,
        NonexpansiveConfig,
        BoundedResidualConfig,
        SRecConfig,
        SRecRangeConfig,
        ContractionConfig,
        FixedPointsConfig,
        DescentConfig,
        ErrorBoundConfig,
        CoverageConfig,
        StabilityConfig,
        MmseJacobianConfig,
        BlockDescentConfig,
        BlockRateConfig,
        GuaranteeConfig,
        *THEOREMS,
    ]
