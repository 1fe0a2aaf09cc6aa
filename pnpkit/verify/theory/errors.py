"""How far an iterate can be from an anchor w: P1-T1, P1-T2, P1-SUB, P1-UOS, P1-RED and P1-POST."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ...core.structure import Projection, Sparse
from ...core.tensors import flat
from ..certificates.operators import on_model
from ..certificates.priors import model_set
from ..search.spectrum import lambda_bound
from .factors import q_corrected
from .steps import Comparison, Step, declared_map, size

MAX_SUPPORT = 256
"""The largest support on which P1-UOS is evaluated, since it takes the eigenvalues of a dense matrix."""


@dataclass(frozen=True)
class Recursion:
    """|x+ - w| <= c |x - w| + offset, for one step, with the constants measured on it."""

    name: str
    c: float
    offset: float
    k: float = 1.0


def pair_mu(step: Step, anchor: Step) -> float | None:
    """mu(x, w), from below. None where only rounding tells the two apart."""
    h = step.x - anchor.x
    if size(h) <= step.slack:
        return None
    rounding = (step.bench.operator_rounding + step.study.operator_tolerance) * math.sqrt(step.problem.smoothness())
    return max(0.0, size(step.problem.operator.A(h.clone())) / size(h) - rounding) ** 2


def is_nonexpansive_on(step: Step, anchor: Step) -> bool:
    return size(step.Dx - anchor.Dx) <= size(step.x - anchor.x) + step.slack / 10


def recursion(step: Step, anchor: Step) -> Recursion | None:
    """P1-T2 for a solver of T, which is P1-T1 when the offset is 0. P1-RED for one of G, where it applies."""
    mu, lam, s = pair_mu(step, anchor) or 0.0, lambda_bound(step.study), step.step_size
    if step.solver.iterates == "T":
        distance = size(step.z - anchor.x)
        k = size(step.T - anchor.Dx) / distance if distance > step.slack else 1.0
        return Recursion("P1-T2", k * q_corrected(s, mu, lam), k * s * size(anchor.grad) + size(anchor.R), k)
    if step.solver.iterates == "G" and is_nonexpansive_on(step, anchor):
        tau = step.solver.tau(step.problem)
        return Recursion("P1-RED", q_corrected(s, mu, lam + 2 * tau), s * size(anchor.G(tau)))
    return None


def model_recursion(step: Step, anchor: Step) -> Recursion | None:
    """P1-SUB or P1-UOS, where both x and w lie in the set that the prior projects onto."""
    model = model_set(step.study.working.prior)
    if model is None or step.solver.iterates != "T" or max(size(step.R), size(anchor.R)) > step.slack / 10:
        return None
    gamma = step.step_size
    if isinstance(model, Projection):
        restricted = step.study.shared(on_model, 2)
        assert restricted is not None
        return Recursion("P1-SUB", restricted.step_factor(gamma), gamma * size(step.bench.D(anchor.grad)))
    assert isinstance(model, Sparse)
    support = flat((step.Dx != 0) | (step.T != 0) | (anchor.Dx != 0))[0].nonzero()[:, 0]
    if not 0 < len(support) <= MAX_SUPPORT:
        return None
    units = torch.nn.functional.one_hot(support, step.x.numel()).to(step.x).view(-1, *step.x.shape[1:])
    columns = flat(step.problem.operator.A(units)).double()
    factor = float((1 - gamma * torch.linalg.eigvalsh(columns @ columns.T)).abs().max())
    return Recursion("P1-UOS", 2 * factor, 2 * gamma * size(flat(anchor.grad)[:, support]))


def error_inequalities(step: Step, anchor: Step) -> Iterator[Comparison]:
    before, after = size(step.x - anchor.x), size(step.following - anchor.x)
    slack, mu, lam = step.slack + anchor.slack, pair_mu(step, anchor), lambda_bound(step.study)
    if step.solver.iterates:
        yield declared_map(step)
    for bound in (recursion(step, anchor), model_recursion(step, anchor)):
        if bound and not (bound.name == "P1-T2" and size(step.z - anchor.x) <= step.slack):
            yield Comparison(bound.name, after, bound.c * before + bound.offset, slack * (1 + bound.c + bound.k))
    if step.solver.iterates == "T":
        shrunk = q_corrected(step.gamma, mu or 0.0, lam) * before
        rest = step.gamma * size(anchor.grad) + size(step.z - step.T)
        yield Comparison("P1-T2 with no Lipschitz constant", after, shrunk + rest, slack)
    if mu:
        root, spread = math.sqrt(mu), slack * lam / mu
        yield Comparison("P1-POST (i)", before, (step.misfit + anchor.misfit) / root, spread)
        yield Comparison("P1-POST (ii)", before, anchor.misfit / root + size(step.grad) / mu, spread)
        bound_on_misfit = math.hypot(anchor.misfit, size(step.grad) / root)
        yield Comparison("P1-L1", step.misfit, bound_on_misfit, spread * math.sqrt(lam))
