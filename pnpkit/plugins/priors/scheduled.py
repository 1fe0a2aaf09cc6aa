"""A prior that a run reaches through stronger ones."""

from collections.abc import Sequence

from torch import Tensor

from ...core.protocols import Prior
from .wrappers import Wrapper


class Scheduled(Wrapper):
    """As a map it is the final prior, which is what checks and the stopping test see."""

    def __init__(self, final: Prior, earlier: Sequence[Prior], iterations: int) -> None:
        super().__init__(final)
        ends = [iterations * stage // len(earlier) for stage in range(len(earlier) + 1)]
        stages = [(prior, end - start) for prior, start, end in zip(earlier, ends, ends[1:], strict=False)]
        self.warm_up = [*stages, *final.warm_up]

    def denoise(self, x: Tensor) -> Tensor:
        return self.inner(x)
