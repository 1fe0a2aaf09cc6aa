"""Whether one step of the solver brings its iterates closer together."""

import itertools

import torch

from ...core.tensors import flat
from ..certificates.operators import on_all_images
from ..certificates.priors import proved_lipschitz
from ..study import Study
from ..theory.factors import q_corrected
from ..theory.rates import proved_rate
from ..theory.steps import Step, anchors, denoised, size, trajectories
from ..verdicts import Check, Interval, NotApplicable, Outcome, Reading, Witness


def _ratio(a: Step, b: Step) -> tuple[float, float]:
    """|Ta - Tb| / |a - b|, and how far rounding can move it."""
    distance = size(a.x - b.x)
    rounding = a.bench.rounding * (size(a.x) + size(b.x) + size(a.following) + size(b.following))
    return (size(a.following - b.following) / distance, rounding / distance) if distance else (0.0, 1.0)


def _contracts(ratio: float, rounding: float) -> bool:
    """A ratio of 1 to float64's rounding is no contraction. In float32 that would prove too little."""
    return ratio < (1 - rounding if rounding < 1e-8 else 1 + rounding)


def _screened(points: list[Step]) -> list[tuple[float, Step, Step]]:
    """The pairs that lie well above rounding, each with a lower bound on its ratio."""
    before = torch.pdist(flat(torch.cat([point.x for point in points])).double()).tolist()
    after = torch.pdist(flat(torch.cat([point.following for point in points])).double()).tolist()
    rounding = 4 * points[0].bench.rounding * max(size(point.x) for point in points)
    pairs = zip(itertools.combinations(points, 2), before, after, strict=True)
    return [((later - rounding) / apart, a, b) for (a, b), apart, later in pairs if apart > 100 * rounding]


class Contraction(Check):
    def run(self, study: Study) -> Outcome:
        if study.working.solver.iterates is None:
            raise NotApplicable("the solver does not say which map it iterates")
        pairs = []
        for run, anchor in zip(study.shared(trajectories), study.shared(anchors), strict=True):
            points = denoised(run) + [anchor] * (size(anchor.R) <= anchor.slack / 10)
            pairs += _screened(points)
        pairs.sort(key=lambda pair: -pair[0])
        upper = _proved(study)
        if not pairs and (upper is None or upper >= 1):
            raise NotApplicable("the iterates do not move, so they form no pair")
        confirmed = [(_ratio(a.precise, b.precise), a.precise, b.precise) for _, a, b in pairs[:2]]
        lower, witness, contracts, undecided = None, None, True, False
        if confirmed:
            (ratio, rounding), a, b = max(confirmed, key=lambda pair: pair[0][0])
            lower, contracts = max(0.0, ratio - rounding), _contracts(ratio, rounding)
            undecided = ratio + rounding >= 1
            witness = Witness({"x": a.x[0], "z": b.x[0]}, {"image": a.image})
        interval = Interval(lower, upper, f"{len(pairs)} pairs of iterates", 1.0 if study.named else None)
        constants, summary = {"c": interval}, f"c {interval} on {interval.domain}"
        if not study.named:
            return Outcome("measured", summary, constants, witness=witness)
        if not contracts:
            return Outcome("failed", f"{summary}, so the step does not contract them", constants, witness=witness)
        if upper is not None and upper < 1:
            return Outcome("certified", f"{summary}: proved < 1", constants, witness=witness)
        if undecided:
            summary += ": too near 1 to tell in this prior's precision"
            return Outcome("measured", summary, constants, informative=False, witness=witness)
        return Outcome("passed", f"{summary}: none is stretched; other pairs may be", constants, witness=witness)

    def replay(self, study: Study, witness: Witness) -> Reading:
        a, b = (Step.at(study, witness.notes["image"], witness.arrays[name][None], precise=True) for name in "xz")
        ratio, rounding = _ratio(a, b)
        return Reading("the ratio of one step", ratio, 1.0, not _contracts(ratio, rounding))


def _proved(study: Study) -> float | None:
    solver, problem = study.working.solver, study.working.problem
    if not (study.solver_is_ours and problem.fidelity.least_squares):
        return None
    if solver.iterates == "T":
        rate = proved_rate(study)
        return rate.c if rate and rate.certified and rate.contracts else None
    k, everywhere = proved_lipschitz(study, 0), on_all_images(study)
    if k is None or k > 1 or everywhere is None:
        return None
    return q_corrected(solver.step_size(problem), everywhere.smallest, everywhere.largest + 2 * solver.tau(problem))
