"""What a check is, and what it may say."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ..core.errors import InputError
from ..registry.verification import Verdict
from .errors import NotApplicable as NotApplicable

if TYPE_CHECKING:
    from torch import Tensor

    from .study import Study


@dataclass(frozen=True)
class Interval:
    """The constant lies in [lower, upper] on `domain`. An unknown end is None."""

    lower: float | None
    upper: float | None
    domain: str
    limit: float | None = None
    """The value that a claim compares it with."""
    is_minimum: bool = False
    """Whether the constant is a least value, so that an example bounds it from above and a proof from below."""

    def __str__(self) -> str:
        if self.lower is None or self.upper is None:
            return f"≥ {digits(self.lower)}" if self.upper is None else f"≤ {digits(self.upper)}"
        lower, upper = digits(self.lower), digits(self.upper)
        return f"= {lower}" if lower == upper else f"in [{lower}, {upper}]"


def digits(value: float | None) -> str:
    """Four significant digits, and more for a value that would otherwise pass for 1."""
    if value is None:
        return "unknown"
    if 1e-7 < abs(value - 1) < 1e-3:
        return f"{value:.9g}" if abs(value - 1) < 1e-5 else f"{value:.6g}"
    return f"{value:.4g}"


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


@dataclass(frozen=True)
class Witness:
    """The inputs behind a finding. `arrays` have no batch dimension, and `notes` are JSON values."""

    arrays: Mapping[str, Tensor]
    notes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Reading:
    """A witness, evaluated."""

    what: str
    value: float
    """The quantity that the claim is about, as it is now."""
    limit: float | None
    violated: bool
    """Whether the witness violates the claim."""


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    """`certified`, `passed`, `failed`, `measured`, `not_applicable` or `error`."""
    summary: str
    """The finding in words."""
    constants: Mapping[str, Interval] = field(default_factory=dict)
    """Each constant by name, as an interval with `lower`, `upper` and `domain`."""
    informative: bool = True
    """False for a bound that holds but promises nothing."""
    witness: Witness | None = None
    """The inputs behind the finding, under its `arrays`."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON values for plots and scripts."""


SEVERITY: tuple[Verdict, ...] = ("not_applicable", "certified", "passed", "measured", "error", "failed")


Aspect = Literal["operator", "prior", "step", "units", "runs"]


class Check(ABC):
    concerns: tuple[Aspect, ...] = ("operator", "prior")
    """What the outcome depends on. The check runs once for each combination of these that the spec's images have."""
    exhaustive = False
    """Whether it runs for all of those, however many there are."""
    blind = False
    """Whether it has a meaning when the operator is unknown too."""
    blind_scope = ""
    """The part of a blind problem that it then concerns, if not the whole."""

    @abstractmethod
    def run(self, study: Study) -> Outcome: ...

    def prove(self, study: Study) -> Outcome:
        """The outcome with no search, which is tried first on further problems once one has been certified."""
        raise NotApplicable("it has no proof")

    def replay(self, study: Study, witness: Witness) -> Reading:
        raise InputError("this check cannot replay its witnesses; read the arrays with numpy.load")
