"""The one rule that turns an interval and a claimed limit into a verdict."""

from ...registry.verification import Verdict
from ..certificates.prover import Proof
from ..verdicts import Interval, digits


def at_most(interval: Interval, tolerance: float) -> Verdict:
    if interval.limit is None:
        return "measured"
    if interval.lower is not None and interval.lower > interval.limit * (1 + tolerance):
        return "failed"
    return "certified" if interval.upper is not None and interval.upper <= interval.limit else "passed"


def at_least(interval: Interval, tolerance: float) -> Verdict:
    if interval.limit is None:
        return "measured"
    if interval.upper is not None and interval.upper < interval.limit * (1 - tolerance):
        return "failed"
    return "certified" if interval.lower is not None and interval.lower >= interval.limit else "passed"


def sentence(name: str, interval: Interval, verdict: Verdict, relation: str, search: str) -> str:
    """`alpha in [0.969, 0.993]: proved ≤ 1`."""
    claim = f"{relation} {digits(interval.limit)}"
    seen = interval.lower if relation == "≤" else interval.upper
    if verdict == "failed" and seen and interval.limit and digits(seen) == digits(interval.limit):
        claim += f" (by {abs(seen - interval.limit):.0e})"
    return f"{name} {interval}" + {
        "certified": f": proved {claim}",
        "passed": f": nothing found against {claim} ({search})",
        "failed": f", so not {claim}",
    }.get(verdict, "")


def proof_note(proof: Proof | None) -> str:
    return f" ({proof.note})" if proof else ""


def tightest(*limits: float | None) -> float | None:
    return min((limit for limit in limits if limit is not None), default=None)
