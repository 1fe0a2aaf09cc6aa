"""COVER and STABLE, and the checks `coverage` and `stability`."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import binom

import pnpkit
from pnpkit.core import conformal
from pnpkit.verify.theory import splits
from tests import zoo
from tests.helpers import check_one, dense, picture, quadratic, smooth, tiles

CALIBRATED = {"operator": "downsample", "prior": smooth, "solver": {"max_iter": 4}, "budget": 0.1}
SIDE = 5
MATRIX = torch.randn(40, SIDE**2, generator=torch.Generator().manual_seed(0), dtype=torch.float64) / 6


def report_of(data, calibration, **parts):
    report = pnpkit.check(data=data, calibration=calibration, checks=["coverage"], **CALIBRATED | parts)
    return report["coverage"], next(found for found in report.guarantees if found.result == "COVER")


def test_like_images_pass_and_the_guarantee_says_what_holds():
    check, cover = report_of(tiles(20, first=100), tiles(19))
    assert check.verdict == "passed" and check.informative
    assert check.details["calibrations"][0]["on_splits"]["covered"] == pytest.approx(0.9, abs=0.02)
    assert cover.basis == "sampled" and "at least 90%" in cover.summary and "averages over" in cover.summary


def test_a_shift_withdraws_the_guarantee_whichever_checks_are_named(tmp_path):
    _, parts = zoo.faults()["coverage: inputs with detail that is never measured"]
    report = pnpkit.check(**parts, checks=["adjoint"], budget=0.1)
    cover = next(found for found in report.guarantees if found.result == "COVER")
    assert not cover.applies and "for inputs like the calibration images" in cover.premise


def test_three_misses_are_enough_to_fail():
    known = tiles(19)
    # What the operator cannot see changes the error, and neither the result nor its predictor.
    unseen = 0.8 * (-1.0) ** (torch.arange(16)[:, None] + torch.arange(16))
    operator = {"type": "downsample", "filter": "box"}
    check, _ = report_of({"images": tiles(3, first=50) + unseen, "scale": 1}, known, operator=operator)
    assert check.verdict == "failed" and "on 3 of 3 inputs, which has a chance of 0.00" in check.summary


def cohort_of(random, level, shift=1.0, inputs=6):
    """Errors and predictors of a known law. Those of the inputs are `shift` times as large."""

    def drawn(gain):
        trait = random.normal()
        prediction = conformal.Prediction(math.exp(trait), torch.ones(20), traits=(trait,))
        size = gain * math.exp(0.7 * trait + 0.2 * random.normal())
        return prediction, conformal.Trial.of(size * torch.tensor(random.normal(size=20)), prediction)

    calibration = conformal.Calibration([drawn(1)[1] for _ in range(19)], 0.9)
    bounds = [conformal.Bound(calibration, *drawn(shift), []) for _ in range(inputs)]
    results = [splits.BoundedResult("", None, None, None, bound, 1) for bound in bounds]
    return splits.Cohort(calibration, results, random.integers(2**63, size=20).tolist(), level)


def test_each_test_raises_false_alarms_no_more_often_than_its_level():
    random = np.random.default_rng(0)
    cohorts = [cohort_of(random, level=0.1) for _ in range(120)]
    breaches = [breach for c in cohorts for breach in (c._missed_inputs(), c._strange_inputs()) if breach]
    alarms = Counter(breach.what for breach in breaches)
    assert len(alarms) == splits.TESTS and max(alarms.values()) <= binom.ppf(0.99, 120, 0.1)


def test_a_shift_is_found_at_a_level_finer_than_the_first_splits_resolve():
    assert "exceeds its bound" in cohort_of(np.random.default_rng(0), level=0.01, shift=3).breach.summary


def test_one_input_cannot_show_a_shift():
    check, _ = report_of(tiles(1, first=100), tiles(9))
    assert check.headline == "passed, but uninformative" and "too few" in check.summary


def test_a_rank_that_is_one_too_low_is_caught_on_the_splits(monkeypatch):
    monkeypatch.setattr(conformal, "rank", lambda count, coverage: math.ceil((count + 1) * coverage) - 1)
    check, cover = report_of(tiles(10, first=100), tiles(19))
    assert check.verdict == "failed" and "on random splits only" in check.summary and not cover.applies


def test_strange_real_measurements_fail_by_their_predictors():
    check, _ = report_of({"measurements": list(torch.rand(4, 8, 8)), "noise": 0}, tiles(19) / 2 + 0.4)
    assert check.verdict == "failed" and "outside the calibrated range on 4 of 4" in check.summary


def test_without_calibration_nothing_is_claimed():
    check, cover = report_of(picture(), None)
    assert check.verdict == "not_applicable" and not cover.applies and "add calibration" in cover.remedy


def true_amplification(spec, matrix, denoiser):
    """The norm of dx/dy at the fixed point of a linear prior, from dense matrices."""
    setup = pnpkit.build(spec)
    step, gram, eye = setup.solver.step_size(setup.problem), matrix.T @ matrix, torch.eye(SIDE**2).double()
    d = dense(denoiser, setup.start["x"])
    if spec.solver.type.endswith("sd_red"):
        jacobian = torch.linalg.solve(gram + spec.solver.tau * (eye - d), matrix.T)
    elif spec.solver.type.endswith("pnp_hqs"):
        prox = torch.linalg.inv(eye + step * gram)
        jacobian = torch.linalg.solve(eye - d @ prox, step * d @ prox @ matrix.T)
    else:
        jacobian = torch.linalg.solve(eye - d @ (eye - step * gram), step * d @ matrix.T)
    return float(torch.linalg.matrix_norm(jacobian, 2))


@pytest.mark.parametrize("solver", ["pnp_pgm", "pnp_hqs", "pnp_admm", {"type": "sd_red", "tau": 0.5}])
@pytest.mark.parametrize(("rows", "gain"), [(40, 1.0), (10, 0.8)], ids=["injective", "contraction"])
def test_both_ends_enclose_the_norm_of_the_dense_jacobian(solver, rows, gain):
    def denoiser(x):
        return gain * (smooth(x) + 0.05 * x) / 1.06

    x = picture(SIDE, dtype=torch.float64)
    prior = {"type": "linear", "matrix": dense(denoiser, x[None])}
    operator = {"type": "matrix", "file": MATRIX[:rows]}
    spec = pnpkit.load(data=x, operator=operator, prior=prior, solver=solver, set={"solver.tol": 1e-8})
    true, found = true_amplification(spec, MATRIX[:rows], denoiser), pnpkit.check(spec, checks=["stability"])
    interval, stable = found["stability"].constants["amplification"], found.guarantees[-1]
    assert 0.98 * true <= interval.lower <= 1.001 * true
    assert stable.result == "STABLE" and stable.basis == "certified" and interval.upper == stable.amplification
    if rows == 10 and isinstance(solver, dict):  # RED has a rate only where the operator is injective
        assert interval.upper is None and not stable.informative
    else:
        assert true <= interval.upper < 10 * true


def test_the_search_works_for_descent_on_an_energy():
    x, matrix = picture(SIDE, dtype=torch.float64), MATRIX[:10]
    hessian = torch.autograd.functional.hessian(lambda v: quadratic(v.view(1, *x.shape))[0], x.flatten())
    true = torch.linalg.matrix_norm(torch.linalg.solve(matrix.T @ matrix + hessian, matrix.T), 2)
    parts = {"operator": {"type": "matrix", "file": matrix}, "prior": pnpkit.energy(quadratic)}
    check = check_one("stability", x, **parts, solver={"step": 1, "tol": 1e-7}, budget=0.4)
    assert check.constants["amplification"].lower == pytest.approx(float(true), rel=0.03)


def test_only_a_proof_certifies_a_claim():
    claim, denoising = {"type": "stability", "max": 1.01}, {"type": "inpainting", "ratio": 1}
    verdicts = [check_one(claim, None, denoising, prior, budget=0.2).verdict for prior in ("wavelet", smooth)]
    assert verdicts == ["certified", "passed"]
    cut_short = check_one(
        claim | {"max": 100}, picture(SIDE), {"type": "matrix", "file": MATRIX}, "wavelet", solver={"max_iter": 2}
    )
    assert cut_short.verdict == "passed" and "stop short" in cut_short.summary


def test_the_witness_is_two_results_of_run(tmp_path):
    parts = {"operator": {"type": "blur", "sigma": 1, "padding": "reflect"}, "prior": "wavelet"}
    parts |= {"solver": {"max_iter": 10}, "dtype": "float64"}
    report = pnpkit.check(
        data=picture(), **parts, checks=[{"type": "stability", "eps": 0.02}], budget=0.2, out=tmp_path
    )
    (file,) = (tmp_path / "witnesses").iterdir()
    with np.load(file) as witness:
        y, dy, z = witness["y"], witness["dy"], witness["z"]
    first, second = (item.image for item in pnpkit.solve(data={"measurements": [y, y + dy], "scale": 1}, **parts))
    lower = report["stability"].constants["amplification"].lower
    assert np.allclose(second, z) and np.linalg.norm(dy) == pytest.approx(0.02 * np.linalg.norm(y))
    assert float((second - first).norm()) / np.linalg.norm(dy) == pytest.approx(lower)
    assert pnpkit.replay(file, data=picture()).value == pytest.approx(lower)
    assert "witness's dy_as_image" in (tmp_path / "report.html").read_text().replace("&#39;", "'")


def stable_of(report):
    return next(found for found in report.guarantees if found.result == "STABLE")


@pytest.mark.parametrize("weights", [None, np.full((8, 8), 1e4)])
def test_an_amplification_says_if_it_is_of_weighted_measurements(weights):
    fidelity, operator = {"type": "least_squares", "weights": weights}, {"type": "inpainting", "ratio": 1}
    report = pnpkit.check(data=picture(8), operator=operator, fidelity=fidelity, prior="wavelet", checks=["stability"])
    assert stable_of(report).amplification == pytest.approx(1 if weights is None else 0.01)
    for summary in (stable_of(report).summary, report["stability"].summary):
        assert ("root of its weight" in summary) == (weights is not None)
