"""The prior that a convolution chain defines."""

from collections.abc import Sequence

from torch import Tensor

from ...accel.chain import ConvChain
from ...accel.graph import Graph, graph_of
from ...core.prior import Prior
from ...core.tensors import Shape


class ConvPrior(Prior):
    """D = skip I + gain chain, with a one-channel chain applied to each channel."""

    local = per_image = True

    def __init__(self, chain: ConvChain, skip: float, gain: float, assumed: Sequence[str] = ()) -> None:
        """`assumed` says where the chain rests on a guess about the network that was trained."""
        self.chain, self.skip, self.gain, self.assumed = chain, skip, gain, tuple(assumed)
        self.grey = chain.channels == 1

    def denoise(self, x: Tensor) -> Tensor:
        output = self.chain(x.reshape(-1, self.chain.channels, *x.shape[2:])).reshape(x.shape)
        return self.skip * x + self.gain * output

    def graph(self, size: Shape) -> Graph:
        return graph_of(self.chain, self.skip, self.gain, size)
