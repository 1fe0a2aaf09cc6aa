"""The plain answers that open a report: each installed theorem, applied to all the problems of a spec."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..core.tensors import norm
from ..registry.discovery import Entry
from .foundations import concerns, foundations
from .report import Guarantee
from .study import Study
from .theorem import Basis, Conclusion, Premise, Theorem
from .verdicts import NotApplicable, digits, percent
from .wording import step_range

USEFUL = 0.5
"""A bound on the error above this share of the image says little more than that a black picture would do."""


@dataclass(frozen=True)
class _Finding:
    study: Study
    premises: list[Premise]
    conclusion: Conclusion | None

    @property
    def unmet(self) -> list[Premise]:
        return [premise for premise in self.premises if not premise.holds]


def built(entry: Entry) -> Theorem:
    return entry.config.model_validate({}).build()  # type: ignore[attr-defined]


def guarantee(entry: Entry, studies: Iterable[Study]) -> Guarantee:
    """The theorem of this entry. It applies only if it does to every study, and is as weak as in the weakest."""
    theorem, findings = built(entry), []
    for study in studies:
        findings.append(study.shared(_finding, entry))
        # A limit on the step or the weight must suit every problem, so the first is not enough.
        if not all(premise.largest_step or premise.largest_weight for premise in findings[-1].unmet):
            break
    blank = Guarantee(
        theorem.result or entry.name,
        False,
        "",
        topic=theorem.topic,
        citation=theorem.citation,
        theorem=entry.qualified,
        concerns_solver=concerns(theorem, findings[0].study),
    )
    failing = [finding for finding in findings if finding.unmet]
    return _unmet(blank, failing, len(findings) > 1) if failing else _met(blank, findings)


def _finding(study: Study, entry: Entry) -> _Finding:
    theorem, premises = built(entry), []
    try:
        for premise in foundations(theorem, study):
            premises.append(premise)
            if not premise.holds:
                return _Finding(study, premises, None)
        for premise in theorem.premises(study):
            premises.append(premise)
        holds = all(premise.holds for premise in premises)
        return _Finding(study, premises, theorem.conclusion(study) if holds else None)
    except NotApplicable as reason:
        return _Finding(study, [*premises, Premise("the theorem covers this kind of problem", str(reason))], None)


def _least(values: Iterable[float | None]) -> float | None:
    return min((value for value in values if value is not None), default=None)


def _standing(findings: Sequence[_Finding]) -> dict[str, str]:
    """Each premise by name, as it stands in the problem where it is weakest."""
    order, found = ["certified", "sampled", "not met"], dict[str, str]()
    for premise in (premise for finding in findings for premise in finding.premises):
        standing = "not met" if not premise.holds else "certified" if premise.certified else "sampled"
        found[premise.name] = max(found.get(premise.name, standing), standing, key=order.index)
    return found


def _for_all(premise: Premise, failing: list[_Finding]) -> Premise:
    """The premise with a range of steps that also starts high enough for the other problems."""
    low = max(other.least_step for finding in failing for other in finding.unmet if other.name == premise.name)
    if low <= premise.least_step or not (premise.remedy and (high := premise.largest_step)):
        return premise
    own = step_range((premise.least_step, high))
    return replace(premise, remedy=premise.remedy.replace(own, step_range((low, high))) if low < high else None)


def _unmet(blank: Guarantee, failing: list[_Finding], is_one_of_several: bool) -> Guarantee:
    def room(premise: Premise) -> float:
        return premise.largest_step or premise.largest_weight or 0.0

    tightest: dict[str, tuple[Premise, Study]] = {}
    for finding in failing:
        for premise in finding.unmet:
            if premise.name not in tightest or room(premise) < room(tightest[premise.name][0]):
                tightest[premise.name] = premise, finding.study
    unmet = [_for_all(premise, failing) for premise, _ in tightest.values()]
    why = "; ".join(
        f"for {study.label}, {premise.failing}" if is_one_of_several else str(premise.failing)
        for premise, study in tightest.values()
    )
    # Advice on one premise would mislead while another cannot be mended.
    remedy = "; ".join(str(premise.remedy) for premise in unmet) if all(p.remedy for p in unmet) else None
    return replace(
        blank,
        summary=f"does not apply: {why}" + (f". Remedy: {remedy}" if remedy else ""),
        premise=why,
        remedy=remedy,
        premises=_standing(failing),
        largest_step=_least(premise.largest_step for premise in unmet) if remedy else None,
        largest_weight=_least(premise.largest_weight for premise in unmet) if remedy else None,
    )


def _met(blank: Guarantee, findings: list[_Finding]) -> Guarantee:
    premises = [premise for finding in findings for premise in finding.premises]
    conclusions = [finding.conclusion for finding in findings if finding.conclusion]
    worst = max(conclusions, key=lambda conclusion: (conclusion.rate or 0.0, conclusion.amplification or 0.0))
    basis: Basis = "certified" if all(premise.certified for premise in premises) else "sampled"
    steps, (radius, share) = _common_steps(conclusions, premises), _radius(findings)
    sentences = [worst.statement]
    if radius is not None:
        size = f"{percent(share)} of the image" + ("" if share < USEFUL else ", and so of no practical use")
        sentences.append(f"The run ends within {digits(radius)} of the truth, {size}")
    if worst.rate is not None:
        sentences.append(f"A step without acceleration multiplies {worst.distance} by at most {digits(worst.rate)}")
    if steps:
        sentences.append(f"{'This holds' if worst.rate is None else 'The rate is below 1'} for {step_range(steps)}")
    if worst.grounds:
        sentences.append(f"Grounds: {worst.grounds}")
    if searched := [name for name, standing in _standing(findings).items() if standing == "sampled"]:
        sentences.append(f"Searched, and not proved: {'; '.join(searched)}")
    proofs = [proof for premise in premises for proof in premise.proofs if proof]
    if assumed := tuple(dict.fromkeys(assumption for proof in proofs for assumption in proof.assumed)):
        sentences.append(f"Assumed: {'; '.join(assumed)}")
    return replace(
        blank,
        applies=True,
        summary=". ".join(sentences),
        basis=basis,
        step_range=steps,
        rate=worst.rate,
        distance=worst.distance,
        radius=radius,
        amplification=None if worst.amplification == math.inf else worst.amplification,
        informative=share < USEFUL and worst.amplification != math.inf,
        converges=all(conclusion.converges for conclusion in conclusions),
        premises=_standing(findings),
        certificates=tuple(dict.fromkeys(source for proof in proofs for source in proof.sources)),
        assumed=assumed,
    )


def _common_steps(conclusions: list[Conclusion], premises: list[Premise]) -> tuple[float, float] | None:
    ranges = [conclusion.step_range for conclusion in conclusions if conclusion.step_range]
    if len(ranges) < len(conclusions):
        return None
    ends = [*(high for _, high in ranges), *(premise.largest_step or math.inf for premise in premises)]
    low, high = max(low for low, _ in ranges), min(ends)
    return (low, high) if low < high else None


def _radius(findings: list[_Finding]) -> tuple[float | None, float]:
    """The largest over the inputs, in their own units and with a volume's slices together; and its largest share."""
    errors, sizes = defaultdict[str, float](float), defaultdict[str, float](float)
    for finding in findings:
        setup, radii = finding.study.working, finding.conclusion and finding.conclusion.radii
        if not radii or setup.truth is None:
            return None, 0.0
        # Spikes are added to the result after the run, where no theorem sees them.
        spikes = [0.0] * len(radii) if setup.spikes is None else norm(setup.spikes).tolist()
        for part, radius, added, size in zip(finding.study.parts, radii, spikes, norm(setup.truth), strict=True):
            errors[part.input] += (part.scale * (radius + added)) ** 2
            sizes[part.input] += (part.scale * float(size)) ** 2
    share = max((errors[name] / size for name, size in sizes.items() if size), default=0.0)
    return math.sqrt(max(errors.values())), math.sqrt(share)
