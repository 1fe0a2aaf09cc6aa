"""A deepinv denoiser as a fixed map."""

from typing import Any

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
        self._iterative = [part for part in denoiser.modules() if {"crit", "max_iter", "n_it_max"} & set(vars(part))]
        for part in self._iterative:
            if hasattr(part, "restart"):
                vars(part)["restart"] = True

    def forward(self, x: Tensor, *arguments: Any) -> Tensor:
        if len(x) > 1 and self._iterative:
            return torch.cat([self.forward(image, *arguments) for image in x.split(1)])
        before = [dict(vars(part)) for part in self._iterative]
        try:
            return self.denoiser(x.clone(), *arguments)
        finally:
            for part, attributes in zip(self._iterative, before, strict=True):
                vars(part).update(attributes)
