"""The solver's own steps, with acceleration off, and inequalities tested on them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from ...core.solver import State
from ...core.tensors import norm
from ...solvers.batch import BLOW_UP
from ..bench import Bench
from ..strategies import Probe
from ..study import Study
from ..verdicts import Reading, Witness


def size(x: Tensor) -> float:
    return float(norm(x))


class Step:
    """A state of one image, and what follows from it. Each part is computed once, when first needed."""

    def __init__(self, study: Study, image: int, state: State, precise: bool = False) -> None:
        self.study, self.image = study, image
        self.bench: Bench = (study.precise if precise else study.working).image(image)
        self.problem, self.solver = self.bench.problem, self.bench.solver
        self.state = {name: self.bench.tensor(part) for name, part in state.items()}
        self.x = self.state["x"]
        self.rounding = self.bench.rounding + max(study.operator_tolerance, study.prior_tolerance)

    @classmethod
    def at(cls, study: Study, image: int, x: Tensor, precise: bool = False) -> "Step":
        bench = (study.precise if precise else study.working).image(image)
        return cls(study, image, bench.solver.init(bench.problem, {"x": bench.tensor(x)}), precise)

    @cached_property
    def precise(self) -> "Step":
        return Step(self.study, self.image, self.state, precise=True)

    @cached_property
    def next_state(self) -> State:
        return self.solver.step(self.problem, {name: part.clone() for name, part in self.state.items()})

    @property
    def following(self) -> Tensor:
        return self.next_state["x"]

    @cached_property
    def step_size(self) -> float:
        return self.solver.step_size(self.problem)

    @cached_property
    def grad(self) -> Tensor:
        return self.problem.grad(self.x)

    @cached_property
    def R(self) -> Tensor:
        return self.problem.R(self.x)

    @property
    def Dx(self) -> Tensor:
        return self.x - self.R

    @cached_property
    def gamma(self) -> float:
        """The step in T: the solver's if it iterates T, else 1 / lambda."""
        return self.step_size if self.solver.iterates == "T" else 1 / self.problem.smoothness()

    @cached_property
    def z(self) -> Tensor:
        return self.problem.S(self.x, self.gamma)

    @cached_property
    def T(self) -> Tensor:
        return self.problem.denoise(self.z)

    def G(self, tau: float) -> Tensor:
        return self.grad + tau * self.R

    @cached_property
    def misfit(self) -> float:
        return size(self.problem.y - self.problem.operator.A(self.x.clone()))

    @cached_property
    def slack(self) -> float:
        """How far rounding can move an image computed from this one."""
        lam = self.problem.smoothness()
        magnitude = size(self.x) + size(self.problem.y) / math.sqrt(lam) + size(self.following)
        return 2 * self.rounding * magnitude * max(1.0, self.step_size * lam)


def trajectories(study: Study) -> list[list[Step]]:
    """Plain iteration from the solver's start, for the first few images. Ask through `study.shared`."""
    study.require_a_function()
    images = min(len(study.working.start["x"]), study.effort(2, least=1))
    found = []
    for image in range(images):
        steps = [Step.at(study, image, study.working.start["x"][image : image + 1])]
        while len(steps) < study.effort(40, least=6):
            last = steps[-1]
            if blows_up(steps) or size(last.following - last.x) <= last.bench.rounding * size(last.x) / 10:
                break
            steps.append(Step(study, image, last.next_state))
        found.append(steps)
    return found


def blows_up(run: list[Step]) -> bool:
    """By the driver's rule."""
    first, last = (size(step.following - step.x) for step in (run[0], run[-1]))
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
    """P1-ID on the solver's own output: it applies the map that it declares, at the step that it states."""
    if step.solver.iterates == "T":
        return Comparison("the step is T", size(step.following - step.T), 0, step.slack)
    expected = step.x - step.step_size * step.G(step.solver.tau(step.problem))
    return Comparison("the step is x - s G(x)", size(step.following - expected), 0, step.slack)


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
        return test(Step.at(study, probe.image % len(references), study.scene.pair(probe)[1]))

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


def replay_audit(study: Study, witness: Witness, inequalities: Inequalities) -> Reading:
    image, name = witness.notes["image"], witness.notes["inequality"]
    state = {key: part[None] for key, part in witness.arrays.items()}
    anchor = Step.at(study, image, state.pop("anchor"), precise=True)
    comparisons = inequalities(Step(study, image, state, precise=True), anchor)
    found = next((comparison for comparison in comparisons if comparison.name == name), None)
    if found is None:
        return Reading(f"{name}, which does not apply here", math.nan, None, False)
    return Reading(f"the left side of {name}", found.lhs, found.rhs + found.slack, found.use > 1)
