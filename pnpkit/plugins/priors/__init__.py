"""The built-in priors."""

from ...registry import ComponentConfig, hookimpl
from ..certificates import ChainProofs, EnergyProofs, NetworkProofs, PriorProofs
from .configs.classical import (
    GmmConfig,
    HardThresholdConfig,
    IdentityConfig,
    LinearConfig,
    SubspaceConfig,
    TvConfig,
    WaveletConfig,
)
from .configs.networks import (
    CertifiedConfig,
    DncnnConfig,
    EnergyConfig,
    LearnedCoilsConfig,
    LearnedConfig,
    LearnedKernelConfig,
)
from .configs.wrappers import RelaxedConfig, ScaledConfig, ScheduledConfig


@hookimpl
def pnpkit_components() -> list[type[ComponentConfig]]:
    return [
        LearnedConfig,
        EnergyConfig,
        CertifiedConfig,
        DncnnConfig,
        TvConfig,
        WaveletConfig,
        SubspaceConfig,
        LinearConfig,
        HardThresholdConfig,
        GmmConfig,
        IdentityConfig,
        LearnedKernelConfig,
        LearnedCoilsConfig,
        RelaxedConfig,
        ScaledConfig,
        ScheduledConfig,
        PriorProofs,
        ChainProofs,
        NetworkProofs,
        EnergyProofs,
    ]
