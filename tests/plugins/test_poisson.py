import pytest
import scipy.stats
import torch

import pnpkit
from pnpkit.experiment.metrics import psnr
from tests.helpers import distance, picture, problem_of

POISSON = {"type": "poisson", "photons": 200}
EVERY_PIXEL = {"type": "inpainting", "ratio": 1}


def test_counts_have_the_right_mean_and_variance():
    counts = 200 * problem_of(torch.full((1, 64, 64), 0.25), EVERY_PIXEL, fidelity=POISSON).y
    assert (float(counts.mean()), float(counts.var())) == pytest.approx((50, 50), rel=0.06)


def test_the_value_is_the_negative_log_likelihood_up_to_a_constant():
    x = 0.3 + picture(dtype=torch.float64)[None]
    problem = problem_of(x, EVERY_PIXEL, fidelity=POISSON)
    counts = (200 * problem.y).round()
    ours = [200 * float(problem.fidelity.value({"x": point})) for point in (x, 1.2 * x)]
    theirs = [-scipy.stats.poisson.logpmf(counts, 200 * point).sum() for point in (x, 1.2 * x)]
    assert ours[1] - ours[0] == pytest.approx(theirs[1] - theirs[0])


def test_the_prox_is_the_closed_form():
    z = 0.3 + picture(dtype=torch.float64)[None]
    problem = problem_of(z, EVERY_PIXEL, fidelity=POISSON)
    expected = (z - 0.4 + ((z - 0.4) ** 2 + 4 * 0.4 * problem.y).sqrt()) / 2
    assert distance(problem.prox(z, 0.4), expected) < 1e-9


def test_the_defaults_reconstruct_and_least_squares_checks_do_not_apply():
    spec = pnpkit.load(data=picture(32, top=130), operator={"type": "blur", "sigma": 1}, fidelity=POISSON)
    (item,) = pnpkit.solve(spec, solver={"tol": 1e-3})
    measured = psnr(pnpkit.build(spec).problem.y[0].cpu().numpy(), item.truth.numpy())
    assert item.psnr > max(item.start_psnr + 1, measured + 1.5)
    report = pnpkit.check(spec, prior="wavelet", budget=0.2)
    assert report.ok and report["gradient"].verdict == "passed"
    assert {report[name].verdict for name in ("error_bound", "fixed_points")} == {"not_applicable"}
    assert not any(guarantee.applies for guarantee in report.guarantees)


def test_what_cannot_be_counts_is_refused():
    with pytest.raises(pnpkit.InputError, match="Ax >= 0"):
        problem_of(picture(), "mri", fidelity=POISSON)
    with pytest.raises(pnpkit.InputError, match="negative on average"):
        problem_of({"measurements": picture() - 5}, EVERY_PIXEL, fidelity=POISSON)
