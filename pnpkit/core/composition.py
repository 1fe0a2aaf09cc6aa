"""Operators made of others: one after another, or side by side."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .operator import Operator


class Chain(Operator):
    """The first part acts on the image, and each further one on the output of the one before."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts = tuple(parts)
        self.complex_images, self.beyond_border = parts[0].complex_images, parts[0].beyond_border
        bounds = [part.sqnorm for part in parts if part.sqnorm is not None]
        self.sqnorm = math.prod(bounds) if len(bounds) == len(parts) else None

    def A(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part.A(x)
        return x

    def A_adjoint(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.A_adjoint(y)
        return y

    def measured(self, y: Tensor) -> Tensor:
        return self.parts[-1].measured(y)

    def prepare(self, y: Tensor) -> Tensor:
        return self.parts[-1].prepare(y)


class Stack(Operator):
    """Every part measures the image. y is one row: their outputs in turn, and complex if any of those is."""

    def __init__(self, parts: Sequence[Operator], blank: Tensor) -> None:
        """`blank` is an image that the parts take."""
        self.parts, self.complex_images = tuple(parts), blank.is_complex()
        outputs = [part.A(blank.clone()) for part in parts]
        self._layouts = [(output.shape[1:], output.is_complex()) for output in outputs]
        bounds = [part.sqnorm for part in parts if part.sqnorm is not None]
        self.sqnorm = sum(bounds) if len(bounds) == len(parts) else None

    def A(self, x: Tensor) -> Tensor:
        return _joined([part.A(x.clone()) for part in self.parts])

    def A_adjoint(self, y: Tensor) -> Tensor:
        return torch.stack([part.A_adjoint(piece) for part, piece in self._pieces(y)]).sum(0)

    def measured(self, y: Tensor) -> Tensor:
        return _joined([part.measured(piece) for part, piece in self._pieces(y)])

    def prepare(self, y: Tensor) -> Tensor:
        return _joined([part.prepare(piece) for part, piece in self._pieces(y)])

    def _pieces(self, y: Tensor) -> list[tuple[Operator, Tensor]]:
        rows = y.split([shape.numel() for shape, _ in self._layouts], dim=1)
        return [
            (part, (row if is_complex else row.real).reshape(-1, *shape).clone())
            for part, row, (shape, is_complex) in zip(self.parts, rows, self._layouts, strict=True)
        ]


def _joined(outputs: list[Tensor]) -> Tensor:
    return torch.cat([output.flatten(1) for output in outputs], dim=1)
