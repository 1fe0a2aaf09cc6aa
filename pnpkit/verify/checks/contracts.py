"""Identities that an operator or a fidelity must satisfy. Each has a relative defect that should be 0."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace

import torch
from torch import Tensor

from ...core.derivatives import pulled_back
from ...core.operator_tools import adjoint_gap, prox_defect
from ...core.tensors import dot, noise_like
from ..certificates.proofs import vouched
from ..precision import RoundedSetup
from ..search.draws import explore, shrink
from ..strategies import Probe, Scene
from ..study import Study
from ..theory.blocks import near_start
from ..theory.steps import size
from ..unsupported import unless_unsupported
from ..verdicts import Aspect, Check, NotApplicable, Outcome, Reading, Witness

Arrays = Mapping[str, Tensor]


def relative(error: float, scale: float) -> float:
    """NaN counts as an infinite defect."""
    if not math.isfinite(error):
        return math.inf
    return error / scale if scale > 0 else math.inf if error else 0.0


class Contract(Check):
    concerns: tuple[Aspect, ...] = ("operator",)
    exhaustive = blind = True
    blind_scope = "for x alone, with the other blocks at their start"
    examples = 32
    claim: str
    breach: str

    @abstractmethod
    def arrays(self, study: Study, probe: Probe) -> Arrays: ...

    @abstractmethod
    def defect(self, setup: RoundedSetup, arrays: Arrays) -> float: ...

    def scene(self, study: Study) -> Scene:
        return study.scene

    def tolerance(self, study: Study) -> float:
        return study.operator_tolerance

    def sharpened(self, study: Study) -> Iterable[Arrays]:
        """Inputs aimed at a defect by other means than drawing."""
        return ()

    def run(self, study: Study) -> Outcome:
        """Theorems ask for the same outcome, so it is found once."""
        return study.shared(_searched, type(self))

    def search(self, study: Study) -> Outcome:
        def score(probe: Probe) -> float:
            return self.defect(study.working, self.arrays(study, probe))

        def confirmed(arrays: Arrays) -> tuple[float, Arrays]:
            exact = {name: study.precise.tensor(array) for name, array in arrays.items()}
            return self.defect(study.precise, exact), exact

        strategy, tolerance = self.scene(study).probes(), self.tolerance(study)
        draws = explore(strategy, score, study.effort(self.examples), study.seed)
        candidates = [*(self.arrays(study, probe) for _, probe in draws[:2]), *self.sharpened(study)]
        worst, arrays = max(map(confirmed, candidates), key=lambda found: found[0])
        if worst <= tolerance:
            summary = f"{self.claim} in {len(draws)} draws, to a relative {worst:.0e} (allowed: {tolerance:.0e})"
            return Outcome("passed", summary, details={"defect": worst})
        notes = {}
        simple = shrink(strategy, draws, score, max(tolerance, 10 * study.working.rounding), study.seed)
        if simple and (shrunk := confirmed(self.arrays(study, simple)))[0] > tolerance:
            arrays = {**arrays, **{f"shrunk_{name}": array for name, array in shrunk[1].items()}}
            notes["shrunk"] = asdict(simple)
        witness = Witness({name: array[0] for name, array in arrays.items()}, notes)
        summary = f"{self.breach}: off by a relative {worst:.2g} (allowed: {tolerance:.0e})"
        return Outcome("failed", summary, witness=witness, details={"defect": worst})

    def replay(self, study: Study, witness: Witness) -> Reading:
        arrays = {name: study.precise.tensor(array)[None] for name, array in witness.arrays.items()}
        defect, tolerance = self.defect(study.precise, arrays), self.tolerance(study)
        return Reading("the relative defect", defect, tolerance, defect > tolerance)


def _searched(study: Study, contract: type[Contract]) -> Outcome:
    return contract().search(study)


def _measurement_noise(study: Study, seed: int) -> Tensor:
    setup = study.working
    return study.scene.range * math.sqrt(setup.problem.smoothness()) * noise_like(setup.problem.y[:1], seed)


class Adjoint(Contract):
    claim = "<Ax, y> = <x, A'y>"
    breach = "A_adjoint is not the adjoint of A"

    def arrays(self, study: Study, probe: Probe) -> Arrays:
        # Independent x and y are nearly orthogonal, which hides most faults; aligned ones do not.
        operator, x = study.working.operator, study.scene.perturbation(probe)
        y = operator.A(x.clone()) if probe.seed % 3 == 0 else _measurement_noise(study, probe.seed)
        return {"x": operator.A_adjoint(y.clone()) if probe.seed % 3 == 1 else x, "y": y}

    def defect(self, setup: RoundedSetup, arrays: Arrays) -> float:
        x, y = arrays["x"], arrays["y"]
        gap, forward, backward = adjoint_gap(setup.operator, x, y)
        scale = max(size(forward) * size(y), size(x) * size(backward))
        scale = max(scale, math.sqrt(setup.problem.smoothness()) * size(x) * size(y))
        return relative(gap, scale)

    def sharpened(self, study: Study) -> Iterable[Arrays]:
        """x = the difference from autograd's adjoint, where A is differentiable; and that x's own image."""
        setup = study.precise
        y = setup.tensor(_measurement_noise(study, study.seed))
        yield {"x": setup.operator.A_adjoint(y.clone()), "y": y}
        expected = None
        with unless_unsupported(RuntimeError), torch.enable_grad():
            x = torch.zeros_like(setup.start["x"][:1], requires_grad=True)
            expected = pulled_back(setup.operator.A(x.clone()), x, y)
        if expected is None:
            return
        difference = setup.operator.A_adjoint(y.clone()) - expected
        yield {"x": difference, "y": y}
        yield {"x": difference, "y": setup.operator.A(difference.clone())}


class Linear(Contract):
    claim = "A and A' are linear"
    breach = "the operator is not linear"

    def arrays(self, study: Study, probe: Probe) -> Arrays:
        magnitude = 10.0 ** (probe.seed % 5 - 1)
        return {"x": study.scene.point(probe), "z": magnitude * study.scene.perturbation(probe)}

    def defect(self, setup: RoundedSetup, arrays: Arrays) -> float:
        operator, gain = setup.operator, math.sqrt(setup.problem.smoothness())
        x, z = arrays["x"], arrays["z"]
        defects = []
        for apply in (operator.A, operator.A_adjoint):
            at_x, at_z = apply(x.clone()), apply(z.clone())
            error = size(apply(z - 1.5 * x) - at_z + 1.5 * at_x)
            defects.append(relative(error, gain * (size(x) + size(z)) + size(at_x) + size(at_z)))
            x, z = at_x, at_z
        return max(defects)


class Prox(Contract):
    claim = "prox solves x - z + gamma A'(Ax - y) = 0"
    breach = "prox does not minimise |x - z|^2 + gamma |Ax - y|^2"

    def run(self, study: Study) -> Outcome:
        setup = study.working.image(0)
        if setup.operator.prox(setup.start["x"].clone(), setup.problem.y.clone(), 1.0) is None:
            raise NotApplicable("the operator has no closed-form prox, so conjugate gradients stand in")
        return super().run(study)

    def arrays(self, study: Study, probe: Probe) -> Arrays:
        setup, z = study.working, study.scene.pair(probe)[1]
        y = setup.operator.A(study.scene.point(replace(probe, image=probe.image + 1, noise=0)))
        y = y + probe.noise / 255 * setup.operator.measured(_measurement_noise(study, probe.seed))
        gamma = 10.0 ** (probe.seed % 4 - 1) / setup.problem.smoothness()
        return {"z": z, "y": y, "gamma": torch.tensor([gamma], dtype=torch.float64)}

    def defect(self, setup: RoundedSetup, arrays: Arrays) -> float:
        defect = prox_defect(
            setup.operator, arrays["z"], arrays["y"], float(arrays["gamma"]), setup.problem.smoothness()
        )
        return relative(defect or 0.0, 1.0)


class Gradient(Contract):
    claim = "the fidelity's gradient matches finite differences"
    breach = "the fidelity's gradient is not that of its value"
    examples, blind_scope = 16, ""

    def tolerance(self, study: Study) -> float:
        fidelity = study.working.problem.fidelity
        exact = vouched(study, fidelity) and fidelity.least_squares  # else the differences have a truncation error
        return max(study.operator_tolerance, 1e-9 if exact else 1e-5)

    def run(self, study: Study) -> Outcome:
        outcome = super().run(study)
        if not study.is_blind:
            return outcome
        where = f"in each of {', '.join(study.working.start)}"
        if outcome.witness:
            arrays = {name: array[None] for name, array in outcome.witness.arrays.items()}
            where = f"in {max(study.working.start, key=lambda block: self._in_block(study.precise, arrays, block))}"
        return replace(outcome, summary=f"{where}, {outcome.summary}")

    def arrays(self, study: Study, probe: Probe) -> Arrays:
        blocks, problem = near_start(study, probe), study.working.image(0).problem
        arrays = dict(blocks)
        for name, block in blocks.items():
            random = study.scene.perturbation(probe) if name == "x" else noise_like(block, probe.seed + 1)
            arrays[_direction(name)] = problem.grad(blocks, name) if probe.seed % 2 == 0 else random
        return arrays

    def defect(self, setup: RoundedSetup, arrays: Arrays) -> float:
        return max(self._in_block(setup, arrays, block) for block in setup.start)

    def _in_block(self, setup: RoundedSetup, arrays: Arrays, block: str) -> float:
        problem, blocks = setup.image(0).problem, {name: arrays[name] for name in setup.start}
        x, direction = blocks[block], arrays[_direction(block)]
        if size(direction) == 0:
            return 0.0
        gradient, reach = problem.grad(blocks, block), size(x) + size(setup.start[block][:1]) or 1.0
        direction = direction / size(direction)
        slope = float(dot(gradient, direction))
        scale = size(gradient) + problem.fidelity.smoothness_at(blocks, block) * reach
        defects: list[float] = []
        for length in (reach * 10.0**-power for power in range(8)):
            above, below = (
                float(problem.fidelity.value({**blocks, block: x + s * direction})) for s in (length, -length)
            )
            if setup.operator_rounding * (abs(above) + abs(below)) / length <= 1e-4 * scale or not defects:
                defects.append(relative(abs((above - below) / (2 * length) - slope), scale))
        return min(defects)


def _direction(block: str) -> str:
    return "direction" if block == "x" else f"{block}_direction"
