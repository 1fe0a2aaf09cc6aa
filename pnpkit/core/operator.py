"""The measurement model. Images are (batch, channel, *sides), and no call changes its object or its input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from torch import Tensor

from .structure import SameSpectrum, Spectrum


class Operator(ABC):
    """A linear measurement operator, built for one image shape."""

    sqnorm: float | None = None
    """A declared upper bound on lambda, the largest eigenvalue of A'A."""
    complex_images: bool = False
    """Whether the images that it takes are complex."""
    exact_spectrum: bool = False
    """Whether the upper end of `structure()` is lambda itself, and not just a bound on it."""
    beyond_border: tuple[int, ...] = ()
    """If measurements see past the image's border: how many more rows and columns the unknown x has than the image."""
    is_blind: bool = False
    """Whether it has unknowns of its own."""
    is_ill_conditioned: bool = False
    """Whether it measures coarse structure far more strongly than detail, as CT and radial MRI do."""

    @abstractmethod
    def A(self, x: Tensor) -> Tensor:
        """The measurements of a batch of images, which is (batch, channel, height, width) for pictures."""

    @abstractmethod
    def A_adjoint(self, y: Tensor) -> Tensor:
        """The adjoint for the real inner product Re <a, b>."""

    def gram(self, x: Tensor) -> Tensor:
        """A'A x. Override it where there is a quicker way."""
        return self.A_adjoint(self.A(x))

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor | None:
        """argmin of |x - z|^2 + gamma |Ax - y|^2 where it has a closed form, else None."""
        return None

    def direct_inverse(self, y: Tensor) -> Tensor | None:
        """The image by a formula such as filtered back-projection, where there is one."""
        return None

    def sample_density(self) -> Tensor | None:
        """For each measurement of one image, the gain of AA' around it, where neighbours measure nearly the same."""
        return None

    def weighted_gram(self, weights: Tensor) -> Callable[[Tensor], Tensor] | None:
        """A'WA for weights on the measurements of one image, where that is quicker than A and its adjoint."""
        return None

    def measured(self, y: Tensor) -> Tensor:
        """`y` with zeros in any entries that only pad the measurements to a grid."""
        return y

    def prepare(self, y: Tensor) -> Tensor:
        """Measurements from a file, as `A` would give them."""
        return self.measured(y)

    def image(self, x: Tensor) -> Tensor:
        """The part of x that is the result, without what lies beyond the border, as a view."""
        for axis, margin in enumerate(self.beyond_border, start=x.ndim - len(self.beyond_border)):
            x = x.narrow(axis, margin // 2, x.shape[axis] - margin)
        return x

    def normalised(self, blocks: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """For a blind model: the blocks rescaled by its convention, such as a kernel that sums to 1."""
        return blocks

    def structure(self) -> Spectrum | SameSpectrum | None:
        return None


class OperatorWrapper(Operator):
    """Another operator, applied through `through`. All that the protocol has is passed on."""

    def __init__(self, inner: Operator) -> None:
        for name in Operator.__annotations__:
            setattr(self, name, getattr(inner, name))
        self.inner = inner

    @abstractmethod
    def into(self, value: Tensor) -> Tensor:
        """Images or measurements, as the inner operator takes them."""

    @abstractmethod
    def back(self, value: Tensor) -> Tensor: ...

    def through(self, function: Callable[[Tensor], Tensor], value: Tensor) -> Tensor:
        return self.back(function(self.into(value)))

    def A(self, x: Tensor) -> Tensor:
        return self.through(self.inner.A, x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self.through(self.inner.A_adjoint, y)

    def gram(self, x: Tensor) -> Tensor:
        return self.through(self.inner.gram, x)

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor | None:
        x = self.inner.prox(self.into(z), self.into(y), gamma)
        return None if x is None else self.back(x)

    def direct_inverse(self, y: Tensor) -> Tensor | None:
        x = self.inner.direct_inverse(self.into(y))
        return None if x is None else self.back(x)

    def sample_density(self) -> Tensor | None:
        return self.inner.sample_density()

    def weighted_gram(self, weights: Tensor) -> Callable[[Tensor], Tensor] | None:
        gram = self.inner.weighted_gram(weights)
        return None if gram is None else lambda x: self.through(gram, x)

    def measured(self, y: Tensor) -> Tensor:
        return self.through(self.inner.measured, y)

    def prepare(self, y: Tensor) -> Tensor:
        return self.through(self.inner.prepare, y)

    def image(self, x: Tensor) -> Tensor:
        return self.inner.image(x)
