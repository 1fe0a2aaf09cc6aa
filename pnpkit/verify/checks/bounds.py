"""Configs of the checks on how far a result is from the truth, and how far it can be moved."""

from typing import Literal

from pydantic import Field

from ...registry import CheckConfig
from ..verdicts import Check


class CoverageConfig(CheckConfig):
    """The calibrated error bounds hold as often as they promise, and the inputs are like the calibration images."""

    type: Literal["coverage"] = "coverage"
    failure_is_a_fault = False

    def build(self) -> Check:
        from .calibrated import Covers

        return Covers()


class StabilityConfig(CheckConfig):
    """How far the picture moves when the measurements do. It takes dozens of solves, and runs only if named."""

    type: Literal["stability"] = "stability"
    by_default = failure_is_a_fault = False
    eps: float = Field(0.01, ge=1e-4, le=1, description="The size of the change, as a share of the measurements' norm.")
    max: float | None = Field(None, gt=0, description="The claim: |dx| / |dy| is at most this.")

    def build(self) -> Check:
        from .stability import Stability

        return Stability(self.eps, self.max)
