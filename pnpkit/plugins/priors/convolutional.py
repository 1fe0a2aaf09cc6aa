"""The prior that a convolution chain defines."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from ...accel.chain import ConvChain
from ...accel.graph import Graph, graph_of
from ...accel.precision import bfloat16_pays_off, has_bfloat16_cores
from ...core.prior import Prior
from ...core.tensors import Shape


class ConvPrior(Prior):
    """D = skip I + gain chain, with a one-channel chain applied to each channel."""

    local = per_image = costly = True

    def __init__(self, chain: ConvChain, skip: float, gain: float, assumed: Sequence[str] = ()) -> None:
        """`assumed` says where the chain rests on a guess about the network that was trained."""
        self.chain, self.skip, self.gain, self.assumed = chain, skip, gain, tuple(assumed)
        self.grey = chain.channels == 1

    def denoise(self, x: Tensor) -> Tensor:
        planes = x.reshape(-1, self.chain.channels, *x.shape[2:])
        output = self.chain(planes.bfloat16() if self.is_rough else planes).reshape(x.shape)
        return (self.skip * x).add(output.to(x.dtype), alpha=self.gain)

    def roughened(self, like: Tensor) -> Prior | None:
        """Only for a chain that finds the noise. One that gives the image would round the image itself."""
        is_quicker = bfloat16_pays_off(like.device) or has_bfloat16_cores(like.device)
        if not (is_quicker and self.skip and like.real.dtype == torch.float32):
            return None
        other = copy.copy(self)
        other.is_rough = True
        return other

    def graph(self, size: Shape) -> Graph:
        return graph_of(self.chain, self.skip, self.gain, size)
