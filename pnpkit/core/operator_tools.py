"""What can be computed for any operator from A and its adjoint."""

import math

import torch
from torch import Tensor

from .errors import InputError
from .krylov import Map, conjugate_gradients, lanczos
from .operator import Operator
from .shortcuts import shortcuts_of
from .structure import spectrum_of
from .tensors import dot, noise_like, norm, ratio

PROX_ITERATIONS = 1000


def largest_eigenvalue(operator: Operator, like: Tensor) -> float:
    """lambda: exact where the spectrum is known, else by Lanczos. A declared bound is not relied on."""
    if operator.exact_spectrum and (spectrum := spectrum_of(operator)):
        value = spectrum.largest
    else:
        value = shortcuts_of(operator).top_eigenvalue(like, _by_lanczos) or _by_lanczos(operator, like)
    if not 0 < value < math.inf:
        raise InputError(
            f"the largest eigenvalue of A'A came out as {value:g}; the operator measures nothing, "
            "or its adjoint is wrong"
        )
    return value


@torch.no_grad()
def _by_lanczos(operator: Operator, like: Tensor) -> float:
    # The constant part reaches the top of a low-pass operator in a few steps at any image size.
    start = noise_like(like[:1], seed=0) + 1
    value = float(lanczos(operator.gram, start, steps=100, tol=1e-5, vector=False)[0])
    # Below 0 the adjoint has the wrong sign, which `verify` must get far enough to report.
    return float(norm(operator.gram(start)) / norm(start)) if value <= 0 else value


def adjoint_gap(operator: Operator, x: Tensor, y: Tensor) -> tuple[float, Tensor, Tensor]:
    """|<Ax, y> - <x, A'y>| for one image, with Ax and A'y."""
    forward, backward = operator.A(x.clone()), operator.A_adjoint(y.clone())
    backward = backward if x.is_complex() else backward.real
    return abs(float(dot(forward, y) - dot(x, backward))), forward, backward


def prox_defect(operator: Operator, z: Tensor, y: Tensor, gamma: float, lam: float) -> float | None:
    """How far the operator's closed-form prox is from optimal, relative to its inputs. None if it has none."""
    x = operator.prox(z.clone(), y.clone(), gamma)
    if x is None:
        return None
    error = norm(x - z + gamma * operator.A_adjoint(operator.A(x.clone()) - y))
    return float(ratio(error, (1 + gamma * lam) * (norm(x) + norm(z)) + gamma * math.sqrt(lam) * norm(y)))


def data_prox(
    operator: Operator, z: Tensor, y: Tensor, gamma: float, closed_form: bool = True, precondition: Map | None = None
) -> Tensor:
    """argmin of |x - z|^2 + gamma |Ax - y|^2: the operator's closed form, or conjugate gradients."""
    exact = operator.prox(z, y, gamma) if closed_form else None
    if exact is not None:
        return exact
    pull = gamma * operator.A_adjoint(y - operator.A(z))
    return z + conjugate_gradients(lambda v: v + gamma * operator.gram(v), pull, PROX_ITERATIONS, None, precondition)
