"""What a plugin needs to describe its components. Importing this does not import torch."""

from .components import (
    BuildContext,
    ComponentConfig,
    DenoiserConfig,
    FidelityConfig,
    OperatorConfig,
    PriorConfig,
    SolverConfig,
)
from .discovery import Registry
from .fields import ArrayRef, ArraySource, AutoOrPositive, Config, InputFile
from .hooks import hookimpl
from .references import CheckRef, FidelityRef, OperatorRef, PriorRef, SolverRef
from .scans import ScanContext
from .verification import CertificateConfig, CheckConfig, TheoremConfig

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
