"""The measurement model. Tensors are (batch, channel, height, width), and no call changes its object or its input."""

from __future__ import annotations

from abc import ABC, abstractmethod

from torch import Tensor

from .structure import Spectrum


class Operator(ABC):
    """A linear measurement operator, built for one image shape."""

    sqnorm: float | None = None
    """A declared upper bound on lambda, the largest eigenvalue of A'A."""
    complex_images: bool = False
    exact_spectrum: bool = False
    """Whether the upper end of `structure()` is lambda itself, and not just a bound on it."""
    beyond_border: tuple[int, int] = (0, 0)
    """The rows and columns that the block "x" has beyond the image, where the measurements see past its border."""

    @abstractmethod
    def A(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def A_adjoint(self, y: Tensor) -> Tensor:
        """The adjoint for the real inner product Re <a, b>."""

    def gram(self, x: Tensor) -> Tensor:
        return self.A_adjoint(self.A(x))

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor | None:
        """argmin of |x - z|^2 + gamma |Ax - y|^2 where it has a closed form, else None."""
        return None

    def measured(self, y: Tensor) -> Tensor:
        """`y` with zeros in any entries that only pad the measurements to a grid."""
        return y

    def prepare(self, y: Tensor) -> Tensor:
        """Measurements from a file, as `A` would give them."""
        return self.measured(y)

    def image(self, x: Tensor) -> Tensor:
        """The part of the block "x" that is the result, as a view."""
        rows, columns = self.beyond_border
        top, left = (margin // 2 for margin in self.beyond_border)
        return x[..., top : x.shape[-2] - rows + top, left : x.shape[-1] - columns + left]

    def structure(self) -> Spectrum | None:
        return None
