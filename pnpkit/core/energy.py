"""The function whose gradient step a prior may be: D = I - grad E (Hurault et al. 2022)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from .derivatives import pulled_back
from .errors import InputError, times

Map = Callable[[Tensor], Tensor]


class Energy(ABC):
    """An energy E, whose gradient step x - grad E(x) is a denoiser. It is in the squared units of the image."""

    @abstractmethod
    def value(self, x: Tensor) -> Tensor:
        """One number for each image, which depends on that image alone and which torch can differentiate."""

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        keeps_graph = is_differentiated(x)
        with differentiating(x) as point:
            value = self.value(point.clone())
            if not isinstance(value, Tensor) or value.shape != (len(x),) or value.is_complex():
                found = f"a {times(value.shape)} tensor" if isinstance(value, Tensor) else f"a {type(value).__name__}"
                raise InputError(
                    f"an energy must return one real number for each image, and this one returned {found}; "
                    "sum over the pixels, or pass a denoiser as the prior itself"
                )
            if not value.requires_grad:
                raise InputError("the energy has no gradient; compute it from x with torch, and detach nothing")
            (gradient,) = torch.autograd.grad(value.sum(), point, create_graph=keeps_graph, materialize_grads=True)
        return value.double() if keeps_graph else value.detach().double(), gradient


def is_differentiated(x: Tensor) -> bool:
    """Whether the caller may ask for derivatives in x of what is computed from it."""
    return x.requires_grad and torch.is_grad_enabled()


@contextmanager
def differentiating(x: Tensor) -> Iterator[Tensor]:
    """x as a point to take gradients at, whatever mode the caller is in."""
    keeps_graph = is_differentiated(x)
    with torch.inference_mode(False), torch.enable_grad():
        yield x if keeps_graph else x.detach().clone().requires_grad_()


@dataclass(frozen=True)
class Viewed(Energy):
    """`factor` times the sum of `inner` over views of the image.

    A view is a linear map from one image to one or several, such as a turn, or the image's planes.
    """

    inner: Energy
    views: Sequence[Map] = (torch.clone,)
    factor: float = 1.0
    weights: Sequence[float] = ()
    """Of the views, if they do not count alike. None is negative."""

    def _weighted(self) -> Iterator[tuple[Map, float]]:
        return zip(self.views, self.weights or [1.0] * len(self.views), strict=True)

    def value(self, x: Tensor) -> Tensor:
        sums = [sum(w * self.inner.value(view(image)).sum() for view, w in self._weighted()) for image in x.split(1)]
        return self.factor * torch.stack(sums)  # type: ignore[arg-type]

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if is_differentiated(x):
            return super().value_and_gradient(x)
        # One view at a time, so that only one holds its activations.
        value, gradient = x.new_zeros(len(x), dtype=torch.float64), torch.zeros_like(x)
        for row, image in enumerate(x.split(1)):
            for view, weight in self._weighted():
                with differentiating(image) as point:
                    seen = view(point)
                    values, gradients = self.inner.value_and_gradient(seen.detach())
                    pulled = pulled_back(seen, point, gradients)
                value[row] += weight * values.sum()
                gradient[row] += weight * pulled[0]
        return self.factor * value, self.factor * gradient


def energy_of(prior: object) -> Energy | None:
    """What the prior declares, which the check `descent` tests."""
    energy = getattr(prior, "energy", None)
    return energy if isinstance(energy, Energy) else None


def viewed(prior: object, views: Sequence[Map] = (torch.clone,), factor: float = 1.0) -> Energy | None:
    """The energy of a wrapper around `prior`, if that has one."""
    inner = energy_of(prior)
    return inner and Viewed(inner, views, factor)
