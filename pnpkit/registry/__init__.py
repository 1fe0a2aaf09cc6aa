"""What a plugin needs to describe its components. Importing this does not import torch."""

from .components import (
    BuildContext,
    CertificateConfig,
    CheckConfig,
    ComponentConfig,
    DenoiserConfig,
    FidelityConfig,
    OperatorConfig,
    PriorConfig,
    ScanContext,
    SolverConfig,
    TheoremConfig,
)
from .discovery import Registry
from .fields import ArrayRef, ArraySource, AutoOrPositive, Config, InputFile
from .hooks import hookimpl
from .references import CheckRef, FidelityRef, OperatorRef, PriorRef, SolverRef

__all__ = [
    "ArrayRef",
    "ArraySource",
    "AutoOrPositive",
    "BuildContext",
    "CertificateConfig",
    "CheckConfig",
    "CheckRef",
    "ComponentConfig",
    "Config",
    "DenoiserConfig",
    "FidelityConfig",
    "FidelityRef",
    "InputFile",
    "OperatorConfig",
    "OperatorRef",
    "PriorConfig",
    "PriorRef",
    "Registry",
    "ScanContext",
    "SolverConfig",
    "SolverRef",
    "TheoremConfig",
    "hookimpl",
]
