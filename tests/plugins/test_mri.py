import numpy as np
import pytest
import torch

import pnpkit
from pnpkit.plugins.operators import coils
from pnpkit.plugins.operators.fourier import Sampling, to_kspace
from tests.helpers import distance, picture, problem_of

TRUTH, MAPS = torch.nn.functional.pad(picture(40, 32), [4] * 4), coils.simulated(6, (48, 40)).to(torch.complex64)
MASK = (torch.arange(40) % 2 == 0) | ((torch.arange(40) - 20).abs() < 7)
KSPACE = MASK * to_kspace(MAPS * TRUTH, centred=True)
WEAK = {"type": "wavelet", "threshold": 1e-3}


def solve(kspace, data=None, **operator):
    data = {"measurements": kspace.numpy(), **(data or {})}
    return pnpkit.solve(data=data, operator={"type": "parallel_mri", **operator}, prior=WEAK)[0].image


def test_maps_and_mask_come_from_the_data():
    assert distance(solve(KSPACE).abs(), TRUTH) < 0.05
    assert distance(solve(KSPACE, maps=MAPS), TRUTH) < 0.02


def test_corner_and_coil_last_layouts_give_the_same_picture():
    expected = solve(KSPACE).abs()
    corner = torch.fft.ifftshift(MASK) * to_kspace(MAPS * TRUTH, centred=False)
    assert distance(solve(corner, dc="corner").abs(), expected) < 1e-3
    assert distance(solve(KSPACE.permute(1, 2, 0)).abs(), expected) < 1e-6
    with pytest.raises(pnpkit.InputError, match="Set dc: corner"):
        solve(corner)


@pytest.mark.parametrize("scale", [1e-9, 1872.0])
def test_results_do_not_depend_on_the_scale_and_keep_the_users_units(scale):
    assert distance(solve(scale * KSPACE) / scale, solve(KSPACE)) < 1e-4


def test_a_volume_is_solved_slice_by_slice(tmp_path):
    np.save(tmp_path / "k.npy", torch.stack([KSPACE, KSPACE / 2, 0 * KSPACE]))
    (item,) = pnpkit.solve(data={"measurements": tmp_path / "k.npy"}, operator="parallel_mri", prior=WEAK)
    assert item.image.shape == (1, 3, 48, 40)
    assert distance(item.image[:, 0], solve(KSPACE)) < 1e-4
    assert distance(item.image[:, 1].abs(), TRUTH / 2) < 0.05
    assert not item.image[:, 2].any()


def test_whitening_helps_where_one_coil_is_noisy():
    mixing = torch.diag(torch.tensor([0.3, *[0.005] * 5])).to(torch.complex64)
    scan = mixing @ torch.randn(6, 4000, dtype=torch.complex64)
    white = coils.whitening(scan, 6) @ scan.to(torch.complex128)
    assert distance(torch.cov(white) / torch.cov(white)[0, 0], torch.eye(6)) < 1e-10
    noisy = KSPACE + MASK * torch.einsum("dc,chw->dhw", mixing, torch.randn_like(KSPACE))
    plain, whitened = (distance(solve(noisy, maps=MAPS, **extra), TRUTH) for extra in ({}, {"noise": scan}))
    assert whitened < plain / 3


def test_too_little_calibration_is_refused():
    with pytest.raises(pnpkit.InputError, match="give maps"):
        solve(KSPACE * (torch.arange(40) % 2 == 0))


def test_single_coil_kspace_with_phase_needs_a_complex_image():
    image = TRUTH * torch.exp(1j * torch.linspace(0, 3, 40))
    data = {"measurements": to_kspace(image, centred=True).numpy()}
    with pytest.raises(pnpkit.InputError, match=r"set data\.complex: true"):
        pnpkit.solve(data=data, operator="mri", prior=WEAK)
    assert distance(pnpkit.solve(data={**data, "complex": True}, operator="mri", prior=WEAK)[0].image, image) < 0.01


@pytest.mark.parametrize("operator", ["mri", "blur", "inpainting", {"type": "block_cs", "block": 4}])
def test_complex_images_go_through_real_operators(operator):
    image = picture() * torch.exp(1j * torch.linspace(0, 1, 16))
    real, imaginary = (problem_of(part, operator).y for part in (image.real, image.imag))
    assert distance(problem_of(image, operator).y, real + 1j * imaginary) < 1e-6
    assert pnpkit.check(data=image, operator=operator, prior="wavelet", budget=0.2).ok


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("size", [(8, 10), (7, 9), (1, 6)], ids=str)
@pytest.mark.parametrize("kept", [np.s_[:, 1::3], np.s_[::3, :-1], np.s_[:, 1:]], ids=["columns", "rows", "most"])
def test_skipping_empty_lines_changes_nothing(centred, size, kept):
    mask = np.zeros(size)
    mask[kept] = 1
    x, y = torch.randn(2, 2, 3, *size, dtype=torch.complex128)
    shift, unshift = (np.fft.fftshift, np.fft.ifftshift) if centred else (lambda a, _: a,) * 2
    sampling = Sampling(torch.tensor(mask), centred)
    forward = mask * shift(np.fft.fft2(unshift(x.numpy(), (2, 3)), norm="ortho"), (2, 3))
    backward = shift(np.fft.ifft2(unshift(mask * y.numpy(), (2, 3)), norm="ortho"), (2, 3))
    assert np.allclose(sampling.forward(x).numpy(), forward) and np.allclose(sampling.adjoint(y).numpy(), backward)
