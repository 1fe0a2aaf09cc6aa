"""A rule proves something about components. Every certificate comes from one that a plugin has registered."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from torch import Tensor

from .structure import KnownCode, Structure
from .tensors import Shape


class ProofContext(Protocol):
    """What `Rule.prove` is told."""

    @property
    def shape(self) -> Shape:
        """(channel, *sides) of the images that the proof must cover."""

    @property
    def image(self) -> Tensor | None:
        """One float64 input, where the rule may apply an operator to inputs like it."""

    @property
    def rounding(self) -> float:
        """The relative error of one such application."""

    def of(self, part: object, image: Tensor | None = None) -> Structure | None:
        """What the rules prove of a part. Its sources and assumptions join those of this proof."""

    def assume(self, clause: str) -> None:
        """Name something that the proof rests on, in words that can follow "assuming that"."""


class Rule(ABC):
    """Proves something about components, such as a Lipschitz bound or the spectrum of an operator."""

    classes: tuple[type, ...] = ()
    """The exact classes that it covers. A subclass may compute something else, so it needs a rule of its own."""
    vouches_for_code: bool = False
    """Whether the classes are also known to keep their protocol, in float64 too: that an operator is linear, with
    the right adjoint and prox, that a gradient is right, that a solver takes the step which it declares."""

    def covers(self, component: object) -> bool:
        return type(component) in self.classes

    @abstractmethod
    def prove(self, component: Any, ctx: ProofContext) -> Structure | None:
        """A `Spectrum` for an operator, or `Bounds` for a prior. None leaves the component to the other rules."""


class AsDescribed(Rule):
    """A rule that takes these classes to be coded correctly, and whatever their `structure()` returns as proved."""

    vouches_for_code = True

    def __init__(self, *classes: type) -> None:
        self.classes = classes

    def prove(self, component: Any, ctx: ProofContext) -> Structure:
        return (component.structure() if hasattr(component, "structure") else None) or KnownCode()
