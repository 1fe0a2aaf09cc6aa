"""A guarantee as a check, so that CI can require it."""

from ...core.errors import InputError, suggest
from ..guarantees import built, guarantee
from ..study import Study
from ..theory.divergence import DIVERGED, fate
from ..verdicts import Check, NotApplicable, Outcome


class Guaranteed(Check):
    concerns, exhaustive = ("runs",), True

    def __init__(self, theorem: str | None) -> None:
        self.theorem = theorem

    def run(self, study: Study) -> Outcome:
        entries = study.registry.of_kind("theorem")
        if self.theorem:
            names = [entry.name for entry in entries]
            entries = [e for e in entries if self.theorem in (e.name, e.qualified, built(e).result)]
            if not entries:
                raise InputError(f'unknown theorem "{self.theorem}"; {suggest(self.theorem, names)}')
        answers = [guarantee(entry, [study]) for entry in entries]
        if met := [answer for answer in answers if (answer.applies if self.theorem else answer.converges)]:
            best = max(met, key=lambda answer: answer.basis == "certified")
            is_about_the_run = built(entries[answers.index(best)]).about_the_run
            if is_about_the_run and any(study.shared(fate, image).divergence for image in range(len(study.parts))):
                raise NotApplicable(f"{best.title} does not apply: {DIVERGED}")
            summary = f"{best.title}: {best.text}"
            return Outcome("certified" if best.basis == "certified" else "passed", summary, {}, best.informative)
        nearest = max(answers, key=lambda answer: (answer.concerns_solver, answer.topic == "Convergence"))
        raise NotApplicable(f"{nearest.title} {nearest.summary}")
