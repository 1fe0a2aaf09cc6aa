import pytest
import torch

import pnpkit
from pnpkit.core.tensors import norm
from pnpkit.solvers.driver import iterate
from tests.helpers import distance, picture, smooth

ACCELERATIONS = ["none", "nesterov", "anderson", "auto"]


@pytest.mark.parametrize("acceleration", ACCELERATIONS)
@pytest.mark.parametrize("max_iter", [0, 7, 2000])
def test_the_residual_is_that_of_the_image_returned(acceleration, max_iter):
    parts = {"data": picture(dtype=torch.float64), "operator": "mri", "prior": "wavelet"}
    (item,) = pnpkit.solve(**parts, solver={"acceleration": acceleration, "max_iter": max_iter, "step": 0.5})
    x = item.image[None]
    assert item.residual == pytest.approx(2 * distance(pnpkit.build(**parts).problem.T(x, 0.5), x))
    assert item.stop == ("converged" if max_iter == 2000 else "max_iter")
    assert item.prior_calls == item.iterations + 1 == len(item.history)


def test_a_tiny_step_does_not_pass_for_convergence():
    solver = {"type": "sd_red", "step": 1e-9, "max_iter": 20}
    assert pnpkit.solve(data=picture(), operator="mri", solver=solver)[0].stop == "max_iter"


@pytest.mark.parametrize("acceleration", ["none", "auto"])
def test_each_image_stops_alone_and_leaves_the_batch(acceleration):
    images = torch.stack([picture(), torch.zeros(1, 16, 16), picture(top=300), picture(left=20)]).double()
    sizes = []

    def prior(x):
        sizes.append(len(x))
        return smooth(x)

    prior.per_image = True
    parts = {"operator": "inpainting", "prior": prior, "solver": {"acceleration": acceleration}}
    together = pnpkit.solve(data={"images": images, "noise": 0.01}, **parts)
    assert sum(sizes) == sum(item.prior_calls for item in together)
    assert len({item.iterations for item in together}) > 1
    for image, item in zip(images, together, strict=True):
        (alone,) = pnpkit.solve(data={"images": image, "noise": 0.01}, **parts)
        assert alone.iterations == item.iterations and alone.image.allclose(item.image, atol=1e-10)


def test_a_prior_that_mixes_the_batch_never_sees_one():
    parts = {"operator": "mri", "prior": lambda x: 0.9 * x + 0.1 * x.mean()}
    together = pnpkit.solve(data=torch.stack([picture(), picture(top=300)]), **parts)
    assert distance(together[0].image, pnpkit.solve(data=picture(), **parts)[0].image) < 1e-5


@pytest.mark.parametrize("acceleration", ACCELERATIONS)
@pytest.mark.parametrize(
    ("prior", "cause"), [(lambda x: 1.5 * x + 0.1 * x.roll(1, 2), "grew"), (lambda x: x * torch.nan, "NaN")]
)
def test_divergence_stops_the_run_and_says_why(acceleration, prior, cause):
    (item,) = pnpkit.solve(data=picture(), operator="inpainting", prior=prior, solver={"acceleration": acceleration})
    assert (item.stop, item.image, item.psnr) == ("diverged", None, None)
    assert cause in item.reason and item.iterations < 100


def test_a_step_that_is_too_long_is_named_as_the_cause():
    (item,) = pnpkit.solve(data=picture(), operator="mri", prior="wavelet", solver={"step": 2.5})
    assert item.stop == "diverged" and "not below 2" in item.reason


def test_one_diverging_image_does_not_take_the_others_along():
    def prior(x):
        return torch.where(x.amax((1, 2, 3), keepdim=True) > 2, torch.inf, smooth(x))

    prior.per_image = True
    items = pnpkit.solve(
        data={"images": torch.stack([9 * picture(), picture()]), "scale": 1}, operator="mri", prior=prior
    )
    assert [item.stop for item in items] == ["diverged", "converged"]


def test_looking_less_often_changes_no_result(monkeypatch):
    setup = pnpkit.build(data=torch.stack([picture(), picture(top=300)]).double(), operator="mri", prior="wavelet")
    often = iterate(setup.problem, setup.solver)
    monkeypatch.setattr("pnpkit.solvers.driver.poll_interval", lambda _: 8)
    for a, b in zip(often, iterate(setup.problem, setup.solver), strict=True):
        assert (a.iterations, a.prior_calls) == (b.iterations, b.prior_calls)
        assert a.state["x"].allclose(b.state["x"], atol=1e-10)


def test_named_blocks_share_the_driver():
    class Product(pnpkit.Fidelity):
        def value(self, blocks):
            return norm(blocks["gain"] * blocks["x"] - self.y) ** 2 / 2

        def smoothness(self, block):
            return 8.0

        def start(self):
            return {"x": torch.ones_like(self.y), "gain": self.y.new_ones(len(self.y), 1, 1, 1)}

    class Alternating(pnpkit.Solver):
        def step(self, problem, state):
            for block in problem.priors:
                state = {**state, block: problem.T(state, self.step_size(problem), block)}
            return state

    class Clamp(pnpkit.Prior):
        def __init__(self, *limits):
            self.limits = limits

        def denoise(self, x):
            return x.clamp(*self.limits)

    y = torch.rand(1, 1, 2, 2)
    (solution,) = iterate(pnpkit.Problem(Product(None, y), {"x": Clamp(0, 9), "gain": Clamp(2, 2)}), Alternating())
    assert solution.stop == "converged" and solution.state["x"].allclose(y / 2, atol=1e-3)
    assert solution.prior_calls == 2 * (solution.iterations + 1)


def test_a_start_can_be_given():
    start = torch.rand(1, 16, 16)
    assert torch.equal(
        pnpkit.solve(data=picture(), operator="mri", solver={"init": start, "max_iter": 0})[0].image, start
    )
    with pytest.raises(pnpkit.InputError, match=r"solver\.init: .*1x8x8"):
        pnpkit.solve(data=picture(), operator="mri", solver={"init": torch.rand(8, 8)})
