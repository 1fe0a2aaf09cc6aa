"""The prior is the gradient step on a smooth energy with a floor, and the solver lowers the objective."""

from ...core.descent import Minimiser
from ...core.tensors import norm, ratio
from ..certificates.proofs import vouched
from ..study import Study
from ..theorems.descent import is_a_gradient_step, traced
from ..theory import descent
from ..theory.divergence import solution_of
from ..verdicts import Check, Outcome, Reading, Witness, digits


class Descent(Check):
    concerns, blind = ("operator", "prior", "step"), True

    def run(self, study: Study) -> Outcome:
        descent.energy_in(study)
        study.require_a_function()
        (found, proof), descends = traced(study), isinstance(study.working.solver, Minimiser)
        breach = study.of_prior.shared(descent.search, "gradient")
        if not found.is_bounded_below:
            breach = breach or study.of_prior.shared(descent.search, "floor")
        if descends:
            breach = breach or study.shared(descent.search, "steps")
        if descends and found.obstacle:
            breach = breach or study.shared(descent.halting_kink)
        doubt = f". The energy is not proved smooth, as {found.obstacle}" if found.obstacle else ""
        if breach:
            return Outcome("failed", breach.summary + doubt, witness=breach.witness)
        summary = "D is the gradient step on its energy"
        summary += (
            ", and each step lowered F as the theorem asks" if descends else "; only the solver descent lowers it"
        )
        if not (found.obstacle or found.is_bounded_below):
            doubt = ". The energy is smooth, but the trace does not show that it is bounded below"
        elif not doubt and not (is_a_gradient_step(study).certified and vouched(study, study.working.solver)):
            doubt = ". The energy is smooth and bounded below, but the prior's or the solver's own code was only tested"
        elif not doubt and study.is_blind and not vouched(study, study.working.operator):
            doubt = ". The energy is smooth and bounded below, but the forward map was only tested"
        if doubt or not descends or proof is None:
            return Outcome("passed", summary + doubt)
        return Outcome("certified", f"{summary}. The energy is smooth and bounded below ({proof.note})")

    def replay(self, study: Study, witness: Witness) -> Reading:
        return descent.replay(study, witness)


def zeros_of_g(study: Study) -> Outcome:
    """The check `fixed_points` for a descent: its result is in Zer(G), as the prior's own D shows in float64."""
    tau, readings = 1 / study.step_size, []
    for image, part in enumerate(study.parts[: study.most_searches]):
        if (solution := solution_of(study, image)).stop != "converged":
            summary = f"the run on {part.label} did not converge, so its result need not be a zero of G"
            return Outcome("measured", summary, informative=False)
        witness = Witness({"x": solution.state["x"][0]}, {"inequality": "DESCENT", "image": image})
        readings.append(reading := residual_of_g(study, witness))
        if reading.violated:
            summary = f"the run on {part.label} ends as converged, but {reading.what} is {digits(reading.value)}"
            return Outcome("failed", summary, witness=witness)
    worst = max(reading.value for reading in readings)
    summary = f"the result is in Zer(G), RED's solutions at tau = {digits(tau)}: |G(x)| / (tau |x|) is {worst:.1e}"
    return Outcome("passed", summary, details={"result": "DESCENT", "tau": tau, "residual": worst})


def residual_of_g(study: Study, witness: Witness) -> Reading:
    setup, gamma = study.precise.image(witness.notes["image"]), study.step_size
    x = setup.tensor(witness.arrays["x"])[None]
    value = gamma * float(ratio(norm(setup.problem.G(x, 1 / gamma)), norm(x)))
    # The run met its tolerance with the rounding of its own precision, which the data term magnifies.
    limit = 1.01 * setup.schedule.tol + study.working.rounding * (1 + gamma * setup.problem.smoothness() / 10)
    return Reading("|G(x)| / (tau |x|)", value, limit, not value <= limit)
