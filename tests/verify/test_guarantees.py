import re

import numpy as np
import pytest
import torch

import pnpkit
from tests import planted
from tests.helpers import Residual, chain, picture, smooth

LOW_COSINES = {"type": "subspace", "frequencies": 3}


def guarantees(checks=None, **parts):
    parts = {"data": picture(), "operator": "inpainting", "budget": 0.3, **parts}
    return {guarantee.result: guarantee for guarantee in pnpkit.check(checks=checks, **parts).guarantees}


def matrix(*rows):
    return {"type": "matrix", "file": list(rows)}


def test_the_basis_follows_the_evidence():
    assert guarantees(["adjoint"], prior="wavelet")["AVG"].basis == "certified"
    assert guarantees(["adjoint"], prior="wavelet")["AVG"].step_range == pytest.approx((0, 2))
    assert guarantees(["nonexpansive"], prior=smooth)["AVG"].basis == "sampled"
    assert guarantees(["adjoint"], prior=smooth)["AVG"].basis == "sampled"
    assert guarantees(["adjoint"], prior="wavelet", operator=planted.Shear())["AVG"].basis == "certified"


@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_certified_radius_and_rate_hold_on_a_run(noise):
    parts = {
        "data": {"images": picture(dtype=torch.float64), "noise": noise},
        "operator": "inpainting",
        "prior": LOW_COSINES,
    }
    bound = guarantees(["adjoint"], **parts)["P1-T2"]
    (item,) = pnpkit.solve(**parts, solver={"acceleration": "none", "tol": 1e-9})
    assert bound.basis == "certified" and (item.image - item.truth).norm() <= bound.radius
    assert item.history[-1] / item.history[-2] == pytest.approx(bound.rate, abs=0.02)


def test_a_step_remedy_works():
    parts = {"prior": LOW_COSINES, "operator": {"type": "inpainting", "ratio": 0.9}}
    found = guarantees(["adjoint"], **parts, solver={"step": 3})
    assert not found["AVG"].applies and found["AVG"].remedy == "set the step below 2, such as 1"
    low, high = map(float, re.findall(r"[\d.]+", found["P1-T2"].remedy))
    assert guarantees(["adjoint"], **parts, solver={"step": (low + high) / 2})["P1-T2"].applies


def test_a_relaxation_remedy_works():
    def overshoots(x):
        return -2 * x

    weight = float(re.search(r"below ([\d.]+)", guarantees(["nonexpansive"], prior=overshoots)["AVG"].remedy)[1])
    assert weight == pytest.approx(2 / 3, abs=1e-3)
    assert guarantees(["nonexpansive"], prior={"type": "relaxed", "weight": 0.9 * weight, "prior": overshoots})[
        "AVG"
    ].applies
    assert "no relaxation" in guarantees(["nonexpansive"], prior=lambda x: 2 * x)["AVG"].premise
    assert "any weight below 1" in guarantees(["nonexpansive"], prior=lambda x: -x)["AVG"].remedy


def test_an_injective_operator_gives_a_network_a_certified_rate():
    parts = {"operator": {"type": "blur", "kernel": [[0.2, 0.6, 0.2]], "padding": "circular"}}
    network = Residual(chain(1, 4, 1), 3.0)
    step, weight = map(float, re.findall(r"[\d.]+", guarantees(["adjoint"], **parts, prior=network)["P1-T2"].remedy))
    mended = guarantees(
        ["adjoint"],
        **parts,
        prior={"type": "relaxed", "weight": 0.95 * weight, "prior": network},
        solver={"step": step},
    )
    assert mended["P1-T2"].basis == "certified"


@pytest.mark.parametrize(
    ("checks", "parts"),
    [
        (["step_size"], {"solver": planted.Pgm(-1)}),
        (None, {"solver": planted.Pgm(-1)}),
        (["nonexpansive"], {"operator": planted.Shear(adjoint=planted.border)}),
        (None, {"operator": planted.Shear(adjoint=planted.border)}),
        (["adjoint"], {"fidelity": planted.HalfValue()}),
        (["adjoint"], {"solver": planted.Admm(dual=-1)}),
        (["adjoint"], {"solver": "bc_pnp"}),
        (["adjoint"], {"solver": "pnp_admm", "operator": planted.Shear(proximal=planted.gradient_step)}),
        (
            ["step_size"],
            {
                "data": [picture(2), picture(2, top=9), picture(16)],
                "operator": {"type": "blur", "kernel": np.ones((3, 3)) / 9, "padding": "constant"},
                "solver": {"step": 5},
            },
        ),
    ],
)
def test_nothing_is_promised_on_a_foundation_that_is_broken_or_untested(checks, parts):
    assert not any(guarantee.applies for guarantee in guarantees(checks, prior="wavelet", **parts).values())


@pytest.mark.parametrize(
    "parts",
    [
        {
            "data": np.float32([[0.5, 0.5]]),
            "operator": matrix([1, 0]),
            "prior": {"type": "linear", "matrix": (1 - 2e-6) * np.eye(2)},
        },
        {
            "data": np.full((1, 3), 0.5),
            "operator": matrix([1, 0, 0], [0, 0.1, 0]),
            "prior": {"type": "subspace", "basis": np.eye(3)},
        },
        {"operator": "mri", "prior": {"type": "wavelet", "threshold": 1e-7}},
        {"operator": "mri", "prior": lambda x: x},
    ],
)
def test_recovery_is_not_promised_where_the_null_space_stays_empty(parts):
    assert not guarantees(budget=1, **parts)["P1-T1"].applies


def test_theorem_3_needs_a_common_zero_for_every_image():
    parts = {"operator": matrix([1, 0], [0, 1]), "prior": {"type": "subspace", "basis": [[2], [1]]}}
    inside = [np.array([[0.4, 0.2]]), np.array([[0.6, 0.3]])]
    assert guarantees(["fixed_points"], data=inside, **parts)["P1-T3"].applies
    assert not guarantees(["fixed_points"], data=[*inside, np.array([[0.9, 0.1]])], **parts)["P1-T3"].applies


def test_no_rate_is_sampled_from_a_run_that_never_stirs_an_unstable_direction():
    parts = {"data": picture(32), "operator": "mri", "prior": lambda x: 1.5 * x}
    assert pnpkit.solve(**parts, solver={"tol": 1e-12, "acceleration": "none"})[0].stop == "diverged"
    bound = guarantees(["error_bound"], **parts)["P1-T2"]
    assert not bound.applies and "c = 1.5 " in bound.summary


def test_a_sampled_rate_promises_nothing_for_other_steps():
    bound = guarantees(["error_bound"], operator={"type": "inpainting", "ratio": 1}, prior=smooth)["P1-T2"]
    assert (bound.basis, bound.step_range) == ("sampled", None)


@pytest.mark.parametrize(
    ("prior", "conclusion"),
    [("wavelet", "is proved to converge"), (lambda x: 1.6 * x + 0.1, "diverged"), ("hard_threshold", "is not shown")],
)
def test_a_report_says_what_it_showed_about_convergence(prior, conclusion):
    report = pnpkit.check(data=picture(), operator="inpainting", prior=prior, checks=["error_bound"], budget=0.3)
    assert report.ok == (conclusion != "diverged")
    assert conclusion in report.convergence and report.as_dict()["convergence"] in str(report)


def test_one_unstable_direction_is_found_among_many_slow_ones():
    prior = np.diag(np.r_[np.full(8, 0.5), np.full(247, 0.99), 1.1])
    prior[-1, 0] = 1e-6
    data = np.r_[np.linspace(0.3, 0.9, 8), np.zeros(248)].reshape(16, 16)
    found = guarantees(
        ["error_bound"],
        data=data,
        operator=matrix(*np.eye(256)[:8].tolist()),
        prior={"type": "linear", "matrix": prior},
    )
    assert not found["P1-T2"].applies and "c = 1.1 " in found["P1-T2"].summary


def test_a_proof_for_plain_iteration_is_not_passed_off_for_momentum():
    parts = {"data": picture(), "operator": "blur", "prior": "wavelet", "checks": ["step_size"]}
    assert "Nothing is shown for this spec's" in pnpkit.check(**parts, solver={"acceleration": "nesterov"}).convergence


@pytest.mark.parametrize("solver", ["pnp_pgm", "pnp_hqs", "pnp_admm", "sd_red"])
def test_the_radius_covers_a_run_that_is_cut_short(solver):
    blur = {"type": "blur", "sigma": 0.5, "padding": "circular"}
    parts = {"data": picture(8), "operator": blur, "prior": {"type": "wavelet", "threshold": 1e-5}}
    parts["solver"] = {"type": solver, "max_iter": 2, "step": 0.2}
    bound, (item,) = guarantees(["adjoint"], **parts)["P1-T2"], pnpkit.solve(**parts)
    assert item.stop == "max_iter" and bound.basis == "certified"
    assert (item.image - item.truth).norm() <= bound.radius


@pytest.mark.parametrize("scheme", [pnpkit.ProximalGradient(), pnpkit.DouglasRachford()])
@pytest.mark.parametrize("step", [0.0, -1e-3])
def test_nothing_is_promised_for_a_step_that_does_not_go_forward(scheme, step):
    solver = pnpkit.Solver(step)
    solver.scheme = scheme
    found = guarantees(["adjoint"], data=picture(8), prior="wavelet", solver=solver)
    assert not any(guarantee.applies or guarantee.error for guarantee in found.values())


def test_a_negative_weight_on_the_prior_is_refused():
    solver = pnpkit.Solver()
    solver.scheme = pnpkit.RedDescent(tau=-0.1)
    with pytest.raises(pnpkit.InputError, match="make it positive"):
        guarantees(["step_size"], prior="wavelet", solver=solver)


def test_the_least_step_of_a_remedy_suits_every_input():
    gain = torch.nn.Conv2d(1, 1, 1, bias=False)
    gain.weight.data.fill_(-2)
    # Only an even side has the frequency at which the blur is weakest, and the larger image comes first.
    blur = {"type": "blur", "kernel": [[0.2, 0.6, 0.2]], "padding": "circular"}
    parts = {"data": {"images": [picture(7), picture(6)]}, "operator": blur, "prior": gain, "budget": 0.1}
    remedy = guarantees(["adjoint"], **parts, solver={"type": "pnp_hqs", "step": 0.1})["P1-T2"].remedy
    assert remedy == "use steps above 25"  # where 2 / (1 + 0.2^2 step) is 1
    assert guarantees(["adjoint"], **parts, solver={"type": "pnp_hqs", "step": 25.1})["P1-T2"].basis == "certified"


def test_the_advice_can_be_followed():
    parts = {"data": picture(10), "prior": "wavelet", "budget": 0.05}
    faulty = pnpkit.check(
        **parts, operator="inpainting", solver=planted.Admm(dual=-1), checks=["converges", "fixed_points"]
    )
    assert faulty["converges"].verdict == "failed" and "fixed_points" in faulty.advice
    blind = pnpkit.check(**parts, operator="blind_blur", solver={"max_iter": 2}, checks=["adjoint"])
    assert "block_descent" in blind.advice and "prior: energy" in blind.advice
