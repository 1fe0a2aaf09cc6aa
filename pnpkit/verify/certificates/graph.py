"""A Lipschitz bound for a traced network.

Change the input by a step of length 1. The change of each node is kept as a weighted sum of pieces, each with a bound
on its length, so that a skip connection cancels exactly and only what is left meets the triangle inequality. A run of
convolutions and activations is one piece, bounded by LipSDP. The weights are fractions, since for an averaged network
they sum to exactly 1.
"""

import functools
import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import TypeVar

import torch

from ...accel.graph import Concatenation, Conv, Entrywise, Fixed, Graph, Input, Node, Resampling, Selection, Sum, terms
from ...core.structure import ROUNDING
from .runs import Runs, gradient_step, merged, run_into

T = TypeVar("T")
Pieces = dict[object, Fraction]


class GraphCertificate:
    def __init__(self, graph: Graph, budget: float) -> None:
        self._graph, self._runs = graph, Runs(graph, budget)
        self._after = functools.cache(lambda rounds: _Pass(self._runs, rounds, self._closed_form))

    def bound(self, centre: Fraction, goal: float | None = None) -> Fraction | float:
        """On the constant of the network less `centre` times the identity. It tunes only to reach a `goal`."""
        parts = [*((Fraction(gain), node) for gain, node in terms(self._graph.output)), (-centre, self._graph.input)]

        def after(rounds: int | None) -> Fraction:
            return self._after(rounds).length(self._after(rounds).of_sum(parts))

        try:
            bound, rounds = after(0), 0
            while goal is not None and after(None) < goal < bound and rounds < self._runs.rounds:
                bound, rounds = min(bound, after(rounds + 1)), rounds + 1
            return bound if math.isfinite(bound) else math.inf
        except OverflowError:  # some piece has no finite bound
            return math.inf

    def _closed_form(self, node: Node) -> float:
        return float(self._after(0).length(self._after(0).of(node)))


class _Pass:
    """The bounds after so many rounds of tuning. With None, what no tuning could get below."""

    def __init__(self, runs: Runs, rounds: int | None, closed_form: Callable[[Node], float]) -> None:
        self._runs, self._rounds, self._closed_form = runs, rounds, closed_form
        self._lengths, self._pieces = dict[object, Fraction](), dict[Node, Pieces]()

    def length(self, pieces: Pieces) -> Fraction:
        return sum((abs(weight) * self._lengths[piece] for piece, weight in pieces.items()), Fraction(0))

    def of(self, node: Node) -> Pieces:
        if node not in self._pieces:
            self._pieces[node] = self._split(node)
        return self._pieces[node]

    def of_sum(self, parts: Iterable[tuple[Fraction, Node]]) -> Pieces:
        gains = _combined((gain, {node: Fraction(1)}) for gain, node in parts)
        simplified = [(gain, node) for node, gain in merged(gains, self._runs.merges).items() if gain]
        plain = _combined((gain, self.of(node)) for gain, node in simplified)
        centred = _combined((gain, self._as_gradient(node) or self.of(node)) for gain, node in simplified)
        return min(centred, plain, key=self.length)

    def _split(self, node: Node) -> Pieces:
        if isinstance(node, Sum):
            return self.of_sum((Fraction(gain), source) for gain, source in terms(node))
        source, convs = run_into(node)
        if convs:
            return self._piece(node, self._run(source, convs))
        lengths = [self.length(self.of(source)) for source in node.sources]
        match node:
            case Input():
                return self._piece(node, 1)
            case Fixed():
                return {}
            case Entrywise():
                return self._centred(node, node.sources[0], Fraction(1))
            case Concatenation():
                return self._piece(node, math.hypot(*lengths))
            case Selection():
                return self._piece(node, Fraction(math.sqrt(node.uses)) * lengths[0])
            case Resampling():
                norms = [float(torch.linalg.matrix_norm(matrix, 2)) for matrix in (node.rows, node.columns)]
                return self._piece(node, Fraction(math.prod(norms) * (1 + ROUNDING)) * lengths[0])
        raise TypeError(f"no bound is known for a {type(node).__name__}")

    def _run(self, source: Node, convs: list[Conv]) -> Fraction:
        if not isinstance(source, Concatenation):
            return Fraction(self._runs.bound(convs, self._rounds)) * self.length(self.of(source))
        # W [a; b] = (W T) [a / s; b / t] for any positive s and t, which lets a weak branch count for little.
        scales = self._runs.balance(convs[0], [self._closed_form(part) for part in source.sources])
        lengths = [self.length(self.of(part)) / s for part, s in zip(source.sources, scales, strict=True) if s]
        return Fraction(self._runs.bound(convs, self._rounds, scales) * math.hypot(*lengths))

    def _as_gradient(self, node: Node) -> Pieces | None:
        if (step := gradient_step(node)) is None:
            return None
        sign, half = step
        return self._centred(node, half.sources[0], sign * Fraction(self._runs.of_half(node, half)) ** 2)

    def _centred(self, node: Node, source: Node, top: Fraction) -> Pieces:
        """For a map whose Jacobians are symmetric, with eigenvalues between 0 and `top`."""
        rest = self._piece((node, "centred"), abs(top) / 2 * self.length(self.of(source)))
        return _combined([(top / 2, self.of(source)), (Fraction(1), rest)])

    def _piece(self, name: object, length: Fraction | float) -> Pieces:
        self._lengths[name] = Fraction(length)
        return {name: Fraction(1)}


def _combined(parts: Iterable[tuple[Fraction, dict[T, Fraction]]]) -> dict[T, Fraction]:
    total: dict[T, Fraction] = {}
    for gain, pieces in parts:
        for piece, weight in pieces.items():
            total[piece] = total.get(piece, 0) + gain * weight
    return total
