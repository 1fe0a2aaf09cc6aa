"""The results of checks and theorems, and the rule for success."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ..registry import CheckConfig
from .theorem import Basis
from .verdicts import Outcome

Convergence = Literal["proved", "sampled", "not_shown", "diverged"]


@dataclass(frozen=True)
class Guarantee:
    result: str
    """The id that programs read. People see `title`."""
    applies: bool
    summary: str
    basis: Basis | None = None
    step_range: tuple[float, float] | None = None
    rate: float | None = None
    radius: float | None = None
    """A bound on |x - x*| where the run stops, for every input, in the units of the result."""
    premise: str | None = None
    """What fails."""
    remedy: str | None = None
    topic: str = ""
    citation: str = ""
    distance: str | None = None
    """What `rate` bounds."""
    converges: bool = False
    informative: bool = True
    premises: Mapping[str, str] = field(default_factory=dict)
    """Those that were judged, by name: certified, sampled or not met."""
    largest_step: float | None = None
    largest_weight: float | None = None
    theorem: str = ""
    """`distribution:name`, as are the rules in `certificates`."""
    certificates: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    concerns_solver: bool = True
    error: bool = False
    """Whether an exception kept it from being judged."""
    amplification: float | None = None
    """A bound on |x1 - x2| / |y1 - y2|."""

    @property
    def title(self) -> str:
        return f"{self.topic}: {self.citation}" if self.citation else self.topic

    @property
    def headline(self) -> str:
        if self.basis is None:
            return "error" if self.error else "not shown"
        return self.basis if self.informative else f"{self.basis}, but uninformative"

    @property
    def text(self) -> str:
        """The summary, and whose proofs it rests on."""
        if not self.applies:
            return self.summary
        rules = f", certificates from {', '.join(self.certificates)}" if self.certificates else ""
        return f"{self.summary}. Theorem from {self.theorem.rpartition(':')[0]}{rules}"


@dataclass(frozen=True, kw_only=True)
class CheckResult(Outcome):
    """How one check ended."""

    config: CheckConfig = field(repr=False)
    named: bool
    shape: tuple[int, ...]
    first_image: tuple[str, int]
    """The name and the slice of the first image of the case in which the verdict was found."""
    seconds: float

    @property
    def type(self) -> str:
        """The check's name."""
        return self.config.type

    @property
    def succeeded(self) -> bool:
        """Whether the verdict is the expected one, or without `expect` is certified, passed or measured."""
        if self.config.expect:
            return self.verdict == self.config.expect
        return self.verdict in ("certified", "passed", "measured")

    @property
    def harmless(self) -> bool:
        """Whether the check does not apply, and the spec did not ask for it."""
        return self.verdict == "not_applicable" and not self.named

    @property
    def says_little(self) -> bool:
        """Whether it is certified or passed, but uninformative."""
        return self.verdict in ("certified", "passed") and not self.informative

    @property
    def against_expectation(self) -> str:
        expect = self.config.expect
        return "" if not expect else " (as expected)" if self.succeeded else f" (expected {expect})"

    @property
    def headline(self) -> str:
        return self.verdict + (", but uninformative" if self.says_little else "") + self.against_expectation

    def raise_if_failed(self) -> None:
        """Raise an AssertionError, unless the check succeeded or is harmless."""
        __tracebackhide__ = True
        if not (self.succeeded or self.harmless):
            raise AssertionError(f"{self.type}: {self.headline}: {self.summary}")

    def as_dict(self, witness_file: str | None = None) -> dict[str, Any]:
        return {
            "type": self.type,
            "verdict": self.verdict,
            "expect": self.config.expect,
            "informative": self.informative,
            "summary": self.summary,
            "constants": {name: asdict(interval) for name, interval in self.constants.items()},
            "witness": witness_file,
            "seconds": self.seconds,
            "details": dict(self.details),
        }


def _ending(check: CheckResult) -> str:
    endings = {"failed": "failed", "error": "could not finish", "not_applicable": "does not apply"}
    return endings.get(check.verdict, f"is {check.verdict}") + check.against_expectation


@dataclass(frozen=True)
class Report:
    """What `check` returns. `report["adjoint"]` is the `CheckResult` of the first check of that type."""

    checks: list[CheckResult]
    """One `CheckResult` for each check."""
    guarantees: list[Guarantee]
    """What each theorem says of the spec, under the keys of report.json."""
    convergence: str
    """What was shown about convergence. `ok` says only that no claim failed, and that no run was seen to diverge."""
    scope: str
    """Which of the data the checks saw."""
    provenance: Mapping[str, Any] = field(repr=False)
    convergence_verdict: Convergence = "not_shown"
    """The same as `convergence` in one word, for programs: proved, sampled, not_shown or diverged."""

    @property
    def ok(self) -> bool:
        """Whether some check succeeded, and nothing failed or ended in an error. It does not mean a proof."""
        return any(check.succeeded for check in self.checks) and not self._unsuccessful and not self._errors

    @property
    def _unsuccessful(self) -> list[CheckResult]:
        return [check for check in self.checks if not (check.succeeded or check.harmless)]

    @property
    def _errors(self) -> list[Guarantee]:
        return [guarantee for guarantee in self.guarantees if guarantee.error]

    @property
    def shown(self) -> list[Guarantee]:
        """The guarantees that the terminal shows: convergence first, and on each topic those about this solver."""
        topics = {guarantee.topic for guarantee in self.guarantees if guarantee.concerns_solver}
        kept = [g for g in self.guarantees if g.concerns_solver or g.topic not in topics]
        return sorted(kept, key=lambda guarantee: guarantee.topic != "Convergence")

    @property
    def answer(self) -> str:
        faults = [f"the check {check.type} {_ending(check)}" for check in self._unsuccessful]
        faults += [f"the guarantee on {guarantee.topic.lower()} could not be evaluated" for guarantee in self._errors]
        if self.ok:
            return f"ok: no claim failed. {self.convergence}"
        return f"not ok: {'; '.join(faults) or 'no check applied'}. {self.convergence}"

    @property
    def advice(self) -> str:
        """One line on what to do next."""
        unsuccessful, proofs = self._unsuccessful, [g for g in self.shown if g.converges]
        remedy = next((g.remedy for g in self.shown if g.topic == "Convergence" and g.remedy), None)
        if self._errors or any(check.verdict == "error" for check in unsuccessful):
            return "to see where the error arose, run again with PNPKIT_TRACEBACK=1"
        if failed := [check for check in unsuccessful if check.verdict == "failed"]:
            if remedy and not proofs and failed[0].type in ("converges", "step_size"):
                return remedy
            if (cause := next((check for check in failed if check.type != "converges"), None)) is None:
                return "mend what the guarantee on convergence lacks; prior: certified with step: auto has it all"
            return f"mend what {cause.type} found" + (", and replay its witness" if cause.witness else "")
        if unsuccessful:
            return f"read below why {unsuccessful[0].type} ended so, and change the method or the claim"
        if any(guarantee.basis == "certified" for guarantee in proofs):
            if any(check.type == "guarantee" for check in self.checks):
                return "reconstruct with pnpkit run"
            return "to keep this proof in CI, add the check {type: guarantee, expect: certified}"
        if proofs:
            return "for a proof, replace the component behind each premise that was only searched"
        return remedy or "for a proof of convergence, use prior: energy with its own solver, descent"

    def __getitem__(self, name: str) -> CheckResult:
        """The first check of this type."""
        return {check.type: check for check in self.checks[::-1]}[name]

    def __str__(self) -> str:
        answers = [f"{g.title} ({g.headline}): {g.text}" for g in self.shown]
        checks = [f"{check.type}: {check.headline}: {check.summary}" for check in self.checks]
        return "\n".join([self.answer, f"Next: {self.advice}.", *answers, *checks])

    def raise_if_failed(self) -> None:
        """Raise an AssertionError that holds the report, unless it is `ok`."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    def as_dict(self, witness_files: Mapping[int, str] | None = None) -> dict[str, Any]:
        """The content of report.json."""
        return {
            "version": 1,
            "ok": self.ok,
            "convergence": self.convergence,
            "convergence_verdict": self.convergence_verdict,
            "advice": self.advice,
            "guarantees": [asdict(guarantee) for guarantee in self.guarantees],
            "checks": [check.as_dict((witness_files or {}).get(index)) for index, check in enumerate(self.checks)],
            "scope": self.scope,
            **self.provenance,
        }
