"""What can be known about a component. A rule proves one of these, and certificates are derived from it."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..accel.graph import Graph
from .bounds import Bounds

ROUNDING = 1e-10
"""Relative margin on a constant computed in float64, far above the error of an SVD or an FFT."""


@dataclass(frozen=True)
class Spectrum:
    """A linear operator with the eigenvalues of A'A in [smallest, largest], up to rounding."""

    largest: float
    smallest: float = 0.0


@dataclass(frozen=True)
class SameSpectrum:
    """An operator with the spectrum of the operator `inner`."""

    inner: Any


@dataclass(frozen=True)
class Curvature:
    """A fidelity whose gradient is Lipschitz with `factor` times lambda."""

    factor: float


@dataclass(frozen=True)
class KnownCode:
    """A component that keeps its protocol, and of which nothing more is proved."""


@dataclass(frozen=True)
class Linear:
    """D(x) = matrix @ x, on flattened images."""

    matrix: Tensor


@dataclass(frozen=True)
class Projection:
    """The orthogonal projection onto the span of `basis`, which is (k, *image shape) and orthonormal."""

    basis: Tensor


@dataclass(frozen=True)
class Sparse:
    """A nearest point among the images with at most k non-zero entries."""

    k: int


@dataclass(frozen=True)
class Shrinkage:
    """A map with |R| <= delta. If `exact_prox`, it is the proximal map of a convex function."""

    delta: float
    exact_prox: bool


@dataclass(frozen=True)
class Averaged:
    """D = (1 - theta) I + theta N, where N is nonexpansive by construction at every image size."""

    theta: float


@dataclass(frozen=True)
class Differentiable:
    """A continuous function whose gradients are right, and of which nothing is proved."""


@dataclass(frozen=True)
class Convolutional:
    """D is this graph of convolutions, or a one-channel graph on each channel."""

    graph: Graph


@dataclass(frozen=True)
class Wrapped:
    """(1 - weight) I + weight D, for D = `inner` in other units or on other planes.

    Neither changes a Lipschitz constant. |R| is at most weight * `residual_factor` times that of `inner`.
    """

    inner: Any
    """The prior inside. In a finished proof, the structure that is proved of it."""
    weight: float = 1.0
    residual_factor: float = 1.0
    planes: bool = False
    shapes: tuple[tuple[int, ...], ...] = ()
    """Those of the images that `inner` must be proved for, where they are not the wrapper's own."""


@dataclass(frozen=True)
class StepOnEnergy:
    """A prior that computes I - grad E from the energy that it declares."""


@dataclass(frozen=True)
class TracedEnergy:
    """An energy with a locally Lipschitz gradient that is definable on bounded sets, unless there is an `obstacle`."""

    obstacle: str | None = None
    """Why that is not shown, in words that can follow "as"."""
    has_kink: bool = False
    is_bounded_below: bool = False


PriorStructure = Bounds | Linear | Projection | Sparse | Shrinkage | Averaged | Differentiable | Convolutional | Wrapped
Structure = PriorStructure | Spectrum | SameSpectrum | Curvature | KnownCode | StepOnEnergy | TracedEnergy


def spectrum_of(operator: Any) -> Spectrum | None:
    """What the operator's own class says, which is no proof. A subclass may change the map, so it inherits nothing."""
    structure = operator.structure() if "structure" in vars(type(operator)) else None
    return spectrum_of(structure.inner) if isinstance(structure, SameSpectrum) else structure
