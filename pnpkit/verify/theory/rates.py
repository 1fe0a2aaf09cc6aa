"""One rate c for a whole run, from constants found apart from the steps that it is tested on."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from ...core.schedule import Schedule
from ...core.schemes import RatedScheme, Scheme
from ...core.structure import Projection
from ...core.tensors import noise_like
from ...solvers.driver import iterate
from ..certificates.operators import Restricted, on_all_images, on_model
from ..certificates.priors import proved_lipschitz
from ..search.gradient_free import krylov_space
from ..search.lipschitz import search_beyond
from ..search.spectrum import lambda_bound
from ..study import Study
from .divergence import solution_of
from .errors import measured_factor, pair_mu, projected_set
from .steps import Step, anchors, denoised, size, trajectories

SEARCH_SHORTFALL = 1e-3
"""A search ends about this far below a Lipschitz constant, which must not turn a 1 into a contraction."""


@dataclass(frozen=True)
class Rate:
    """|p_t - p_w| <= c |p_{t-1} - p_w| + offset, in the scheme's variable, for an anchor w near the truth."""

    c: float
    certified: bool
    """Whether its constants are proved. That the solver applies its scheme is a premise of its own."""
    source: str
    """The constants behind c, and where they hold."""
    steps: Callable[[], tuple[float, float] | None]
    """The step sizes for which c < 1."""
    radius: Callable[[Step], float]
    """From the truth: a bound on where the error ends up, if c < 1."""
    contracts: bool = True
    """Whether c also bounds the ratio of any two iterates."""

    def distance(self, study: Study) -> str:
        """What c bounds, in words."""
        variable = rated(study).variable
        of = "to the truth" if variable == Scheme.variable else f"of {variable} from its value at the truth"
        return f"the distance {of}, apart from a fixed offset,"


def rated(study: Study) -> RatedScheme:
    assert isinstance(study.scheme, RatedScheme)
    return study.scheme


def last_below_one(rate: Callable[[float], float], inside: float, outside: float, halvings: int = 50) -> float:
    """Where a rate that is below 1 at `inside` reaches 1 on the way to `outside`, from the safe side."""
    for _ in range(halvings):
        middle = math.sqrt(inside * outside)
        inside, outside = (middle, outside) if rate(middle) < 1 else (inside, middle)
    return inside


def _lowest(rate: Callable[[float], float], low: float, high: float) -> float:
    """Where it is least, on a grid that closes in on that place. scipy's minimisers are slow to import."""
    for _ in range(20):
        best, spacing = min(np.linspace(low, high, 9).tolist(), key=rate), (high - low) / 8
        low, high = max(low, best - spacing), min(high, best + spacing)
    return best


def steps_below_one(rate: Callable[[float], float], lam: float) -> tuple[float, float] | None:
    """For a rate that first falls with the step and then rises, and so is below 1 on one interval at most."""
    grid = (np.logspace(-8, 8, 65) / lam).tolist()
    if math.isinf(rate(best := min(grid, key=rate))):
        return None
    if rate(best) >= 1:
        best = _lowest(rate, best / 2, best * 2)
    if rate(best) >= 1:
        return None
    low, high = (None if rate(end) < 1 else last_below_one(rate, best, end) for end in (grid[0], grid[-1]))
    return low or 0.0, high or math.inf


def _rate(study: Study, at_step: Callable[[float], float], k: float, certified: bool, source: str) -> Rate:
    scheme, c = rated(study), at_step(study.step_size)

    def radius(truth: Step) -> float:
        anchor = truth.anchor
        return scheme.image_error(anchor, k, (k * size(anchor.pull) + anchor.defect) / (1 - c))

    return Rate(c, certified, source, partial(steps_below_one, at_step, lambda_bound(study)), radius, certified)


def _constant(shift: float) -> str:
    return "Lip(D)" if shift == 0 else "Lip(R)" if shift == 1 else f"Lip(D - {shift:g} I)"


def _on_all_images(study: Study, everywhere: Restricted, find: Callable[[float], float], proved: bool) -> Rate:
    scheme, problem, lipschitz = rated(study), study.working.problem, cache(find)
    used: dict[float, float] = {}

    def rates(gamma: float) -> list[float]:
        ends = everywhere.smallest, everywhere.largest
        return scheme.rates(problem, gamma, *ends, lambda shift: used.setdefault(shift, lipschitz(shift)))

    def steps() -> tuple[float, float] | None:
        """Each formula is below 1 on an interval of its own. Those that overlap make one."""
        formulas = [lambda gamma, index=index: rates(gamma)[index] for index in range(count)]
        joined: list[tuple[float, float]] = []
        for low, high in sorted(filter(None, (steps_below_one(formula, everywhere.largest) for formula in formulas))):
            if joined and low < joined[-1][1]:
                low, high = joined[-1][0], max(high, joined.pop()[1])
            joined.append((low, high))
        return max(joined, key=lambda ends: (ends[0] <= study.step_size <= ends[1], ends[1]), default=None)

    count, k = len(rates(study.step_size)), scheme.prior_factor(lipschitz(scheme.shift))
    constants = ", ".join(f"{_constant(shift)} {'≤' if proved else '≈'} {value:.4g}" for shift, value in used.items())
    source = f"{constants} and mu ≥ {everywhere.smallest:.4g} on all images"
    return replace(_rate(study, lambda gamma: min(rates(gamma)), k, proved, source), steps=steps)


def _on_model(study: Study) -> list[Rate]:
    scheme, lam, subspace = rated(study), lambda_bound(study), isinstance(study.shared(projected_set), Projection)
    if (restricted := study.shared(on_model, 3)) is None:
        return []

    def at_step(gamma: float) -> float:
        c = scheme.rate_on_model(gamma, restricted.smallest, restricted.largest, lam, subspace)
        return math.inf if c is None else c

    def radius(truth: Step) -> float:
        anchor = scheme.anchor(truth.problem, truth.Dx, truth.step_size)
        offset = anchor.defect + (size(truth.setup.D(anchor.pull)) if subspace else 2 * size(anchor.pull))
        return scheme.image_error(anchor, 1.0, offset / (1 - c)) + size(truth.R)

    c, where = at_step(study.step_size), "the prior's subspace" if subspace else "every support of 3k entries"
    source = f"on {where}, A'A has eigenvalues in [{restricted.smallest:.4g}, {restricted.largest:.4g}]"
    is_proved = restricted.proved
    return (
        [Rate(c, is_proved, source, partial(steps_below_one, at_step, lam), radius, subspace)] if c < math.inf else []
    )


def _best(rates: list[Rate]) -> Rate | None:
    """The lowest. If none is below 1, one that another step would bring there."""
    return min(rates, key=lambda rate: (rate.c >= 1 and rate.steps() is None, rate.c), default=None)


def proved_rate(study: Study) -> Rate | None:
    """The best rate that needs no sample of the prior. Ask through `study.shared`."""

    def lipschitz(shift: float) -> float:
        return math.inf if (bound := proved_lipschitz(study.of_prior, shift)) is None else bound

    everywhere = on_all_images(study.of_operator)
    if everywhere and math.isfinite(lipschitz(rated(study).shift)):
        return _best([_on_all_images(study, everywhere, lipschitz, proved=True), *_on_model(study)])
    return _best(_on_model(study))


def _searched(study: Study, shift: float, limit: float | None) -> float:
    """With no `limit` the search may end early, which is enough to show that a rate is not below 1."""
    return search_beyond(study.of_prior, float(shift), limit).pair.ratio


def searched_rate(study: Study) -> Rate:
    """A rate for any two points, from a proved spectrum and a search on the prior. Ask through `study.shared`."""
    everywhere = on_all_images(study.of_operator)
    assert everywhere is not None

    def rate(limit: float | None) -> Rate:
        return _on_all_images(study, everywhere, lambda s: _searched(study, s, limit) * (1 + SEARCH_SHORTFALL), False)

    return quick if (quick := rate(None)).c >= 1 and quick.steps() is None else rate(math.inf)


def least_mu(pairs: Iterable[tuple[Step, Step]]) -> float | None:
    return min((mu for step, anchor in pairs if (mu := pair_mu(step, anchor)) is not None), default=None)


def followed(study: Study) -> list[tuple[Step, Step]]:
    """Each iterate in Im(D), with its anchor."""
    runs = zip(study.shared(trajectories), study.shared(anchors), strict=True)
    return [(step, anchor) for run, anchor in runs for step in denoised(run)]


def _endings(study: Study) -> list[tuple[Step, Step]]:
    """Where the run on each image is heading. mu falls along a run, so its first steps alone would flatter the rate."""
    found, truth = [], study.working.truth
    references = study.shared(anchors) if truth is None else [Step.at(study, k, x[None]) for k, x in enumerate(truth)]
    for anchor in references:
        solution = solution_of(study, anchor.image)
        if solution.stop != "converged":
            start = anchor.setup.start if solution.stop == "diverged" else {"x": solution.state["x"]}
            (solution,) = iterate(anchor.problem, anchor.solver, start, Schedule(length=study.effort(200, least=20)))
        found.append((Step(study, anchor.image, solution.state), anchor))
    return found


def _growth(study: Study) -> float:
    """The largest eigenvalue of the map's Jacobian, in modulus, that Arnoldi's method finds at the runs' ends."""
    scheme, rates = rated(study), []

    def mapped(end: Step, point: Tensor) -> Tensor:
        return scheme.point(scheme.step(end.problem, scheme.state_at(end.problem, point), end.step_size))

    for ending, _ in study.shared(_endings):
        end = ending.precise
        share, start, steps = end.setup.rounding**0.5, noise_like(end.x, study.seed), study.effort(30, least=15)
        basis, images = krylov_space(partial(mapped, end), end.point, start, share * (size(end.point) or 1.0), steps)
        rates.append(float(torch.linalg.eigvals((basis @ images.T).cpu()).abs().max()) - 4 * share)
    return max(rates)


def sampled_rate(study: Study) -> Rate:
    """c = K q(mu) with mu from the runs. K is certified where that gives c < 1, else searched for.

    The dearer evidence is gathered only while c is still below 1.
    """
    scheme, problem, lam, pairs = rated(study), study.working.problem, lambda_bound(study), followed(study)

    def q(gamma: float = study.step_size) -> float:
        return scheme.data_factor(problem, gamma, mu, lam)

    def measured() -> float:
        return max((factor for pair in pairs if (factor := measured_factor(*pair)) is not None), default=0.0)

    mu, proved = least_mu(pairs) or 0.0, proved_lipschitz(study.of_prior, scheme.shift)
    is_proved = proved is not None and scheme.prior_factor(proved) * q() < 1
    k = scheme.prior_factor(proved) if proved is not None and is_proved else measured()
    # Other checks share the search for Lip(D), and Lip(D - shift I) is at least that less the shift.
    for limit, shift in product((None, math.inf), dict.fromkeys([0.0, scheme.shift])):
        if not is_proved and k * q() < 1:
            least = _searched(study, shift, limit) / (1 + study.prior_tolerance) - (scheme.shift - shift)
            k = max(k, scheme.prior_factor(max(0.0, least)))
    if k * q() < 1:
        pairs = pairs + study.shared(_endings)
        mu, k = least_mu(pairs) or 0.0, k if is_proved else max(k, measured())
    origin = f"the prior's factor is {'at most' if is_proved else 'sampled as'} {k:.4g}"
    k *= 1 if is_proved else 1 + SEARCH_SHORTFALL
    # A run may never stir the directions in which the map is unstable, and its mu then says nothing about them.
    if k * q() < 1 < k and (growth := _growth(study)) > 1:
        return _rate(
            study, lambda _: growth, k, False, f"{origin}, and a step magnifies some disturbances of the result"
        )
    source = f"{origin}, and mu = {mu:.4g} between the iterates and their reference image, at this step"
    return _rate(study, lambda gamma: k * q(gamma) if math.isfinite(k) else k, k, False, source)


def best_rate(study: Study) -> Rate:
    """Ask through `study.shared`."""
    proved = study.shared(proved_rate)
    return proved if proved and proved.c < 1 else sampled_rate(study)
