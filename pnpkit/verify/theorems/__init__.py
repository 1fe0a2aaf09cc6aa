"""Configs of the built-in theorems, in the order in which report.json lists them."""

from typing import Literal

from ...registry import TheoremConfig
from ..theorem import Theorem


class AveragedConfig(TheoremConfig):
    """Proximal gradient, half-quadratic splitting and RED converge with an averaged prior and a safe step."""

    type: Literal["averaged"] = "averaged"

    def build(self) -> Theorem:
        from .averaged import Averaged

        return Averaged()


class ExactRecoveryConfig(TheoremConfig):
    """With a rate below 1, no noise and a prior that fixes the truth, the run recovers the truth."""

    type: Literal["exact_recovery"] = "exact_recovery"

    def build(self) -> Theorem:
        from .recovery import ExactRecovery

        return ExactRecovery()


class BoundedErrorConfig(TheoremConfig):
    """With a rate below 1, the run ends within a known distance of the truth."""

    type: Literal["bounded_error"] = "bounded_error"

    def build(self) -> Theorem:
        from .recovery import BoundedError

        return BoundedError()


class SameSolutionsConfig(TheoremConfig):
    """PnP and RED have the same solutions if the prior is nonexpansive and fixes an image that fits the data."""

    type: Literal["same_solutions"] = "same_solutions"

    def build(self) -> Theorem:
        from .same_solutions import SameSolutions

        return SameSolutions()


class DouglasRachfordConfig(TheoremConfig):
    """ADMM converges at any step with a firmly nonexpansive prior."""

    type: Literal["douglas_rachford"] = "douglas_rachford"

    def build(self) -> Theorem:
        from .averaged import FirmlyNonexpansive

        return FirmlyNonexpansive()


class DouglasRachfordRateConfig(TheoremConfig):
    """ADMM converges at a linear rate where its step is a contraction."""

    type: Literal["douglas_rachford_rate"] = "douglas_rachford_rate"

    def build(self) -> Theorem:
        from .linear_rate import LinearRate

        return LinearRate()


class DescentConfig(TheoremConfig):
    """The solver descent converges to a stationary point, for any operator, if the energy is smooth and has a floor."""

    type: Literal["descent"] = "descent"

    def build(self) -> Theorem:
        from .descent import Descent

        return Descent()


class CoverConfig(TheoremConfig):
    """A calibrated error bound holds as often as it promises, on average over images like the calibration images."""

    type: Literal["cover"] = "cover"

    def build(self) -> Theorem:
        from .cover import Cover

        return Cover()


class StableConfig(TheoremConfig):
    """With a firmly nonexpansive prior or a contraction, fixed points move only so far when the measurements do."""

    type: Literal["stable"] = "stable"

    def build(self) -> Theorem:
        from .stable import Stable

        return Stable()


THEOREMS = [
    AveragedConfig,
    ExactRecoveryConfig,
    BoundedErrorConfig,
    SameSolutionsConfig,
    DouglasRachfordConfig,
    DouglasRachfordRateConfig,
    DescentConfig,
    CoverConfig,
    StableConfig,
]
