"""The runs of convolutions and activations in a graph, each brought to the form that LipSDP bounds.

A stride is a plain convolution between the phases of the finer grid. Padding and cropping only choose a window of the
convolution on the whole plane, and the zeros outside that window are one more slope in [0, 1].
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...accel.graph import Conv, Entrywise, Graph, Node
from ...accel.layer import Layer
from . import conv as lipsdp

MAX_WORK = 5e10
"""Frequencies times cubed widths, over all layers: about what a 17-layer DnCNN takes on a large image."""


def run_into(node: Node) -> tuple[Node, list[Conv]]:
    """The convolutions of the longest run that ends in `node`, and what the first of them reads."""
    convs: list[Conv] = []
    while True:
        conv = node.sources[0] if isinstance(node, Entrywise) else node
        if not isinstance(conv, Conv) or (convs and not _share_a_grid(conv, convs[0])):
            return node, convs
        node, convs = conv.sources[0], [conv, *convs]


def _share_a_grid(before: Conv, after: Conv) -> bool:
    reads_phases = after.stride != (1, 1) and not after.transposed
    return not before.transposed and not reads_phases and before.circular == after.circular


def _on_coarse_grid(conv: Conv) -> Layer:
    weight, (down, across) = conv.weight.transpose(0, 1) if conv.transposed else conv.weight, conv.stride
    weight = pad(weight, (0, -weight.shape[3] % across, 0, -weight.shape[2] % down))
    weight = weight.unflatten(3, (-1, across)).unflatten(2, (-1, down)).permute(0, 1, 3, 5, 2, 4).flatten(1, 3)
    weight = pad(weight, (0, 1 - weight.shape[3] % 2, 0, 1 - weight.shape[2] % 2))
    return Layer(weight).transposed if conv.transposed else Layer(weight)


def _coarse_size(conv: Conv) -> tuple[int, ...]:
    return (conv.sources[0] if conv.transposed else conv).shape[1:]


class Runs:
    """Their certificates, each made once. A wide graph gets fewer frequencies, and a very wide one none."""

    def __init__(self, graph: Graph, budget: float) -> None:
        self._budget, self.rounds = budget, lipsdp.most_rounds(budget)
        self._certificates: dict[Hashable, lipsdp.ChainCertificate] = {}
        self._scales: dict[Conv, tuple[float, ...]] = {}
        self.merges: dict[Hashable, Conv] = {}
        convs = [node for node in graph.nodes() if isinstance(node, Conv)]
        allowed = math.inf if graph.as_chain() else MAX_WORK * max(1.0, budget)
        densities = (lipsdp.FINE, lipsdp.FINE // 2, lipsdp.FINE // 4, lipsdp.COARSE)
        self._density = next((n for n in densities if sum(_work(conv, n) for conv in convs) <= allowed), None)

    def bound(self, convs: Sequence[Conv], rounds: int | None, scales: Sequence[float] = ()) -> float:
        """`scales` multiply the parts of the concatenation that the run reads."""
        first = _scaled(convs[0], scales) if scales else convs[0]
        return self._bound((convs[-1], tuple(scales)), [first, *convs[1:]], rounds)

    def of_half(self, step: Node, half: Conv) -> float:
        return self._bound((step, "half"), [half], 0)

    def balance(self, conv: Conv, lengths: Sequence[float]) -> tuple[float, ...]:
        """A scale for each part of the concatenation that `conv` reads, and 0 for a part that never changes."""
        if conv not in self._scales:
            alone = [self._estimate(conv, row.tolist()) for row in torch.eye(len(lengths))]
            choices = [
                [float(length > 0) for length in lengths],
                list(lengths),
                [math.sqrt(length / (norm or 1e-30)) for length, norm in zip(lengths, alone, strict=True)],
            ]

            def bound(scales: Sequence[float]) -> float:
                rest = (length / scale for length, scale in zip(lengths, scales, strict=True) if scale)
                return self._estimate(conv, scales) * math.hypot(*rest)

            # The estimates are on a coarse grid, so a choice must win clearly to replace the plain one.
            best = min(choices, key=lambda scales: bound(scales) * (1 if scales is choices[0] else 1.02))
            self._scales[conv] = tuple(best)
        return self._scales[conv]

    def _estimate(self, conv: Conv, scales: Sequence[float]) -> float:
        layer = _on_coarse_grid(_scaled(conv, scales))
        return lipsdp.estimated_norm(layer, _coarse_size(conv)) if self._density else _by_patches(layer)

    def _bound(self, key: Hashable, convs: Sequence[Conv], rounds: int | None) -> float:
        if self._density is None:
            return math.prod(_by_patches(_on_coarse_grid(conv)) for conv in convs)
        if key not in self._certificates:
            size = tuple(map(max, zip(*map(_coarse_size, convs), strict=True)))
            layers = [_on_coarse_grid(conv) for conv in convs]
            torus = lipsdp.Torus(size, self._density, convs[0].circular)
            self._certificates[key] = lipsdp.ChainCertificate(layers, torus, self._budget)
        certificate = self._certificates[key]
        return certificate.tuned(rounds) if rounds is not None else 0.0 if certificate.rounds else certificate.bound


def _work(conv: Conv, density: int) -> float:
    frequencies = math.prod(min(side + 2, density) for side in _coarse_size(conv)) / 2
    outputs, inputs = conv.weight.shape[:2]
    return frequencies * outputs**2 * max(outputs, inputs * math.prod(conv.stride))


def _by_patches(layer: Layer) -> float:
    """Each pixel lies in as many patches as the kernel has taps, and one matrix acts on every patch."""
    matrix, taps = layer.weight.flatten(1), layer.weight[0, 0].numel()
    return math.sqrt(taps * float(torch.linalg.eigvalsh(matrix @ matrix.T)[-1])) * (1 + lipsdp.MARGIN)


def _scaled(conv: Conv, scales: Sequence[float]) -> Conv:
    widths = torch.tensor([part.shape[0] for part in conv.sources[0].sources])
    by_channel = torch.tensor(scales, dtype=torch.float64).repeat_interleave(widths)
    return replace(conv, weight=conv.weight * by_channel[:, None, None])


def merged(gains: dict[Node, Fraction], known: dict[Hashable, Conv]) -> dict[Node, Fraction]:
    """A sum in which the convolutions of one node, and that node itself, have become one convolution."""
    by_source: dict[Node, list[Conv]] = {}
    for node in gains:
        if isinstance(node, Conv) and node.is_centred:
            by_source.setdefault(node.sources[0], []).append(node)
    gains = dict(gains)
    for source, group in by_source.items():
        convs = [conv for conv in group if conv in gains]
        if convs and len(convs) + bool(gains.get(source)) > 1:
            key = (gains.pop(source, Fraction(0)), tuple((gains.pop(conv), conv) for conv in convs))
            gains[known.setdefault(key, _one_convolution(*key))] = Fraction(1)
    return gains


def _one_convolution(skip: Fraction, parts: Sequence[tuple[Fraction, Conv]]) -> Conv:
    first, (across, down) = parts[0][1], (max(conv.margins[side] for _, conv in parts) for side in (0, 2))
    margins = (across, across, down, down)
    weight = first.weight.new_zeros(*first.weight.shape[:2], 2 * down + 1, 2 * across + 1)
    weight[:, :, down, across].diagonal().add_(float(skip))
    for gain, conv in parts:
        weight += float(gain) * pad(
            conv.weight, [whole - own for whole, own in zip(margins, conv.margins, strict=True)]
        )
    return replace(first, weight=weight, bias=None, margins=margins)


def gradient_step(node: Node) -> tuple[int, Conv] | None:
    """(sign, V), if the node's Jacobians are sign V' S V for slopes S: a convolution, an activation and the transpose.

    Such layers are the usual way to make a residual block nonexpansive (Meunier et al. 2022).
    """
    if not (isinstance(node, Conv) and isinstance(middle := node.sources[0], Entrywise)):
        return None
    inner = middle.sources[0]
    if not (isinstance(inner, Conv) and inner.stride == node.stride == (1, 1) and inner.circular == node.circular):
        return None
    back: Tensor = node.weight.transpose(0, 1).flip(2, 3)
    height, width = inner.weight.shape[2:]
    spans = [a + b + 1 for a, b in zip(inner.margins, node.margins, strict=True)]
    if back.shape != inner.weight.shape or spans != [width, width, height, height]:
        return None
    factors = ((back * inner.weight).sum((1, 2, 3), True) / inner.weight.square().sum((1, 2, 3), True)).nan_to_num()
    if (back - factors * inner.weight).norm() > 1e-14 * back.norm() or factors.min() < 0 < factors.max():
        return None
    return 1 if factors.max() > 0 else -1, replace(inner, weight=factors.abs().sqrt() * inner.weight)
