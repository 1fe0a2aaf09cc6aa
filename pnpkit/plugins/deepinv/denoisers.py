"""A deepinv denoiser as a fixed map."""

import copy
import inspect

import torch
from torch import Tensor, nn


class Stateless(nn.Module):
    """Every image meets the denoiser as it was built.

    Several denoisers start from their previous result, and stop on a test over the whole batch.
    """

    per_image = True

    def __init__(self, denoiser: nn.Module) -> None:
        super().__init__()
        self.denoiser = denoiser
        self._by_keyword = "sigma" in inspect.signature(denoiser.forward).parameters
        self._iterative = [
            part for part in denoiser.modules() if {"crit", "lr", "max_iter", "n_it_max"} & set(vars(part))
        ]
        for part in self._iterative:
            if hasattr(part, "restart"):
                vars(part)["restart"] = True

    def forward(self, x: Tensor, *sigma: float) -> Tensor:
        if len(x) > 1 and self._iterative:
            return torch.cat([self.forward(image, *sigma) for image in x.split(1)])
        if hasattr(self.denoiser, "lr"):  # it trains itself on the image
            with torch.enable_grad():
                return copy.deepcopy(self.denoiser).requires_grad_()(x.detach()).detach()
        before = [dict(vars(part)) for part in self._iterative]
        try:
            if sigma and self._by_keyword:
                return self.denoiser(x.clone(), sigma=sigma[0])
            return self.denoiser(x.clone(), *sigma)
        finally:
            for part, attributes in zip(self._iterative, before, strict=True):
                vars(part).update(attributes)
