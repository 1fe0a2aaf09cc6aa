"""The maps that solvers iterate, each with what is known about it."""

from .douglas_rachford import DouglasRachford
from .forward_backward import HalfQuadratic, ProximalGradient
from .red import RedDescent
from .scheme import Anchor, RatedScheme, Scheme, State

__all__ = [
    "Anchor",
    "DouglasRachford",
    "HalfQuadratic",
    "ProximalGradient",
    "RatedScheme",
    "RedDescent",
    "Scheme",
    "State",
]
