"""K-space, kernels and masks in forms that a wrong picture would explain just as well as the right one."""

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import skimage.transform

import pnpkit
from pnpkit.plugins.operators import coils
from tests.helpers import picture

PHOTO = picture(32)[0].numpy()
HEAD = skimage.transform.resize(skimage.data.shepp_logan_phantom(), (33, 40), anti_aliasing=True)
SPOT = scipy.ndimage.gaussian_filter(np.pad([[1.0]], 7), 1.2)


def kspace_of(x):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x, (-2, -1)), norm="ortho"), (-2, -1))


def solved(y, operator, **data):
    spec = {"operator": operator, "prior": "identity", "solver": {"max_iter": 1}}
    (item,) = pnpkit.solve(data={"measurements": y, **data}, **spec)
    return item


def spot_of(kernel, **options):
    """What the blur does to a point."""
    operator = {"type": "blur", "kernel": kernel, "padding": "constant", **options}
    problem = pnpkit.build(data={"measurements": PHOTO}, operator=operator, prior="identity").problem
    point = problem.y.new_zeros(problem.y.shape)
    point[..., 16, 16] = 1
    return problem.operator.A(point)[0, 0, 9:24, 9:24].numpy()


@pytest.mark.parametrize(("operator", "axis"), [("mri", -1), ("mri", 0), ("parallel_mri", -1)])
def test_kspace_may_hold_its_two_parts_along_an_axis(operator, axis):
    y = kspace_of(HEAD if operator == "mri" else HEAD * coils.simulated(4, HEAD.shape).numpy())
    item = solved(np.stack([y.real, y.imag], axis), operator)
    assert abs(item.image[0].abs().numpy() - HEAD).max() < 0.01 and "imaginary part" in item.inferred[0]


def test_a_picture_is_not_taken_for_kspace():
    for y in (PHOTO, abs(kspace_of(PHOTO))):
        with pytest.raises(pnpkit.InputError, match="a magnitude or a picture"):
            solved(y, "mri", complex=True)
    assert "looks like an image" in solved(PHOTO * np.exp(1j * PHOTO), "mri", complex=True).warnings[0]


@pytest.mark.parametrize("x", [PHOTO, HEAD], ids=["a seam", "empty space"])
def test_an_origin_in_the_other_place_is_noticed(x):
    assert not solved(kspace_of(x), "mri").warnings
    habit = np.fft.fftshift(np.fft.fft2(x, norm="ortho"))
    assert "shifted by half" in solved(habit, "mri", complex=True).warnings[0]
    mended = solved(np.fft.ifftshift(habit), {"type": "mri", "dc": "corner"})
    assert not mended.warnings and abs(mended.image[0].numpy() - x).max() < 1e-4


def test_samples_that_a_mask_marks_but_the_kspace_lacks_are_not_measured():
    y = kspace_of(PHOTO) * (np.arange(32) > 9)  # partial Fourier, from which a real image follows
    item = solved(y, {"type": "mri", "mask": np.ones((32, 32))})
    assert np.allclose(item.image, solved(y, "mri").image) and any("only those" in line for line in item.inferred)


def test_a_kernel_that_peaks_at_one_must_say_whether_that_is_its_gain():
    with pytest.raises(pnpkit.InputError, match=r"sums to 9\.05.*normalise"):
        spot_of(SPOT / SPOT.max())
    assert np.allclose(spot_of(SPOT / SPOT.max(), normalise=True), SPOT, atol=1e-6)


def test_a_measured_kernel_loses_the_offset_of_its_camera_but_not_its_tails():
    assert np.allclose(spot_of(2e4 * SPOT + 100), SPOT, atol=1e-6)
    moffat = (1 + np.hypot(*np.mgrid[-7:8, -7:8]) ** 2) ** -1.2
    assert np.allclose(spot_of(2e4 * moffat), moffat / moffat.sum(), atol=1e-6)
    with pytest.raises(pnpkit.InputError, match="dark on a bright ground"):
        spot_of(255 * (1 - SPOT / SPOT.max()))


def test_a_kernel_that_was_padded_on_two_sides_does_not_shift_the_picture_unasked():
    padded = np.pad(SPOT, (0, 14))
    with pytest.raises(pnpkit.InputError, match="lies 7 pixels from its entry"):
        spot_of(padded)
    assert spot_of(padded, origin="centre").argmax() == 0


def test_an_array_that_marks_the_damage_is_not_taken_for_what_is_measured():
    rows, noise = np.zeros((32, 32), bool), np.random.default_rng(0).normal(0, 0.05, (32, 32))
    rows[10:14] = True
    with pytest.raises(pnpkit.InputError, match="marks: missing"):
        solved(np.where(rows, 0.9 + noise, PHOTO), {"type": "inpainting", "mask": rows})
    kept = solved(rows * PHOTO + noise, {"type": "inpainting", "mask": rows}).image[0].numpy()
    assert np.allclose(kept[rows], (PHOTO + noise)[rows], atol=1e-5)


def test_spokes_of_unequal_strength_are_no_grid():
    spokes = np.fft.fftshift(
        np.fft.fft(skimage.transform.radon(PHOTO, np.arange(0, 180, 8.0), circle=False), 128, 0), 0
    )
    with pytest.raises(pnpkit.InputError, match="spokes"):
        solved(spokes * np.geomspace(1, 0.4, spokes.shape[1]), "mri", complex=True)
