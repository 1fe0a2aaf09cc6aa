"""What DESCENT asks of the energy and of the solver, tried in float64 on examples that hypothesis draws."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import pairwise

import torch
from hypothesis import strategies as st
from torch import Tensor

from ...core.descent import LEAST_FALL, Minimiser
from ...core.energy import Energy, energy_of
from ...core.tensors import dot, noise_like, norm, unit
from ...solvers.stops import SHORT_OF_TOL
from ..search.draws import explore
from ..strategies import Probe
from ..study import Study
from ..verdicts import NotApplicable, Reading, Witness, digits
from .divergence import solution_of

STEPS = 3
"""Enough for the memory of a quasi-Newton method to come into play."""
FAR = (1e3, 1e4, 1e5, 1e6)
"""The lengths, in ranges of the data, at which a ray shows whether the energy has a floor."""


@dataclass(frozen=True)
class Trial:
    probe: Probe
    """The start, and a direction from it."""
    step: int = 0
    """The solver's step is multiplied by 10^(step / 2)."""
    noise: int = 0
    """Added to the measurements, in hundredths of their RMS."""


@dataclass(frozen=True)
class Breach:
    summary: str
    witness: Witness


def energy_in(study: Study) -> Energy:
    if (energy := energy_of(study.precise.prior)) is None:
        raise NotApplicable("the prior declares no energy")
    return energy


def _reading(what: str, value: Tensor | float, limit: Tensor | float) -> Reading:
    return Reading(what, float(value), float(limit), not float(value) <= float(limit))


def _use(reading: Reading) -> float:
    assert reading.limit is not None
    return math.inf if math.isnan(reading.value) else reading.value / max(reading.limit, 1e-300)


def _slack(study: Study) -> float:
    return 100 * (study.precise.rounding + study.prior_tolerance)


def of_gradient(study: Study, x: Tensor, direction: Tensor, trial: Trial) -> Reading:
    """D = I - grad E, and that gradient is the slope of E."""
    energy = energy_in(study)
    value, gradient = energy.value_and_gradient(x)
    rounding = study.precise.prior_rounding
    limit = _slack(study) * norm(gradient) + 10 * rounding * norm(x)
    of_prior = _reading("the distance of D(x) from x - grad E(x)", norm(x - study.precise.D(x) - gradient), limit)
    readings = []
    for length in (1e-3, 1e-5, 1e-7):  # a kink or a sharp bend spoils the longer ones, and rounding the shorter
        h = length * study.scene.range * direction / direction.abs().max()
        (above, after), (below, before) = (energy.value_and_gradient(x + sign * h) for sign in (1, -1))
        limit = (1e-3 * norm(gradient) + norm(after - gradient) + norm(before - gradient)) * norm(h)
        limit += 10 * rounding * (value.abs() + norm(gradient) * norm(x))
        error = ((above - below) / 2 - dot(gradient, h)).abs()
        readings.append(_reading("the difference between E's change and what its gradient predicts", error, limit))
        if not readings[-1].violated:
            break
    return max(of_prior, readings[-1], key=_use)


def of_floor(study: Study, x: Tensor, direction: Tensor, trial: Trial) -> Reading:
    """Along a ray, an energy that has a floor falls by less and less."""
    energy, readings = energy_in(study), []
    for ray in (sign * study.scene.range * direction / direction.abs().max() for sign in (1, -1)):
        values = [float(energy.value(x + length * ray)) for length in FAR]
        falls = [before - after for before, after in pairwise(values)]
        # Rounding alone can make a small value seem to fall, by its share of the squared length.
        limit = max(abs(float(energy.value(x.clone()))), study.precise.prior_rounding * FAR[-1] * float(norm(ray)) ** 2)
        goes_on = all(0 < fall <= 1.01 * following for fall, following in pairwise(falls))
        depth = math.inf if -math.inf in values else max(0.0, -values[-1]) if goes_on else 0.0
        readings.append(
            _reading("how far below 0 the energy is along a ray, where it still falls as fast", depth, limit)
        )
    return max(readings, key=_use)


def of_steps(study: Study, x: Tensor, direction: Tensor, trial: Trial) -> Reading:
    """Each step lowers F by a |x+ - x|^2, and the solver reports F and its gradient as they are."""
    setup = study.precise.image(0)
    problem, solver, y = setup.problem, setup.solver, setup.problem.y
    assert isinstance(solver, Minimiser)
    if problem.fidelity.gaussian:
        noise = trial.noise / 100 * norm(y).item() * unit(setup.operator.measured(noise_like(y, trial.probe.seed)))
        problem = replace(problem, fidelity=problem.fidelity.with_data(y + noise))
    solver = solver.with_step(study.step_size * 10 ** (trial.step / 2))
    state = solver.init(problem, {"x": x.clone()})
    (x, value, _, rounding), readings = solver.measured(problem, state), []
    for _ in range(STEPS):
        state = solver.step(problem, {name: part.clone() for name, part in state.items()})
        (point, following, gradient, after), told = solver.measured(problem, state), solver.read(state)
        slack = max(rounding, after) * max(4.0, setup.rounding / torch.finfo(x.dtype).eps)
        shortfall = following - value + LEAST_FALL * norm(point - x) ** 2
        readings.append(_reading("how far F ends above where a step must take it", shortfall, slack))
        readings.append(
            _reading("the error in the F that the solver reports", (told.objective - following).abs(), slack)
        )
        error, limit = (told.slope - norm(gradient)).abs(), _slack(study) * norm(gradient) + setup.rounding * norm(x)
        readings.append(_reading("the error in the gradient that the solver reports", error, limit))
        x, value, rounding = point, following, after
    return max(readings, key=_use)


def of_kink(study: Study, x: Tensor, direction: Tensor, trial: Trial) -> Reading:
    """Bisection for the lowest F along the direction. A smooth F has one gradient there, and a kink has two."""
    setup = study.precise.image(trial.probe.image)
    energy, gamma = energy_in(study), study.step_size

    def gradient(length: float) -> Tensor:
        point = x + length * direction
        return gamma * setup.problem.grad(point) + energy.value_and_gradient(point)[1]

    low, high = 0.0, next((10.0**k for k in range(-3, 3) if dot(gradient(10.0**k), direction) > 0), 0.0)
    for _ in range(40 * (high > 0)):
        middle = (low + high) / 2
        low, high = (low, middle) if dot(gradient(middle), direction) > 0 else (middle, high)
    limit = max(setup.schedule.tol, 1e-6, 100 * setup.rounding) * norm(x)
    return _reading(
        "the jump in the gradient where the run came to a halt", norm(gradient(high) - gradient(low)), limit
    )


Test = Callable[[Study, Tensor, Tensor, Trial], Reading]
TESTS: dict[str, tuple[Test, str]] = {
    "gradient": (of_gradient, "the prior is not the gradient step on the energy that it declares"),
    "floor": (of_floor, "the energy shows no lower bound"),
    "steps": (of_steps, "the solver does not descend as the theorem asks"),
    "kink": (of_kink, "the energy has a kink, which keeps the run from converging"),
}


def _breach(name: str, reading: Reading, x: Tensor, direction: Tensor, trial: Trial) -> Breach | None:
    summary = f"{TESTS[name][1]}: {reading.what} is {digits(reading.value)}, and at most {digits(reading.limit)} may be"
    witness = Witness({"x": x[0], "direction": direction[0]}, {"test": name, **asdict(trial)})
    return Breach(summary, witness) if reading.violated else None


def search(study: Study, name: str) -> Breach | None:
    """The worst example for one of the tests, if it fails. Ask through `study.shared`."""
    scene, found = study.scene if name == "steps" else study.prior_scene, {}

    def score(trial: Trial) -> float:
        x, direction = (study.precise.tensor(part(trial.probe)) for part in (scene.point, scene.perturbation))
        reading = TESTS[name][0](study, x, direction, trial)
        found[trial] = _breach(name, reading, x, direction, trial)
        return _use(reading)

    if name == "steps":
        trials = st.builds(Trial, scene.probes(), st.integers(-3, 3), st.sampled_from((0, 1, 5, 20)))
    else:
        trials = st.builds(Trial, scene.probes(), st.just(0), st.just(0))
    examples = study.effort(8 if name == "steps" else 16, scene.shape, least=3)
    if name == "floor":  # the rays that a search is least likely to draw, and an energy most likely to miss
        for family in ("constant", "noise"):
            score(Trial(Probe(family=family)))
    explore(trials, score, examples, study.seed)
    return next(filter(None, found.values()), None)


def halting_kink(study: Study) -> Breach | None:
    """Ask through `study.shared`."""
    for image in range(min(len(study.parts), study.most_searches)):
        if (solution := solution_of(study, image)).stop in SHORT_OF_TOL:
            x, trial = study.precise.tensor(solution.state["x"]), Trial(Probe(image=image))
            downhill = -study.step_size * study.precise.image(image).problem.grad(x)
            downhill = downhill - energy_in(study).value_and_gradient(x)[1]
            if breach := _breach("kink", of_kink(study, x, downhill, trial), x, downhill, trial):
                return breach
    return None


def replay(study: Study, witness: Witness) -> Reading:
    notes, (x, direction) = witness.notes, (study.precise.tensor(witness.arrays[k])[None] for k in ("x", "direction"))
    return TESTS[notes["test"]][0](study, x, direction, Trial(Probe(**notes["probe"]), notes["step"], notes["noise"]))
