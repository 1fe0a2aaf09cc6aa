"""The prior's recent outputs. Several checks draw the same probes, and several inequalities need the same D(x)."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass

from torch import Tensor

from ..core.energy import is_differentiated
from ..core.prior import Prior
from ..core.problem import Problem, apply_prior
from ..core.tensors import flat

MAX_BYTES = 8 << 20


class Memory:
    """Only for a prior that is a function. A test of whether it is one must call the prior itself."""

    def __init__(self) -> None:
        self._outputs: dict[Hashable, Tensor] = {}

    def denoised(self, prior: Prior, x: Tensor) -> Tensor:
        if is_differentiated(x) or x.nbytes > MAX_BYTES:
            return apply_prior(prior, x)
        key = (id(prior), x.shape, x.dtype, hashlib.sha256(flat(x).detach().cpu().numpy().tobytes()).digest())
        if key not in self._outputs:
            self._outputs[key] = apply_prior(prior, x)
            while sum(output.nbytes for output in self._outputs.values()) > MAX_BYTES:
                del self._outputs[next(iter(self._outputs))]
        return self._outputs[key].clone()


@dataclass(frozen=True, kw_only=True)
class RememberingProblem(Problem):
    memory: Memory

    def denoise(self, z: Tensor, block: str = "x") -> Tensor:
        return self.memory.denoised(self.priors[block], z)
