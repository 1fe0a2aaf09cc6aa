"""The plug-and-play proximal gradient method."""

from ..core.schemes import ProximalGradient
from ..core.solver import Solver


class PnpPgm(Solver):
    scheme = ProximalGradient()
