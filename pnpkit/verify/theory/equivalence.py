"""How the fixed points of PnP relate to the zeros of RED: Liu et al. 2021, Theorem 3, and what holds without it."""

import math
from collections.abc import Iterator

from torch import Tensor

from ...core.problem import Problem
from ...core.schedule import Schedule
from ...core.solver import Solver, State
from ...core.structure import Projection
from ...core.tensors import dot, noise_like
from ...solvers.driver import iterate
from .. import premises
from ..search.spectrum import lambda_bound
from ..study import Study
from ..theorem import Premise
from .divergence import solution_of
from .errors import is_nonexpansive_on, pair_mu, projected_set
from .steps import IN_FULL, Comparison, Step, declared_map, size, trajectories


def _defect(p: Step) -> float:
    """How far p is from a common zero of grad g and R, relative to its size."""
    defect = size(p.R) + size(p.grad) / p.problem.smoothness()
    return defect / size(p.x) if size(p.x) else math.inf if defect else 0.0


def _nearest_zero(study: Study, image: int) -> Step:
    """The truth if it is a common zero to rounding, and else the end of the run."""
    truth = study.working.truth
    if truth is not None and _defect(p := Step.at(study, image, truth[[image]])) <= p.rounding:
        return p
    p = Step.at(study, image, solution_of(study, image).state["x"])
    if p.rounding < _defect(p) < 1e-3:  # the run may have stopped short of one, at its tolerance
        schedule = Schedule(length=study.effort(40, least=6), tol=p.setup.rounding / 10)
        p = Step.at(study, image, iterate(p.problem, p.solver, {"x": p.x}, schedule)[0].state["x"])
    return p


def common_zeros(study: Study) -> list[Step] | None:
    """For each image a p at which grad g and R vanish to rounding. Ask through `study.shared`."""
    zeros = []
    for image in range(len(study.parts)):
        zeros.append(p := _nearest_zero(study, image))
        if not _defect(p) <= p.rounding:
            return None
    return zeros


def _common_zero(study: Study) -> Premise:
    name = "grad g and R have a common zero"
    if zeros := study.shared(common_zeros):
        # A residual that is merely small proves nothing: a prior may move every image, each by very little.
        is_exact = isinstance(study.shared(projected_set), Projection) and all(_defect(p.precise) == 0 for p in zeros)
        return Premise(name, certified=is_exact)
    return Premise(name, "no image was found that both fits the data and is left alone by the prior")


def theorem_three_premises(study: Study) -> list[Premise]:
    """Ask through `study.shared`. The prior is searched only once a common zero has been found."""
    scheme, zero = study.require_a_scheme(), _common_zero(study)
    step = [premises.step_below(study, 2)] if scheme.step_of_t(study.step_size) else []
    # With a firmly nonexpansive prior, T keeps its fixed points at any step, though it may no longer reach them.
    needs_more = scheme.uses_prox and not all(premise.holds for premise in step)
    if not zero.holds:
        return [zero] if needs_more else [zero, *step]
    return [zero, premises.averaged(study, 0.5)] if needs_more else [zero, premises.nonexpansive(study), *step]


def theorem_three(step: Step, p: Step) -> Iterator[Comparison]:
    """The three inequalities of its proof. p is a common zero only to rounding, so its own residuals stay in them."""
    yield declared_map(step)
    lam, tau, gamma = lambda_bound(step.study), link_tau(step.study), step.gamma
    h, field, r = step.x - p.x, step.G(tau) - p.G(tau), size(step.x - step.T)
    measured, slack = size(step.problem.operator.A(h.clone())) ** 2, step.slack + p.slack
    area = 4 * slack * (size(h) + slack)
    stiffness = lam + 2 * tau + 1 / step.step_size
    if is_nonexpansive_on(step, p):
        curvature = measured + tau / 2 * size(step.R - p.R) ** 2
        yield Comparison("P1-T3 (i)", curvature, float(dot(field, h)), area * stiffness)
    if size(step.T - p.T) <= size(step.z - p.z) + slack:
        residuals = r + size(p.x - p.T)
        yield Comparison("P1-T3 (ii)", gamma * (2 - gamma * lam) * measured, 2 * residuals * size(h), 2 * area)
    if size(step.T - step.Dx) <= size(step.z - step.x) + slack:
        yield Comparison("P1-T3 (iii)", size(step.R), r + gamma * size(step.grad), 2 * slack)


def is_tight(study: Study) -> bool:
    """Whether A'A / lambda is a projector, which makes the data prox a gradient step."""
    setup = study.precise
    lam, once = setup.problem.smoothness(), setup.operator.gram(noise_like(setup.start["x"][:1], study.seed))
    return size(setup.operator.gram(once) - lam * once) <= max(1e-9, study.operator_tolerance) * lam * size(once)


def link_tau(study: Study) -> float:
    """The tau at which RED matches the solver's own step where one does, else lambda."""
    problem = study.working.problem
    matching, lam = study.require_a_scheme().matching_tau(problem, study.step_size), problem.smoothness()
    return matching if matching > 1e-3 * lam else lam


class _Link(Solver):
    """x <- P(D(x)), whose fixed points are the zeros of G."""

    def __init__(self, study: Study) -> None:
        super().__init__()
        self.weight, self.tight = link_tau(study), study.shared(is_tight)

    def P(self, problem: Problem, v: Tensor) -> Tensor:
        if self.tight:
            return problem.S(v, 1 / (problem.smoothness() + self.weight))
        return problem.prox(v, 1 / self.weight)

    def step(self, problem: Problem, state: State) -> State:
        return {"x": self.P(problem, problem.denoise(state["x"]))}


def red_points(study: Study) -> list[tuple[Step, float]]:
    """For each trajectory, as near a zero of G as the budget allows, and its relative residual."""
    found = []
    for image, run in enumerate(study.shared(trajectories)):
        start = run[-1].x if size(run[-1].x) <= 10 * size(run[0].x) else run[0].x
        solution = iterate(
            run[0].problem,
            _Link(study),
            {"x": start},
            Schedule(length=study.effort(60 if image < IN_FULL else 5, least=5)),
        )[0]
        found.append((Step.at(study, image, solution.state["x"]), solution.residual))
    return found


def link_and_gap(step: Step, red: Step) -> Iterator[Comparison]:
    """The link and the gap between PnP and RED, which hold for any D. `red` is RED's answer."""
    yield declared_map(step)
    link, problem, gamma = _Link(step.study), step.problem, step.gamma
    lam, tau = problem.smoothness(), link.weight
    field = step.G(tau)
    slack = 2 * (step.slack + step.rounding * size(step.R)) * (lam + tau)
    towards = step.x - link.P(problem, step.Dx)
    yield Comparison(
        "P1-LINK", size(field - problem.operator.gram(towards) - tau * towards), 0, slack * (1 + lam / tau)
    )
    if link.tight:
        mismatch = abs(size(step.R) - size(problem.grad(step.Dx)) / (lam + tau))
        yield Comparison("P1-LINK at matched points", mismatch, size(field) / tau, slack / tau)
    residual = size(step.x - step.T)
    alpha_times_distance = size(step.R - (step.z - step.T))
    bound = tau * residual + abs(1 - tau * gamma) * size(step.grad) + tau * alpha_times_distance
    yield Comparison("P1-GAP", size(field), bound, slack)
    if (mu := pair_mu(step, red)) and is_nonexpansive_on(step, red):
        distance = size(step.x - red.x)
        yield Comparison("P1-GAP distance", distance, size(field - red.G(tau)) / mu, slack * math.sqrt(2) / mu)
