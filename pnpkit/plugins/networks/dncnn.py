"""The DnCNN, and its training as in Liu et al. 2021, section E, with two kinds of spectral normalisation."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...accel.chain import ConvChain
from ...accel.layer import Activation, Layer
from ...accel.precision import full_precision
from .network import Denoiser, Network

TRAINING_GRID, FINAL_GRID = 12, 96
"""Frequencies per axis at which the exact norm is taken."""


def dncnn_chain(weights: Sequence[tuple[Tensor, Tensor | None]], activation: Activation) -> ConvChain:
    """Convolutions with these weights and biases, and the activation between each two."""
    return ConvChain([*(Layer(*hidden, activation) for hidden in weights[:-1]), Layer(*weights[-1])])


def responses(weight: Tensor, grid: int) -> Tensor:
    """The convolution's (out, in) matrix at each frequency of half the plane."""
    steps = torch.arange(grid, device=weight.device) * (2 * math.pi / grid)
    taps = torch.arange(3.0, device=weight.device)
    angles = torch.cartesian_prod(steps, steps[: grid // 2 + 1]) @ torch.cartesian_prod(taps, taps).T
    columns = weight.flatten(2).flatten(0, 1).T
    return torch.complex(angles.cos() @ columns, angles.sin() @ columns).view(-1, *weight.shape[:2])


class NormalisedLayer(nn.Module):
    direction: Tensor

    def __init__(self, inputs: int, outputs: int, kind: str) -> None:
        super().__init__()
        self.kind = kind
        # Layers of norm 1 can only lose signal, so the inner ones start near the identity, which loses none.
        weight = torch.randn(outputs, inputs, 3, 3) / math.sqrt(9 * max(inputs, outputs))
        if inputs == outputs:
            weight = 0.05 * weight + nn.init.dirac_(torch.empty_like(weight))
        self.weight = nn.Parameter(weight - weight.mean((2, 3), keepdim=True) if inputs == 1 else weight)
        self.bias = nn.Parameter(torch.zeros(outputs))
        matrices = self._matrices(TRAINING_GRID).detach()
        self.register_buffer("direction", torch.view_as_real(torch.randn_like(matrices[:, 0, :, None])))
        self.track(30)

    def _matrices(self, grid: int) -> Tensor:
        """Their largest singular value is the norm: of Ryu et al. 2019, or of Miyato et al. 2018."""
        return responses(self.weight, grid) if self.kind == "exact" else self.weight.flatten(1)[None] + 0j

    @torch.no_grad()
    def track(self, steps: int) -> None:
        """Power iteration, from where the last one ended."""
        matrices, v = self._matrices(TRAINING_GRID), torch.view_as_complex(self.direction)
        for _ in range(steps):
            v = ((matrices @ v).mH @ matrices).mH
            v = v / torch.linalg.vector_norm(v, dim=1, keepdim=True)
        self.direction = torch.view_as_real(v.resolve_conj()).contiguous()

    def normalised(self) -> Tensor:
        if self.kind == "none":
            return self.weight
        if self.weight.requires_grad and torch.is_grad_enabled():
            self.track(2)
        images = self._matrices(TRAINING_GRID) @ torch.view_as_complex(self.direction)
        return self.weight / torch.linalg.vector_norm(images, dim=1).max()

    def final(self) -> Tensor:
        """With the true norm in place of its running estimate."""
        if self.kind == "none":
            return self.weight
        # Between the grid's points the norm is at most this much larger (Ehlich and Zeller 1964).
        gaps = math.cos(math.pi / FINAL_GRID) ** -2 if self.kind == "exact" else 1.0
        matrices = self._matrices(FINAL_GRID).detach().cpu()  # a GPU takes minutes over so many small matrices
        return self.weight / (gaps * float(torch.linalg.matrix_norm(matrices, 2).max()))


class Dncnn(Network):
    def __init__(self, width: int, depth: int, spectral_norm: str) -> None:
        super().__init__()
        self.reach = depth
        channels = [1, *[width] * (depth - 1), 1]
        self.chain = [NormalisedLayer(*pair, spectral_norm) for pair in itertools.pairwise(channels)]
        self.layers = nn.ModuleList(self.chain)

    def denoiser(self) -> Denoiser:
        noise = dncnn_chain([(layer.normalised(), layer.bias) for layer in self.chain], Activation("relu"))
        return lambda x, sigma: x - noise(x)

    @full_precision()
    def stored(self) -> dict[str, Tensor]:
        return {
            f"layers.{position}.{name}": tensor.detach()
            for position, layer in enumerate(self.chain)
            for name, tensor in (("weight", layer.final()), ("bias", layer.bias))
        }

    def load_stored(self, tensors: dict[str, Tensor]) -> None:
        self.load_state_dict(dict(self.named_buffers()) | tensors)
        for layer in self.chain:
            layer.track(100)
