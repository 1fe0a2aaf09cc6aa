"""Muon (Jordan et al. 2024) for matrices and filters, and Adam for the rest.

torch's own Muon takes no filters, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.93, 0.03
ADAM_RATE = 0.1
"""Adam's learning rate, as a share of Muon's."""


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for weight in group["params"]:
            by_shape.setdefault(weight.shape, []).append(weight)
            self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 1 - MOMENTUM)
        for weights in by_shape.values():
            ahead = torch.stack([self.state[weight]["momentum"].lerp(weight.grad, 1 - MOMENTUM) for weight in weights])
            for weight, direction in zip(weights, _orthogonalised(ahead.flatten(2)), strict=True):
                weight.mul_(1 - DECAY * group["lr"]).sub_(direction.reshape(weight.shape), alpha=group["lr"])


def _orthogonalised(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-30)
    # These are so small that a GPU takes longer over them than the host does.
    squares, vectors = torch.linalg.eigh((matrices @ matrices.mT).cpu())
    return ((vectors * (squares[:, None].clamp_min(0) + 1e-6).rsqrt()) @ vectors.mT).to(matrices) @ matrices


class Optimiser:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)
        matrices = [p for p in self.parameters if p.ndim > 1]
        self.muon = Muon(matrices)
        self.adam = torch.optim.Adam([p for p in self.parameters if p.ndim == 1], betas=(0.9, 0.99))

    def step(self, loss: Tensor, rate: float) -> bool:
        """Descend, unless the gradient is not finite."""
        for part in (self.muon, self.adam):
            part.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(self.parameters, 1.0).isfinite():
            return False
        for part, share in ((self.muon, 1.0), (self.adam, ADAM_RATE)):
            part.param_groups[0]["lr"] = share * rate
            part.step()
        return True

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}.{index}.{key}": value
            for name in ("muon", "adam")
            for index, entries in getattr(self, name).state_dict()["state"].items()
            for key, value in entries.items()
        }

    def load(self, tensors: dict[str, Tensor]) -> None:
        saved = {name: getattr(self, name).state_dict() for name in ("muon", "adam")}
        for path, value in tensors.items():
            name, index, key = path.split(".")
            saved[name]["state"].setdefault(int(index), {})[key] = value
        for name, state in saved.items():
            getattr(self, name).load_state_dict(state)


def rate_share(step: int, steps: int) -> float:
    """Of the peak rate: up over the first fiftieth of the run or 200 steps, and down over its last 70%."""
    return min(1.0, (step + 1) / min(200, steps / 50 + 1), (steps - step) / (0.7 * steps))
