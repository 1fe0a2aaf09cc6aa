"""The regulariser that an MMSE denoiser is the proximal map of, by Tweedie's formula (Gribonval 2011; P2-H)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from .krylov import conjugate_gradients
from .prior import Regulariser
from .tensors import dot, each, norm


class NoisyDensity(Protocol):
    """The density p of a signal plus white Gaussian noise."""

    sigma: float
    least_slope: float
    """A lower bound, above zero, on the eigenvalues of the MMSE denoiser's Jacobian."""

    def log_density(self, z: Tensor) -> Tensor: ...

    def linearised(self, z: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The MMSE estimate z + sigma^2 grad log p(z), and the product with its Jacobian."""


@dataclass(frozen=True)
class Tweedie(Regulariser):
    """For D = (1 - rho) I + rho D*: at x = D(z), the value is -rho sigma^2 log p(z) - |x - z|^2 / 2."""

    density: NoisyDensity
    rho: float = 1.0

    @property
    def smoothness(self) -> float:
        return max(1.0, 1 / (1 - self.rho + self.rho * self.density.least_slope) - 1)

    def value(self, x: Tensor) -> Tensor:
        return self._bracket(x, self._inverse(x))

    def gradient(self, x: Tensor) -> Tensor:
        return self._inverse(x) - x

    def relaxed(self, weight: float) -> "Tweedie":
        return replace(self, rho=self.rho * weight)

    def _bracket(self, x: Tensor, z: Tensor) -> Tensor:
        return -self.rho * self.density.sigma**2 * self.density.log_density(z) - dot(x - z, x - z) / 2

    def _inverse(self, x: Tensor) -> Tensor:
        """The z with D(z) = x, which maximises the strictly concave bracket. By damped Newton steps."""
        z, eps = x, torch.finfo(x.dtype).eps
        for _ in range(MAX_STEPS):
            estimate, jacobian = self.density.linearised(z)
            gap = x - z.lerp(estimate, self.rho)
            if (norm(gap) <= 100 * eps * (norm(x) + norm(z) + norm(estimate))).all():
                return z
            move = conjugate_gradients(lambda v, jacobian=jacobian: v.lerp(jacobian(v), self.rho), gap, tol=1e-3)  # type: ignore[misc]
            height, slope, length = self._bracket(x, z), dot(gap, move), torch.ones_like(norm(x))
            for _ in range(40):
                gain = self._bracket(x, z + each(length, x) * move) - height
                too_far = gain < 0.25 * length * slope - 100 * eps * (height.abs() + dot(z, z))
                if not too_far.any():
                    break
                length = length.where(~too_far, length / 2)
            z = z + each(length, x) * move
        raise ArithmeticError(f"the denoiser could not be inverted in {MAX_STEPS} Newton steps")


MAX_STEPS = 500
