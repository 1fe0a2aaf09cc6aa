"""A prior that a run reaches through stronger ones."""

from collections.abc import Sequence

from torch import Tensor

from ...core.prior import Prior
from .wrappers import Wrapper


class Scheduled(Wrapper):
    """As a map it is the final prior, which is what checks and the stopping test see."""

    def __init__(self, final: Prior, earlier: Sequence[Prior], iterations: int) -> None:
        super().__init__(final)
        self.regulariser = final.regulariser
        self.warm_up = [*(earlier[k * len(earlier) // iterations] for k in range(iterations)), *final.warm_up]
        self.iterations = final.iterations and final.iterations + iterations

    def denoise(self, x: Tensor) -> Tensor:
        return self.inner(x)
