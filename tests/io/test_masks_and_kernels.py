"""Masks and kernels as people save them."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import tifffile
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import pnpkit
from tests.helpers import picture

PHOTO = picture(32)[0].numpy()
HOLE = np.hypot(*np.mgrid[-12:20, -15:17]) < 4.5
HARD = 255 * HOLE.astype(np.uint8)
SOFT = scipy.ndimage.uniform_filter(HARD, 3)
SPOT = np.outer([1, 4, 6, 3, 1], [2, 5, 9, 4, 1]) / 315


def operator_of(operator, y=PHOTO):
    return pnpkit.build(data={"measurements": y}, operator=operator, prior="identity").problem.operator


def missing(mask, y=PHOTO, **options):
    return operator_of({"type": "inpainting", "mask": mask, **options}, y).A(torch.ones(1, 1, 32, 32))[0, 0] == 0


def saved(file, *bands):
    Image.fromarray(np.dstack(bands).squeeze().astype(np.uint8)).save(file)
    return file


@pytest.mark.parametrize(
    ("name", "bands", "marks", "expected"),
    [
        ("m.png", [HARD], "missing", HOLE),
        ("m.png", [~HARD], None, HOLE),
        ("m.png", [SOFT], "missing", SOFT > 0),
        ("m.png", [~SOFT], None, SOFT > 0),
        ("m.jpg", [HARD], "missing", HOLE),
        ("m.jpg", [~HARD] * 3, None, HOLE),
        ("m.bmp", [HARD, 0 * HARD, 0 * HARD], "missing", HOLE),
        ("m.png", [0 * HARD, SOFT // 2], "missing", SOFT > 0),
        ("m.tif", [255 * PHOTO] * 3 + [~SOFT], None, SOFT > 0),
        ("m.png", [HARD] * 3 + [0 * HARD + 255], "missing", HOLE),
    ],
)
def test_a_painted_mask(tmp_path, name, bands, marks, expected):
    assert_array_equal(missing(saved(tmp_path / name, *bands), marks=marks), expected)


def test_a_soft_edge_in_a_jpeg_is_missing(tmp_path):
    found = missing(saved(tmp_path / "m.jpg", SOFT), marks="missing").numpy()
    assert found[SOFT > 40].all() and not found[~scipy.ndimage.binary_dilation(SOFT > 0, iterations=2)].any()


def test_a_doubtful_polarity_is_refused(tmp_path):
    white, layer = saved(tmp_path / "a.png", HARD), saved(tmp_path / "b.png", 0 * HARD, HARD)
    for mask, y in ((white, PHOTO), (layer, PHOTO), (HOLE, PHOTO * ~HOLE), (~HOLE, PHOTO * HOLE)):
        with pytest.raises(pnpkit.InputError, match="set marks: missing"):
            missing(mask, y)
    assert_array_equal(missing(white, PHOTO * HOLE), ~HOLE)
    sampled = np.random.default_rng(0).random((32, 32)) < 0.3
    assert_array_equal(missing(saved(tmp_path / "c.png", 255 * sampled)), ~sampled)
    with pytest.raises(pnpkit.InputError, match="shades all over"):
        missing(saved(tmp_path / "d.png", 255 * PHOTO))


def test_erased_holes_come_back_filled_and_opaque(cli):
    saved("photo.png", 255 * PHOTO * ~HOLE, ~HARD)
    status, output = cli(
        "run", "photo.png", "--set", "operator={type: inpainting, mask: photo.png}", "--set", "prior=tv"
    )
    result = np.asarray(Image.open("out/photo.png")) / 255
    assert (
        status == 0
        and (result[..., 1] == 1).all()
        and abs(result[..., 0] - PHOTO)[HOLE].mean() < PHOTO[HOLE].mean() / 2
    )
    (item,) = json.loads(Path("out/result.json").read_text())["items"]
    assert item["files"] == ["photo.png"] and item["misfit"] is not None
    assert item["inferred"] and all(f"inferred: {sentence}" in output for sentence in item["inferred"])


def test_a_warning_reaches_the_terminal_the_figure_and_the_json(cli):
    np.save("y.npy", PHOTO * ~HOLE)
    np.save("m.npy", HOLE)
    red = []
    for marks in ("missing", "measured"):
        operator = f"operator={{type: inpainting, mask: m.npy, marks: {marks}}}"
        _, output = cli("run", "y.npy", "--set", operator, "--set", "prior=identity")
        figure = np.asarray(Image.open("out/figures/y.png"), dtype=int)
        red.append((figure[..., 0] - figure[..., 1] > 80).any())
    (warning,) = json.loads(Path("out/result.json").read_text())["items"][0]["warnings"]
    assert "check marks" in warning and f"warning: {warning}" in output and red == [False, True]


def test_a_data_file_needs_an_operator(cli):
    np.save("y.npy", PHOTO)
    for command in ("run", "verify"):
        status, output = cli(command, "y.npy")
        assert status == 2 and "--set operator=" in output
    assert pnpkit.load(".", operator="mri").data.measurements[0].file.name == "y.npy"


def blurred(kernel, **options):
    return operator_of({"type": "blur", "kernel": kernel, "padding": "circular", **options}).A(picture(32)[None])[0, 0]


def test_a_kernel_in_counts_sums_to_one_from_any_format(tmp_path):
    counts = np.rint(315 * SPOT).astype(np.uint16)
    np.save(tmp_path / "a.npy", counts)
    scipy.io.savemat(tmp_path / "a.mat", {"psf": 1.5 * counts})
    tifffile.imwrite(tmp_path / "a.tif", counts)
    saved(tmp_path / "a.png", 0 * counts + 255, counts)
    for kernel in (*tmp_path.iterdir(), 1e6 * SPOT):
        assert_allclose(blurred(kernel), scipy.ndimage.convolve(PHOTO, SPOT, mode="wrap"), atol=1e-5)


def test_a_filter_keeps_its_gain(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", slope := np.float32([[1, 0, -1]]))
    for kernel, taps, options in (
        (tmp_path / "a.tif", slope, {}),
        (SPOT / 2,) * 2 + ({},),
        (1e3 * SPOT,) * 2 + ({"normalise": False},),
    ):
        assert_allclose(blurred(kernel, **options), scipy.ndimage.convolve(PHOTO, taps, mode="wrap"), 1e-5, 1e-5)


@pytest.mark.parametrize("size", [(9, 12), (32, 32), (70, 41)])
def test_a_kernel_in_a_larger_array_is_the_same_in_either_layout(size):
    for_fft = np.roll(np.pad(SPOT, [(0, side - 5) for side in size]), (-2, -2), (0, 1))
    for kernel in (for_fft, np.fft.fftshift(for_fft)):
        assert_allclose(blurred(kernel), blurred(SPOT), atol=1e-5)


def test_a_kernel_in_the_corner_that_does_not_wrap_needs_its_origin():
    trail = np.pad([[0.5, 0.3, 0.2]], ((0, 8), (0, 6)))
    with pytest.raises(pnpkit.InputError, match="set origin"):
        blurred(trail)
    assert_allclose(blurred(trail, origin="corner"), blurred([[0, 0, 0.5, 0.3, 0.2]]), atol=1e-5)


def test_a_kernel_that_is_wider_than_the_image_gets_a_warning():
    def warnings(kernel):
        parts = {"operator": {"type": "blur", "kernel": kernel}, "prior": "identity", "solver": {"max_iter": 0}}
        return " ".join(pnpkit.solve(data={"measurements": PHOTO}, **parts)[0].warnings)

    assert "wider than" in warnings(np.ones((41, 41)) / 41**2) and "wider than" not in warnings(np.pad(SPOT, 30))
