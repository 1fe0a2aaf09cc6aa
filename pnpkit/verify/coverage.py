"""All the problems of a spec, and one outcome for them all."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace

from .study import SEARCHES, Part, Study
from .verdicts import SEVERITY, Aspect, Interval, Outcome

Source = tuple[Sequence[Part], Callable[[int, float], Study]]
"""Images that share an operator, and how to build the study that starts at one of them, with a share of the budget."""
LEAST_SHARE = 0.2
_LEFT_OUT = f"some inputs were not examined; a budget of N covers {SEARCHES} N of them"


class Coverage:
    """Studies that together hold every image. Each is built when a check first needs it, and then kept."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._studies: list[list[Study]] = [[] for _ in sources]
        self._by_prior: dict[Hashable, Study] = {}
        self.parts = [part for parts, _ in sources for part in parts]
        self.first = next(iter(self))

    def __iter__(self) -> Iterator[Study]:
        for index in range(len(self._sources)):
            yield from self._of_operator(index)

    def distinct(self, aspects: Collection[Aspect]) -> Iterator[Study]:
        """One study for each combination of these aspects that the spec has."""
        if set(aspects) == {"operator"}:  # which spares fitting a prior to each image
            yield from (next(self._of_operator(index)) for index in range(len(self._sources)))
            return
        seen = set()
        for study in self:
            values: dict[Aspect, Hashable] = {
                "operator": study.of_operator,
                "prior": study.of_prior,
                "step": study.step_size,
                "units": study.scale,
                "runs": study,
            }
            if (key := tuple(values[aspect] for aspect in aspects)) not in seen:
                seen.add(key)
                yield study

    def _of_operator(self, index: int) -> Iterator[Study]:
        (parts, build), studies = self._sources[index], self._studies[index]
        position = held = 0
        while held < len(parts):
            if position == len(studies):
                # The problems of one spec are alike, so the later ones get shorter searches.
                study = build(held, max(LEAST_SHARE, 1 / (1 + index + position)))
                priors = (*map(id, study.working.problem.priors.values()), study.shape, study.working.start["x"].dtype)
                study.of_operator = studies[0] if studies else study
                study.of_prior = self._by_prior.setdefault(priors, study)
                studies.append(study)
            yield studies[position]
            held, position = held + len(studies[position].parts), position + 1


def joined(found: Sequence[tuple[Outcome, Study]], is_complete: bool) -> tuple[Outcome, Study]:
    """The worst outcome, with constants that hold for all. What was left out weakens the verdict itself."""
    outcome, study = max(found, key=lambda entry: (SEVERITY.index(entry[0].verdict), _badness(entry[0])))
    if study.named and outcome.verdict not in ("failed", "error"):  # what the spec asks for must apply to every input
        outcome, study = next((entry for entry in found if entry[0].verdict == "not_applicable"), (outcome, study))
    verdict, summary, outcomes = outcome.verdict, outcome.summary, [outcome for outcome, _ in found]
    judged = [other for other in outcomes if other.verdict != "not_applicable"]
    informative = outcome.informative and all(other.informative for other in judged)
    is_refuted = verdict in ("failed", "error")
    if len(found) > 1:
        covers = f", one of {len(found)} cases checked" if verdict in ("certified", "passed", "measured") else ""
        summary += f". This is for {study.label}{covers}"
    if verdict in ("certified", "passed", "measured") and not (is_complete and len(judged) == len(found)):
        why = "it does not apply to some inputs" if is_complete else _LEFT_OUT
        verdict, informative, summary = "measured", False, f"no verdict, as {why}. For the others: {summary}"
    constants = {
        name: _enclosing(interval, [other.constants.get(name) for other in outcomes], is_complete)
        for name, interval in outcome.constants.items()
    }
    constants = dict(outcome.constants) if is_refuted else constants
    return replace(outcome, verdict=verdict, summary=summary, constants=constants, informative=informative), study


def _badness(outcome: Outcome) -> tuple[bool, float]:
    for interval in outcome.constants.values():
        ends = [end for end in (interval.lower, interval.upper) if end is not None]
        return not outcome.informative, -min(ends, default=0) if interval.is_minimum else max(ends, default=0)
    return not outcome.informative, 0.0


def _enclosing(interval: Interval, others: Sequence[Interval | None], is_complete: bool) -> Interval:
    """An example in any one problem counts for the spec. A proof counts only if every problem has one."""

    def extreme(end: str, is_proof: bool) -> float | None:
        known = [value for other in others if other and (value := getattr(other, end)) is not None]
        if is_proof and not (is_complete and len(known) == len(others)):
            return None
        return (min if interval.is_minimum else max)(known, default=None)

    domain = interval.domain + (", and likewise for the other inputs" if len(others) > 1 and is_complete else "")
    lower, upper = extreme("lower", interval.is_minimum), extreme("upper", not interval.is_minimum)
    return replace(interval, lower=lower, upper=upper, domain=domain)
