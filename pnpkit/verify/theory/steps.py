"""The solver's own steps, with acceleration off, and inequalities tested on them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from ...core.schemes import Anchor, RatedScheme, State
from ...core.tensors import norm
from ...solvers.batch import BLOW_UP
from ..memory import RememberingProblem
from ..precision import RoundedSetup
from ..strategies import Probe
from ..study import Study
from ..verdicts import Reading, Witness, digits
from ..wording import in_words

IN_FULL = 2
"""How many images of a problem are followed at length. The others get a quarter of the steps."""
_DECLARED = "the step is "


def size(x: Tensor) -> float:
    return float(norm(x))


class Step:
    """A state of one image, and what follows from it. Each part is computed once, when first needed."""

    def __init__(self, study: Study, image: int, state: State, precise: bool = False) -> None:
        self.study, self.image = study, image
        self.setup: RoundedSetup = (study.precise if precise else study.working).image(image)
        # The theory concerns the map that has fixed points, and not the shortcut of a fixed schedule.
        self.problem = replace(self.setup.problem, rough_prox=False)
        self._remembering = RememberingProblem(**vars(self.problem), memory=study.memory)
        self.solver, self.scheme = self.setup.solver, self.setup.solver.scheme
        self.state = {name: self.setup.tensor(part) for name, part in state.items()}
        self.x = self.state["x"]
        self.rounding = self.setup.rounding + max(study.operator_tolerance, study.prior_tolerance)

    @classmethod
    def at(cls, study: Study, image: int, x: Tensor, precise: bool = False) -> "Step":
        setup = (study.precise if precise else study.working).image(image)
        return cls(study, image, setup.solver.init(setup.problem, {"x": setup.tensor(x)}), precise)

    @classmethod
    def at_point(cls, study: Study, image: int, point: Tensor, precise: bool = False) -> "Step":
        """The state in which the scheme's own variable has this value."""
        step = cls.at(study, image, point, precise)
        own = step.scheme.state_at(step._remembering, step.x) if step.scheme else {}
        return cls(study, image, {**step.state, **own}, precise)

    @cached_property
    def precise(self) -> "Step":
        return Step(self.study, self.image, self.state, precise=True)

    @cached_property
    def next_state(self) -> State:
        return self.solver.step(self._remembering, {name: part.clone() for name, part in self.state.items()})

    @property
    def following(self) -> Tensor:
        return self.next_state["x"]

    @cached_property
    def update(self) -> float:
        """How far the step moves the whole state."""
        return math.hypot(*(size(self.next_state[name] - part) for name, part in self.state.items()))

    @cached_property
    def declared(self) -> State:
        """The next state according to the solver's scheme."""
        assert self.scheme is not None
        if self.solver.inherits("step"):
            return self.next_state
        return self.scheme.step(self.problem, {name: part.clone() for name, part in self.state.items()}, self.step_size)

    @cached_property
    def point(self) -> Tensor:
        """The variable in which the scheme measures distances."""
        return self.scheme.point(self.state) if self.scheme else self.x

    @cached_property
    def next_point(self) -> Tensor:
        return self.scheme.point(self.next_state) if self.scheme else self.following

    @cached_property
    def anchor(self) -> Anchor:
        """This image, as the point that errors are measured from."""
        assert isinstance(self.scheme, RatedScheme)
        return self.scheme.anchor(self.problem, self.x, self.step_size)

    @cached_property
    def step_size(self) -> float:
        return self.solver.step_size(self.problem)

    @cached_property
    def grad(self) -> Tensor:
        return self.problem.grad(self.x)

    @cached_property
    def R(self) -> Tensor:
        return self._remembering.R(self.x)

    @property
    def Dx(self) -> Tensor:
        return self.x - self.R

    @cached_property
    def gamma(self) -> float:
        """The step in T: the one that gives T the solver's fixed points, else 1 / lambda."""
        return (self.scheme and self.scheme.step_of_t(self.step_size)) or 1 / self.problem.smoothness()

    @cached_property
    def z(self) -> Tensor:
        return self.problem.S(self.x, self.gamma)

    @cached_property
    def T(self) -> Tensor:
        return self._remembering.denoise(self.z)

    def G(self, tau: float) -> Tensor:
        return self.grad + tau * self.R

    @cached_property
    def misfit(self) -> float:
        return size(self.problem.y - self.problem.operator.A(self.x.clone()))

    @cached_property
    def slack(self) -> float:
        """How far rounding can move an image computed from this one."""
        lam = self.problem.smoothness()
        magnitude = size(self.problem.y) / math.sqrt(lam) + size(self.following) + sum(map(size, self.state.values()))
        return 2 * self.rounding * magnitude * max(1.0, self.step_size * lam)


def trajectories(study: Study) -> list[list[Step]]:
    """Steps without acceleration from the solver's start, for each image that the budget allows to be followed.

    Ask through `study.shared`.
    """
    study.require_a_function()
    found = []
    for image in range(min(len(study.parts), study.most_searches)):
        steps = [Step.at(study, image, study.working.start["x"][image : image + 1])]
        while len(steps) < study.effort(40 if image < IN_FULL else 10, least=6):
            last = steps[-1]
            if _blows_up(steps) or last.update <= last.setup.rounding * size(last.x) / 10:
                break
            steps.append(Step(study, image, last.next_state))
        found.append(steps)
    return found


def _blows_up(run: list[Step]) -> bool:
    """By the driver's rule."""
    first, last = (step.update for step in (run[0], run[-1]))
    return not (math.isfinite(last) and last <= BLOW_UP * max(size(run[0].x), first))


def denoised(run: list[Step]) -> list[Step]:
    """The iterates in Im(D), where the theory places them. A start such as A'y lies outside, with mu = 0."""
    return run if len(run) == 1 or size(run[0].R) <= run[0].slack / 10 else run[1:]


def anchors(study: Study) -> list[Step]:
    """For each trajectory, the point that errors are measured from: the truth, or else its last iterate."""
    truth = study.working.truth
    runs = study.shared(trajectories)
    return [
        run[-1] if truth is None else Step.at(study, image, truth[image : image + 1]) for image, run in enumerate(runs)
    ]


@dataclass(frozen=True)
class Comparison:
    """lhs <= rhs, up to `slack`."""

    name: str
    lhs: float
    rhs: float
    slack: float

    @property
    def use(self) -> float:
        """The share of the bound that is used. Above 1, it is violated."""
        allowed = self.rhs + self.slack
        if math.isnan(self.lhs):
            return math.inf
        if allowed <= 0:
            return math.inf if self.lhs > allowed else 0.0
        return 0.0 if math.isnan(allowed) else self.lhs / allowed


def declared_map(step: Step) -> Comparison:
    """The solver's own output is that of its scheme, at the step that it states."""
    assert step.scheme is not None
    distance = math.hypot(*(size(step.next_state[name] - part) for name, part in step.declared.items()))
    return Comparison(_DECLARED + step.scheme.symbol, distance, 0, step.slack)


Inequalities = Callable[[Step, Step], Iterable[Comparison]]
"""From a step and an anchor."""


@dataclass(frozen=True)
class Audit:
    count: int
    uses: dict[str, float]
    """The largest share used of each inequality."""
    violation: Comparison | None
    witness: Witness | None


def audit(study: Study, inequalities: Inequalities, references: list[Step], extra: Iterable[Step] = ()) -> Audit:
    """Test the trajectories, and single steps from starts that hypothesis steers towards a violation."""
    tested: list[tuple[Comparison, Step]] = []

    def test(step: Step) -> float:
        comparisons = list(inequalities(step, references[step.image]))
        tested.extend((comparison, step) for comparison in comparisons)
        return max((comparison.use for comparison in comparisons), default=0.0)

    def from_probe(probe: Probe) -> float:
        return test(Step.at_point(study, probe.image % len(references), study.scene.pair(probe)[1]))

    for step in [*(step for run in study.shared(trajectories) for step in run), *extra]:
        test(step)
    study.explore(from_probe, study.effort(12))
    tested.sort(key=lambda entry: -entry[0].use)
    uses = {comparison.name: comparison.use for comparison, _ in tested[::-1]}
    count = len({id(step) for _, step in tested})
    for name in [name for name, use in uses.items() if use > 1][::-1]:
        for step in [step for comparison, step in tested if comparison.name == name][:3]:
            again = inequalities(step.precise, references[step.image].precise)
            violation = next((c for c in again if c.name == name and c.use > 1), None)
            if violation:
                arrays = {name: part[0] for name, part in step.precise.state.items()}
                arrays["anchor"] = references[step.image].precise.x[0]
                return Audit(count, uses, violation, Witness(arrays, {"image": step.image, "inequality": name}))
    return Audit(count, uses, None, None)


def _described(name: str) -> str:
    return "the claim that the solver applies its scheme" if name.startswith(_DECLARED) else in_words(name)


def violation_summary(result: Audit, study: Study) -> str:
    found = result.violation
    assert found is not None and result.witness is not None
    if not found.name.startswith(_DECLARED):
        return f"{in_words(found.name)} is violated: {digits(found.lhs)} is above {digits(found.rhs)}"
    others = dict.fromkeys(in_words(name) for name, use in result.uses.items() if use > 1 and name != found.name)
    broken = f", and it breaks {', '.join(others)}" if others else ""
    distance = digits(found.lhs * study.parts[result.witness.notes["image"]].scale)
    return f"the solver declares {study.require_a_scheme().name}, but its output is {distance} away from that{broken}"


def replay_audit(study: Study, witness: Witness, inequalities: Inequalities) -> Reading:
    image, name = witness.notes["image"], witness.notes["inequality"]
    state = {key: part[None] for key, part in witness.arrays.items()}
    anchor = Step.at(study, image, state.pop("anchor"), precise=True)
    comparisons = inequalities(Step(study, image, state, precise=True), anchor)
    found = next((comparison for comparison in comparisons if comparison.name == name), None)
    if found is None:
        return Reading(f"{_described(name)}, which does not apply here", math.nan, None, False)
    return Reading(f"the left side of {_described(name)}", found.lhs, found.rhs + found.slack, found.use > 1)
