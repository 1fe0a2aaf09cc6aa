import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import tifffile
import torch

import pnpkit
from pnpkit.core.tensors import middle_point
from pnpkit.plugins.operators.volumes import OpenVolumeBlur
from tests.helpers import dense, distance, problem_of
from tests.stacks import error, widefield

RANDOM = np.random.default_rng(0)
STACK = RANDOM.random((6, 7, 9))


def operator_of(operator, data=None):
    return problem_of(data or {"images": STACK}, operator, "identity").operator


def require_adjoint_and_bound(operator, like):
    matrix = dense(operator.A, like)
    assert distance(dense(operator.A_adjoint, operator.A(like)), matrix.T) < 1e-12
    return float(torch.linalg.matrix_norm(matrix, 2)) ** 2


@pytest.mark.parametrize("size", [(3, 3, 3), (4, 2, 5), (9, 3, 2)])
@pytest.mark.parametrize(
    ("padding", "mode"),
    [("reflect", "mirror"), ("circular", "wrap"), ("replicate", "nearest"), ("constant", "constant")],
)
def test_a_blur_in_depth_is_scipys(size, padding, mode):
    kernel, x = np.random.default_rng(1).random(size), torch.from_numpy(STACK)[None, None]
    operator = operator_of({"type": "blur", "kernel": kernel, "padding": padding})
    assert distance(operator.A(x)[0, 0], torch.from_numpy(scipy.ndimage.convolve(STACK, kernel, mode=mode))) < 1e-12
    largest = require_adjoint_and_bound(operator, x)
    assert largest * (1 - 1e-9) <= operator.structure().largest <= 1.05 * largest


@pytest.mark.parametrize("size", [(3, 4, 5), (21, 2, 3), (2, 20, 1)])
def test_beyond_the_margin_of_a_real_stack_lies_its_mean(size):
    psf = np.random.default_rng(1).random(size)
    operator = OpenVolumeBlur(torch.from_numpy(psf), (3, 2, 4))
    x = torch.rand(1, 1, *operator.size, dtype=torch.float64)
    mean = (x.sum() - operator.image(x).sum()) / (x.numel() - 24)
    blurred = scipy.ndimage.convolve(x[0, 0].numpy(), psf, mode="constant", cval=float(mean))
    assert distance(operator.A(x), operator.image(torch.from_numpy(blurred)[None, None])) < 1e-12
    largest = require_adjoint_and_bound(operator, x)
    assert largest * (1 - 1e-9) <= operator.structure().largest <= 1.05 * largest


def test_the_other_parts_of_a_chain_act_on_each_slice():
    blur, x = {"type": "blur", "sigma": [0.6, 0.6, 0.6]}, torch.from_numpy(STACK)[None, None]
    chain = operator_of({"type": "chain", "operators": [blur, "downsample"]})
    slices = operator_of(blur).A(x)[0].transpose(0, 1)
    assert distance(chain.A(x)[0].transpose(0, 1), operator_of("downsample").A(slices)) < 1e-12
    require_adjoint_and_bound(chain, x)


def test_a_blur_of_two_dimensions_still_takes_each_slice_alone():
    assert problem_of({"images": STACK}, "blur", "identity").y.shape == (6, 1, 7, 9)


def as_used(kernel, stack=None, **options):
    """The response to a point of a blur that is given real measurements, and what was inferred."""
    stack = np.ones((21, 21, 21), np.float32) if stack is None else stack
    parts = {"data": {"measurements": stack}, "prior": "identity", "solver": {"max_iter": 0}}
    operator = {"type": "blur", "kernel": kernel, "padding": "constant", **options}
    setup, (item,) = pnpkit.build(operator=operator, **parts), pnpkit.solve(operator=operator, **parts)
    return setup.problem.operator.A(middle_point(setup.start["x"]))[0, 0].cpu().numpy(), " ".join(item.inferred)


@pytest.mark.parametrize("is_subtracted", [False, True])
@pytest.mark.parametrize("kind", ["widefield", "confocal"])
def test_a_psf_as_it_is_recorded_gives_the_true_one(kind, is_subtracted):
    psf = widefield((21, 21, 21))
    if kind == "confocal":
        psf = scipy.ndimage.gaussian_filter(scipy.signal.unit_impulse((21, 21, 21), "mid"), (2, 1, 1))
    bead = np.random.default_rng(0).poisson(100 + np.pad(20_000 * psf / psf.max(), [(9, 2), (1, 6), (5, 6)]))
    used, inferred = as_used(bead - 100.0 * is_subtracted)
    assert error(used, psf) < 0.06 and used.min() > -1e-7
    assert "background" in inferred and "(3, -3, -1) voxels off" in inferred


def test_a_clean_psf_is_only_scaled_and_may_be_laid_out_for_an_fft():
    psf = widefield((21, 21, 21))
    for given in (1e6 * psf, np.fft.ifftshift(psf)):
        assert error(as_used(given)[0], psf) < 1e-5
    shifted = np.roll(psf, 2, 0)
    assert error(as_used(shifted, origin="centre")[0], shifted) < 1e-5


def gaussian_file(file, voxel, side):
    axes = np.meshgrid(*(size * (np.arange(side) - side // 2) for size in voxel), indexing="ij")
    values = np.exp(-sum((axis / width) ** 2 for axis, width in zip(axes, (0.7, 0.25, 0.25), strict=True)) / 2)
    metadata = {"axes": "ZYX", "spacing": 1000 * voxel[0], "unit": "nm"}
    resolution = (0.001 / voxel[2], 0.001 / voxel[1])
    tifffile.imwrite(file, values.astype(np.float32), imagej=True, resolution=resolution, metadata=metadata)
    return values / values.sum()


def test_a_psf_with_other_voxels_is_resampled_or_refused(tmp_path):
    stack, psf = tmp_path / "stack.tif", tmp_path / "psf.tif"
    expected = gaussian_file(stack, (0.3, 0.1, 0.1), 21)
    gaussian_file(psf, (0.2, 0.05, 0.125), 40)
    used, inferred = as_used(psf, stack)
    assert error(used, expected) < 0.03 and "resampled" in inferred
    gaussian_file(psf, (1.0, 0.1, 0.1), 21)
    with pytest.raises(pnpkit.InputError, match=r"1 x 0\.1 x 0\.1 µm, too unlike"):
        as_used(psf, stack)


def test_a_psf_follows_the_axes_of_the_data():
    kernel = np.random.default_rng(1).random((3, 4, 5))
    last = {"images": np.moveaxis(STACK, 0, 2), "axes": "yxz"}
    ours = problem_of(last, {"type": "blur", "kernel": np.moveaxis(kernel, 0, 2)}, "identity").y
    assert distance(ours, problem_of({"images": STACK}, {"type": "blur", "kernel": kernel}, "identity").y) < 1e-12


@pytest.mark.parametrize(
    ("data", "operator", "message"),
    [
        (STACK[0], {"sigma": [1, 1, 1]}, "only one slice; give a stack"),
        (STACK[:3], {"sigma": [1, 1, 1]}, "data.axes: zyx"),
        (STACK, {"sigma": [1, 1]}, r"three as \[z, y, x\]"),
        (STACK, {"kernel": np.ones((2, 3, 3, 3))}, "more than one stack"),
        (STACK, {"kernel": 200 - 1e3 * widefield()}, "dark on a bright ground"),
    ],
)
def test_what_is_no_stack_or_no_psf_is_refused(data, operator, message):
    with pytest.raises(pnpkit.InputError, match=message):
        operator_of({"type": "blur", **operator}, {"images": data})
