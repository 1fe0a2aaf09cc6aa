"""Blind problems in which the joint steps have to mend the start."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn.functional import avg_pool2d, conv2d, pad

import pnpkit
from pnpkit.core.tensors import noise_like
from pnpkit.plugins.operators import coils
from pnpkit.plugins.operators.coil_search import has_a_bare_centre
from pnpkit.plugins.operators.fourier import to_kspace
from pnpkit.plugins.operators.kernel_evidence import Evidence
from pnpkit.plugins.operators.kernel_likelihood import BlurredWindow
from pnpkit.plugins.operators.kernel_shapes import oddness, pieces
from pnpkit.plugins.operators.kernel_spectrum import round_blur
from pnpkit.plugins.operators.kernels import elliptical, spread_of
from pnpkit.plugins.operators.parallel import ParallelFourier
from tests.helpers import distance, picture
from tests.plugins.test_blind import BEND


def gaussian(width, side=13):
    return elliptical(width * torch.eye(2), side)


def disc(radius, side=13):
    offsets = (torch.arange(5 * side) - 5 * side // 2) / 5
    light = avg_pool2d((offsets[:, None].hypot(offsets) <= radius).float()[None], 5)[0]
    return light / light.sum()


def scene(side):
    return avg_pool2d(picture(2 * side, top=50, left=150), 2)


@pytest.mark.parametrize("beyond", [2, 0])
def test_the_misfit_is_a_gaussian_likelihood_and_the_quadratic_has_its_slope(beyond):
    y, kernel, side = torch.randn(6, 6, dtype=torch.float64), gaussian(0.8, 3).double(), 6 + beyond
    window, variance = BlurredWindow(y, beyond, 0.5), torch.tensor(0.09, dtype=torch.float64)
    z = noise_like(window.y, 0)
    units = pad(torch.eye(side**2, dtype=torch.float64).view(-1, 1, side, side), (1, 1, 1, 1), mode="circular")

    def dense(k):
        blur = conv2d(units, k.flip(0, 1)[None, None])[:, 0, :6, :6].flatten(1).T
        return blur, 0.25 * torch.eye(36) + variance * blur @ blur.T, y.flatten() - blur @ z.flatten()

    def misfit(k):
        _, covariance, residual = dense(k)
        return float(residual @ torch.linalg.solve(covariance, residual) + torch.logdet(covariance))

    blur, covariance, residual = dense(kernel)
    mean = z.flatten() + variance * blur.T @ torch.linalg.solve(covariance, residual)
    assert distance(window.posterior(kernel, z, variance)[0].flatten(), mean) < 1e-4
    change = 1e-4 * noise_like(kernel, 1)
    slope = 2 * (window.quadratic(kernel, z, variance).gradient * change).sum()
    assert (misfit(kernel + change) - misfit(kernel - change)) / 2 == pytest.approx(float(slope), rel=1e-3)


@pytest.mark.parametrize("width", [1.0, 2.2])
def test_a_gaussian_guess_is_mended_from_either_side(width):
    operator = {"type": "blind_blur", "kernel": gaussian(1.6), "guess": gaussian(width), "size": 13}
    parts = {"data": {"images": scene(96), "noise": 0.01}, "operator": operator}
    (joint,), (held,) = (
        pnpkit.solve(**parts, solver=s) for s in ({"max_iter": 45}, {"max_iter": 25, "hold": ["kernel"]})
    )
    assert (spread_of(joint.blocks["kernel"][0]) - 1.6 * torch.eye(2)).abs().max() < 0.3
    assert joint.psnr > held.psnr + 0.7 and (joint.iterations, len(joint.history)) == (45, 46)


def test_a_disc_is_told_from_a_gaussian_and_both_from_a_shake():
    for kernel, is_disc in ((disc(4), True), (gaussian(2), False)):
        y = conv2d(scene(128)[None], kernel[None, None])[0, 0]
        found, says_disc = round_blur(y - y.mean() + 0.005 * noise_like(y, 0), 13, 0.005)
        assert says_disc == is_disc and oddness(kernel.roll(1, 0)) < 0.1
        assert not is_disc or distance(found, kernel) < 0.1
    assert oddness(BEND / BEND.sum()) > 0.5


@pytest.mark.parametrize("name", ["sharp", "checks", "flat", "black", "noise"])
def test_a_picture_without_blur_is_not_wrecked(name):
    flat = torch.full((1, 64, 64), 0.5)
    noisy = flat + 0.1 * noise_like(flat, 0)
    cells = torch.arange(64) // 8
    checks = ((cells[:, None] + cells) % 2).float()[None]
    y = {
        "sharp": scene(64),
        "checks": checks,
        "flat": flat,
        "black": 0 * flat,
        "noise": noisy,
    }[name]
    (item,) = pnpkit.solve(
        data={"measurements": y}, operator={"type": "blind_blur", "size": 9}, solver={"max_iter": 40}
    )
    if name == "noise":
        assert (item.image - flat).norm() < 1.05 * (y - flat).norm()
    else:
        assert (item.image - y).square().mean().sqrt() < (1e-3 if name in ("flat", "black") else 0.02)


def blurred(x, kernel):
    y = conv2d(x[None], kernel.flip(0, 1)[None, None])[0]
    return y + 0.005 * noise_like(y, 0)


def test_the_edges_bear_out_a_shake_and_not_its_mirror_image():
    """The two have the same power spectrum."""
    y = blurred(scene(128), bend := BEND / BEND.sum())[0]
    evidence, lens = Evidence((y - y.mean()) / y.std(), 11, 0.02), gaussian(1, 11)
    assert abs(evidence.of_phases(lens)) < 1e-3
    assert evidence.favours(bend, lens, False) and not evidence.favours(bend.flip(0, 1), lens, True)


def test_a_kernel_falls_into_its_connected_pieces():
    kernel = torch.zeros(9, 9)
    kernel[1, :4], kernel[2, 5], kernel[7, 7] = 0.15, 0.15, 0.25
    assert pieces(kernel)[[1, 2, 7, 5], [0, 5, 7, 0]].tolist() == pytest.approx([0.75, 0.75, 0.25, 0])


@pytest.mark.parametrize("pattern", ["ridges", "stripes"])
def test_a_pattern_is_not_taken_for_a_shake(pattern):
    axis = torch.arange(108.0) - 50
    along = axis[:, None].hypot(0.8 * axis) if pattern == "ridges" else 0.6 * axis[:, None] + 0.8 * axis
    wobble = conv2d(noise_like(torch.zeros(1, 1, 138, 138), 1), gaussian(6, 31)[None, None])[0]
    x = 0.5 + 0.3 * torch.sin(0.7 * along + 15 * wobble).mul(1.5).tanh() + 0.02 * noise_like(wobble, 2)
    y, x = blurred(x, gaussian(1.4)), x[:, 6:-6, 6:-6]
    (item,) = pnpkit.solve(data={"measurements": y}, operator="blind_blur", solver={"max_iter": 30})
    assert oddness(item.blocks["kernel"][0]) < 0.1
    assert distance(item.image, x) < (0.9 if pattern == "ridges" else 1.01) * distance(y, x)
    assert any("regular pattern" in warning for warning in item.warnings) == (pattern == "stripes")


def test_a_straight_shake_is_found_in_a_small_picture():
    line = conv2d(torch.eye(9)[None, None], gaussian(0.4, 3)[None, None], padding=2)[0, 0] / 9
    data = {"measurements": blurred(scene(128), line)}
    (item,) = pnpkit.solve(data=data, operator={"type": "blind_blur", "size": 15}, solver={"max_iter": 25})
    found = item.blocks["kernel"][0]
    assert conv2d(found[None, None], line[None, None]).max() > 0.9 * found.norm() * line.norm()


def test_the_faint_tail_of_a_shake_is_kept():
    path = torch.zeros(15, 15)
    path[2, 2:13], path[2:13, 12], path[2, 2] = 1, 1, 14
    path = conv2d(path[None, None], gaussian(0.5, 3)[None, None], padding=1)[0, 0] / path.sum()
    data = {"measurements": blurred(scene(160), path)}
    (item,) = pnpkit.solve(data=data, operator={"type": "blind_blur", "size": 23}, solver={"max_iter": 30})
    found, true = (avg_pool2d(k[None, None], 3, 1, 1) for k in (item.blocks["kernel"][0], path))
    assert conv2d(found, true, padding=7).max() > 0.9 * found.norm() * true.norm()


@pytest.mark.parametrize("padding", ["reflect", "circular"])
def test_a_narrow_gaussian_is_found_without_a_guess(padding):
    operator = {"type": "blind_blur", "kernel": gaussian(0.8), "padding": padding, "size": 9}
    (item,) = pnpkit.solve(data={"images": scene(128), "noise": 0.01}, operator=operator)
    assert (spread_of(item.blocks["kernel"][0]) - 0.8 * torch.eye(2)).abs().max() < 0.15


def test_under_a_held_kernel_the_run_is_that_of_blur():
    data, kernel = {"measurements": blurred(scene(48), gaussian(1, 5)), "noise": 0.02}, gaussian(1, 5)
    (held,) = pnpkit.solve(data=data, operator={"type": "blind_blur", "guess": kernel}, solver={"hold": ["kernel"]})
    (known,) = pnpkit.solve(data=data, operator={"type": "blur", "kernel": kernel})
    assert distance(held.image, known.image) < 1e-3 and held.iterations == known.iterations


def first_kernel(guess, **options):
    operator = {"type": "blind_blur", "guess": guess, **options}
    return pnpkit.build(data=picture(40), operator=operator, prior={"x": "tv", "kernel": "identity"}).start["kernel"][
        0, 0
    ]


def test_a_guess_is_taken_as_people_have_it(tmp_path):
    kernel = elliptical(torch.tensor([[1.5, 0.4], [0.4, 1.0]]), 13)
    aside = pad(kernel, (2, 17, 20, 1))
    grey = (20 + 220 * aside / aside.max()).round().byte().numpy()
    Image.fromarray(np.dstack([grey] * 3)).save(tmp_path / "psf.png")
    for guess in (kernel, 3e4 * aside, torch.fft.ifftshift(pad(kernel, (10, 9, 10, 9))), tmp_path / "psf.png"):
        assert distance(first_kernel(guess, size=13), kernel) < 0.02
    assert distance(first_kernel(torch.ones(2, 2), size=3), torch.outer(*[torch.tensor([1.0, 2, 1]) / 4] * 2)) < 1e-6
    assert distance(first_kernel(BEND, size=11), BEND / BEND.sum()) < 1e-3  # a shake stays where it was put
    assert len(first_kernel(gaussian(3, 25))) >= 21


@pytest.mark.parametrize(
    ("guess", "message"),
    [(torch.zeros(5, 5), "no light"), (torch.rand(4, 5, 6), "two dimensions"), (gaussian(3, 25), "raise size")],
)
def test_a_guess_that_is_no_kernel_is_explained(guess, message):
    with pytest.raises(pnpkit.InputError, match=message):
        first_kernel(guess, size=5)


def head(lines, factor=3):
    """Its magnitude, its maps, and its k-space with so many central lines."""
    axis, offsets = torch.linspace(-1, 1, 48), torch.arange(48) - 24
    x, maps = (0.2 + scene(48)) * (axis[:, None].hypot(axis) < 0.9), coils.simulated(6, (48, 48)).to(torch.complex64)
    mask = (offsets % factor == 0) | ((offsets >= -lines // 2) & (offsets < lines // 2))
    return x, maps, to_kspace(maps * x * torch.exp(1j * axis), centred=True) * mask


@pytest.mark.parametrize(("lines", "most"), [(2, 0.06), (0, 0.15)])
def test_a_bare_centre_is_enough_and_brings_a_warning(lines, most):
    x, _, y = head(lines)
    (item,) = pnpkit.solve(data={"measurements": y}, operator="blind_mri")
    assert distance(item.image.abs(), x) < most
    assert any("aliases" in warning for warning in item.warnings)


@pytest.mark.parametrize(
    ("factor", "lines", "is_bare"), [(4, 2, 1), (4, 4, 1), (4, 6, 0), (8, 6, 1), (8, 12, 0), (1, 0, 0)]
)
def test_the_centre_must_be_wider_than_the_step_between_lines(factor, lines, is_bare):
    offsets = torch.arange(61) - 30
    mask = ((offsets % factor == 0) | ((offsets >= -lines // 2) & (offsets < lines // 2))).expand(40, -1)
    assert has_a_bare_centre(mask, True) == has_a_bare_centre(torch.fft.ifftshift(mask.T), False) == is_bare


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("shape", [(9, 1), (1, 6), (9, 6), (1, 1)])
def test_the_quick_gram_is_the_adjoint_of_the_forward_map(shape, centred):
    mask = (noise_like(torch.zeros(1, *shape), 3)[0] > -0.3).expand(9, 6).double()
    operator = ParallelFourier(coils.simulated(3, (9, 6)), mask, centred, None)
    x = torch.randn(2, 1, 9, 6, dtype=torch.complex128)
    assert torch.allclose(operator.gram(x), operator.A_adjoint(operator.A(x)))


def test_old_maps_of_another_size_and_layout_are_mended():
    x, maps, y = head(6)
    old = 50 * maps.roll(4, 1)[:, 4::2, ::2] * torch.exp(6j * torch.rand(22, 24))
    old[:, :2] = 0
    parts = {"data": {"measurements": y}, "operator": {"type": "blind_mri", "guess": old.permute(1, 2, 0)}}
    joint, held = (distance(pnpkit.solve(**parts, solver=s)[0].image.abs(), x) for s in ({}, {"hold": ["coils"]}))
    assert joint < min(0.05, held / 2)


def test_what_was_stored_with_the_pull_or_the_gauge(tmp_path: Path):
    prior = {"kernel": {"type": "pnpkit:learned_kernel", "pull": 0.2, "weights": "kernel", "sigma": "auto"}}
    assert "pull" not in pnpkit.load(data=picture(), operator="blind_blur", prior=prior).resolved()["prior"]["kernel"]
    prior = {"coils": {"type": "pnpkit:learned_coils", "frequencies": 8, "weights": "coils", "sigma": "auto"}}
    assert pnpkit.load(data=picture(), operator="blind_mri", prior=prior).priors["coils"].cosines == 20
    card = '{"version": 1, "network": {"type": "blur_gauge", "width": 16}}'
    save_file({"read": torch.zeros(1)}, file := tmp_path / "mine.safetensors", {"pnpkit": card})
    with pytest.raises(pnpkit.InputError, match="the blur gauge is gone"):
        pnpkit.solve(data=picture(), operator="blur", prior={"type": "learned", "weights": file})
