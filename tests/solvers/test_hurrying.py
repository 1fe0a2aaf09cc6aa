"""The ways to a fixed point that save time leave the point as it is."""

import pytest
import torch

import pnpkit
from pnpkit.plugins.priors import convolutional
from pnpkit.solvers.driver import run
from tests.helpers import distance, picture, smooth


class Blurring(torch.nn.Module):
    """Takes off the detail that a box filter does, as a chain of two convolutions."""

    def __init__(self):
        super().__init__()
        self.first, self.last = torch.nn.Conv2d(1, 2, 3, padding=1), torch.nn.Conv2d(2, 1, 1)
        detail = torch.full((3, 3), -1 / 9).index_put((torch.tensor(1),) * 2, torch.tensor(8 / 9))
        self.first.weight.data, self.last.weight.data = (
            torch.stack([detail, -detail])[:, None],
            torch.tensor([0.7, -0.6]).view(1, 2, 1, 1),
        )
        self.first.bias.data.zero_(), self.last.bias.data.zero_()

    def forward(self, x):
        return x - self.last(self.first(x).relu())


PARTS = {
    "data": picture(24),
    "operator": "inpainting",
    "prior": {"type": "relaxed", "weight": 0.3, "prior": Blurring()},
}


@pytest.mark.parametrize("operator", ["inpainting", "downsample", "blur"])
def test_a_costly_prior_reaches_the_same_point_in_fewer_calls(operator):
    def solved(costly):
        def prior(x):
            return smooth(x)

        prior.costly = costly
        relaxed = {"type": "relaxed", "weight": 0.15, "prior": prior}
        return pnpkit.solve(data=picture(32).double(), operator=operator, prior=relaxed, solver={"tol": 1e-7})[0]

    saving, usual = solved(True), solved(False)
    assert saving.stop == "converged" and saving.prior_calls < 0.9 * usual.prior_calls
    assert distance(saving.image, usual.image) < 1e-4


@pytest.fixture
def has_bfloat16(monkeypatch):
    monkeypatch.setattr(convolutional, "bfloat16_pays_off", lambda device: True)


def test_early_steps_are_rough_and_the_stop_is_exact(has_bfloat16):
    (item,) = pnpkit.solve(**PARTS, device="cpu")
    x, problem = item.image[None].double(), pnpkit.build(**PARTS, dtype="float64", device="cpu").problem
    assert (item.stop, item.precision) == ("converged", "bfloat16")
    assert distance(problem.T(x, 1.0), x) == pytest.approx(item.residual, rel=0.02)
    assert distance(x, pnpkit.solve(**PARTS, dtype="float64", device="cpu")[0].image[None]) < 1e-3


@pytest.mark.parametrize(
    "solver", [{"tol": 0, "max_iter": 20}, {"acceleration": "none", "max_iter": 20}, {"max_iter": 5}]
)
def test_a_run_whose_steps_are_prescribed_or_few_stays_exact(has_bfloat16, solver):
    assert pnpkit.solve(**PARTS, solver=solver, device="cpu")[0].precision == "float32"


@pytest.mark.parametrize(
    "wrong", [lambda x: x, lambda x: x * torch.nan, lambda x: 1e3 * x], ids=["still", "nan", "huge"]
)
def test_a_useless_rough_prior_neither_ends_the_run_nor_changes_its_answer(monkeypatch, wrong):
    setup = pnpkit.build(**PARTS, dtype="float64", device="cpu")
    (exact,) = run(setup)
    monkeypatch.setattr(setup.problem.prior, "roughened", lambda like: pnpkit.plugins.adapters.FunctionPrior(wrong))
    (misled,) = run(setup)
    assert misled.stop == "converged" and misled.in_bfloat16 and distance(misled.state["x"], exact.state["x"]) < 1e-3


def test_progress_follows_the_residual_and_not_max_iter():
    shares = []
    (solution,) = run(pnpkit.build(**PARTS, solver={"acceleration": "none"}), lambda share, _: shares.append(share))
    assert 40 < solution.iterations < 400
    assert shares[solution.iterations * 3 // 4] == pytest.approx(0.75, abs=0.1)
