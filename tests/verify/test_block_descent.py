"""A blind run with an energy ends in block descent on one objective."""

from itertools import pairwise

import pytest
import torch

import pnpkit
from pnpkit.solvers.block_descent import BlockDescent
from tests.helpers import picture
from tests.plugins.test_blind import gains

BLUR = {"type": "blind_blur", "sigma": 0.8, "size": 5}


def charbonnier(x):
    return 0.01 * sum((x.diff(dim=axis) ** 2 + 1e-3).sqrt().sum() for axis in (2, 3))


def descent_of(report):
    return next(guarantee for guarantee in report.guarantees if guarantee.result == "DESCENT")


def test_the_end_is_stationary_for_the_objective_that_the_docs_state():
    setup = pnpkit.build(data=picture(16, dtype=torch.float64), operator=BLUR, prior=pnpkit.energy(charbonnier))
    problem, solver, centre = setup.problem, setup.solver, setup.start["kernel"]
    state, step = solver.init(problem, setup.start), solver.step_size(problem)
    for _ in range(120):
        state = solver.step(problem, state)
    blocks = {name: state[name].clone().requires_grad_() for name in setup.start}
    held = step * problem.smoothness("kernel") * (blocks["kernel"] - centre).square().sum() / 2
    value = step * (problem.operator.forward(blocks) - problem.y).square().sum() / 2 + charbonnier(blocks["x"]) + held
    assert float(solver.read(state).objective) == pytest.approx(value.item(), rel=1e-9)
    assert max(gradient.norm() for gradient in torch.autograd.grad(value, list(blocks.values()))) < 1e-6 < held


@pytest.mark.parametrize("operator", [BLUR, {"type": "blind_mri", "coils": 2, "ratio": 0.6}], ids=["blur", "mri"])
def test_the_bundled_energy_converges(operator):
    (item,) = pnpkit.solve(data={"images": picture(24), "noise": 0.01}, operator=operator, prior="energy")
    assert item.stop == "converged" and item.psnr > item.start_psnr - 1
    assert all(after <= before for before, after in pairwise(item.objective))


def test_descent_is_certified_for_a_built_in_model_and_only_sampled_for_another():
    parts = {"prior": pnpkit.energy(charbonnier), "checks": ["block_descent", "descent"], "budget": 0.1}
    parts["solver"] = {"max_iter": 10}
    ours, theirs = (pnpkit.check(data=picture(8), operator=model, **parts) for model in (BLUR, gains()))
    assert [check.verdict for check in (*ours.checks, *theirs.checks)] == ["passed", "certified", "passed", "passed"]
    assert (descent_of(ours).basis, descent_of(theirs).basis) == ("certified", "sampled")
    assert "nothing is proved of that estimate" in descent_of(ours).summary


def test_a_kernel_step_that_goes_uphill_is_caught(monkeypatch):
    monkeypatch.setattr(BlockDescent, "_moved", lambda self, problem, state, name: {**state, name: 1.3 * state[name]})
    parts = {"prior": pnpkit.energy(charbonnier), "solver": {"max_iter": 2}, "checks": ["block_descent"], "budget": 0.3}
    assert pnpkit.check(data=picture(8), operator=BLUR, **parts)["block_descent"].verdict == "failed"
