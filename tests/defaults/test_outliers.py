"""A few values far from the rest, or a pedestal under all of them, leave the rest of the picture as good."""

import numpy as np
import pytest
import scipy.ndimage

import pnpkit
from tests.helpers import picture

X = picture(32)[0].numpy().astype("f4")
NOISE = np.random.default_rng(0).normal(0, 1, X.shape).astype("f4")
BLUR = {"type": "blur", "sigma": 1.5, "padding": "reflect"}
BLURRED = scipy.ndimage.gaussian_filter(X, 1.5, mode="mirror") + 0.01 * NOISE


def solved(y, operator, **spec):
    (item,) = pnpkit.solve(data={"measurements": y}, operator=operator, **{"solver": {"max_iter": 10}, **spec})
    return item


def rms(error):
    return float(np.sqrt(np.mean(error**2)))


@pytest.mark.parametrize(
    "where",
    [np.s_[:, 7], np.s_[9:12, 9:12], np.random.default_rng(1).random(X.shape) < 0.04],
    ids=["a column", "a patch", "one in 25"],
)
def test_denoising_beside_many_hot_pixels(where):
    x = X.copy()
    x[where] = 300
    item = solved(x + 0.03 * NOISE, {"type": "inpainting", "ratio": 1})
    assert rms(item.image[0].numpy() - x) < 0.03


def test_hot_pixels_that_touch_did_not_come_through_a_blur():
    y = BLURRED.copy()
    y[5, 7:9] = 1000
    item = solved(y, BLUR)
    assert rms(item.image[0].numpy() - X) < rms(BLURRED - X) and "2 isolated pixels" in item.warnings[0]


def test_a_pedestal_is_not_taken_for_noise():
    item = solved(100 + BLURRED, {"type": "blur", "sigma": 1.5}, prior="identity")
    (sentence,) = (line for line in item.inferred if "noise" in line)
    assert float(sentence.split(" at ")[1].split(";")[0]) == pytest.approx(0.01, rel=0.2)


def test_counts_whose_result_is_amplified_noise_get_a_warning():
    counts = np.random.default_rng(0).poisson(2 * BLURRED.clip(0)).astype("f4")
    parts = {"fidelity": "poisson", "prior": {"type": "wavelet", "threshold": 0.02}}
    item = solved(counts, BLUR, **parts, solver={"max_iter": 60})
    assert item.image.min() > -0.05 and "noise has been amplified" in item.warnings[0]
    item = solved(counts, BLUR, **parts | {"prior": "identity"}, solver={"type": "pnp_pgm", "max_iter": 600})
    assert item.image.clamp_max(0).sum() < -0.1 * item.image.sum() and "negative values" in item.warnings[0]
