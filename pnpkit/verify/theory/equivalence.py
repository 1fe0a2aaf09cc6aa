"""How the fixed points of PnP relate to the zeros of RED: P1-T3, P1-GAP and P1-LINK."""

import math
from collections.abc import Iterator

from torch import Tensor

from ...core.problem import Problem
from ...core.schedule import Schedule
from ...core.solver import Solver, State
from ...core.tensors import dot, noise_like
from ...solvers.driver import iterate
from ..search.spectrum import lambda_bound
from ..study import Study
from .errors import is_nonexpansive_on, pair_mu
from .steps import Comparison, Step, anchors, declared_map, size, trajectories


def common_zeros(study: Study) -> list[Step] | None:
    """For each trajectory a p with grad g(p) = 0 and R(p) = 0, if the truth or the last iterate is one."""

    def is_zero(p: Step) -> bool:
        return size(p.R) + size(p.grad) / p.problem.smoothness() <= p.rounding * size(p.x)

    runs = zip(study.shared(anchors), study.shared(trajectories), strict=True)
    zeros = [next(filter(is_zero, (anchor, run[-1])), None) for anchor, run in runs]
    truth = study.working.truth
    others = [] if truth is None else [Step.at(study, k, truth[k : k + 1]) for k in range(len(zeros), len(truth))]
    return None if None in zeros or not all(map(is_zero, others)) else [zero for zero in zeros if zero]


def theorem_three(step: Step, p: Step) -> Iterator[Comparison]:
    """P1-T3 (i)-(iii), with the solver's own output standing for T(x) or for G(x).

    p is a common zero only to rounding, so its own residuals stay in the inequalities.
    """
    yield declared_map(step)
    lam, tau, gamma = lambda_bound(step.study), step.solver.tau(step.problem), step.gamma
    h, moved = step.x - p.x, step.x - step.following
    of_t = step.solver.iterates == "T"
    field = (step.G(tau) if of_t else moved / step.step_size) - p.G(tau)
    r = size(moved if of_t else step.x - step.T)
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
    bench = study.precise
    lam, once = bench.problem.smoothness(), bench.operator.gram(noise_like(bench.start["x"][:1], study.seed))
    return size(bench.operator.gram(once) - lam * once) <= max(1e-9, study.operator_tolerance) * lam * size(once)


def link_tau(study: Study) -> float:
    """The tau at which RED matches the solver's own step where one does, else lambda."""
    bench = study.working
    lam = bench.problem.smoothness()
    if bench.solver.iterates == "G":
        return bench.solver.tau(bench.problem)
    matching = 1 / bench.solver.step_size(bench.problem) - lam
    return matching if matching > 0.01 * lam else lam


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
        solution = iterate(run[0].problem, _Link(study), {"x": start}, Schedule(length=study.effort(60, least=5)))[0]
        found.append((Step.at(study, image, solution.state["x"]), solution.residual))
    return found


def link_and_gap(step: Step, red: Step) -> Iterator[Comparison]:
    """P1-LINK and P1-GAP, which hold for any D. `red` is RED's answer."""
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
    residual = size(step.x - (step.following if step.solver.iterates == "T" else step.T))
    alpha_times_distance = size(step.R - (step.z - step.T))
    bound = tau * residual + abs(1 - tau * gamma) * size(step.grad) + tau * alpha_times_distance
    yield Comparison("P1-GAP", size(field), bound, slack)
    if (mu := pair_mu(step, red)) and is_nonexpansive_on(step, red):
        distance = size(step.x - red.x)
        yield Comparison("P1-GAP distance", distance, size(field - red.G(tau)) / mu, slack * math.sqrt(2) / mu)
