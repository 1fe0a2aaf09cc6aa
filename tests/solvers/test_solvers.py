import deepinv
import pytest
import torch
from deepinv.optim import GD, HQS, L2, PGD, RED, PnP

import pnpkit
from tests.helpers import dense, distance, picture, problem_of, smooth

PLAIN = {"acceleration": "none", "tol": 0, "max_iter": 12}


@pytest.mark.parametrize(
    ("ours", "theirs", "prior"),
    [({"type": "pnp_pgm"}, PGD, PnP), ({"type": "sd_red", "tau": 0.4}, GD, RED), ({"type": "pnp_hqs"}, HQS, PnP)],
)
def test_iterates_match_deepinvs(ours, theirs, prior):
    x, kernel = picture(20, 23), torch.rand(1, 1, 5, 5)
    kernel /= kernel.sum()
    model, physics = (
        deepinv.models.DnCNN(1, 1, depth=3, nf=8, pretrained=None),
        deepinv.physics.BlurFFT(x.shape, kernel),
    )
    model.out_conv.weight.data *= 0.05
    solver = theirs(
        data_fidelity=L2(), prior=prior(model), stepsize=0.8, lambda_reg=0.4, sigma_denoiser=0.1, max_iter=12
    )
    operator = {"type": "blur", "kernel": kernel, "padding": "circular"}
    (item,) = pnpkit.solve(data=x, operator=operator, prior=model, solver=ours | PLAIN | {"step": 0.8})
    assert distance(item.image, solver(physics.A(x[None]), physics)) < 1e-5


def test_nesterov_is_the_papers_recursion():
    setup = pnpkit.build(data=picture(), operator="mri", prior="wavelet")
    x = s = setup.start["x"]
    q = 1.0
    for _ in range(12):
        x, before = setup.problem.T(s, 1.0), x
        q, earlier = (1 + (1 + 4 * q * q) ** 0.5) / 2, q
        s = x + (earlier - 1) / q * (x - before)
    (item,) = pnpkit.solve(data=picture(), operator="mri", prior="wavelet", solver=PLAIN | {"acceleration": "nesterov"})
    assert distance(item.image, s) < 1e-6


@pytest.mark.parametrize("operator", ["mri", "blur", {"type": "block_cs", "block": 5}])
@pytest.mark.parametrize("step", [0.3, 1.5])
def test_pgm_and_admm_reach_the_minimiser_of_a_convex_problem(operator, step):
    """D = (I + step weight I)^-1 is the prox of step weight |x|^2 / 2."""
    x, weight = picture(12, dtype=torch.float64), 0.07
    problem = problem_of(x, operator)
    gram = dense(problem.operator.gram, x[None])
    expected = torch.linalg.solve(gram + weight * torch.eye(144), gram @ x.flatten()).view(x.shape)
    for solver in ("pnp_pgm", "pnp_admm"):
        settings = {"type": solver, "step": step, "tol": 1e-10}
        (item,) = pnpkit.solve(data=x, operator=operator, prior=lambda z: z / (1 + step * weight), solver=settings)
        assert item.stop == "converged" and distance(item.image, expected) < 1e-6


def test_pgm_and_admm_agree_on_a_sparse_prior_at_different_steps():
    def solve(solver, step):
        prior, settings = {"type": "wavelet", "threshold": 0.03 * step}, {"type": solver, "step": step, "tol": 1e-9}
        return pnpkit.solve(data=picture(dtype=torch.float64), operator="mri", prior=prior, solver=settings)[0].image

    assert distance(solve("pnp_admm", 5.0), solve("pnp_pgm", 0.6)) < 1e-5


@pytest.mark.parametrize("solver", ["pnp_pgm", "sd_red", "pnp_admm", "pnp_hqs"])
@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1e3, 1e6])
def test_the_automatic_step_follows_the_operators_scale(solver, scale):
    def solve(factor):
        operator = {"type": "blur", "kernel": factor * torch.tensor([[1.0, 2, 1], [0, 3, 1]])}
        return pnpkit.solve(data=picture(), operator=operator, prior=smooth, solver=solver)[0]

    assert solve(scale).stop == "converged"
    assert distance(solve(scale).image, solve(1).image) < 1e-3


def test_a_schedule_runs_its_stages_and_is_judged_at_the_end():
    seen = []

    def stage(factor):
        return lambda x: seen.append(factor) or factor * x

    prior = {"type": "scheduled", "before": [stage(1.0), stage(0.5)], "prior": stage(0.8), "iterations": 6}
    parts = {"data": picture(), "operator": {"type": "inpainting", "ratio": 1}}
    (item,) = pnpkit.solve(**parts, prior={"type": "relaxed", "weight": 0.5, "prior": prior})
    assert list(dict.fromkeys(seen)) == [1.0, 0.5, 0.8] and item.prior_calls == len(seen)
    assert item.stop == "converged" and item.image.allclose(0.9 * picture())
    seen.clear()
    pnpkit.solve(**parts, prior=prior, solver={"max_iter": 3})
    assert seen == [1.0, 0.5, 0.8, 0.8]


def test_a_schedule_of_strengths_speeds_up_inpainting_and_is_checked_at_its_final_one():
    final = {"type": "tv", "weight": 0.002}
    scheduled = {"type": "scheduled", "prior": final, "start": 0.1, "iterations": 30}
    direct, staged = (
        pnpkit.solve(data=picture(32), operator="inpainting", prior=p, solver={"max_iter": 40})[0]
        for p in (final, scheduled)
    )
    assert staged.psnr > direct.psnr + 3
    delta = (
        pnpkit.check(data=picture(32), operator="mri", prior=scheduled, checks=["bounded_residual"])
        .checks[0]
        .constants["delta"]
    )
    assert delta.upper == pytest.approx(0.002 * (8 * 32 * 32) ** 0.5)
    with pytest.raises(pnpkit.InputError, match="no valid weight"):
        pnpkit.load(
            data=picture(), operator="mri", prior=scheduled | {"prior": {"type": "relaxed", "prior": "tv"}, "start": 2}
        )
