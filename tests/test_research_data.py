"""Tests on other people's data, which PNPKIT_DATA points to. docs/development.md lists the files."""

import numpy as np
import pytest
from PIL import Image

import pnpkit

pytestmark = pytest.mark.data


def network(data, name):
    return {"type": "dncnn", "weights": data / f"weights/{name}.pth"}


@pytest.fixture
def crop(research_data):
    return np.asarray(Image.open(research_data / "images/set11/cameraman.tif"))[40:104, 90:154]


@pytest.mark.parametrize(
    "name", ["DnCNN_noise5", "DnCNN_noise15", "DnCNN_noise40", "SimpleCNN_noise15", "RealSN_SimpleCNN_noise15"]
)
def test_each_checkpoint_denoises(research_data, crop, name):
    data = {"images": crop, "noise": int(name.rpartition("noise")[2]) / 255}
    (item,) = pnpkit.solve(data=data, operator={"type": "inpainting", "ratio": 1}, prior=network(research_data, name))
    assert item.psnr > item.start_psnr + 1.5


@pytest.mark.parametrize(("name", "least"), [("RealSN_SimpleCNN", 0.968), ("SimpleCNN", 5.8), ("DnCNN", 1.75)])
def test_the_search_finds_the_known_lower_bounds(research_data, crop, name, least):
    report = pnpkit.check(
        data=crop, operator="mri", prior=network(research_data, f"{name}_noise15"), checks=["residual_lipschitz"]
    )
    assert report.checks[0].constants["alpha"].lower >= least


@pytest.mark.parametrize(("limit", "whole"), [(1, False), (0.983, False), (1, True)])
def test_realsn_is_certified(research_data, crop, limit, whole):
    data = research_data / "images/set11/fingerprint.tif" if whole else crop
    prior, check = network(research_data, "RealSN_SimpleCNN_noise15"), {"type": "residual_lipschitz", "max": limit}
    assert pnpkit.check(data=data, operator="mri", prior=prior, checks=[check]).checks[0].verdict == "certified"


@pytest.mark.parametrize("kind", ["block_cs", "mri"])
def test_s_rec_fails_on_the_range_although_sampling_suggests_it(research_data, kind):
    data = {"images": research_data / "images/bsd68", "crop": 99}
    operator = {"type": "block_cs", "matrix": research_data / "operators/phi_0_10_1089.mat"}
    if kind == "mri":
        data, operator = (
            research_data / "images/brain25",
            {"type": "mri", "mask": research_data / "operators/mask_10.mat", "dc": "corner"},
        )
    report = pnpkit.check(
        data=data, operator=operator, prior=network(research_data, "DnCNN_noise15"), checks=["s_rec", "s_rec_range"]
    )
    sampled, searched = (check.constants["mu"].upper for check in report.checks)
    assert searched < 1e-9 < 0.01 < sampled


def test_zero_filled_mri_matches_the_reference(research_data):
    operator = {"type": "mri", "mask": research_data / "operators/mask_30.mat", "dc": "corner"}
    items = pnpkit.solve(data=research_data / "images/brain25", operator=operator, prior="tv", solver={"max_iter": 0})
    assert np.mean([item.psnr for item in items]) == pytest.approx(32.96, abs=0.01)


@pytest.mark.parametrize("file", ["brain_8coil_full.cfl", "brain_8coil_undersampled.npy"])
def test_real_kspace(research_data, file):
    spec = pnpkit.load(
        data={"measurements": research_data / "kspace" / file}, operator="parallel_mri", prior="tv", budget=0.3
    )
    (item,) = pnpkit.solve(spec)
    assert (item.stop, item.image.shape) == ("converged", (1, 230, 180))
    assert pnpkit.check(spec).ok


@pytest.mark.parametrize("file", ["kernels_12.mat", "Levin09.mat"])
def test_real_kernels_on_colour_images_with_a_grey_network(research_data, file):
    spec = pnpkit.load(
        data={"images": research_data / "images/colour", "crop": 64, "noise": 0.01},
        operator={"type": "blur", "kernel": {"file": research_data / "operators" / file, "index": 4}},
        prior={"type": "relaxed", "weight": 0.3, "prior": network(research_data, "RealSN_SimpleCNN_noise15")},
        budget=0.3,
    )
    assert all(item.psnr > item.start_psnr + 2 for item in pnpkit.solve(spec))
    assert pnpkit.check(spec).ok
