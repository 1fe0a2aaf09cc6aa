"""The premises that every theorem shares: the code does what the mathematics says, and so does the run."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch

from ..core.operator_tools import PROX_ITERATIONS
from ..core.positivity import is_floored_least_squares
from ..core.tensors import noise_like
from .certificates.operators import on_all_images
from .certificates.priors import proved_averaged, proved_lipschitz
from .certificates.proofs import operator_proof, prior_structure, vouched
from .checks.contracts import Adjoint, Contract, Gradient, Linear, Prox
from .checks.repeatable import Repeatable
from .search.lipschitz import GLANCE, search_lipschitz
from .search.spectrum import lambda_bound
from .study import Study
from .theorem import Premise, Theorem
from .theory.steps import anchors, audit, declared_map, size, violation_summary
from .verdicts import NotApplicable, digits
from .wording import rounded_down


def concerns(theorem: Theorem, study: Study) -> bool:
    return theorem.any_solver or type(study.scheme) in theorem.schemes


def foundations(theorem: Theorem, study: Study) -> Iterator[Premise]:
    """From the cheapest to the dearest. Each is judged only if those before it hold."""
    if theorem.any_solver:
        return
    if study.is_blind and not (theorem.blind and concerns(theorem, study)):
        remedy = "for a blind problem, use prior: energy, or read the checks block_descent and block_rate"
        yield Premise("the operator is known", "it assumes a known operator", remedy=remedy)
    scheme = study.scheme or study.require_a_scheme()
    if not concerns(theorem, study):
        raise NotApplicable(f"it does not cover the solver's scheme, {scheme.name}")
    if not 0 < study.step_size < math.inf:
        raise NotApplicable(f"the step is {digits(study.step_size)}, and must be a number above 0")
    if theorem.about_the_run:
        yield _seeks_a_fixed_point(study)
    study.require_a_function()
    yield study.shared(_keeps_contracts)
    study.of_prior.shared(_confirm_prior)
    yield study.shared(_has_its_gradient)
    if scheme.uses_prox:
        yield prox_is_exact(study)
    if scheme.is_a_map:
        yield study.shared(applies_its_scheme)


def _seeks_a_fixed_point(study: Study) -> Premise:
    """A warm-up only moves the start, and safe acceleration departs from the map by a summable amount."""
    name, schedule = "the run seeks a fixed point, with safe acceleration", study.working.schedule
    if schedule.is_fixed:
        failing = "the run is a fixed schedule, which seeks no fixed point"
        return Premise(name, failing, remedy="for a run that is proved to converge, use prior: energy")
    if schedule.acceleration == "nesterov":
        return Premise(name, "Nesterov's momentum has no safeguard", remedy="use acceleration: auto")
    return Premise(name, certified=True)


def _breach(study: Study, contracts: list[type[Contract]]) -> str | None:
    for contract in contracts:
        if (outcome := contract().run(study)).verdict == "failed":
            return outcome.summary
    return None


def _breach_by_operator(study: Study) -> str | None:
    return None if vouched(study, study.working.operator) else _breach(study, [Adjoint, Linear])


def map_is_proved(study: Study) -> bool:
    """Whether a proved spectrum describes the solver's step. A proof about A says nothing of A_adjoint."""
    return study.scheme_is_proved and not study.of_operator.shared(_breach_by_operator)


def _confirm_prior(study: Study) -> None:
    """No guarantee may rest on a plugin's rule that a short search refutes, whichever checks the spec names."""
    if (proof := study.prior_proof) is None or proof.is_built_in:
        return
    for shift in dict.fromkeys([0.0, 1.0, 1 - (proved_averaged(study) or 1.0)]):
        if (bound := proved_lipschitz(study, shift)) is None:
            continue
        ratio = study.shared(search_lipschitz, shift, GLANCE).pair.ratio
        if ratio > bound * (1 + max(study.prior_tolerance, 1e-5)):
            raise ArithmeticError(
                f"a pair contradicts the certificate: Lip(D - {shift:g} I) is at least {digits(ratio)}, above "
                f"{digits(bound)} ({proof.note}); report this to the rule's authors"
            )


def _keeps_contracts(study: Study) -> Premise:
    name, operator = "the operator is linear, with a true adjoint", study.working.operator
    is_proved = vouched(study, operator)
    breach = study.of_operator.shared(_breach_by_operator)
    if not (is_proved and prior_structure(study.of_prior)):
        breach = breach or _breach(study, [Repeatable])
    proof = operator_proof(study.of_operator)
    if proof and not is_proved:
        proof = replace(proof, assumed=(*proof.assumed, "A_adjoint is the adjoint of A, as it was on every sample"))
    return Premise(name, breach, is_proved or proof is not None, proofs=[proof])


def _has_its_gradient(study: Study) -> Premise:
    name, setup = "the fidelity has the gradient that it states", study.working.image(0)
    if vouched(study, setup.problem.fidelity):
        return Premise(name, certified=True)
    breach, problem = _breach(study.of_operator, [Gradient]), setup.problem
    if problem.fidelity.least_squares:
        x = setup.start["x"] + 0.1 * study.scene.range * noise_like(setup.start["x"], study.seed)
        expected = problem.operator.A_adjoint(problem.operator.A(x.clone()) - problem.y)
        if size(problem.grad(x) - expected) > 10 * setup.rounding * problem.smoothness() * size(x):
            breach = breach or "the fidelity says that it is least squares, but its gradient is not A'(Ax - y)"
    return Premise(name, breach)


def prox_is_exact(study: Study) -> Premise:
    """Convergence survives errors in the prox only if they are summable, so they must be at the level of rounding."""
    name, setup, gamma = "the data prox is exact", study.working.image(0), study.step_size
    problem, z = setup.problem, setup.start["x"]
    if is_floored_least_squares(problem.fidelity):
        if problem.rough_prox:
            failing = "on a stack, the schedule's long step takes only a few steps towards the prox"
            return Premise(name, failing, remedy="use pnp_pgm, or give pnp_admm a step")
        return Premise(name, certified=vouched(study, problem.fidelity))
    if not problem.fidelity.least_squares:
        return Premise(name, "this fidelity's prox is solved in a fixed number of steps, and so is not exact")
    lam, is_proved = lambda_bound(study), vouched(study, problem.fidelity)
    if not is_proved:
        z = z + 0.1 * study.scene.range * noise_like(z, study.seed)
        x = problem.prox(z.clone(), gamma)
        if size(x - z + gamma * problem.grad(x)) > 10 * setup.rounding * (1 + gamma * lam) * size(z):
            return Premise(name, "the fidelity's prox does not minimise |x - z|^2 / 2 + step g(x)")
    if setup.operator.prox(z.clone(), problem.y.clone(), gamma) is not None:
        if vouched(study, setup.operator):
            return Premise(name, certified=is_proved)
        return Premise(name, _breach(study.of_operator, [Prox]))
    # Conjugate gradients gain a factor of e in half the root of the condition number, 1 + gamma lambda.
    largest = ((1.5 * PROX_ITERATIONS / math.log(torch.finfo(z.dtype).eps)) ** 2 - 1) / lam
    if gamma < largest:
        return Premise(name, None, is_proved and on_all_images(study.of_operator) is not None, largest_step=largest)
    failing = f"at the step {digits(gamma)}, conjugate gradients may stop short of the data prox"
    return Premise(name, failing, remedy=f"set the step below {rounded_down(largest)}", largest_step=largest)


def applies_its_scheme(study: Study) -> Premise:
    """Proved if the solver's step is the scheme's own. A step of the solver's own can only be compared on samples."""
    name, solver = "the solver applies its scheme", study.working.solver
    if solver.varies or not solver.inherits("at"):
        return Premise(name, "the solver changes its step from one iteration to the next")
    if any(callable(getattr(type(study.scheme), key, None)) for key in vars(study.scheme)):
        return Premise(name, "a method of the scheme has been replaced, so it may be another map")
    if study.step_is_the_schemes:
        return Premise(name, certified=True)
    result = audit(study, lambda step, _: [declared_map(step)], study.shared(anchors))
    return Premise(name, violation_summary(result, study) if result.violation else None)
