import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import torch
from PIL import Image

import pnpkit
from pnpkit.core.operator_tools import data_prox
from pnpkit.core.structure import spectrum_of
from pnpkit.core.tensors import flat, noise_like
from pnpkit.plugins.operators import masks
from tests.helpers import dense, distance, picture, problem_of

RANDOM = np.random.default_rng(0)
KERNEL = RANDOM.random((4, 3))
PADDINGS = ["reflect", "circular", "replicate", "constant", "valid"]
OPERATORS = [
    {"type": "block_cs", "block": 4},
    {"type": "block_cs", "block": 16, "ratio": 0.9},
    {"type": "block_cs", "matrix": RANDOM.normal(size=(5, 9))},
    *(
        {"type": "mri", "pattern": pattern, "dc": dc}
        for pattern in ("radial", "cartesian")
        for dc in ("centre", "corner")
    ),
    {"type": "parallel_mri", "coils": 3},
    "inpainting",
    *({"type": "blur", "kernel": kernel, "padding": p} for p in PADDINGS for kernel in (KERNEL, [[1, -2, 3, 4, 5]])),
    {"type": "blur", "sigma": 5},
    *({"type": "downsample", "factor": factor, "padding": p} for factor in (2, 3) for p in PADDINGS[:4]),
]


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda config: str(config)[:70])
@pytest.mark.parametrize("size", [(12, 12), (9, 11)])
def test_adjoint_spectrum_and_prox_match_the_dense_matrix(operator, size):
    setup = pnpkit.build(data=picture(*size, dtype=torch.float64), operator=operator)
    problem, x = setup.problem, setup.start["x"]
    matrix = dense(problem.operator.A, x)
    assert distance(dense(problem.operator.A_adjoint, problem.y), matrix.T) < 1e-13
    eigenvalues, spectrum = torch.linalg.eigvalsh(matrix.T @ matrix), spectrum_of(problem.operator)
    assert spectrum.smallest - 1e-12 <= eigenvalues[0]
    assert eigenvalues[-1] <= spectrum.largest * (1 + 1e-12)
    assert problem.smoothness() == pytest.approx(
        float(eigenvalues[-1]), rel=1e-12 if problem.operator.exact_spectrum else 1e-3
    )
    z, y = noise_like(x, 1), problem.operator.measured(noise_like(problem.y, 2))
    expected = torch.linalg.solve(
        torch.eye(matrix.shape[1]) + 7 * matrix.T @ matrix, flat(z)[0] + 7 * matrix.T @ flat(y)[0]
    )
    assert distance(flat(data_prox(problem.operator, z, y, 7.0))[0], expected) < 1e-10


@pytest.mark.parametrize("rows", [5, 30])
def test_matrix(rows):
    matrix, x = torch.randn(rows, 20, dtype=torch.float64), picture(4, 5, torch.float64)
    problem = problem_of(x, {"type": "matrix", "file": matrix})
    assert problem.y[0].allclose(matrix @ x.flatten())
    assert problem.smoothness() == pytest.approx(float(torch.linalg.matrix_norm(matrix, 2)) ** 2)
    solved = problem.prox(torch.zeros_like(x)[None], 3.0)
    assert (solved + 3 * problem.grad(solved)).abs().max() < 1e-12


@pytest.mark.parametrize(
    ("padding", "mode"),
    [("reflect", "mirror"), ("circular", "wrap"), ("replicate", "nearest"), ("constant", "constant")],
)
def test_blur_is_scipys_convolution(padding, mode):
    x = picture(9, 11, torch.float64)
    y = problem_of(x, {"type": "blur", "kernel": KERNEL, "padding": padding}).y
    np.testing.assert_allclose(y[0, 0], scipy.ndimage.convolve(x[0].numpy(), KERNEL, mode=mode))


def test_valid_blur_shrinks_the_image():
    x = picture(9, 11, torch.float64)
    y = problem_of(x, {"type": "blur", "kernel": KERNEL, "padding": "valid"}).y
    np.testing.assert_allclose(y[0, 0], scipy.signal.convolve2d(x[0], KERNEL, "valid"))


@pytest.mark.parametrize("factor", [2, 3, 4])
@pytest.mark.parametrize(("name", "resampling"), [("bicubic", Image.BICUBIC), ("box", Image.BOX)])
def test_downsample_is_pillows_resize_away_from_the_border(factor, name, resampling):
    x = picture(48)
    y = problem_of(x, {"type": "downsample", "factor": factor, "filter": name}).y[0, 0]
    expected = np.asarray(Image.fromarray(x[0].numpy()).resize(y.shape, resampling))
    np.testing.assert_allclose(y[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5)


def test_blocks_are_flattened_row_by_row_after_padding_right_and_below():
    matrix, x = RANDOM.normal(size=(5, 9)), picture(4, 5, torch.float64)
    y = problem_of(x, {"type": "block_cs", "matrix": matrix}).y[0, 0]
    np.testing.assert_allclose(y[1, 1], matrix @ np.pad(x[0, 3:, 3:], ((0, 2), (0, 1))).ravel())


def test_gaussian_rows_are_orthonormal_and_follow_the_seed():
    def matrix(seed):
        return problem_of(picture(33), "block_cs", seed=seed).operator.matrix.value

    assert (matrix(0) @ matrix(0).T).allclose(torch.eye(327, dtype=torch.float64), atol=1e-12)
    assert torch.equal(matrix(0), matrix(0)) and not torch.equal(matrix(0), matrix(1))


def test_mri_is_numpys_fft():
    x, mask = picture(15, 16, torch.float64), masks.radial((15, 16), 0.5).numpy()
    centred = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x[0]), norm="ortho"))
    np.testing.assert_allclose(problem_of(x, {"type": "mri", "mask": mask}).y[0, 0], mask * centred, atol=1e-13)
    corner = {"type": "mri", "mask": np.fft.ifftshift(mask), "dc": "corner"}
    np.testing.assert_allclose(
        problem_of(x, corner).y[0, 0], corner["mask"] * np.fft.fft2(x[0], norm="ortho"), atol=1e-13
    )


@pytest.mark.parametrize("ratio", [0.1, 0.3, 0.5])
@pytest.mark.parametrize("pattern", ["radial", "cartesian"])
def test_a_mask_with_dc_in_the_other_place_is_refused(pattern, ratio):
    mask = problem_of(picture(128), {"type": "mri", "pattern": pattern, "ratio": ratio}).operator.sampling.mask.value
    assert float(mask.mean()) == pytest.approx(ratio, abs=0.015)
    for given, stated, right in ((mask, "corner", "centre"), (torch.fft.ifftshift(mask), "centre", "corner")):
        with pytest.raises(pnpkit.InputError, match=f"Set dc: {right}"):
            problem_of(picture(128), {"type": "mri", "mask": given, "dc": stated})
        for accepted in ({"dc": right}, {"dc": stated, "trust_dc": True}):
            assert problem_of(picture(128), {"type": "mri", "mask": given, **accepted}).smoothness() == 1


def test_uniform_masks_are_not_refused():
    for seed in range(20):
        mask = np.random.default_rng(seed).random((64, 64)) < 0.3
        assert problem_of(picture(64), {"type": "mri", "mask": mask}).smoothness() == 1


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        ({"type": "matrix", "file": np.ones((3, 7))}, "3x7.*256 entries"),
        ({"type": "matrix", "file": np.zeros((3, 256))}, "measures nothing"),
        ({"type": "block_cs", "matrix": np.ones((9, 5))}, "transpose"),
        ({"type": "mri", "mask": np.ones((8, 8))}, "8x8.*16x16"),
        ({"type": "inpainting", "mask": RANDOM.random((16, 16))}, "different non-zero values"),
        ({"type": "blur", "kernel": [[0, 0]]}, "zero everywhere"),
        ({"type": "blur", "kernel": [[1, 2], [3]]}, "rows of equal length"),
    ],
)
def test_bad_operators_name_the_cause(operator, message):
    with pytest.raises(pnpkit.InputError, match=f"^operator: .*{message}"):
        problem_of(picture(), operator)


@pytest.mark.parametrize("side", [6, 7])
def test_a_real_picture_is_deblurred_without_a_guess_at_what_lies_beyond_it(side):
    kernel, scene = np.eye(side) / side, picture(60)[0].numpy()
    blurred = scipy.signal.convolve2d(scene, kernel, "same")[10:-10, 10:-10].astype(np.float32)
    shift = 1 - side % 2  # scipy centres an even kernel one entry earlier
    truth = torch.tensor(scene[10 - shift : -10 - shift, 10 - shift : -10 - shift])[None]
    parts = {"data": {"measurements": blurred, "noise": 0.001}, "solver": {"max_iter": 20}}
    default, mirrored = (
        pnpkit.solve(operator={"type": "blur", "kernel": kernel, "padding": padding}, **parts)[0].image
        for padding in (None, "reflect")
    )
    assert distance(default, truth) < min(0.05, distance(mirrored, truth) / 2)


def test_denoising_measures_every_pixel():
    setup = pnpkit.build(data={"sample": "camera", "crop": 9}, operator="denoising", prior="wavelet")
    assert torch.equal(setup.problem.y, setup.truth)
