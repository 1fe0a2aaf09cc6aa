"""The defaults under hard conditions, each against the start that they improve on."""

import numpy as np
import pytest
import torch

import pnpkit
from tests.helpers import picture

DENOISING, HALF = ({"type": "inpainting", "ratio": ratio} for ratio in (1, 0.5))
BLUR = {"type": "blur", "sigma": 1.6, "padding": "reflect"}
OPERATORS = {"denoising": DENOISING, "blur": BLUR, "downsample": "downsample", "half": HALF}
SHORT = {"max_iter": 30}
TRUTH = picture(40, top=90, left=200)


def rms(a, b):
    return float((a - b).abs().square().mean().sqrt())


@pytest.mark.parametrize("noise", [0.05, 0.3, 1.5])
@pytest.mark.parametrize("name", [*OPERATORS, "mri"])
def test_gaussian_noise(name, noise):
    (item,) = pnpkit.solve(data={"images": TRUTH, "noise": noise}, operator=OPERATORS.get(name, name), solver=SHORT)
    assert rms(item.image, TRUTH) < min(rms(item.start, TRUTH), 1.1 * TRUTH.std())
    assert 0.5 < item.misfit < 1.2 and not item.warnings


@pytest.mark.parametrize("photons", [0.2, 2, 50])
@pytest.mark.parametrize("name", OPERATORS)
def test_photon_noise(name, photons):
    spec = pnpkit.load(data=TRUTH, operator=OPERATORS[name], fidelity={"type": "poisson", "photons": photons})
    (item,), problem = pnpkit.solve(spec, solver=SHORT), pnpkit.build(spec).problem
    assert rms(item.image, TRUTH) < min(rms(item.start, TRUTH), 1.1 * TRUTH.std()) and item.image.min() >= 0
    assert float(problem.operator.A(item.image[None]).sum()) == pytest.approx(float(problem.y.sum()), rel=1e-3)
    assert 0.7 < item.misfit < 1.2 and not item.warnings


@pytest.mark.parametrize(("background", "read_noise"), [(0, 0), (30, 0), (0, 3)])
@pytest.mark.parametrize("dose", [1, 20])
def test_real_counts_with_a_background_or_less_an_offset(dose, background, read_noise):
    truth = 4 * dose * TRUTH
    blurred = pnpkit.build(data={"images": truth, "scale": 1}, operator=BLUR, prior="tv").problem.y[0].cpu()
    y = torch.poisson(blurred + background) + read_noise * torch.randn_like(blurred)
    fidelity = {"type": "poisson", "background": background}
    (item,) = pnpkit.solve(data={"measurements": y}, operator=BLUR, fidelity=fidelity, solver=SHORT, device="cpu")
    assert rms(item.image, truth) < min(0.8 * rms(y - background, truth), rms(item.start, truth))
    assert float(item.image.mean()) == pytest.approx(float(truth.mean()), rel=0.15)


def test_a_background_is_in_each_files_own_counts():
    counts = [np.random.default_rng(0).poisson(dose * TRUTH[0].numpy() + 100).astype(np.uint16) for dose in (100, 900)]
    parts = {"operator": DENOISING, "fidelity": {"type": "poisson", "background": 100}, "prior": "tv"}
    for dose, item in zip((100, 900), pnpkit.solve(data={"measurements": counts}, **parts), strict=True):
        assert float(item.image.mean()) == pytest.approx(dose * float(TRUTH.mean()), rel=0.03)


def test_a_prior_that_dims_the_picture_is_reported():
    fidelity = {"type": "poisson", "photons": 20}
    (item,) = pnpkit.solve(data=TRUTH, operator=DENOISING, fidelity=fidelity, prior=lambda x: 0.8 * x)
    assert "less light" in item.warnings[0]


@pytest.mark.parametrize("operator", [DENOISING, HALF, {"type": "block_cs", "ratio": 0.5, "block": 8}], ids=str)
def test_noise_that_is_not_stated(operator):
    truth = picture(64, top=40)
    y = pnpkit.build(data={"images": truth, "noise": 0.04}, operator=operator, prior="tv").problem.y[0].cpu()
    told, untold = (
        pnpkit.solve(data={"measurements": y, "shape": [64, 64], **noise}, operator=operator, seed=0, solver=SHORT)[0]
        for noise in ({"noise": 0.04}, {})
    )
    assert rms(untold.image.cpu(), truth) < 1.1 * rms(told.image.cpu(), truth)
    assert any("noise is estimated" in sentence for sentence in untold.inferred)
    assert not any("noise" in sentence for sentence in told.inferred)


@pytest.mark.parametrize("operator", [DENOISING, {"type": "inpainting", "ratio": 0.9}], ids=str)
@pytest.mark.parametrize("height", [-50, 20, 1e4])
def test_very_bright_pixels_stay_and_spoil_nothing(operator, height):
    spiked, rest = TRUTH.clone(), torch.ones_like(TRUTH, dtype=torch.bool)
    rest[0, [3, 20, 20, 39], [5, 11, 12, 0]] = False
    spiked[~rest] = height
    plain, item = (
        pnpkit.solve(data={"images": x, "noise": 0.02}, operator=operator, solver=SHORT, device="cpu")[0]
        for x in (TRUTH, spiked)
    )
    assert rms(item.image[rest], TRUTH[rest]) < 1.1 * rms(plain.image[rest], TRUTH[rest])
    assert int(((item.image - height).abs() < 0.2).sum()) >= 3


def test_hot_pixels_of_a_blurred_picture_are_replaced_but_a_star_is_not():
    def solved(y):
        return pnpkit.solve(data={"measurements": y, "noise": 0.01}, operator=sharp, solver=SHORT, device="cpu")[0]

    sharp, star = BLUR | {"sigma": 0.6}, TRUTH.clone()
    star[0, 9, 9] = 50
    y, of_star = (
        pnpkit.build(data={"images": x, "noise": 0.01, "scale": 1}, operator=sharp, prior="tv").problem.y[0].cpu()
        for x in (TRUTH, star)
    )
    hot = y.clone()
    hot[0, [4, 30], [30, 8]] = 40
    item = solved(hot)
    assert rms(item.image, TRUTH) < 1.1 * rms(solved(y).image, TRUTH) and "2 isolated pixels" in item.warnings[0]
    assert solved(of_star).image[0, 9, 9] > 35


def test_thin_bright_lines_are_no_hot_pixels():
    lines = torch.zeros(1, 64, 64)
    lines[0, 20, 4:60] = 1
    (item,) = pnpkit.solve(data={"images": lines, "noise": 0.01}, operator=HALF, solver=SHORT, device="cpu")
    assert item.image[0, 20, 4:60].mean() > 0.65 and not any("isolated" in sentence for sentence in item.inferred)
