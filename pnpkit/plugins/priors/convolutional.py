"""The prior that a convolution chain defines."""

from torch import Tensor

from ...core.prior import Prior
from ...core.structure import Convolutional


class ConvPrior(Prior):
    local = per_image = True

    def __init__(self, network: Convolutional) -> None:
        self.network = network

    def denoise(self, x: Tensor) -> Tensor:
        chain = self.network.chain
        output = chain(x.reshape(-1, chain.channels, *x.shape[2:])).reshape(x.shape)
        return self.network.skip * x + self.network.gain * output

    def structure(self) -> Convolutional:
        return self.network
