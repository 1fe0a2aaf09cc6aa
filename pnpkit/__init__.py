"""Plug-and-play and RED image reconstruction, with checks of the theory behind them.

Names load on first use, so that importing pnpkit does not import torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import build, check, denoiser, energy, replay, solve, to_deepinv
    from .core.blind import BlindOperator
    from .core.bounds import Bounds
    from .core.energy import Energy
    from .core.errors import InputError
    from .core.fidelity import Fidelity
    from .core.operator import Operator
    from .core.prior import Prior, Regulariser
    from .core.problem import Problem
    from .core.rules import AsDescribed, Rule
    from .core.schemes import DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent, Scheme
    from .core.solver import Solver
    from .core.structure import Spectrum
    from .registry import hookimpl
    from .spec.loading import load
    from .sweep.python import sweep, tune

__all__ = [
    "AsDescribed",
    "BlindOperator",
    "Bounds",
    "DouglasRachford",
    "Energy",
    "Fidelity",
    "HalfQuadratic",
    "InputError",
    "Operator",
    "Prior",
    "Problem",
    "ProximalGradient",
    "RedDescent",
    "Regulariser",
    "Rule",
    "Scheme",
    "Solver",
    "Spectrum",
    "build",
    "check",
    "denoiser",
    "energy",
    "hookimpl",
    "load",
    "replay",
    "solve",
    "sweep",
    "to_deepinv",
    "tune",
]

_HOMES = {
    "api": ("build", "check", "denoiser", "energy", "replay", "solve", "to_deepinv"),
    "core.blind": ("BlindOperator",),
    "core.bounds": ("Bounds",),
    "core.energy": ("Energy",),
    "core.errors": ("InputError",),
    "core.fidelity": ("Fidelity",),
    "core.operator": ("Operator",),
    "core.prior": ("Prior", "Regulariser"),
    "core.problem": ("Problem",),
    "core.rules": ("AsDescribed", "Rule"),
    "core.schemes": ("DouglasRachford", "HalfQuadratic", "ProximalGradient", "RedDescent", "Scheme"),
    "core.solver": ("Solver",),
    "core.structure": ("Spectrum",),
    "registry": ("hookimpl",),
    "spec.loading": ("load",),
    "sweep.python": ("tune",),
}


def __getattr__(name: str) -> Any:
    if name == "sweep":  # the package, which can be called
        return importlib.import_module(".sweep", __name__)
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module 'pnpkit' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
