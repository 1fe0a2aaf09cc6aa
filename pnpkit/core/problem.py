"""A fidelity, one prior per block, and the maps S, T and G of Liu et al. 2021."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from .errors import InputError, times
from .fidelity import Blocks, Fidelity
from .operator import Operator
from .prior import Prior


@dataclass(frozen=True)
class Pace:
    """How ADMM hurries in a short run that seeks no fixed point."""

    relaxation: float
    """How far it goes along its step to the data prox. Above 1 it overshoots (Eckstein and Bertsekas 1992)."""
    dual_gain: float | Tensor
    """The factor on its dual variable in each iteration. Below 1 it forgets, and so does not fit the noise."""


@dataclass(frozen=True)
class Problem:
    """A data term and its priors. Methods take the blocks by name, or a bare tensor where the only block is "x"."""

    fidelity: Fidelity
    priors: Mapping[str, Prior]
    on_prior_call: Callable[[], None] | None = None
    rough_prox: bool = False
    """Whether the run seeks no fixed point, so that a step towards the data prox may stand in for it."""
    pace: Pace | None = None
    is_joined: ClassVar[bool] = False  # whether each image has a prior and a step of its own

    @property
    def operator(self) -> Operator:
        """The measurement model A."""
        return self.fidelity.operator

    @property
    def prior(self) -> Prior:
        """The denoiser D of the image."""
        return self.priors["x"]

    @property
    def y(self) -> Tensor:
        """The batch of measurements."""
        return self.fidelity.y

    def select(self, images: Tensor | slice) -> "Problem":
        return replace(self, fidelity=self.fidelity.with_data(self.y[images]))

    def smoothness(self, block: str = "x") -> float:
        """The Lipschitz constant of grad g. For least squares it is lambda, the largest eigenvalue of A'A."""
        return self.fidelity.smoothness(block)

    def grad(self, x: Tensor | Blocks, block: str = "x") -> Tensor:
        """The gradient of the data term g."""
        return self.fidelity.gradient(_named(x), block)

    def prox(self, z: Tensor, gamma: float, guess: Tensor | None = None) -> Tensor:
        """The data prox: argmin of |x - z|^2 / 2 + gamma g(x). `guess` is a point near the answer."""
        if self.rough_prox and guess is not None:
            return self.fidelity.prox_from(guess, z, gamma)
        return self.fidelity.prox(z, gamma)

    def denoise(self, z: Tensor, block: str = "x") -> Tensor:
        """The prior's output D(z)."""
        if self.on_prior_call:
            self.on_prior_call()
        return apply_prior(self.priors[block], z)

    def R(self, x: Tensor, block: str = "x") -> Tensor:
        """x - D(x), the part that the prior removes."""
        return x - self.denoise(x, block)

    def S(self, x: Tensor | Blocks, gamma: float, block: str = "x") -> Tensor:
        """The gradient step x - gamma grad g(x)."""
        return _named(x)[block] - gamma * self.grad(x, block)

    def T(self, x: Tensor | Blocks, gamma: float, block: str = "x") -> Tensor:
        """The PnP map D(S(x))."""
        return self.denoise(self.S(x, gamma, block), block)

    def G(self, x: Tensor | Blocks, tau: float, block: str = "x") -> Tensor:
        """grad g(x) + tau R(x), which RED drives to zero."""
        return self.grad(x, block) + tau * self.R(_named(x)[block], block)


def apply_prior(prior: Prior, z: Tensor) -> Tensor:
    """D(z), safe against a prior that writes into its input, reuses its output or mixes the batch."""
    if len(z) > 1 and not prior.per_image:
        return torch.cat([apply_prior(prior, image) for image in z.split(1)])
    require_image_like(output := prior(z.clone()), z)
    return output.to(z.dtype, copy=True)


def require_image_like(output: object, z: Tensor) -> None:
    if not isinstance(output, Tensor):
        raise InputError(f"the prior returned a {type(output).__name__}; it must return a torch tensor")
    if output.shape != z.shape:
        raise InputError(
            f"the prior turned a {times(z.shape)} tensor into {times(output.shape)}; it must keep the shape"
        )


def _named(x: Tensor | Blocks) -> Blocks:
    return {"x": x} if isinstance(x, Tensor) else x
