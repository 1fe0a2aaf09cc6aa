"""The results of checks, and the rule for success."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ..registry import CheckConfig
from .guarantees import Guarantee
from .verdicts import Outcome


@dataclass(frozen=True, kw_only=True)
class CheckResult(Outcome):
    config: CheckConfig = field(repr=False)
    named: bool
    shape: tuple[int, ...]
    seconds: float

    @property
    def type(self) -> str:
        return self.config.type

    @property
    def succeeded(self) -> bool:
        if self.config.expect:
            return self.verdict == self.config.expect
        return self.verdict in ("certified", "passed", "measured")

    @property
    def harmless(self) -> bool:
        """A check that does not apply, and that the spec did not ask for."""
        return self.verdict == "not_applicable" and not self.named

    @property
    def headline(self) -> str:
        expect = self.config.expect
        expected = "" if not expect else " (as expected)" if self.succeeded else f" (expected {expect})"
        return self.verdict + expected

    def raise_if_failed(self) -> None:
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


@dataclass(frozen=True)
class Report:
    checks: list[CheckResult]
    guarantees: list[Guarantee]
    convergence: str
    """What was shown about it. `ok` says only that no claim failed."""
    scope: str
    """Which of the data the checks saw."""
    provenance: Mapping[str, Any] = field(repr=False)

    @property
    def ok(self) -> bool:
        return any(check.succeeded for check in self.checks) and all(c.succeeded or c.harmless for c in self.checks)

    def __getitem__(self, name: str) -> CheckResult:
        """The first check of this type."""
        return {check.type: check for check in self.checks[::-1]}[name]

    def __str__(self) -> str:
        answers = [f"{g.result}{f' ({g.basis})' if g.basis else ''}: {g.summary}" for g in self.guarantees]
        checks = [f"{check.type}: {check.headline}: {check.summary}" for check in self.checks]
        return "\n".join([*answers, *checks, self.convergence])

    def raise_if_failed(self) -> None:
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    def as_dict(self, witness_files: Mapping[int, str] | None = None) -> dict[str, Any]:
        return {
            "version": 1,
            "ok": self.ok,
            "convergence": self.convergence,
            "guarantees": [asdict(guarantee) for guarantee in self.guarantees],
            "checks": [check.as_dict((witness_files or {}).get(index)) for index, check in enumerate(self.checks)],
            "scope": self.scope,
            **self.provenance,
        }
