"""One rate c for a whole run of a solver of T, from constants found apart from the steps it is tested on."""

from collections.abc import Callable
from dataclasses import dataclass

from ...core.structure import Projection, is_ours
from ..certificates.operators import on_all_images, on_model
from ..certificates.priors import model_set, proved_lipschitz
from ..search.lipschitz import search_lipschitz
from ..search.spectrum import lambda_bound
from ..study import Study
from .errors import pair_mu, recursion
from .factors import q_corrected, steps_on_a_subspace, steps_on_pairs
from .steps import Step, anchors, denoised, size, trajectories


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
    gamma, ours = bench.solver.step_size(bench.problem), is_ours(bench.solver)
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


def trajectory_mu(study: Study) -> float:
    """The least mu between an iterate and its anchor."""
    runs = zip(study.shared(trajectories), study.shared(anchors), strict=True)
    values = [pair_mu(step, anchor) for run, anchor in runs for step in denoised(run)]
    return min((mu for mu in values if mu is not None), default=0.0)


def sampled_rate(study: Study) -> Rate:
    """c = K q(mu) with mu from the trajectories. K is certified where that gives c < 1, else searched for."""
    bench, mu, lam = study.working, trajectory_mu(study), lambda_bound(study)
    q = q_corrected(bench.solver.step_size(bench.problem), mu, lam)
    k = proved_lipschitz(study, 0)
    if k is not None and k * q < 1:
        origin = f"Lip(D) ≤ {k:.4g}, certified"
    else:
        runs = zip(study.shared(trajectories), study.shared(anchors), strict=True)
        k = max(found.k for run, anchor in runs for step in run if (found := recursion(step, anchor)))
        if k * q < 1 or study.known(search_lipschitz, 0.0):
            k = max(k, study.shared(search_lipschitz, 0.0).pair.ratio)
        origin = f"Lip(D) ≥ {k:.4g}, sampled"
    source = f"{origin}, and mu = {mu:.4g} between the iterates followed and their anchor"
    return _by_lipschitz(k, k * q, False, source, steps_on_pairs(k, mu, lam))


def best_rate(study: Study) -> Rate:
    """Ask through `study.shared`."""
    proved = proved_rate(study)
    return proved if proved and proved.c < 1 else sampled_rate(study)
