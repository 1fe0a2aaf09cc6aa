"""The maps that solvers iterate, each with what is known about it."""

from .douglas_rachford import DouglasRachford
from .forward_backward import HalfQuadratic, ProximalGradient
from .minimisation import Minimisation
from .red import RedDescent
from .scheme import Anchor, RatedScheme, Scheme, State

__all__ = [
    "Anchor",
    "DouglasRachford",
    "HalfQuadratic",
    "Minimisation",
    "ProximalGradient",
    "RatedScheme",
    "RedDescent",
    "Scheme",
    "State",
]
