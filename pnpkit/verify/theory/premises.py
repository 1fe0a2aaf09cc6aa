"""The premises of the theorems: whether each holds, on what evidence, and what would mend it."""

from dataclasses import dataclass

from ...core.tensors import dot
from ..certificates.operators import on_all_images
from ..certificates.priors import proved_averaged, proved_lipschitz
from ..search.lipschitz import Finding, search_lipschitz
from ..search.spectrum import lambda_bound
from ..study import Study
from ..verdicts import digits, percent
from .equivalence import common_zeros
from .steps import anchors, size, trajectories

THETA = 0.95
"""The theta for which a search tests that a prior with no certificate is averaged."""


@dataclass(frozen=True)
class Premise:
    failing: str | None = None
    """Why it is not met, or not shown."""
    certified: bool = False
    remedy: str | None = None

    @property
    def hold(self) -> bool:
        return self.failing is None

    def __and__(self, other: "Premise") -> "Premise":
        if self.hold and other.hold:
            return Premise(certified=self.certified and other.certified)
        failing, remedies = (
            [text for text in texts if text] for texts in ((self.failing, other.failing), (self.remedy, other.remedy))
        )
        return Premise("; ".join(failing), remedy="; ".join(remedies) or None)


def safe_steps(study: Study) -> tuple[float, float]:
    solver, problem = study.working.solver, study.working.problem
    return 0.0, 2 / (lambda_bound(study) + (2 * solver.tau(problem) if solver.iterates == "G" else 0))


def step_is_safe(study: Study) -> Premise:
    solver, problem = study.working.solver, study.working.problem
    step, limit = solver.step_size(problem), safe_steps(study)[1]
    if step < limit:
        return Premise(certified=study.solver_is_ours and on_all_images(study) is not None)
    return Premise(
        f"the step {digits(step)} is not shown to be below {digits(limit)}",
        remedy=f"set the step to {digits(limit / 2)}",
    )


def _searched(study: Study, shift: float, search: bool) -> Finding | None:
    return study.shared(search_lipschitz, shift) if search else study.known(search_lipschitz, shift)


def is_nonexpansive(study: Study, search: bool) -> Premise:
    """With `search` off, only what the checks have already found counts."""
    proved = proved_lipschitz(study, 0)
    if proved is not None and proved <= 1:
        return Premise(certified=True)
    found = _searched(study, 0.0, search)
    if found is None:
        return Premise("Lip(D) was not examined", remedy="add the check nonexpansive")
    if found.pair.ratio <= 1 + study.prior_tolerance:
        return Premise()
    # (1 - w) I + w D is nonexpansive on this pair exactly when w <= 2 <dR, h> / |dR|^2 (P1-L2).
    x, z = found.pair.x, found.pair.z
    moved = x - z - study.precise.D(x) + study.precise.D(z)
    weight = 2 * float(dot(moved, x - z)) / size(moved) ** 2
    remedy = f"relax the prior with a weight below {digits(weight)}, which the worst pair needs, and check again"
    if weight <= 0:
        return Premise(f"D is expansive, Lip(D) ≥ {digits(found.pair.ratio)}, and no relaxation weight mends that")
    return Premise(f"D is expansive, Lip(D) ≥ {digits(found.pair.ratio)}", remedy=remedy)


def is_averaged(study: Study) -> Premise:
    if proved_averaged(study) is not None:
        return Premise(certified=True)
    nonexpansive, proved = is_nonexpansive(study, search=False), proved_lipschitz(study, 0)
    if not nonexpansive.hold or (proved is not None and proved < 1):
        return nonexpansive
    if study.shared(search_lipschitz, 1 - THETA).pair.ratio <= THETA * (1 + study.prior_tolerance):
        return Premise()
    return Premise(f"D is not {THETA}-averaged", remedy="relax the prior with any weight below 1, such as 0.5")


def theorem_three_premises(study: Study, search: bool) -> Premise:
    if not search and study.known(trajectories) is None:
        return Premise("no common zero of grad g and R was looked for", remedy="add the check fixed_points")
    step = (
        step_is_safe(study)
        if study.working.solver.iterates == "T"
        else Premise(certified=on_all_images(study) is not None)
    )
    if study.shared(common_zeros) is None:
        anchor = study.shared(anchors)[0]
        share = size(anchor.R) / (size(anchor.x) or 1)
        where = "last iterate" if study.working.truth is None else "truth"
        cause = (
            f"|R| is {percent(share)} of the {where}"
            if share > anchor.rounding
            else "there is noise, or |R| > 0 at another image"
        )
        return Premise(f"no common zero of grad g and R was found: {cause}") & step
    return is_nonexpansive(study, search) & step
