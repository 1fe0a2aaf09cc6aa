import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pnpkit
from pnpkit.core.schedule import Schedule
from pnpkit.core.tensors import flat, norm
from pnpkit.solvers.descent import Descent
from pnpkit.solvers.driver import iterate
from tests.helpers import dense, differences, distance, edge_keeping, picture, quadratic


def never_rises(values):
    return all(after <= before for before, after in itertools.pairwise(values))


@pytest.mark.parametrize("acceleration", ["auto", "none"])
@pytest.mark.parametrize("operator", ["blur", "inpainting", {"type": "mri", "ratio": 0.5}, "parallel_mri"], ids=str)
def test_a_quadratic_energy_gives_the_solution_of_the_normal_equations(operator, acceleration):
    solver = {"step": 3.0, "tol": 1e-9, "acceleration": acceleration, "max_iter": 3000}
    parts = {"data": picture(8, dtype=torch.float64), "operator": operator, "prior": pnpkit.energy(quadratic)}
    (item,), problem = pnpkit.solve(**parts, solver=solver), pnpkit.build(**parts).problem
    right = 3 * problem.operator.A_adjoint(problem.y)
    rough = dense(differences, right)
    matrix = 3 * dense(problem.operator.gram, right) + 0.1 * rough.T @ rough
    assert item.stop == "converged" and never_rises(item.objective)
    assert distance(flat(item.image[None])[0], torch.linalg.solve(matrix, flat(right)[0])) < 1e-6
    x = item.image[None]
    value = 1.5 * norm(problem.operator.A(x) - problem.y) ** 2 + 0.05 * norm(differences(x)) ** 2
    assert item.objective[-1] == pytest.approx(float(value), rel=1e-9)


@pytest.mark.parametrize("fidelity", ["least_squares", "poisson"])
def test_converged_means_that_the_gradient_is_within_the_tolerance_in_float64(fidelity):
    parts = {"operator": "blur", "prior": pnpkit.energy(edge_keeping), "fidelity": fidelity}
    setup = pnpkit.build(data=picture(24), **parts, solver={"step": 0.2, "tol": 1e-5})
    (run,) = iterate(setup.problem, setup.solver, setup.start, setup.schedule)
    x, precise = run.state["x"].double().requires_grad_(), pnpkit.build(data=picture(24).double(), **parts).problem
    data = precise.fidelity.with_data(setup.problem.y.double()).value({"x": x})
    (gradient,) = torch.autograd.grad(0.2 * data + edge_keeping(x), x)
    assert run.stop == "converged" and never_rises(run.objective)
    assert gradient.norm() / x.norm() <= 1e-5


def test_each_image_of_a_batch_goes_as_it_would_alone():
    images = torch.stack([picture(16, dtype=torch.float64, top=top) for top in (40, 120, 300)])
    problem = pnpkit.build(data=images, operator="inpainting", prior=pnpkit.energy(edge_keeping)).problem
    together = iterate(problem, Descent())
    assert len({run.iterations for run in together}) > 1
    for row, run in enumerate(together):
        (alone,) = iterate(problem.select(slice(row, row + 1)), Descent())
        assert run.stop == "converged" and distance(run.state["x"], alone.state["x"]) < 1e-6
        assert run.objective == pytest.approx(alone.objective, rel=1e-6)


def test_a_step_leaves_its_state_alone_and_can_be_taken_again():
    problem = pnpkit.build(data=picture(), operator="blur", prior=pnpkit.energy(edge_keeping)).problem
    state = Descent().step(problem, Descent().init(problem, problem.fidelity.start()))
    kept = {name: part.clone() for name, part in state.items()}
    first, second = Descent().step(problem, state), Descent().step(problem, state)
    assert all(torch.equal(state[name], kept[name]) and torch.equal(first[name], second[name]) for name in state)


def test_a_useless_direction_falls_back_on_the_proximal_gradient_step():
    class Uphill(Descent):
        def direction(self, problem, state):
            return -state["gradient"]

    problem = pnpkit.build(data=picture(8), operator="blur", prior=pnpkit.energy(lambda x: 40 * quadratic(x))).problem
    (run,), (best,) = (iterate(problem, solver, None, Schedule(tol=1e-3)) for solver in (Uphill(), Descent()))
    assert run.stop == "converged" and never_rises(run.objective)
    assert run.objective[-1] == pytest.approx(best.objective[-1], rel=1e-2)


@pytest.mark.parametrize("energy", [lambda x: -x.square().sum(), lambda x: -30 * x.sum()], ids=["square", "linear"])
def test_an_energy_with_no_lower_bound_gives_no_picture(energy):
    (item,) = pnpkit.solve(data=picture(8), operator="inpainting", prior=pnpkit.energy(energy))
    assert item.stop == "diverged" and item.image is None and "no lower bound" in item.reason


def test_a_tolerance_below_rounding_is_not_reported_as_met():
    (item,) = pnpkit.solve(data=picture(8), operator="blur", prior=pnpkit.energy(quadratic), solver={"tol": 1e-12})
    assert item.stop == "stalled" and item.residual > 1e-12 and never_rises(item.objective)


def test_an_energy_of_a_level_is_given_one_and_a_warm_up():
    class Smooth(nn.Module):
        def forward(self, x, sigma):
            return edge_keeping(x, sigma)

    (item,) = pnpkit.solve(
        data={"images": picture(24), "noise": 0.01}, operator="inpainting", prior=pnpkit.energy(Smooth())
    )
    assert item.stop == "converged" and never_rises(item.objective)
    assert len(item.objective) < len(item.history) == item.iterations + 1


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("tv", "declares none"),
        (pnpkit.energy(lambda x: x / 2), "one real number for each image"),
        (pnpkit.energy(lambda x: x.detach().sum()), "no gradient"),
        (pnpkit.energy(quadratic, sigma=0.1), "takes no noise level"),
    ],
)
def test_what_is_no_energy_is_refused(prior, message):
    with pytest.raises(pnpkit.InputError, match=message):
        pnpkit.solve(data=picture(8), operator="blur", prior=prior, solver="descent")


def test_the_bundled_energy_needs_nothing_else_set(cli):
    np.save("picture.npy", picture(48)[0].numpy())
    Path("spec.yaml").write_text("{data: picture.npy, operator: {type: inpainting, ratio: 0.4}, prior: energy}")
    assert cli("run", "spec.yaml", "--out", "out")[0] == 0
    (item,) = json.loads(Path("out/result.json").read_text())["items"]
    (smoothed,) = pnpkit.solve("spec.yaml", prior="tv")
    assert item["stop"] == "converged" and never_rises(item["objective"]) and item["psnr"] > smoothed.psnr + 1


def test_exact_and_complete_data_come_back_as_they_are():
    (item,) = pnpkit.solve(data=picture(24), operator={"type": "inpainting", "ratio": 1}, prior="energy")
    assert item.stop == "converged" and item.psnr > 70
