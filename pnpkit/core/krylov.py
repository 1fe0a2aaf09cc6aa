"""Lanczos and conjugate gradients, batched. Every tolerance is relative, so scale changes nothing."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..accel.cuda_graphs import CudaGraphed
from .tensors import dot, each, flat, norm, ratio, unflat, unit

Map = Callable[[Tensor], Tensor]


class _Basis:
    def __init__(self, start: Tensor) -> None:
        self.q = unit(start)
        self.previous, self.beta = torch.zeros_like(self.q), torch.zeros_like(norm(self.q))

    def extend(self, image: Tensor) -> Tensor:
        """From the image of the last vector: the next column of the tridiagonal matrix, from its diagonal down."""
        q, alpha = self.q, dot(self.q, image)
        image = image - each(alpha, q) * q - each(self.beta, q) * self.previous
        self.previous, self.q, self.beta = q, unit(image), norm(image)
        return torch.stack([alpha, self.beta], dim=1)


def _recurrence(apply: Map, start: Tensor, steps: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Each Lanczos vector, with the lower half of the tridiagonal matrix so far."""
    basis = _Basis(start)
    extend, tridiagonal = CudaGraphed(basis.extend, basis), basis.beta.new_zeros(len(start), steps + 1, steps + 1)
    for k in range(steps):
        q = basis.q.clone()
        tridiagonal[:, k : k + 2, k] = extend(apply(q))
        yield q, tridiagonal


def spectral_measures(apply: Map, start: Tensor, steps: range) -> Iterator[tuple[Tensor, Tensor]]:
    """How |start|^2 is shared among the eigenvalues: a Gauss quadrature (Golub and Meurant) of each of these sizes."""
    for size, (_, tridiagonal) in enumerate(_recurrence(apply, start, steps[-1]), start=1):
        if size in steps:
            nodes, vectors = torch.linalg.eigh(tridiagonal[:, :size, :size].cpu().nan_to_num(0, 0, 0))
            yield nodes.clamp_min(0), vectors[:, 0] ** 2 * norm(start).cpu()[:, None] ** 2


def lanczos(apply: Map, start: Tensor, steps: int, tol: float, *, vector: bool = True) -> tuple[Tensor, Tensor]:
    """The largest eigenvalue of a positive semi-definite map, from below, and its eigenvector.

    Stops when three steps have raised the value by less than `tol` in every image. With `vector` off,
    memory stays constant and `start` comes back in place of the eigenvector.
    """
    basis, values = [], list[Tensor]()
    for k, (q, tridiagonal) in enumerate(_recurrence(apply, start, steps)):
        if vector:
            basis.append(flat(q))
        if (k + 1) % poll_interval(q) and k < steps - 1:
            continue
        known, settled = tridiagonal[:, : k + 2, : k + 1].cpu(), False
        # Every step since the last look is judged, so that each device stops at the same one.
        while not settled and (size := len(values) + 1) <= k + 1:
            if not known[:, :size, :size].isfinite().all():
                return torch.full_like(tridiagonal[:, 0, 0], torch.nan), start
            values.append(torch.linalg.eigvalsh(known[:, :size, :size])[:, -1])
            exhausted = known[:, size, size - 1] <= 10 * torch.finfo(q.dtype).eps * values[-1]
            stalled = values[-1] - values[-4] <= tol * values[-1] if len(values) > 3 else exhausted
            settled = bool((exhausted | stalled).all())
        if settled:
            break
    value = values[-1].to(q.device)
    if not vector:
        return value, start
    size = len(values)
    rows, weights = torch.stack(basis[:size], dim=1), torch.linalg.eigh(known[:, :size, :size]).eigenvectors
    return value, unit(unflat((weights[:, None, :, -1].to(rows) @ rows)[:, 0], start))


def conjugate_gradients(
    apply: Map,
    b: Tensor,
    steps: int = 200,
    tol: float | None = None,
    precondition: Map | None = None,
    budgets: Tensor | None = None,
) -> Tensor:
    """Solve apply(x) = b from x = 0, until |residual| <= tol |b| in each image.

    `precondition` is near the inverse of `apply`. With a `tol`, the residual is measured in its norm. Without, the
    solution is meant to be exact, so plain steps take over if these run out: only their rate is known.
    `budgets` has the most steps of each image, and an accelerator then takes them without a look.
    """
    is_exact, tol = tol is None, 10 * torch.finfo(b.dtype).eps if tol is None else tol
    size, r = norm(b), unit(b)
    x, p = torch.zeros_like(b), precondition(r) if precondition else r
    first = squared = dot(r, p)
    for k in range(steps):
        active = (squared if not precondition else dot(r, r) if is_exact else ratio(squared, first)) > tol**2
        active = active if budgets is None else active & (k < budgets)
        if tol and (budgets is None or b.is_cpu) and k % poll_interval(b) == 0 and not active.any():
            return x * each(size, b)
        image = apply(p)
        length = each(ratio(squared, dot(p, image)) * active, b)
        x, r = x + length * p, r - length * image
        eased = precondition(r) if precondition else r
        squared, before = dot(r, eased), squared
        p = eased + each(ratio(squared, before) * active, b) * p
    if precondition and is_exact:
        x = conjugate_gradients(apply, unit(b), steps)
    return x * each(size, b)


def poll_interval(x: Tensor) -> int:
    """How many iterations pass between looks at a stopping test, each of which stalls an accelerator."""
    return 1 if x.device.type == "cpu" else 4
