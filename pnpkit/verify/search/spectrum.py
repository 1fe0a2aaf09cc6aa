"""Searches on the operator: its largest eigenvalue, and pairs that it hardly tells apart."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...core.krylov import conjugate_gradients, lanczos
from ...core.tensors import flat, noise_like, norm, unflat, unit
from ...solvers.acceleration import accelerator
from ..certificates.operators import on_all_images
from ..certificates.proofs import proved_curvature
from ..precision import RoundedSetup
from ..strategies import Probe
from ..study import Study
from ..verdicts import Interval
from .draws import explore


def gain(setup: RoundedSetup, x: Tensor) -> float:
    """|Ax|^2 / |x|^2, from below. It uses A alone, so a wrong adjoint cannot raise it."""
    return float(norm(setup.operator.A(x.clone())) / norm(x) * (1 - setup.operator_rounding)) ** 2


def search_lambda(study: Study) -> tuple[Interval, Tensor]:
    """lambda, and the image that attains its lower end. Ask through `study.shared`."""
    setup, scene = study.precise, study.scene
    draws = study.explore(lambda probe: gain(study.working, scene.perturbation(probe)), study.effort(16))
    drawn = setup.tensor(scene.perturbation(draws[0][1]))
    start = unit(drawn) + unit(noise_like(drawn, study.seed))
    vector = lanczos(setup.operator.gram, start, study.effort(120, least=30), tol=1e-7)[1]
    lower, image = max(((gain(setup, x), x) for x in (drawn, vector)), key=lambda found: found[0])
    proved = on_all_images(study)
    return Interval(lower, proved.largest if proved else None, study.domain), image


def lambda_bound(study: Study) -> float:
    """The lambda to put into an inequality: proved, or else Lanczos's value with room to spare."""
    proved = on_all_images(study.of_operator)
    return proved.largest if proved else 1.01 * study.working.problem.smoothness()


def proved_smoothness(study: Study) -> float | None:
    """A bound on the Lipschitz constant of grad g. The fidelity's own rests on an estimate of lambda from below."""
    proved, curvature = on_all_images(study.of_operator), proved_curvature(study)
    return curvature * proved.largest if proved and curvature else None


def smoothness_bound(study: Study) -> float:
    """That bound, or else the best estimate with room to spare."""
    problem = study.working.problem
    return proved_smoothness(study) or (
        lambda_bound(study) if problem.fidelity.least_squares else 1.01 * problem.smoothness()
    )


def mu_of(setup: RoundedSetup, a: Tensor, b: Tensor) -> float:
    """|A(a - b)|^2 / |a - b|^2, from above. Infinite for points that only rounding tells apart."""
    distance, rounding = float(norm(a - b)), setup.rounding * float(norm(a) + norm(b))
    if distance <= 30 * rounding:
        return torch.inf
    measured = float(norm(setup.operator.A(a - b))) + rounding * setup.problem.smoothness() ** 0.5
    return (measured / (distance - rounding)) ** 2


@dataclass(frozen=True)
class WeakPair:
    """Two inputs of the prior, and mu for its outputs on the float64 setup."""

    mu: float
    x: Tensor
    z: Tensor


def through_prior(setup: RoundedSetup, x: Tensor, z: Tensor) -> WeakPair:
    x, z = setup.tensor(x), setup.tensor(z)
    return WeakPair(mu_of(setup, setup.D(x), setup.D(z)), x, z)


def sample_mu(study: Study) -> tuple[WeakPair, list[float]]:
    """mu between denoised pictures, the experiment of Liu et al. 2021, Fig. 2: the worst pair, and all."""
    study.require_a_function()
    setup, scene = study.working, study.scene
    denoised: dict[Probe, Tensor] = {}

    def on_data(probe: Probe) -> Probe:
        return Probe(probe.image, probe.row, probe.column, noise=probe.noise, seed=probe.seed)

    def score(probe: Probe) -> float:
        point = on_data(probe)
        if point not in denoised:
            denoised[point] = setup.D(scene.point(point))
            pairs.extend((mu_of(setup, denoised[point], denoised[other]), point, other) for other in denoised)
        least = min(mu for mu, *ends in pairs if point in ends)
        return -min(least / setup.problem.smoothness(), 1.0)

    pairs: list[tuple[float, Probe, Probe]] = []
    explore(scene.probes(), score, study.effort(32, least=6), study.seed)
    _, first, second = min(pairs, key=lambda pair: pair[0])
    worst = through_prior(study.precise, scene.point(first), scene.point(second))
    return worst, [mu for mu, _, _ in pairs if mu < torch.inf]


def search_mu(study: Study) -> WeakPair:
    """Two outputs of D that differ inside the null space of A: u <- u - A^+ A (D(u) - D(z))."""
    study.require_a_function()
    scene, goal = study.scene, 1e-12 * study.working.problem.smoothness()
    found = study.shared(sample_mu)[0]
    # A denoiser is closest to invertible on noise far stronger than it was made for.
    for noise in (255, 15):
        z = scene.point(Probe(noise=noise, seed=study.seed))
        nudge = 0.05 * scene.range * noise_like(z, study.seed + 1)
        u = z + nudge - _visible(study.working, nudge)
        if norm(u - z) < 1e-3 * norm(nudge):
            u = z + _weakest(study.working, nudge)
        for setup, steps in ((study.working, 40), (study.precise, 10)):
            pair = _hide(setup, setup.tensor(u), setup.tensor(z), study.effort(steps, least=5), goal)
            u = pair.x
        found = min(found, pair, key=lambda candidate: candidate.mu)
        if found.mu <= goal:
            break
    return found


def _hide(setup: RoundedSetup, u: Tensor, z: Tensor, steps: int, goal: float) -> WeakPair:
    target, method, found = setup.D(z), accelerator("anderson", flat(u)), WeakPair(torch.inf, u, z)
    floor = setup.problem.smoothness() * (3 * setup.rounding * float(norm(target) / norm(u - z))) ** 2
    lowest = []
    for _ in range(steps):
        output = setup.D(u)
        if (mu := mu_of(setup, output, target)) < found.mu:
            found = WeakPair(mu, u, z)
        lowest.append(found.mu)
        stalled = len(lowest) > steps // 4 + 2 and found.mu > 0.5 * lowest[-steps // 4 - 2]
        if mu <= max(goal, floor) or stalled or not output.isfinite().all():
            break
        correction = _visible(setup, output - target)
        u = unflat(method.advance(flat(u), flat(u - correction), norm(correction))[1], u)
    return found


def _visible(setup: RoundedSetup, h: Tensor) -> Tensor:
    """A^+ A h. Cut short on an ill-conditioned A, which leaves the weakest directions out as well."""
    gram = setup.operator.gram
    return conjugate_gradients(gram, gram(h), steps=60, tol=setup.operator_rounding)


def _weakest(setup: RoundedSetup, start: Tensor) -> Tensor:
    """The least measured direction of an injective A, at the length of `start`."""
    top = 1.01 * setup.problem.smoothness()
    return lanczos(lambda v: top * v - setup.operator.gram(v), start, 100, 1e-9)[1] * float(norm(start))
