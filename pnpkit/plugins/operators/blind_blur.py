"""Blur with an unknown kernel."""

from collections.abc import Callable

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2

from ...core.blind import BlindOperator
from ...core.protocols import Blocks
from ...core.tensors import Shape
from .convolution import padded


class BlindConvolution(BlindOperator):
    """The block "kernel" is (1, 1, side, side) and sums to 1.

    With a padding of None, nothing is assumed beyond the border: "x" is larger than the picture, by all that
    the kernel reaches.
    """

    def __init__(
        self, shape: Shape, side: int, padding: str | None, truth: Tensor | None, estimate: Callable[[Tensor], Tensor]
    ) -> None:
        sharp = torch.zeros(1, 1, side, side, dtype=torch.float64)
        sharp[..., side // 2, side // 2] = 1
        super().__init__(shape, {"kernel": sharp}, None if truth is None else {"kernel": truth[None, None]})
        self.size, self.padding, self._estimate = shape[1:], padding, estimate

    def forward(self, blocks: Blocks) -> Tensor:
        scene, kernel = self._scene(blocks), blocks["kernel"]
        extent = _extent(scene)
        whole = irfft2(rfft2(scene, extent) * rfft2(kernel, extent), extent)
        return whole[..., kernel.shape[2] - 1 : scene.shape[2], kernel.shape[3] - 1 : scene.shape[3]]

    def curvature(self, blocks: Blocks, block: str) -> float:
        """From above: a convolution stretches by at most the peak of its transfer function."""
        scene, kernel = self._scene(blocks), blocks["kernel"]
        if block == "kernel":
            return float(rfft2(scene, _extent(scene)).abs().square().sum(1).max())
        if self.padding in (None, "circular", "constant"):
            return float(kernel.abs().sum()) ** 2
        # Padding copies pixels. The row sums of |A|'|A| bound its largest eigenvalue.
        magnitudes = {"x": torch.ones_like(blocks["x"][:, :1]), "kernel": kernel.abs()}
        return float(self.pullback(magnitudes, "x", self.forward(magnitudes)).max())

    def start(self, y: Tensor) -> Blocks:
        kernel = self._estimate(y.mean(1, keepdim=True))
        return {"x": y if self.padding else padded(y, kernel.shape[2:], "reflect"), "kernel": kernel}

    def normalised(self, blocks: Blocks) -> Blocks:
        total = blocks["kernel"].sum()
        total = total.where(total != 0, 1.0)
        return {"x": blocks["x"] * total, "kernel": blocks["kernel"] / total}

    def image(self, x: Tensor) -> Tensor:
        top, left = ((whole - side) // 2 for whole, side in zip(x.shape[2:], self.size, strict=True))
        return x[..., top : top + self.size[0], left : left + self.size[1]]

    def _scene(self, blocks: Blocks) -> Tensor:
        x = blocks["x"]
        return x if x.shape[2:] != self.size else padded(x, blocks["kernel"].shape[2:], self.padding or "reflect")


def _extent(scene: Tensor) -> list[int]:
    return [next_fast_len(side, real=True) for side in scene.shape[2:]]
