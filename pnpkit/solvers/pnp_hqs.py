"""Plug-and-play half-quadratic splitting."""

from ..core.schemes import HalfQuadratic
from ..core.solver import Solver


class PnpHqs(Solver):
    scheme = HalfQuadratic()
