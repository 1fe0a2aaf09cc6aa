"""Weighted least squares, against its normal equations."""

import numpy as np
import pytest
import torch
from skimage.transform import radon

import pnpkit
from tests.helpers import dense, distance, picture, problem_of
from tests.scans import error, estimated_noise, phantom

X, BLUR = picture(8, 10, dtype=torch.float64), {"type": "blur", "sigma": 0.7, "padding": "circular"}


def weighted(weights):
    return {"type": "least_squares", "weights": weights}


@pytest.mark.parametrize(
    "operator", [BLUR, {"type": "tomography", "angles": 5}, {"type": "noncartesian_mri", "coils": 2}], ids=str
)
def test_the_value_the_gradient_the_prox_and_the_norm(operator):
    plain = problem_of(X, operator)
    weights = (10 * torch.rand(plain.y.shape[-2:], dtype=torch.float64)).floor() ** 3
    problem, z = (
        problem_of(X, operator, fidelity=weighted(weights)),
        torch.randn_like(plain.operator.A_adjoint(plain.y)),
    )
    residual = plain.operator.A(z) - plain.y
    assert float(problem.fidelity.value({"x": z})) == pytest.approx(float((weights * residual.abs() ** 2).sum() / 2))
    assert distance(problem.grad(z), plain.operator.A_adjoint(weights * residual)) < 1e-12
    x = problem.prox(z, 0.01)
    assert distance(x + 0.01 * plain.operator.A_adjoint(weights * (plain.operator.A(x) - plain.y)), z) < 1e-11
    largest = torch.linalg.eigvalsh(dense(lambda v: plain.operator.A_adjoint(weights * plain.operator.A(v)), z))[-1]
    check = pnpkit.check(
        data=X, operator=operator, prior="wavelet", fidelity=weighted(weights), checks=["operator_norm"], budget=0.1
    ).checks[0]
    assert check.verdict == "certified" and "pnpkit:weights" in check.summary
    assert check.constants["lambda"].upper >= largest and problem.smoothness() == pytest.approx(
        float(largest), rel=1e-3
    )


def test_weights_help_where_the_noise_is_uneven_and_their_scale_does_not_matter():
    x, rng = picture(48)[0].numpy(), np.random.default_rng(0)
    sigma = np.where(rng.random(x.shape) < 0.5, 0.01, 0.2)
    parts = {"data": {"measurements": (x + sigma * rng.normal(size=x.shape)).astype("f4")}, "solver": {"max_iter": 30}}
    plain, inverse, scaled = (
        pnpkit.solve(**parts, operator={"type": "inpainting", "ratio": 1}, fidelity=weighted(weights))[0]
        for weights in (None, sigma**-2, 1e-8 * sigma**-2)
    )
    assert error(inverse.image, x) < 0.7 * error(plain.image, x) and distance(scaled.image, inverse.image) < 0.02
    assert inverse.misfit < 1.5 and not inverse.warnings


def test_simulated_noise_has_the_variance_that_the_weights_state():
    weights = np.array([0, 1, 100.0]).repeat(20)[:, None]
    y = problem_of({"images": torch.zeros(60, 60), "noise": 0.1}, BLUR, fidelity=weighted(weights)).y[0, 0]
    assert not y[:20].any() and [float(y[20:40].std()), float(y[40:].std())] == pytest.approx([0.1, 0.1], rel=0.1)


def test_weights_are_laid_out_as_the_data_are():
    y, weights = radon(phantom(24), np.arange(0, 180, 5.0)), np.ones((24, 36))
    weights[:, 7] = 0
    operator = {"type": "tomography", "angles": 36, "centre": 12, "trust_values": True}
    parts = {"operator": operator, "fidelity": weighted(weights), "prior": "identity", "solver": {"max_iter": 3}}
    clean, spoilt = (pnpkit.solve(data={"measurements": v}, **parts)[0].image for v in (y, y * (3 - 2 * weights)))
    assert distance(spoilt, clean) < 1e-9
    colour, weights = np.random.default_rng(0).random((2, 8, 10, 3))
    y = problem_of({"measurements": colour, "scale": 1}, BLUR, fidelity=weighted(weights)).y
    assert error(y, (colour * weights**0.5).transpose(2, 0, 1)) < 1e-12


@pytest.mark.parametrize(
    ("weights", "operator", "message"),
    [(-X, BLUR, "0 or more"), (0 * X, BLUR, "are 0"), (X[0].T, BLUR, "1x8x10"), (X, "blind_blur", "no weights")],
)
def test_unusable_weights_are_refused(weights, operator, message):
    with pytest.raises(pnpkit.InputError, match=f"fidelity.*{message}"):
        problem_of(X, operator, fidelity=weighted(weights))


def test_the_noise_of_a_weighted_stack_is_estimated():
    rng = np.random.default_rng(0)
    weights = rng.choice([0, 1, 4], (12, 24, 24), p=[0.02, 0.3, 0.68])
    y = 1 + np.where(weights, 0.05 * rng.normal(size=weights.shape) / np.maximum(weights, 1) ** 0.5, 100)
    parts = {"operator": {"type": "blur", "sigma": [1, 1, 1]}, "fidelity": weighted(weights), "solver": {"max_iter": 1}}
    (item,) = pnpkit.solve(data={"measurements": y.astype("f4"), "axes": "zyx"}, **parts)
    assert estimated_noise(item) == pytest.approx(0.05, rel=0.1) and abs(float(item.image.mean()) - 1) < 0.05
