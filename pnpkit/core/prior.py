"""The denoiser, and the function that it may be the proximal map of."""

from __future__ import annotations

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from .bounds import Bounds
from .energy import Energy
from .structure import PriorStructure


class Regulariser(ABC):
    """A function whose proximal map is a prior: gamma h, in the notation of Gan et al. 2023."""

    @property
    @abstractmethod
    def smoothness(self) -> float:
        """The Lipschitz constant of its gradient, which is gamma M in that paper."""

    @abstractmethod
    def value(self, x: Tensor) -> Tensor:
        """Its value, as one number for each image."""

    def gradient(self, x: Tensor) -> Tensor:
        """Its gradient, by autograd unless it is overridden."""
        with torch.enable_grad():
            point = x.detach().requires_grad_()
            return torch.autograd.grad(self.value(point).sum(), point)[0]

    def relaxed(self, weight: float) -> Regulariser | None:
        """The regulariser of (1 - weight) I + weight D, where it is known."""
        return None


class Prior(ABC):
    """A denoiser D: a fixed map from images to images of the same shape."""

    bounds: Bounds = Bounds()
    """The `Bounds` that its author claims for it, which `verify` tests."""
    regulariser: Regulariser | None = None
    """What D is the proximal map of, for an MMSE denoiser or any other that has a smooth one."""
    energy: Energy | None = None
    """The E for which D = I - grad E, where there is one."""
    local: bool = False
    """Whether it takes any image size and acts on neighbourhoods, so that searches may use crops."""
    per_image: bool = False
    """Whether each output depends on its own input alone, so that images may share a batch."""
    takes_complex: bool = False
    """Whether it is given complex images whole, and not as their real and imaginary parts."""
    grey: bool = False
    """Whether it takes each channel as a grey picture of its own, so that RGB may come as luminance and chroma."""
    jumps: bool = False
    """Whether it is discontinuous. It then has many fixed points, and extrapolation would change which is reached."""
    costly: bool = False
    """Whether a call takes far longer than the operator does, as a network's does. The solver then saves calls."""
    relaxation: float = 1.0
    """The w for which it is (1 - w) I + w D, for a denoiser D of full strength. Only speed depends on it."""
    is_rough: bool = False  # whether it computes in bfloat16

    @abstractmethod
    def denoise(self, x: Tensor) -> Tensor:
        """D(x), for a batch of images."""

    def __call__(self, x: Tensor) -> Tensor:
        return self.denoise(x)

    def roughened(self, like: Tensor) -> Prior | None:
        # Nearly the same map in bfloat16, if that is quicker on the device and in the precision of `like`.
        return None

    def structure(self) -> PriorStructure | None:
        return None
