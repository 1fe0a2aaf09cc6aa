"""Plug-and-play ADMM."""

from ..core.schemes import DouglasRachford
from ..core.solver import Solver


class PnpAdmm(Solver):
    scheme = DouglasRachford()
