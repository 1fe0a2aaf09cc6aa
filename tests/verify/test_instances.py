"""The small instances X1-X10 of docs/theory.md, with their numbers."""

import numpy as np
import pytest
import scipy.linalg
import torch
from pytest import approx

import pnpkit
from pnpkit.core.schemes.factors import q_corrected, q_published
from pnpkit.experiment.context import choose_device
from pnpkit.plugins.fidelities import LeastSquaresConfig
from pnpkit.verify.theory.rates import steps_below_one

FIRST_ENTRY = {"type": "matrix", "file": [[1, 0]]}


def instance(matrix=None, truth=(0, 0), start=None, operator=FIRST_ENTRY, **parts):
    solver = {"step": 1, "init": None if start is None else [start], **parts.pop("solver", {})}
    parts = {"data": np.array([truth], dtype=float), "prior": {"type": "linear", "matrix": matrix}, **parts}
    return pnpkit.load(operator=operator, solver=solver, **parts)


def scalar(prior, y=0.0):
    data = {"measurements": np.array([[y]]), "shape": [1], "scale": 1}
    return {"data": data, "operator": {"type": "matrix", "file": [[1]]}, "prior": prior}


def point(*values):
    return torch.tensor([[[values]]], dtype=torch.float64, device=choose_device("auto"))


def ends(report, check, name):
    return report[check].constants[name].lower, report[check].constants[name].upper


def test_x1_the_published_gradient_step_factor_is_false():
    spec = instance(np.eye(2), start=(0.6, 0.8))
    problem, h = pnpkit.build(spec).problem, point(0.6, 0.8)
    mu = float(problem.operator.A(h).norm() ** 2)
    assert (mu, float(problem.S(h, 1).norm())) == approx((0.36, 0.8))
    assert (q_corrected(1, mu, 1), q_published(1, mu, 1)) == approx((0.8, 0.64))
    gradient = problem.grad(h)
    assert (float((gradient * h).sum()), float(gradient.norm() ** 2 / 0.6)) == approx((0.36, 0.6))
    assert pnpkit.check(spec, checks=["error_bound"]).ok


def test_x2_the_published_rate_promises_what_does_not_happen():
    spec = instance([[0, 2], [0, 1]], start=(2, 1))
    report = pnpkit.check(spec)
    assert ends(report, "residual_lipschitz", "alpha") == approx((2.236068,) * 2)
    assert report["s_rec"].constants["mu"].upper == approx(0.8)
    published = steps_below_one(lambda step: (1 + 5**0.5) * q_published(step, 0.8, 1), 1)
    assert published == approx((0.863729, 1.309017), abs=1e-6)
    assert torch.equal(pnpkit.build(spec).problem.T(point(2, 1), 1), point(2, 1))
    bound = report["error_bound"]
    assert (bound.verdict, bound.informative) == ("passed", False)
    assert bound.constants["c"].lower == approx(1, abs=2e-3)
    assert bound.details["published"]["c"] == approx(0.647214, abs=1e-6)
    assert bound.details["published"]["violations"] == 1
    assert pnpkit.check(spec, checks=["contraction"]).checks[0].verdict == "failed"


def test_x3_so_it_does_for_a_nonexpansive_denoiser():
    report = pnpkit.check(instance(np.outer([0.96, 0.28], [0, 1]), start=(0.96, 0.28)))
    assert ends(report, "nonexpansive", "lipschitz") == approx((1, 1))
    assert ends(report, "residual_lipschitz", "alpha") == approx((1.484886,) * 2, abs=1e-6)
    bound = report["error_bound"]
    assert bound.constants["mu"].upper == approx(0.9216)
    assert bound.details["published"]["c"] == approx(0.194815, abs=1e-6)
    assert bound.details["published"]["violations"] > 0
    assert (bound.constants["c"].lower, report["contraction"].constants["c"].lower) == approx((0.28, 0.28))
    assert (bound.verdict, bound.informative) == ("passed", True)


def test_x4_a_well_behaved_denoiser_is_onto():
    spec = instance(prior=lambda x: x - x.tanh() / 2, checks=[{"type": "s_rec_range", "min": 1e-3}])
    assert pnpkit.build(spec).problem.denoise(point(0, 1.447610)).flatten().tolist() == approx([0, 1], abs=1e-6)
    (result,) = pnpkit.check(spec).checks
    assert result.verdict == "failed" and result.constants["mu"].upper < 1e-9


def test_x5_a_subspace():
    prior = {"type": "subspace", "basis": [[2], [1]]}
    report = pnpkit.check(instance(prior=prior, start=(2, 1)))
    assert ends(report, "s_rec_range", "mu") == approx((0.8, 0.8))
    assert report["error_bound"].constants["c"].upper == approx(0.2)
    assert report["error_bound"].details["published"]["c"] == approx(0.4)
    assert q_corrected(1, 0.8, 1) == approx(0.447214, abs=1e-6)
    assert [(g.result, g.basis) for g in report.guarantees] == [
        *((r, "certified") for r in ("AVG", "P1-T1", "P1-T2", "P1-T3")),
        ("COVER", None),
        ("STABLE", "certified"),
    ]


def test_x5_with_noise():
    class Biased(LeastSquaresConfig):
        def simulate(self, clean, seed):
            return clean + 0.1

    parts = {"prior": {"type": "subspace", "basis": [[2], [1]]}, "fidelity": Biased()}
    spec = instance(truth=(2, 1), solver={"tol": 1e-12}, **parts)
    assert pnpkit.solve(spec)[0].image.flatten().tolist() == approx([2.1, 1.05])
    report = pnpkit.check(spec, checks=["error_bound"])
    curves = report.checks[0].details["curves"]
    limits = [curves["error"][-1], curves["corrected"][-1], curves["P1-POST (i)"][-1], report.guarantees[2].radius]
    assert limits == approx([0.111803] * 4, abs=1e-6)
    assert 0.1 / (1 - q_corrected(1, 0.8, 1)) == approx(0.180902, abs=1e-6)
    assert not report.guarantees[1].applies


def test_x6_a_union_of_subspaces():
    hadamard = {"type": "matrix", "file": scipy.linalg.hadamard(8)[1:] / 8**0.5}
    spec = instance(truth=np.eye(8)[0], start=[0] * 8, operator=hadamard, prior={"type": "hard_threshold", "k": 1})
    report = pnpkit.check(spec, checks=[{"type": "s_rec_range", "min": 0.7}, "error_bound"])
    assert report["s_rec_range"].verdict == "certified"
    assert ends(report, "s_rec_range", "mu") == approx((0.75, 0.75))
    assert report["error_bound"].details["curves"]["error"][1:4] == approx([1 / 8, 1 / 64, 1 / 512])
    assert "P1-UOS" in report["error_bound"].details["inequalities"]
    recovery = report.guarantees[1]
    assert (recovery.basis, recovery.rate) == ("certified", approx(0.75))
    assert recovery.step_range[0] == approx(0.5 / 0.625)


def test_x7_equation_7_needs_tau():
    problem, x, tau = pnpkit.build(**scalar(lambda x: -x)).problem, point(1), 0.5
    gradient, residual = float(problem.grad(x)), float(problem.R(x))
    assert float(problem.G(x, tau) * x) == 2
    assert (gradient**2 + residual**2 / 2, gradient**2 + tau * residual**2 / 2) == (3, 2)
    solver = {"type": "sd_red", "tau": tau, "init": [[1]]}
    (result,) = pnpkit.check(
        **scalar(lambda x: -x) | {"data": np.zeros(1)}, solver=solver, checks=["fixed_points"]
    ).checks
    assert result.verdict == "passed" and result.details["inequalities"]["P1-T3 (i)"] == approx(1, abs=1e-3)


def test_x8_theorem_3_needs_a_step_below_2():
    parts = scalar(lambda x: x - 2 * x.clamp(-1, 1))
    problem = pnpkit.build(**parts).problem
    assert (float(problem.T(point(0.5), 2)), float(problem.G(point(0.5), 1))) == (0.5, 1.5)
    report = pnpkit.check(**parts, solver={"step": 2}, checks=["step_size", "fixed_points"])
    assert report["step_size"].verdict == "failed"
    assert report["fixed_points"].details["result"] == "P1-LINK" and "step" in report.guarantees[3].premise


def test_x9_theorem_3_needs_a_nonexpansive_denoiser():
    problem = pnpkit.build(**scalar(lambda x: 2 * x)).problem
    assert (float(problem.G(point(1), 1)), float(problem.T(point(1), 1))) == (0, 0)
    report = pnpkit.check(**scalar(lambda x: 2 * x), checks=["fixed_points"])
    assert report.checks[0].details["result"] == "P1-LINK" and "expansive" in report.guarantees[3].premise


def test_x10_without_a_common_zero_the_two_differ():
    parts = scalar(lambda x: x / 2, y=1.0)
    solvers = ({"step": 0.5, "tol": 1e-12}, {"type": "sd_red", "tau": 1, "tol": 1e-12})
    of_pnp, of_red = (pnpkit.solve(**parts, solver=solver)[0].image[None] for solver in solvers)
    problem = pnpkit.build(**parts).problem
    assert [float(x) for x in (of_pnp, of_red, problem.denoise(of_red))] == approx([1 / 3, 2 / 3, 1 / 3])
    assert abs(float(problem.G(of_pnp, 1))) == approx(0.5)
    (result,) = pnpkit.check(**parts, solver=solvers[0], checks=["fixed_points"]).checks
    assert result.verdict == "passed"
    assert (result.details["tau"], result.details["gap"]) == pytest.approx((1, 0.5), abs=1e-4)
    assert result.details["inequalities"]["P1-GAP"] == approx(1, abs=1e-3)
