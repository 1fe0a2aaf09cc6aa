"""Operators made of others: one after another, side by side, or with weights."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .operator import Operator
from .tensors import Constant

UNEVEN_WEIGHTS = 2.0
"""The largest weight over the typical one, above which lambda speaks for only a few measurements."""


class Chain(Operator):
    """The first part acts on the image, and each further one on the output of the one before."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts = tuple(parts)
        self.complex_images, self.beyond_border = parts[0].complex_images, parts[0].beyond_border
        self.is_ill_conditioned = any(part.is_ill_conditioned for part in parts)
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

    def gram(self, x: Tensor) -> Tensor:
        *earlier, last = self.parts
        for part in earlier:
            x = part.A(x)
        x = last.gram(x)
        for part in reversed(earlier):
            x = part.A_adjoint(x)
        return x

    def measured(self, y: Tensor) -> Tensor:
        return self.parts[-1].measured(y)

    def prepare(self, y: Tensor) -> Tensor:
        return self.parts[-1].prepare(y)


class Stack(Operator):
    """Every part measures the image. y is one row: their outputs in turn, and complex if any of those is."""

    def __init__(self, parts: Sequence[Operator], blank: Tensor) -> None:
        """`blank` is an image that the parts take."""
        self.parts, self.complex_images = tuple(parts), blank.is_complex()
        self.is_ill_conditioned = any(part.is_ill_conditioned for part in parts)
        outputs = [part.A(blank.clone()) for part in parts]
        self._layouts = [(output.shape[1:], output.is_complex()) for output in outputs]
        bounds = [part.sqnorm for part in parts if part.sqnorm is not None]
        self.sqnorm = sum(bounds) if len(bounds) == len(parts) else None

    def A(self, x: Tensor) -> Tensor:
        return _joined([part.A(x.clone()) for part in self.parts])

    def A_adjoint(self, y: Tensor) -> Tensor:
        return torch.stack([part.A_adjoint(piece) for part, piece in self.pieces(y)]).sum(0)

    def gram(self, x: Tensor) -> Tensor:
        return torch.stack([part.gram(x.clone()) for part in self.parts]).sum(0)

    def measured(self, y: Tensor) -> Tensor:
        return _joined([part.measured(piece) for part, piece in self.pieces(y)])

    def prepare(self, y: Tensor) -> Tensor:
        return _joined([part.prepare(piece) for part, piece in self.pieces(y)])

    def pieces(self, y: Tensor) -> list[tuple[Operator, Tensor]]:
        """Each part, with its own measurements."""
        rows = y.split([shape.numel() for shape, _ in self._layouts], dim=1)
        return [
            (part, (row if is_complex else row.real).reshape(-1, *shape).clone())
            for part, row, (shape, is_complex) in zip(self.parts, rows, self._layouts, strict=True)
        ]


class Weighted(Operator):
    """W^(1/2) A. With W^(1/2) y, plain least squares is the weighted one, so all that is known of it carries over."""

    def __init__(self, inner: Operator, weights: Tensor) -> None:
        """`weights` has one entry for each measurement of an image."""
        self.inner, self.root = inner, Constant(weights.sqrt())
        self.complex_images, self.beyond_border = inner.complex_images, inner.beyond_border
        self.sqnorm = inner.sqnorm and inner.sqnorm * float(weights.max())
        typical = (torch.xlogy(weights, weights).sum() / weights.sum()).exp()
        self.is_ill_conditioned = inner.is_ill_conditioned or bool(weights.max() > UNEVEN_WEIGHTS * typical)
        self._gram = inner.weighted_gram(weights)

    def A(self, x: Tensor) -> Tensor:
        return self.root.like(x) * self.inner.A(x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self.inner.A_adjoint(self.root.like(y) * y)

    def gram(self, x: Tensor) -> Tensor:
        return self._gram(x) if self._gram else super().gram(x)

    def sample_density(self) -> Tensor | None:
        density = self.inner.sample_density()
        return None if density is None else density * self.root.value**2

    def weighted_gram(self, weights: Tensor) -> Callable[[Tensor], Tensor] | None:
        return self.inner.weighted_gram(weights * self.root.value**2)

    def measured(self, y: Tensor) -> Tensor:
        return (self.root.like(y) > 0) * self.inner.measured(y)

    def prepare(self, y: Tensor) -> Tensor:
        return self.root.like(y) * self.inner.prepare((self.root.like(y) > 0) * y)


def _joined(outputs: list[Tensor]) -> Tensor:
    return torch.cat([output.flatten(1) for output in outputs], dim=1)
