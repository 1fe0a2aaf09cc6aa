"""How far the picture moves when the measurements do."""

import math
from dataclasses import dataclass

from torch import Tensor

from ...core.tensors import norm
from ..guarantees import guarantee
from ..search.perturbations import Answer, amplification, answer_to, worst_change
from ..study import Study
from ..theorems import StableConfig
from ..theorems.stable import weighting
from ..verdicts import Check, Interval, NotApplicable, Outcome, Reading, Witness, digits, percent

STEPS = 20
STOPPING = 1e-3
"""By this share a pair may exceed a bound, since each run stops a little short of its fixed point."""


@dataclass(frozen=True)
class _Pair:
    """Two solves of one image, in float64 as far as the components allow."""

    image: int
    y: Tensor
    change: Tensor
    first: Answer
    second: Answer

    @classmethod
    def solved(cls, study: Study, image: int, change: Tensor) -> "_Pair":
        setup = study.precise.image(image)
        y, change = setup.problem.y, setup.tensor(change)
        return cls(image, y, change, answer_to(setup, y), answer_to(setup, y + change))

    @property
    def ratio(self) -> float:
        return amplification(self.first, self.second, self.change)


class Stability(Check):
    concerns = ("runs",)

    def __init__(self, eps: float, limit: float | None) -> None:
        self.eps, self.limit = eps, limit

    def run(self, study: Study) -> Outcome:
        study.require_a_function()
        images = range(min(len(study.parts), study.most_searches))
        _, change, image = max(((*self._search(study, image), image) for image in images), key=lambda found: found[0])
        pair = _Pair.solved(study, image, change)
        witness, part = _witness(study, pair), study.parts[image]
        if math.isinf(pair.ratio):
            summary = f"a change of {percent(self.eps)} in the measurements of {part.label} makes the run diverge"
            return Outcome("failed", summary, witness=witness)
        upper, on_upper = _upper_end(study, pair)
        movement = part.scale * float((pair.second.image - pair.first.image).abs().square().mean().sqrt())
        share = f"{percent(self.eps)} in the measurements{weighting(study)}"
        sentences = [
            f"a change of {share} moves the picture by an RMS of {digits(movement)}, "
            f"which is |dx| = {digits(pair.ratio)} |dy|, at the same strength of the prior",
            on_upper,
        ]
        domain = f"changes of {share} of {study.label}"
        constants = {"amplification": Interval(min(pair.ratio, upper or math.inf), upper, domain, self.limit)}
        details = {"movement": movement, "change": part.scale * float(norm(pair.change))}
        if self.limit is None:
            return Outcome("measured", ". ".join(sentences), constants, witness=witness, details=details)
        if self._is_violated(pair):
            summary = f"{sentences[0]}. The claim was at most {digits(self.limit)}"
            return Outcome("failed", summary, constants, witness=witness, details=details)
        is_proved = upper is not None and upper <= self.limit
        sentences.append(f"The claim of at most {digits(self.limit)} is {'proved' if is_proved else 'not refuted'}")
        summary = ". ".join(sentences)
        return Outcome("certified" if is_proved else "passed", summary, constants, witness=witness, details=details)

    def replay(self, study: Study, witness: Witness) -> Reading:
        pair = _Pair.solved(study, witness.notes["image"], witness.arrays["dy"][None])
        return Reading("|dx| / |dy|", pair.ratio, self.limit, self._is_violated(pair))

    def _is_violated(self, pair: _Pair) -> bool:
        return math.isinf(pair.ratio) or (self.limit is not None and pair.ratio > self.limit * (1 + STOPPING))

    def _search(self, study: Study, image: int) -> tuple[float, Tensor]:
        setup, label = study.working.image(image), study.parts[image].label
        if not (length := self.eps * float(norm(setup.problem.y))):
            raise NotApplicable(f"the measurements of {label} are all zero, and eps is a share of them")
        if (base := answer_to(setup, setup.problem.y)).stop == "diverged":
            raise NotApplicable(f"the run on {label} diverges; see the check `converges`")
        steps = study.effort(max(4, STEPS // (1 + image)), least=3)
        return worst_change(setup, base, length, steps, study.seed)


def _upper_end(study: Study, pair: _Pair) -> tuple[float | None, str]:
    entry = next(entry for entry in study.registry.of_kind("theorem") if entry.config is StableConfig)
    stable = guarantee(entry, [study])
    if stable.basis != "certified" or stable.amplification is None:
        why = stable.premise or ("a premise was only searched" if stable.informative else "A may have a null space")
        return None, f"A worse change may exist, and nothing bounds it: {why}"
    of_fixed_points = f"Fixed points move by at most {digits(stable.amplification)} |dy|"
    have_converged = pair.first.stop == pair.second.stop == "converged"
    if not have_converged or pair.ratio > stable.amplification * (1 + STOPPING):
        return None, f"{of_fixed_points}, but these runs stop short of theirs; raise max_iter, or lower tol"
    return stable.amplification, of_fixed_points


def _witness(study: Study, pair: _Pair) -> Witness:
    operator = study.precise.operator
    arrays = {
        "x": pair.first.image,
        "z": pair.second.image,
        "y": pair.y,
        "dy": pair.change,
        "dy_as_image": operator.image(operator.A_adjoint(pair.change.clone())),
    }
    return Witness({name: array[0] for name, array in arrays.items()}, {"image": pair.image})
