"""Configs of the rules that prove things about the built-in operators, priors and fidelities."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ..registry import CertificateConfig

if TYPE_CHECKING:
    from ..core.rules import Rule


class OperatorProofs(CertificateConfig):
    """The spectrum of each built-in operator, in closed form."""

    type: Literal["operators"] = "operators"

    def build(self) -> Rule:
        from ..core.rules import AsDescribed
        from .complex_images import ComplexOperator
        from .operators.blind_blur import BlindConvolution
        from .operators.blind_mri import BlindFourier
        from .operators.convolution import CircularConvolution, PaddedConvolution
        from .operators.dense import BlockMatrix, Matrix
        from .operators.fourier import MaskedFourier
        from .operators.inpainting import Inpainting
        from .operators.parallel import ParallelFourier
        from .operators.tomography.parallel_beam import ParallelBeam
        from .operators.volumes import EachSlice, OpenVolumeBlur

        return AsDescribed(
            BlindConvolution,
            BlindFourier,
            BlockMatrix,
            CircularConvolution,
            ComplexOperator,
            EachSlice,
            Inpainting,
            MaskedFourier,
            Matrix,
            OpenVolumeBlur,
            PaddedConvolution,
            ParallelBeam,
            ParallelFourier,
        )


class CompositionProofs(CertificateConfig):
    """The spectrum of a chain or a stack of operators, from those of its parts."""

    type: Literal["composition"] = "composition"

    def build(self) -> Rule:
        from .rules import Composition

        return Composition()


class WeightProofs(CertificateConfig):
    """The spectrum of an operator under the weights of least squares."""

    type: Literal["weights"] = "weights"

    def build(self) -> Rule:
        from .rules import Weighting

        return Weighting()


class NufftProofs(CertificateConfig):
    """A bound on lambda for non-Cartesian MRI, from the Toeplitz kernel of A'A."""

    type: Literal["nufft"] = "nufft"

    def build(self) -> Rule:
        from .rules import ToeplitzKernel

        return ToeplitzKernel()


class AdapterProofs(CertificateConfig):
    """Hands an object with A and A_adjoint, such as a deepinv physics, to the rule that names its class."""

    type: Literal["adapted_operators"] = "adapted_operators"

    def build(self) -> Rule:
        from .rules import Adapted

        return Adapted()


class DenseMatrixProofs(CertificateConfig):
    """The spectrum of any small operator, from its matrix. It assumes linearity, which it tests."""

    type: Literal["dense_matrix"] = "dense_matrix"

    def build(self) -> Rule:
        from .rules import DenseMatrix

        return DenseMatrix()


class PriorProofs(CertificateConfig):
    """The bounds of the built-in priors, which hold by construction."""

    type: Literal["priors"] = "priors"

    def build(self) -> Rule:
        from ..core.rules import AsDescribed
        from .adapters import EachChannel
        from .complex_images import ComplexPrior
        from .priors.colour import InColourBasis
        from .priors.energies import NetworkGradientStep
        from .priors.gmm import GaussianMixture
        from .priors.learned import NetworkPrior
        from .priors.linear import Identity, LinearPrior, Subspace
        from .priors.planes import OnPlanes
        from .priors.sparse import HardThreshold
        from .priors.tv import TotalVariation
        from .priors.wavelet import WaveletShrinkage
        from .priors.wrappers import Relaxed, Scaled

        return AsDescribed(
            ComplexPrior,
            EachChannel,
            GaussianMixture,
            HardThreshold,
            Identity,
            InColourBasis,
            LinearPrior,
            NetworkGradientStep,
            NetworkPrior,
            OnPlanes,
            Relaxed,
            Scaled,
            Subspace,
            TotalVariation,
            WaveletShrinkage,
        )


class ChainProofs(CertificateConfig):
    """Lipschitz bounds for a chain of convolutions, such as a DnCNN, by LipSDP."""

    type: Literal["chains"] = "chains"

    def build(self) -> Rule:
        from .rules import Chains

        return Chains()


class NetworkProofs(CertificateConfig):
    """Lipschitz bounds for any module that the tracer can follow, such as a residual network or a U-Net."""

    type: Literal["traced_networks"] = "traced_networks"

    def build(self) -> Rule:
        from .rules import TracedNetworks

        return TracedNetworks()


class EnergyProofs(CertificateConfig):
    """That an energy is smooth and bounded below, from a trace of its operations."""

    type: Literal["energies"] = "energies"

    def build(self) -> Rule:
        from .smoothness.rules import TracedEnergies

        return TracedEnergies()


class FidelityProofs(CertificateConfig):
    """The gradients of the built-in fidelities, and their curvature."""

    type: Literal["fidelities"] = "fidelities"

    def build(self) -> Rule:
        from ..core.blind import BlindLeastSquares
        from ..core.positivity import Floored
        from ..core.rules import AsDescribed
        from .fidelities.least_squares import LeastSquares
        from .fidelities.poisson import Poisson

        return AsDescribed(BlindLeastSquares, Floored, LeastSquares, Poisson)
