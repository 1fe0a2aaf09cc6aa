import math

import pytest
import torch

import pnpkit
from pnpkit.solvers.stalls import stall
from pnpkit.sweep.tuning.convergence import verdict
from tests.helpers import picture, smooth


def restless(x):
    """A good denoiser with a faint, rough error, which leaves it no fixed point that a solver could find."""
    return smooth(x) + 1e-4 * torch.sin(1e6 * x)


restless.per_image = True
PARTS = {"data": picture(8, dtype=torch.float64), "operator": "inpainting", "prior": restless}


@pytest.mark.parametrize("acceleration", ["auto", "none"])
def test_a_run_that_gets_nowhere_stops_and_says_so(acceleration):
    (item,) = pnpkit.solve(**PARTS, solver={"max_iter": 5000, "acceleration": acceleration})
    assert item.stop == "stalled" and item.iterations < 500 and "stalled at" in item.reason
    x, problem = item.image[None], pnpkit.build(**PARTS).problem
    assert 1e-5 < item.residual == pytest.approx(float((problem.T(x, 1.0) - x).norm() / x.norm()))


def test_a_tolerance_of_zero_asks_for_every_iteration():
    (item,) = pnpkit.solve(**PARTS, solver={"max_iter": 420, "tol": 0, "acceleration": "none"})
    assert (item.stop, item.iterations) == ("max_iter", 420)


def test_a_tolerance_below_rounding_is_named_as_the_cause():
    (item,) = pnpkit.solve(data=picture(), operator="mri", prior="wavelet", solver={"tol": 1e-12})
    assert item.stop == "stalled" and "float64" in item.reason


@pytest.mark.parametrize("rate", [0.9995, -0.9995])
def test_a_slow_contraction_is_not_cut_off(rate):
    solver = {"acceleration": "none", "init": 1.05 * torch.ones(4, 4), "max_iter": 420, "tol": 1e-9, "step": 1e-9}
    (item,) = pnpkit.solve(
        data=torch.ones(4, 4).double(), operator="denoising", prior=lambda x: 1 + rate * (x - 1), solver=solver
    )
    assert item.stop == "max_iter"


def test_a_plateau_goes_on_while_the_image_travels_or_may_still_arrive():
    bumpy = [3e-5 * math.exp(-k / 2000) * (1 + k % 5) for k in range(400)]
    assert stall(bumpy, move=0.003, tol=1e-5, left=500, floor=1e-6)
    assert not stall(bumpy, move=0.05, tol=1e-5, left=500, floor=1e-6)
    assert not stall(bumpy, move=0.003, tol=1e-5, left=5000, floor=1e-6)


def test_one_stalled_image_leaves_the_others_as_they_are():
    def prior(x):
        return torch.where(x.mean((1, 2, 3), keepdim=True) > 0, restless(x), 0.99 * x)

    prior.per_image, image = True, PARTS["data"]
    solver = {"acceleration": "none", "max_iter": 2000, "init": torch.zeros(8, 8)}
    items = pnpkit.solve(**PARTS | {"data": torch.stack([image, -image]), "prior": prior}, solver=solver)
    assert [item.stop for item in items] == ["stalled", "converged"]


def test_neither_verify_nor_tuning_takes_a_stall_for_convergence():
    report = pnpkit.check(**PARTS, checks=["converges"], budget=0.02)
    (check,) = report.checks
    assert check.verdict == "measured" and "stalled" in check.summary
    assert verdict([{"items": [{"stop": "converged"}, {"stop": "stalled"}]}]) == "not reached"
