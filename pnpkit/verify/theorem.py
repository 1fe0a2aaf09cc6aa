"""What a theorem is: named premises, and a conclusion."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ..core.schemes import Scheme
    from .certificates.proofs import Proof
    from .study import Study

Basis = Literal["certified", "sampled"]


@dataclass(frozen=True)
class Premise:
    """One premise, judged for one problem."""

    name: str
    """What it asks, such as "the prior is averaged"."""
    failing: str | None = None
    """Why it is not met, or not shown."""
    certified: bool = False
    """Whether it is proved. A premise that holds without this was only searched."""
    remedy: str | None = None
    largest_step: float | None = None
    """The end of the steps for which it holds."""
    largest_weight: float | None = None
    """The end of the weights of `relaxed` for which it would hold."""
    proofs: Sequence[Proof | None] = ()
    """The certificates that it rests on."""
    least_step: float = 0.0
    """The other end of those steps, where `remedy` names a range."""

    @property
    def holds(self) -> bool:
        return self.failing is None


@dataclass(frozen=True)
class Conclusion:
    """What follows for one problem. The report joins those of all the spec's problems, and words the numbers."""

    statement: str
    converges: bool = False
    """Whether it says that the run converges."""
    step_range: tuple[float, float] | None = None
    rate: float | None = None
    distance: str | None = None
    """What one step without acceleration multiplies by at most `rate`."""
    radii: Sequence[float] | None = None
    """For each image of the study, a bound on its distance from the truth, in the units that the prior sees."""
    grounds: str | None = None
    """The constants behind the numbers."""
    amplification: float | None = None
    """A bound on how far the result moves, over how far the measurements do. Infinity is uninformative."""


class Theorem(ABC):
    """Before it is asked, pnpkit establishes that the solver applies one of `schemes`, and that the components keep
    their contracts. A theorem asks the study for every constant that it needs."""

    topic: str = "Convergence"
    citation: str
    schemes: tuple[type[Scheme], ...]
    """The exact classes that it concerns. A subclass may be another map."""
    any_solver: bool = False
    """Whether it takes the whole method as a black box, so that nothing is established before it is asked."""
    blind: bool = False
    """Whether it also covers a solver that estimates the operator."""
    result: str | None = None
    """Its id in report.json, if that is not the name of its config."""
    about_the_run: bool = True
    """Whether it describes the iterates, and so needs a run that seeks a fixed point with safe acceleration."""
    always_listed: bool = False
    """Whether report.json lists it for solvers of other schemes too."""

    @abstractmethod
    def premises(self, study: Study) -> Iterable[Premise]: ...

    @abstractmethod
    def conclusion(self, study: Study) -> Conclusion:
        """Asked only where every premise holds."""
