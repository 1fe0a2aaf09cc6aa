"""Per-image arithmetic. Inner products are real, so complex tensors count as real ones of twice the size."""

from collections.abc import Callable

import torch
from torch import Tensor

Shape = tuple[int, ...]
LARGE, PIECE = 1 << 22, 1 << 17
"""A CPU takes an image of more entries than the first a channel at a time, and long sums in pieces of the second."""


def flat(x: Tensor) -> Tensor:
    """One real row per image."""
    if x.ndim == 2 and not x.is_complex():
        return x
    return (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).reshape(len(x), -1)


def unflat(rows: Tensor, like: Tensor) -> Tensor:
    """The inverse of `flat`, for any number of rows."""
    if like.is_complex():
        return torch.view_as_complex(rows.reshape(-1, *like.shape[1:], 2).clone(memory_format=torch.contiguous_format))
    return rows.reshape(-1, *like.shape[1:])


# Sums run in float64: squares of small data underflow in float32, and long sums lose digits.
def dot(a: Tensor, b: Tensor) -> Tensor:
    return _summed(lambda u, v: torch.linalg.vecdot(u.double(), v.double()), a, b)


def norm(x: Tensor) -> Tensor:
    if x.is_cpu and x.numel() > LARGE and not x.requires_grad:
        return _summed(lambda u: u.double().square().sum(1), x).sqrt()
    return torch.linalg.vector_norm(flat(x), dim=1, dtype=torch.float64)


def distance(a: Tensor, b: Tensor) -> Tensor:
    """|a - b|, with no temporary of their size where they are large."""
    if a.is_cpu and a.numel() > LARGE:
        return _summed(lambda u, v: (u - v).double().square().sum(1), a, b).sqrt()
    return norm(a - b)


def _summed(of_piece: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    rows = [flat(x) for x in tensors]
    if not rows[0].is_cpu or rows[0].shape[1] <= 2 * PIECE:
        return of_piece(*rows)
    return torch.stack(list(map(of_piece, *(row.split(PIECE, dim=1) for row in rows)))).sum(0)


def by_channel(function: Callable[..., Tensor], *images: Tensor) -> Tensor:
    """`function`, which keeps channels apart. Large images go a channel at a time, to keep its temporaries small."""
    first = images[0]
    if first.shape[1] == 1 or first[:1].numel() <= LARGE or not first.is_cpu:
        return function(*images)
    return torch.cat(list(map(function, *(x.split(1, dim=1) for x in images))), dim=1)


def chosen(is_first: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """For each row, that of the first or of the second. A CPU copies nothing where all rows agree."""
    if is_first.is_cpu and len(found := set(is_first.tolist())) == 1:
        return first if found.pop() else second
    return first.where(is_first[:, None], second)


def each(values: Tensor, like: Tensor) -> Tensor:
    """One value per image, shaped and typed to broadcast against `like`."""
    shaped = values.reshape(-1, *[1] * (like.ndim - 1))
    return shaped if values.dtype == torch.bool else shaped.to(like.real.dtype)


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """top / bottom, and 0 where bottom is 0."""
    return torch.where(bottom == 0, 0.0, top / torch.where(bottom == 0, 1.0, bottom))


def unit(x: Tensor) -> Tensor:
    size = norm(x)
    return x / each(torch.where(size > 0, size, 1.0), x)


def cast(x: Tensor, dtype: torch.dtype, device: torch.device | None = None) -> Tensor:
    """`x` in the precision of `dtype`. Complex stays complex, real stays real, indices stay indices."""
    if x.is_complex():
        return x.to(device, dtype.to_complex())
    return x.to(device, dtype.to_real() if x.is_floating_point() else x.dtype)


def corner(x: Tensor, side: int) -> Tensor:
    """At most a square of this side from each image, or a cube of about as many entries."""
    sides = x.ndim - 2
    return x[:, :, *[slice(round(side ** (2 / max(2, sides))))] * sides]


def middle_point(like: Tensor) -> Tensor:
    """Images that are 1 in the middle of each channel, and 0 elsewhere."""
    point = torch.zeros_like(like)
    point[(slice(None), slice(None), *(slice(side // 2, side // 2 + 1) for side in like.shape[2:]))] = 1
    return point


def mirrored(index: Tensor, length: int) -> Tensor:
    """Where each index falls on an axis that is mirrored at both ends, however far outside it lies."""
    index = index % (2 * length)
    return torch.minimum(index, 2 * length - 1 - index)


def taken(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """`index_select`, whose gradient on a GPU would add in an order that changes from run to run."""
    return x[(slice(None),) * axis + (index,)] if x.is_cuda and x.requires_grad else x.index_select(axis, index)


def noise_like(x: Tensor, seed: int) -> Tensor:
    """Standard normal noise on each real number, the same on every device and in every precision."""
    generator = torch.Generator().manual_seed(seed)
    rows = torch.randn(flat(x).shape, generator=generator, dtype=torch.float32)
    return unflat(rows.to(x.device, x.real.dtype), x)


class Constant:
    """An array that follows the device and precision of whatever it is used with."""

    def __init__(self, value: Tensor) -> None:
        self.value = cast(value.detach(), torch.float64, torch.device("cpu")).clone()
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def like(self, x: Tensor) -> Tensor:
        key = (x.device, x.dtype.to_real())
        if key not in self._copies:
            self._copies[key] = cast(self.value, x.dtype, x.device)
        return self._copies[key]


class Entries:
    """Some of each image's entries, as one row, which spares an iteration its arithmetic on all the others."""

    def __init__(self, wanted: Tensor, device: torch.device | None = None) -> None:
        self.shape = wanted.shape[1:]
        self.index = None if wanted[0].all() else wanted[0].flatten().nonzero()[:, 0].to(device)

    def of(self, x: Tensor) -> Tensor:
        rows = x.reshape(len(x), -1)
        return rows.clone() if self.index is None else rows.index_select(1, self.index)

    def spread(self, rows: Tensor) -> Tensor:
        if self.index is None:
            return rows.reshape(-1, *self.shape).clone()
        return rows.new_zeros(len(rows), self.shape.numel()).index_copy_(1, self.index, rows).view(-1, *self.shape)
