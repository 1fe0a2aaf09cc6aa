"""One rate c for a whole run of a solver of T, from constants found apart from the steps it is tested on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import torch

from ...core.schedule import Schedule
from ...core.structure import Projection
from ...core.tensors import noise_like
from ...solvers.driver import iterate
from ..certificates.operators import on_all_images, on_model
from ..certificates.priors import model_set, proved_lipschitz
from ..search.gradient_free import krylov_space
from ..search.lipschitz import search_lipschitz
from ..search.spectrum import lambda_bound
from ..study import Study
from .errors import pair_mu, recursion
from .factors import q_corrected, steps_on_a_subspace, steps_on_pairs
from .steps import Step, anchors, denoised, size, trajectories

SEARCH_SHORTFALL = 1e-3
"""A search ends about this far below a Lipschitz constant, which must not turn a 1 into a contraction."""


@dataclass(frozen=True)
class Rate:
    """|x_t - w| <= c |x_{t-1} - w| + offset, for an anchor w near the truth."""

    c: float
    certified: bool
    source: str
    """The constants behind c, and where they hold."""
    steps: tuple[float, float] | None
    """The step sizes for which c < 1."""
    radius: Callable[[Step], float]
    """From the truth: a bound on where the error ends up, if c < 1."""
    contracts: bool = True
    """Whether c also bounds the ratio of any two iterates."""


def _by_lipschitz(k: float, c: float, certified: bool, source: str, steps: tuple[float, float] | None) -> Rate:
    return Rate(c, certified, source, steps, lambda w: (k * w.gamma * size(w.grad) + size(w.R)) / (1 - c))


def proved_rate(study: Study) -> Rate | None:
    """The best rate that needs no sample of the prior."""
    bench, rates = study.working, []
    gamma, ours = bench.solver.step_size(bench.problem), study.solver_is_ours
    k, everywhere = proved_lipschitz(study, 0), on_all_images(study)
    if k is not None and everywhere:
        source = f"Lip(D) ≤ {k:.4g} and mu ≥ {everywhere.smallest:.4g} on all images"
        steps = steps_on_a_subspace(k, everywhere.smallest, everywhere.largest)
        rates.append(_by_lipschitz(k, k * everywhere.step_factor(gamma), ours, source, steps))
    if restricted := study.shared(on_model, 3):
        subspace = isinstance(model_set(bench.prior), Projection)
        factor = 1 if subspace else 2
        c = factor * restricted.step_factor(gamma)

        def radius(truth: Step) -> float:
            pull = truth.problem.grad(truth.Dx)
            return factor * gamma * size(truth.bench.D(pull) if subspace else pull) / (1 - c) + size(truth.R)

        where = "P1-SUB: on the prior's subspace" if subspace else "P1-UOS: on every support of 3k entries"
        source = f"{where}, A'A has eigenvalues in [{restricted.smallest:.4g}, {restricted.largest:.4g}]"
        steps = steps_on_a_subspace(factor, restricted.smallest, restricted.largest)
        rates.append(Rate(c, ours and restricted.proved, source, steps, radius, contracts=subspace))
    return min(rates, key=lambda rate: rate.c, default=None)


def least_mu(pairs: Iterable[tuple[Step, Step]]) -> float | None:
    return min((mu for step, anchor in pairs if (mu := pair_mu(step, anchor)) is not None), default=None)


def followed(study: Study) -> list[tuple[Step, Step]]:
    """Each iterate in Im(D), with its anchor."""
    runs = zip(study.shared(trajectories), study.shared(anchors), strict=True)
    return [(step, anchor) for run, anchor in runs for step in denoised(run)]


def _endings(study: Study) -> list[tuple[Step, Step]]:
    """Where each run is heading. mu falls along a run, so its first steps alone would flatter the rate."""
    found = []
    for run, anchor in zip(study.shared(trajectories), study.shared(anchors), strict=True):
        last = run[-1]
        solution = iterate(last.problem, last.solver, {"x": last.x}, Schedule(length=study.effort(200, least=20)))[0]
        found.append((Step.at(study, last.image, solution.state["x"]), anchor))
    return found


def sampled_mu(study: Study) -> float:
    """The least mu between an anchor and its iterates, the run's end included."""
    return least_mu(followed(study) + study.shared(_endings)) or 0.0


def _growth(study: Study) -> float:
    """The largest eigenvalue of T's Jacobian, in modulus, that Arnoldi's method finds at the runs' ends."""
    rates = []
    for ending, _ in study.shared(_endings):
        end = ending.precise
        share, T = end.bench.rounding**0.5, partial(end.problem.T, gamma=end.gamma)
        start, steps = noise_like(end.x, study.seed), study.effort(30, least=15)
        basis, images = krylov_space(T, end.x, start, share * (size(end.x) or 1.0), steps)
        rates.append(float(torch.linalg.eigvals((basis @ images.T).cpu()).abs().max()) - 4 * share)
    return max(rates)


def sampled_rate(study: Study) -> Rate:
    """c = K q(mu) with mu from the runs. K is certified where that gives c < 1, else searched for."""
    bench, lam = study.working, lambda_bound(study)
    gamma, mu = bench.solver.step_size(bench.problem), least_mu(followed(study)) or 0.0
    k = proved_lipschitz(study, 0)
    if k is not None and k * q_corrected(gamma, mu, lam) < 1:
        origin = f"Lip(D) ≤ {k:.4g}, certified"
    else:
        k = max(found.k for pair in followed(study) if (found := recursion(*pair)))
        if k * q_corrected(gamma, mu, lam) < 1 or study.known(search_lipschitz, 0.0) is not None:
            k = max(k, study.shared(search_lipschitz, 0.0).pair.ratio)
        origin = f"Lip(D) ≥ {k:.4g}, sampled"
        k *= 1 + SEARCH_SHORTFALL
    if k * q_corrected(gamma, mu, lam) < 1:
        mu = sampled_mu(study)
    # A run may never stir the directions in which T is unstable, and its mu then says nothing about them.
    if k * q_corrected(gamma, mu, lam) < 1 < k and (growth := _growth(study)) > 1:
        return _by_lipschitz(k, growth, False, f"{origin}, and a step magnifies some disturbances of the result", None)
    source = f"{origin}, and mu = {mu:.4g} between the iterates followed and their anchor"
    return _by_lipschitz(k, k * q_corrected(gamma, mu, lam), False, source, steps_on_pairs(k, mu, lam))


def best_rate(study: Study) -> Rate:
    """Ask through `study.shared`."""
    proved = proved_rate(study)
    return proved if proved and proved.c < 1 else sampled_rate(study)
