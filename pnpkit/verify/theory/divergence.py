"""The run that `pnpkit run` makes, and whether it is on its way to infinity."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

from ...core.descent import Minimiser
from ...core.solver import State
from ...core.tensors import norm
from ...solvers.batch import BLOW_UP
from ...solvers.driver import Solution, run
from ...solvers.stops import SHORT_OF_TOL
from ..precision import RoundedSetup
from ..study import Study

BATCH_PIXELS = 1 << 16
FAR_STEPS = 12
DIVERGED = "the run diverged, so it has no fixed point, or a search missed something"
"""Why a theorem on the run says nothing, although its premises hold."""


@dataclass(frozen=True)
class Fate:
    solution: Solution
    divergence: str | None
    """How the run diverges, if it does."""


def _batch(study: Study, first: int, images: int) -> list[Solution]:
    return run(study.working.image(first, images))


def solution_of(study: Study, image: int) -> Solution:
    images = max(1, BATCH_PIXELS // math.prod(study.shape))
    return study.shared(_batch, image - image % images, images)[image % images]


def fate(study: Study, image: int) -> Fate:
    """Ask through `study.shared`."""
    return fate_of(study, image, solution_of(study, image))


def fate_of(study: Study, image: int, solution: Solution) -> Fate:
    setup = study.working.image(image)
    if solution.stop == "diverged":
        return Fate(solution, solution.reason.partition(";")[0])  # less its advice, which is to verify
    # The residual is relative, so a point that has run far enough away can meet any tolerance.
    blocks = {name: solution.state[name] for name in setup.start}
    is_huge = _size(blocks) > BLOW_UP * max(_size(setup.start), _size(setup.problem.fidelity.start()))
    if solution.stop not in SHORT_OF_TOL and not (is_huge or _has_left_the_data(setup, blocks)):
        return Fate(solution, None)
    if isinstance(setup.solver, Minimiser):  # its objective is coercive, and its state may not be extrapolated
        return Fate(solution, None)
    return Fate(solution, _slow_divergence(study, image, solution))


def _has_left_the_data(setup: RoundedSetup, blocks: State) -> bool:
    """Whether the end fits the data worse than both the start and a black image do."""
    value = setup.problem.fidelity.value
    black = {**setup.start, "x": 0 * setup.start["x"]}
    return bool(value(blocks) > max(value(setup.start), value(black)))


def _size(state: State) -> float:
    return math.hypot(*(float(norm(part)) for part in state.values()))


def _along(state: State, length: float, direction: State) -> State:
    return {name: part + length * direction[name] for name, part in state.items()}


def _onward(setup: RoundedSetup, state: State, iteration: int) -> Iterator[tuple[State, State]]:
    """Each further iterate with its update. Safe acceleration fades away, and Nesterov's momentum does not."""
    previous = state
    for k in count(iteration):
        image = setup.solver.at(k).step(setup.problem, {name: part.clone() for name, part in state.items()})
        yield image, _along(image, -1, state)
        weight = k / (k + 3) if setup.schedule.acceleration == "nesterov" else 0.0
        state, previous = _along(image, weight, _along(image, -1, previous)), image


def _slow_divergence(study: Study, image: int, solution: Solution) -> str | None:
    """The run goes on for a while. It diverges if it blows up, or if its updates do not shrink and never will."""
    setup, sizes = study.working.image(image), list[float]()
    steps, scale = study.effort(200, least=60), max(_size(solution.state), _size(setup.start))
    for state, update in islice(_onward(setup, solution.state, solution.iterations), steps):
        sizes.append(_size(update))
        if not sizes[-1] <= BLOW_UP * max(scale, sizes[0]):
            return f"it had not converged after {solution.iterations} iterations, and blew up {len(sizes)} later"
        if sizes[-1] <= setup.rounding * _size(state) / 10:
            return None
    quarter = steps // 4
    growth = (max(sizes[-quarter:]) / max(sizes[-2 * quarter : -quarter])) ** (1 / quarter)
    if growth < 1 - 1e-4 or not _escapes(study.precise.image(image), state, update, solution.iterations + steps):
        return None
    pace = f"grow by {growth - 1:.2%} at each step" if growth > 1 + 1e-4 else "do not shrink"
    return f"after {solution.iterations} iterations its updates {pace}, and nothing further along turns it back"


def _escapes(setup: RoundedSetup, state: State, update: State, iteration: int) -> bool:
    """Whether the iterates still move outwards, as fast, from a point far beyond where they are heading.

    A slow run that converges also has steady updates for a long time. It is pulled back from out there.
    """
    here, update = ({name: setup.tensor(part) for name, part in parts.items()} for parts in (state, update))
    pace, reach = _size(update), BLOW_UP * max(_size(here), _size(update))
    far = islice(_onward(setup, _along(here, reach / pace, update), iteration), 5 * FAR_STEPS + 1)
    distances = [_size(_along(point, -1, here)) for point, _ in far]
    if not all(map(math.isfinite, distances)):
        return True
    first, middle, last = distances[3 * FAR_STEPS :: FAR_STEPS]  # once the modes that die out have done so
    return min(middle - first, last - middle) > max(FAR_STEPS * pace / 2, setup.rounding * reach)
