"""The config base classes of what `verify` uses: theorems, certificates and checks."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from .components import ComponentConfig

if TYPE_CHECKING:
    from ..core.rules import Rule

Verdict = Literal["certified", "passed", "failed", "measured", "not_applicable", "error"]


class TheoremConfig(ComponentConfig):
    """No spec names a theorem: every installed one is applied to each report."""

    kind = "theorem"

    @abstractmethod
    def build(self) -> Any:
        """A `pnpkit.verify.Theorem`."""


class CertificateConfig(ComponentConfig):
    """A rule that proves something about components. No spec names one: every installed rule is asked."""

    kind = "certificate"

    @abstractmethod
    def build(self) -> Rule: ...


class CheckConfig(ComponentConfig):
    kind = "check"
    by_default: ClassVar[bool] = True
    """Whether the check runs when a spec names none."""
    failure_is_a_fault: ClassVar[bool] = True
    """False for an assumption that sound methods fail too, so that `expect: failed` does not excuse a divergence."""
    expect: Verdict | None = Field(None, description="Succeed only with exactly this verdict.")

    @abstractmethod
    def build(self) -> Any:
        """A `pnpkit.verify.Check`."""
