"""What a network computes on images of one size, as a graph of the few operations that can be bounded.

Tensors in a graph are float64, on the CPU. Nodes are equal only to themselves.
"""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, pad

from .chain import ConvChain
from .layer import Activation, Layer

Shape = tuple[int, ...]
Margins = tuple[int, int, int, int]
"""Left, right, top and bottom, as torch's `pad` takes them."""
_numbers = itertools.count()


@dataclass(frozen=True, eq=False)
class Node(ABC):
    shape: Shape
    """(channel, height, width) of its value."""
    sources: tuple["Node", ...]
    number: int = field(default_factory=_numbers.__next__, init=False)
    """Above those of its sources."""

    @abstractmethod
    def apply(self, *values: Tensor) -> Tensor: ...


class Input(Node):
    def apply(self, *values: Tensor) -> Tensor:
        raise KeyError("the graph has another input")


@dataclass(frozen=True, eq=False)
class Fixed(Node):
    """A value that does not depend on the image."""

    value: Tensor

    def apply(self, *values: Tensor) -> Tensor:
        return self.value.expand(1, *self.shape)


@dataclass(frozen=True, eq=False)
class Sum(Node):
    """None of its sources is a sum."""

    gains: tuple[float, ...]

    def apply(self, *values: Tensor) -> Tensor:
        return sum((gain * value for gain, value in zip(self.gains, values, strict=True)), torch.zeros(()).double())


class Concatenation(Node):
    def apply(self, *values: Tensor) -> Tensor:
        count = max(map(len, values))
        return torch.cat([value.expand(count, -1, -1, -1) for value in values], dim=1)


@dataclass(frozen=True, eq=False)
class Conv(Node):
    weight: Tensor
    """(out, in, height, width), with any groups and dilation written out."""
    bias: Tensor | None
    margins: Margins
    """Added to the input or, if `transposed`, taken from the output."""
    stride: tuple[int, int] = (1, 1)
    transposed: bool = False
    """Only with a stride: without one it is a plain convolution."""
    circular: bool = False
    """Only where the input's sides are the stride times the output's."""
    sparse: bool = False
    """Whether writing the weight out has multiplied the work."""

    def apply(self, *values: Tensor) -> Tensor:
        if not self.transposed:
            padded = pad(values[0], self.margins, "circular" if self.circular else "constant")
            return conv2d(padded, self.weight, self.bias, self.stride)
        whole = conv_transpose2d(values[0], self.weight.transpose(0, 1), None, self.stride)
        return pad(whole, [-margin for margin in self.margins]) + (0 if self.bias is None else self.bias[:, None, None])

    @property
    def is_centred(self) -> bool:
        """Whether it is an ordinary zero-padded convolution that keeps the size."""
        (height, width), (left, right, top, bottom) = self.weight.shape[2:], self.margins
        same = left == right == (width - 1) / 2 and top == bottom == (height - 1) / 2
        return same and self.stride == (1, 1) and not self.circular


@dataclass(frozen=True, eq=False)
class Entrywise(Node):
    function: Callable[[Tensor], Tensor]
    """Its slopes lie in [0, 1]."""

    def apply(self, *values: Tensor) -> Tensor:
        return self.function(values[0])


@dataclass(frozen=True, eq=False)
class Resampling(Node):
    """One matrix on the rows and one on the columns: averaging, interpolation, padding or cropping."""

    rows: Tensor
    columns: Tensor
    at_any_size: bool
    """Whether the same operation has no larger a norm on a smaller image."""
    padding: tuple[str, Margins] | None = None
    """Its mode and margins, if it is one."""

    def apply(self, *values: Tensor) -> Tensor:
        return self.rows @ values[0] @ self.columns.T


@dataclass(frozen=True, eq=False)
class Selection(Node):
    """Each output is one of the inputs: a shuffle, a choice of channels, or a maximum."""

    function: Callable[[Tensor], Tensor]
    uses: int = 1
    """How many outputs one input can reach."""

    def apply(self, *values: Tensor) -> Tensor:
        return self.function(values[0])


def terms(node: Node) -> list[tuple[float, Node]]:
    return list(zip(node.gains, node.sources, strict=True)) if isinstance(node, Sum) else [(1.0, node)]


def combination(parts: Iterable[tuple[float, Node]]) -> Node:
    """A weighted sum of nodes of one shape, in which a node that comes twice is gathered into one term."""
    gains: dict[Node, float] = {}
    for outer, part in parts:
        for inner, node in terms(part):
            gains[node] = gains.get(node, 0.0) + outer * inner
    (shape,), first = {node.shape for node in gains}, next(iter(gains))
    return first if gains == {first: 1.0} else Sum(shape, tuple(gains), tuple(gains.values()))


@dataclass(frozen=True)
class Graph:
    input: Input
    output: Node

    def nodes(self) -> list[Node]:
        """Each after its sources."""
        found, waiting = set[Node](), [self.output]
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += node.sources
        return sorted(found, key=lambda node: node.number)

    def __call__(self, x: Tensor) -> Tensor:
        nodes, values = self.nodes(), dict[Node, Tensor]({self.input: x})
        readers = Counter(source for node in nodes for source in node.sources)
        for node in nodes:
            if node is not self.input:
                values[node] = node.apply(*(values[source] for source in node.sources))
            for source in node.sources:
                readers[source] -= 1
                if not readers[source]:
                    del values[source]
        return values[self.output]

    @property
    def at_any_size(self) -> bool:
        """Whether a bound on it also holds for the same operations on a smaller image."""
        return all(getattr(node, "at_any_size", not getattr(node, "circular", False)) for node in self.nodes())

    def as_chain(self) -> tuple[ConvChain, float, float] | None:
        """(chain, skip, gain), if the graph is skip * x + gain * chain(x)."""
        gains = {node: gain for gain, node in terms(self.output)}
        skip = gains.pop(self.input, 0.0)
        if len(gains) != 1:
            return None
        ((node, gain),), layers = gains.items(), list[Layer]()
        while node is not self.input:
            activation, conv = (node.function, node.sources[0]) if isinstance(node, Entrywise) else (Activation(), node)
            if not (isinstance(activation, Activation) and isinstance(conv, Conv) and conv.is_centred) or conv.sparse:
                return None
            layers.insert(0, Layer(conv.weight, conv.bias, activation))
            node = conv.sources[0]
        return ConvChain(layers), skip, gain


def graph_of(chain: ConvChain, skip: float, gain: float, size: Sequence[int]) -> Graph:
    """The inverse of `Graph.as_chain`."""
    node: Node = (first := Input((chain.channels, *size), ()))
    for layer in chain.layers:
        (down, across), shape = layer.reach, (len(layer.weight), *size)
        node = Conv(shape, (node,), layer.weight, layer.bias, (across, across, down, down))
        node = node if layer.activation == Activation() else Entrywise(shape, (node,), layer.activation)
    return Graph(first, combination([(skip, first), (gain, node)]))
