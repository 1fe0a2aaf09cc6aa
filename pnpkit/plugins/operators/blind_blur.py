"""Blur with an unknown kernel."""

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import pad

from ...core.blind import BlindOperator, framed
from ...core.errors import InputError
from ...core.fidelity import Blocks
from ...core.operator import Operator
from ...core.shortcuts import Shortcuts, shortcuts_of
from ...core.tensors import Shape
from ...registry import ArraySource, BuildContext
from . import guesses
from .convolution import convolution, open_convolution, padded
from .kernel_evidence import VERY_ODD
from .kernel_search import first_kernel
from .kernel_shapes import excess_area, oddness
from .kernel_spectrum import noise_of
from .kernels import trimmed

USUAL_SIDE, LARGEST_SIDE = 27, 63
NEGLIGIBLE = 1e-5
"""A share of the kernel's peak."""
MOST_AT_THE_RIM = 0.03
"""The share of the kernel's light in its outermost entries from which it seems cut off."""


def blind_blur(ctx: BuildContext, size: int | None, padding: str | None, source: ArraySource | None) -> BlindOperator:
    """`source` holds the guess."""
    shortest = min(ctx.shape[1:])
    side = (size or min(USUAL_SIDE, shortest // 3)) | 1
    if size and side > shortest:
        raise InputError(f"a kernel of side {side} does not fit an image of side {shortest}; lower size")
    if source is None:
        return BlindConvolution(ctx.shape, side, padding)
    guess = guesses.read_kernel(ctx, source)
    if not size:  # with room for a blur that is a little wider than was guessed
        side = max(side, min(len(guess) + 4, LARGEST_SIDE, shortest - 1) | 1)
    return BlindConvolution(ctx.shape, side, padding, guesses.kernel_of_side(guess, side, source))


class BlindConvolution(BlindOperator, Shortcuts):
    """The block "kernel" is (1, 1, side, side) and sums to 1.

    With a padding of None, nothing is assumed beyond the border: "x" is larger than the picture, by all that
    the kernel reaches.
    """

    def __init__(self, shape: Shape, side: int, padding: str | None, given: Tensor | None = None) -> None:
        """`given` is the first estimate, where the user has one."""
        sharp = torch.zeros(1, 1, side, side, dtype=torch.float64)
        sharp[..., side // 2, side // 2] = 1
        super().__init__(shape, {"kernel": sharp})
        self.size, self.padding, self.given = shape[1:], padding, given
        self.beyond_border = (0, 0) if padding else (side - 1, side - 1)

    def forward(self, blocks: Blocks) -> Tensor:
        scene, kernel = self._scene(blocks), blocks["kernel"]
        extent = _extent(scene)
        whole = irfft2(rfft2(scene, extent) * rfft2(kernel, extent), extent)
        return whole[..., kernel.shape[2] - 1 : scene.shape[2], kernel.shape[3] - 1 : scene.shape[3]]

    def curvature(self, blocks: Blocks, block: str) -> float:
        """From above: the row sums of |J|'|J| bound the largest eigenvalue of J'J."""
        if block == "x" and self.padding in (None, "circular", "constant"):
            return float(blocks["kernel"].abs().sum()) ** 2
        magnitudes = {name: torch.ones_like(part) if name == block else part.abs() for name, part in blocks.items()}
        return float(self.pullback(magnitudes, block, self.forward(magnitudes)).max())

    def pullback(self, blocks: Blocks, block: str, residual: Tensor) -> Tensor:
        scene, kernel = self._scene(blocks), blocks["kernel"]
        extent, (tall, wide) = _extent(scene), kernel.shape[2:]
        spectrum = rfft2(pad(residual, (wide - 1, 0, tall - 1, 0)), extent)
        if block == "kernel":
            return irfft2((spectrum * rfft2(scene, extent).conj()).sum(1, keepdim=True), extent)[..., :tall, :wide]
        spread = irfft2(spectrum * rfft2(kernel, extent).conj(), extent)[..., : scene.shape[2], : scene.shape[3]]
        if blocks["x"].shape == spread.shape:
            return spread
        return torch.func.vjp(lambda x: self._scene({**blocks, "x": x}), blocks["x"])[1](spread)[0]

    def start(self, y: Tensor) -> Blocks:
        side = self.guess["kernel"].shape[2]
        kernel = (first_kernel(y[0].mean(0), side) if self.given is None else self.given.to(y))[None, None]
        return {"x": y if self.padding else padded(y, kernel.shape[2:], "reflect"), "kernel": kernel}

    def known(self, blocks: Blocks) -> Operator:
        """Without the kernel's empty margin, so that less lies beyond the border."""
        kernel, shape = trimmed(blocks["kernel"][0, 0].cpu().double(), NEGLIGIBLE), (self.shape[0], *self.size)
        return convolution(kernel, shape, self.padding) if self.padding else open_convolution(kernel, shape)

    def linear_estimate(self, y: Tensor, ridge: float, knee: float) -> Tensor | None:
        x = shortcuts_of(self.known(self.held)).linear_estimate(y, ridge, knee)
        return None if x is None else framed(x, self.shape[1:])

    def noise_in(self, y: Tensor) -> float | None:
        return noise_of(y)

    def doubt(self, blocks: Blocks) -> str | None:
        kernel = blocks["kernel"][0, 0]
        if len(kernel) > 1 and kernel.max() > 0.9999:
            return "No blur was found, so the picture was only denoised. If you know that there is one, give guess."
        if excess_area(kernel) > 2 * len(kernel) and oddness(kernel) > VERY_ODD:
            return "The kernel is neither a path nor a lens's blur, so the result is probably wrong. Give guess."
        if len(kernel) < 5 or kernel.abs().sum() - kernel[1:-1, 1:-1].abs().sum() < MOST_AT_THE_RIM:
            return None
        return f"The kernel reaches the edge of its {len(kernel)} pixels, so the blur may be wider. Raise size."

    def normalised(self, blocks: Blocks) -> Blocks:
        total = blocks["kernel"].sum()
        total = total.where(total != 0, 1.0)
        return {"x": blocks["x"] * total, "kernel": blocks["kernel"] / total}

    def _scene(self, blocks: Blocks) -> Tensor:
        x = blocks["x"]
        return x if x.shape[2:] != self.size else padded(x, blocks["kernel"].shape[2:], self.padding or "reflect")


def _extent(scene: Tensor) -> list[int]:
    return [next_fast_len(side, real=True) for side in scene.shape[2:]]
