"""The solver, run as `pnpkit run` does it, on every image."""

from dataclasses import replace

from ...solvers.driver import run
from ..study import Study
from ..theory.divergence import fate, fate_of
from ..verdicts import Check, Outcome, Reading, Witness


class Converges(Check):
    concerns, exhaustive, blind = ("runs",), True, True

    def run(self, study: Study) -> Outcome:
        solutions = []
        for image, part in enumerate(study.parts):
            found = study.shared(fate, image)
            if found.divergence:
                arrays = {name: block[image] for name, block in study.working.start.items()}
                witness = Witness({**arrays, "last_iterate": found.solution.state["x"][0]}, {"image": image})
                summary = f"the run on {part.label} diverges: {found.divergence}"
                return Outcome("failed", summary, witness=witness, details={"image": part.label})
            solutions.append((found.solution, part.label))
        if unfinished := [entry for entry in solutions if entry[0].stop != "converged"]:
            solution, label = max(unfinished, key=lambda entry: entry[0].residual)
            summary = f"no divergence was seen, and no convergence: on {label}, {solution.reason}"
            return Outcome("measured", summary, informative=False, details={"residual": solution.residual})
        iterations, tol = max(solution.iterations for solution, _ in solutions), study.working.schedule.tol
        summary = f"the residual reached {tol:g} within {iterations} iterations"
        return Outcome("passed", summary, details={"iterations": iterations})

    def replay(self, study: Study, witness: Witness) -> Reading:
        setup = study.working.image(image := witness.notes["image"])
        start = {name: setup.tensor(witness.arrays[name])[None] for name in setup.start}
        found = fate_of(study, image, run(replace(setup, start=start))[0])
        return Reading("the run's residual", found.solution.residual, setup.schedule.tol, bool(found.divergence))
