"""Running the audit, and its table."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError, suggest, times
from ..experiment.verification import Verification
from ..spec.loading import load
from ..verify.report import CheckResult
from .cases import DENOISERS, LEFT_OUT, PHYSICS, Case

OPERATOR_CHECKS = ("adjoint", "linear", "prox", "repeatable")
PRIOR_CHECKS = ("repeatable", "nonexpansive")


@dataclass(frozen=True)
class Row:
    case: Case
    is_physics: bool
    results: dict[str, CheckResult]
    refusal: str | None = None
    """Why the component could not be built."""

    @property
    def faults(self) -> list[str]:
        return [name for name, result in self.results.items() if result.verdict == "failed"]


def audit(
    names: Sequence[str] = (), device: str = "auto", progress: Callable[[str, float], None] | None = None
) -> Iterator[Row]:
    """Every case, or those of the named classes."""
    known = {case.name for case in PHYSICS + DENOISERS}
    for name in set(names) - known:
        raise InputError(f'the audit has no case for "{name}"; {suggest(name, known)}')
    cases = [
        (case, group is PHYSICS) for group in (PHYSICS, DENOISERS) for case in group if case.name in (names or known)
    ]
    for position, (case, is_physics) in enumerate(cases):
        if progress:
            progress(case.name, position / len(cases))
        with warnings.catch_warnings(action="ignore"):
            row = _audited(case, is_physics, device)
        yield row


def _audited(case: Case, is_physics: bool, device: str) -> Row:
    component = {"type": "deepinv", "name": case.name, "args": case.args}
    image = np.random.default_rng(0).random((1, *case.shape), dtype=np.float32)
    if is_physics:
        spec = load(data=image, operator=component, prior="wavelet", checks=list(OPERATOR_CHECKS))
    else:
        checks = list(PRIOR_CHECKS[: 1 + case.nonexpansive])
        spec = load(data=image, operator="inpainting", prior=component, checks=checks, budget=0.3)
    try:
        verification = Verification(spec, device)
    except InputError as error:
        return Row(case, is_physics, {}, str(error))
    return Row(
        case, is_physics, {config.type: verification.run_one(i) for i, config in enumerate(verification.configs)}
    )


def markdown(rows: Sequence[Row]) -> str:
    lines = []
    for is_physics, title, checks in ((True, "Physics", OPERATOR_CHECKS), (False, "Denoiser", PRIOR_CHECKS)):
        lines += [f"| {title} | Image | {' | '.join(checks)} |", "|---" * (2 + len(checks)) + "|"]
        for row in (row for row in rows if row.is_physics == is_physics):
            cells = ["not built" if row.refusal else _cell(row.results.get(check)) for check in checks]
            lines.append(f"| `{row.case}` | {times(row.case.shape)} | {' | '.join(cells)} |")
        lines.append("")
    lines += ["| Left out | Why |", "|---|---|"]
    lines += [f"| {', '.join(f'`{name}`' for name in names)} | {reason} |" for reason, names in LEFT_OUT.items()]
    return "\n".join(lines) + "\n"


def _cell(result: CheckResult | None) -> str:
    if result is None or result.verdict == "not_applicable":
        return "-"
    if result.verdict != "failed":
        return result.verdict
    value = result.constants["lipschitz"].lower if "lipschitz" in result.constants else result.details["defect"]
    return f"**failed** ({value:.3g})"
