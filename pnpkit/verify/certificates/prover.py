"""Putting a component to the registered rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from torch import Tensor

from ...core.rules import Rule
from ...core.structure import PriorStructure, SameSpectrum, Structure, Wrapped
from ...core.tensors import Shape
from ...registry import Registry


@dataclass(frozen=True)
class Proof:
    structure: Structure
    sources: tuple[str, ...]
    """The rules that were used, each as distribution:name."""
    assumed: tuple[str, ...] = ()

    @property
    def is_built_in(self) -> bool:
        """Whether pnpkit's own tests cover every rule behind it, so that it need not be tried before it is used."""
        return all(source.startswith("pnpkit:") for source in self.sources)

    @property
    def note(self) -> str:
        assuming = f", assuming that {' and that '.join(self.assumed)}" if self.assumed else ""
        return f"proof by {', '.join(self.sources)}{assuming}"


@dataclass(frozen=True)
class Core:
    """A prior as (1 - weight) I + weight D, for a D of this structure."""

    structure: PriorStructure | None
    weight: Fraction
    residual_factor: float
    """On the bound of D's residual."""
    planes: bool
    """Whether D sees the image's planes one at a time."""


def unwrapped(proof: Proof | None) -> Core:
    structure, weight, factor, planes = proof.structure if proof else None, Fraction(1), 1.0, False
    while isinstance(structure, Wrapped):
        weight, factor = weight * Fraction(structure.weight), factor * structure.weight * structure.residual_factor
        structure, planes = structure.inner, planes or structure.planes
    return Core(structure if isinstance(structure, PriorStructure) else None, weight, factor, planes)


class Prover:
    """For images of one shape."""

    def __init__(self, registry: Registry, shape: Shape) -> None:
        self.shape = shape
        rules = [(entry.qualified, entry.config().build()) for entry in registry.of_kind("certificate")]  # type: ignore[attr-defined, call-arg]
        self._rules = sorted(rules, key=lambda named: not named[1].classes)  # those that name a class know more

    def proof(self, component: object, image: Tensor | None = None, rounding: float = 0.0) -> Proof | None:
        """With an `image`, rules may also apply the component to inputs like it."""
        return _Attempt(self._rules, self.shape, image, rounding).proof(component)

    def vouches_for(self, component: object) -> bool:
        """Whether its code, with that of all its parts, is known to keep its protocol."""
        vouching = [(source, rule) for source, rule in self._rules if rule.vouches_for_code]
        return _Attempt(vouching, self.shape, None, 0.0).proof(component) is not None


@dataclass(frozen=True)
class _Attempt:
    """The `ProofContext` of one rule on one component."""

    rules: Sequence[tuple[str, Rule]]
    shape: Shape
    image: Tensor | None
    rounding: float
    sources: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)

    def assume(self, clause: str) -> None:
        self.assumed.append(clause)

    def of(self, part: object, image: Tensor | None = None) -> Structure | None:
        if (proof := replace(self, image=image).proof(part)) is None:
            return None
        self.sources.extend(proof.sources)
        self.assumed.extend(proof.assumed)
        return proof.structure

    def proof(self, component: object) -> Proof | None:
        for source, rule in self.rules:
            if not rule.covers(component) or (rule.classes and _is_patched(component)):
                continue
            attempt = replace(self, sources=[source], assumed=[])
            found = rule.prove(component, attempt)
            if not isinstance(found, Structure | None):
                raise TypeError(f"the rule {source} gave a {type(found).__name__}; return a structure, or None")
            if isinstance(found, SameSpectrum):
                found = attempt.of(found.inner)
            elif isinstance(found, Wrapped):
                shape, *others = found.shapes or (self.shape,)  # a proof covers one shape
                inner = None if others else replace(attempt, shape=shape).of(found.inner)
                found = inner and replace(found, inner=inner)
            if found is not None:
                return Proof(found, tuple(dict.fromkeys(attempt.sources)), tuple(dict.fromkeys(attempt.assumed)))
        return None


def _is_patched(component: object) -> bool:
    """Whether the object replaces a method of its class, which then no longer says what it computes."""
    return any(callable(getattr(type(component), name, None)) for name in getattr(component, "__dict__", ()))
