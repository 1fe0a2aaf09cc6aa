"""How far an iterate can be from an anchor w: the scheme's recursion, and the bounds that hold for any image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ...core.schemes import RatedScheme
from ...core.structure import Projection
from ...core.tensors import flat
from ..certificates.operators import on_model
from ..certificates.priors import model_set
from ..search.spectrum import lambda_bound
from ..study import Study
from .steps import Comparison, Step, declared_map, size

MAX_SUPPORT = 256
"""The largest support on which the sparse rate is evaluated, since it takes the eigenvalues of a dense matrix."""


@dataclass(frozen=True)
class Recursion:
    """|p+ - p_w| <= c |p - p_w| + offset, for one step in the scheme's variable, with the constants measured on it."""

    name: str
    c: float
    offset: float
    k: float = 1.0


def projected_set(study: Study) -> object:
    """Ask through `study.shared`."""
    return model_set(study.working.prior, study.registry)


def pair_mu(step: Step, anchor: Step) -> float | None:
    """mu(x, w), from below. None where only rounding tells the two apart."""
    h = step.x - anchor.x
    if size(h) <= step.slack:
        return None
    rounding = (step.setup.operator_rounding + step.study.operator_tolerance) * math.sqrt(step.problem.smoothness())
    return max(0.0, size(step.problem.operator.A(h.clone())) / size(h) - rounding) ** 2


def is_nonexpansive_on(step: Step, anchor: Step) -> bool:
    return size(step.Dx - anchor.Dx) <= size(step.x - anchor.x) + step.slack / 10


def measured_factor(step: Step, anchor: Step) -> float | None:
    """The prior's factor K on this step."""
    assert isinstance(step.scheme, RatedScheme)
    return step.scheme.measured_factor(
        step.problem, step.state, step.declared, anchor.anchor, step.step_size, step.slack
    )


def _data_factor(scheme: RatedScheme, step: Step, anchor: Step) -> float:
    return scheme.data_factor(step.problem, step.step_size, pair_mu(step, anchor) or 0.0, lambda_bound(step.study))


def recursion(step: Step, anchor: Step) -> Recursion | None:
    """The scheme's own, where it has one for this prior."""
    if not isinstance(step.scheme, RatedScheme) or (k := measured_factor(step, anchor)) is None or math.isinf(k):
        return None
    offset = k * size(anchor.anchor.pull) + anchor.anchor.defect
    return Recursion(step.scheme.recursion, k * _data_factor(step.scheme, step, anchor), offset, k)


def model_recursion(step: Step, anchor: Step) -> Recursion | None:
    """Where both x and w lie in the subspace, or the union of subspaces, that the prior projects onto."""
    scheme, model, gamma = step.scheme, step.study.shared(projected_set), step.step_size
    if model is None or not isinstance(scheme, RatedScheme) or max(size(step.R), size(anchor.R)) > step.slack / 10:
        return None
    pull, lam = anchor.anchor.pull, lambda_bound(step.study)
    if isinstance(model, Projection):
        restricted = step.study.shared(on_model, 2)
        assert restricted is not None
        c = scheme.rate_on_model(gamma, restricted.smallest, restricted.largest, lam, subspace=True)
        return None if c is None else Recursion("P1-SUB", c, size(step.setup.D(pull)) + anchor.anchor.defect)
    support = flat((step.Dx != 0) | (step.declared["x"] != 0) | (anchor.Dx != 0))[0].nonzero()[:, 0]
    if not 0 < len(support) <= MAX_SUPPORT:
        return None
    units = torch.nn.functional.one_hot(support, step.x.numel()).to(step.x).view(-1, *step.x.shape[1:])
    columns = flat(step.problem.operator.A(units)).double()
    eigenvalues = torch.linalg.eigvalsh(columns @ columns.T).clamp_min(0).tolist()
    c = scheme.rate_on_model(gamma, eigenvalues[0], eigenvalues[-1], lam, subspace=False)
    return None if c is None else Recursion("P1-UOS", c, 2 * size(flat(pull)[:, support]))


def _recursions(scheme: RatedScheme, step: Step, anchor: Step) -> Iterator[Comparison]:
    seen, slack = anchor.anchor, step.slack + anchor.slack
    before, after = size(step.point - seen.point), size(step.next_point - seen.point)
    for bound in filter(None, (recursion(step, anchor), model_recursion(step, anchor))):
        yield Comparison(bound.name, after, bound.c * before + bound.offset, slack * (1 + bound.c + bound.k))
    q = _data_factor(scheme, step, anchor)
    if (
        free := scheme.bound_without_factor(step.problem, step.state, step.declared, seen, step.step_size, q)
    ) is not None:
        yield Comparison(f"{scheme.recursion} with no Lipschitz constant", after, free, slack)


def error_inequalities(step: Step, anchor: Step) -> Iterator[Comparison]:
    if step.scheme:
        yield declared_map(step)
    if isinstance(step.scheme, RatedScheme):
        yield from _recursions(step.scheme, step, anchor)
    if mu := pair_mu(step, anchor):
        error, lam, root = size(step.x - anchor.x), lambda_bound(step.study), math.sqrt(mu)
        spread = (step.slack + anchor.slack) * lam / mu
        yield Comparison("P1-POST (i)", error, (step.misfit + anchor.misfit) / root, spread)
        yield Comparison("P1-POST (ii)", error, anchor.misfit / root + size(step.grad) / mu, spread)
        bound_on_misfit = math.hypot(anchor.misfit, size(step.grad) / root)
        yield Comparison("P1-L1", step.misfit, bound_on_misfit, spread * math.sqrt(lam))
