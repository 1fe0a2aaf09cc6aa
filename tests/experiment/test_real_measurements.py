"""Real measurements get their own operator, and a result says whether it explains them."""

import numpy as np
import pytest
import torch

import pnpkit
from pnpkit.plugins.operators import coils
from pnpkit.plugins.operators.fourier import to_kspace
from tests.helpers import distance, picture, problem_of

X = picture(32)
WEAK = {"type": "wavelet", "threshold": 1e-3}


@pytest.mark.parametrize(
    ("operator", "shape"),
    [
        ({"type": "inpainting", "ratio": 0.5}, None),
        ({"type": "block_cs", "ratio": 0.5, "block": 8}, [32, 32]),
        ({"type": "deepinv", "name": "Inpainting", "args": {"mask": 0.5}}, [32, 32]),
        ({"type": "chain", "operators": [{"type": "inpainting", "ratio": 0.5}, "downsample"]}, None),
    ],
    ids=str,
)
def test_a_random_operator_needs_the_seed_that_drew_it(operator, shape):
    data = {"measurements": problem_of(X, operator, seed=3).y[0].cpu(), "shape": shape, "scale": 1}
    with pytest.raises(pnpkit.InputError, match=r"operator: .* at random.* state the seed"):
        pnpkit.build(data=data, operator=operator, prior="tv")
    assert distance(problem_of(data, operator, seed=3).operator.A(X[None]), data["measurements"][None]) < 1e-6


def test_nothing_stands_in_for_a_kernel_or_for_units():
    with pytest.raises(pnpkit.InputError, match=r"add kernel or sigma, or use blind_blur"):
        problem_of({"measurements": X}, "blur")
    with pytest.raises(pnpkit.InputError, match="add normalize"):
        problem_of({"measurements": X, "shape": [32, 32]}, {"type": "deepinv", "name": "Tomography"})


def test_a_drawn_mask_keeps_to_the_samples_that_the_kspace_holds():
    kspace = to_kspace(X, centred=True) * ((torch.arange(32) % 2 == 0) | ((torch.arange(32) - 16).abs() < 5))
    (item,) = pnpkit.solve(data={"measurements": kspace}, operator={"type": "mri", "ratio": 0.8}, prior=WEAK)
    assert distance(item.image, X) < 0.15 and any("only those" in sentence for sentence in item.inferred)


def test_spokes_are_not_taken_for_a_grid():
    angles, radii = torch.linspace(0, 3.1, 24), torch.arange(-32, 32)[:, None] / 64
    places = torch.arange(32.0) - 16
    down, across = (torch.exp(-2j * torch.pi * (radii * f(angles))[..., None] * places) for f in (torch.sin, torch.cos))
    spokes = torch.einsum("rah,hw,raw->ra", down, X[0] + 0j, across)
    with pytest.raises(pnpkit.InputError, match="seem to be spokes"):
        problem_of({"measurements": spokes, "complex": True}, "mri")


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_slight_phase_is_told_from_noise(noise):
    def solved(image, **data):
        y = to_kspace(image, centred=True) + noise * torch.randn(1, 32, 32, dtype=torch.complex64)
        return pnpkit.solve(data={"measurements": y, **data}, operator="mri", prior="identity")[0].image

    turned = X * torch.exp(0.15j * torch.linspace(-1, 1, 32))
    assert not solved(X).is_complex() and distance(solved(turned, complex=True), turned) < 1e-5 + 3 * noise
    with pytest.raises(pnpkit.InputError, match=r"set data\.complex: true"):
        solved(turned)


@pytest.mark.parametrize("stated", [{"noise": 0.01}, {}], ids=["stated", "estimated"])
def test_wrong_maps_do_not_explain_the_data(stated):
    maps = coils.simulated(4, (32, 32)).to(torch.complex64)
    y = to_kspace(maps * X, centred=True) + 0.01 * 2**0.5 * torch.randn(4, 32, 32, dtype=torch.complex64)
    right, wrong = (
        pnpkit.solve(data={"measurements": y, **stated}, operator={"type": "parallel_mri", "maps": m}, prior=WEAK)[0]
        for m in (maps, maps.flip(1))
    )
    assert right.misfit == pytest.approx(0.75**0.5, rel=0.15) and not right.warnings
    assert wrong.misfit > 2 and "does not explain" in wrong.warnings[0]


def test_the_misfit_is_the_rms_over_the_noise():
    spec = pnpkit.load(data={"images": X, "noise": 0.02}, operator="inpainting", prior={"type": "tv", "weight": 0.3})
    (item,), problem = pnpkit.solve(spec), pnpkit.build(spec).problem
    residual = (problem.operator.A(item.image[None]) - problem.y)[problem.y != 0]
    assert item.misfit == pytest.approx(float(residual.square().mean().sqrt()) / 0.02, rel=1e-4) and item.warnings


def test_a_volume_names_the_slice_that_it_does_not_explain():
    volume = torch.stack([X[0] * 0 + 0.5] * 4 + [X[0]])
    (item,) = pnpkit.solve(data=volume, operator="mri", prior={"type": "subspace", "frequencies": 1})
    assert len(item.warnings) == 1 and item.warnings[0].startswith("Slice 4: The result does not explain")


@pytest.mark.parametrize("prior", ["tv", "learned"])
def test_neither_the_picture_nor_its_score_depends_on_units(prior):
    peaked, parts = X / X.max(), {"operator": "mri", "prior": prior, "solver": {"max_iter": 15}}
    (plain,) = pnpkit.solve(data={"images": peaked, "noise": 0}, **parts)
    for unit in (1e-6, 0.02, 255, 3e7):
        (item,) = pnpkit.solve(data=unit * peaked, **parts)
        assert distance(item.image / unit, plain.image) < 1e-3 and item.psnr == pytest.approx(plain.psnr, abs=0.02)
        assert item.scale == pytest.approx(unit) and any("data.scale" in sentence for sentence in item.inferred)


def test_a_strength_that_only_fits_the_datas_own_units_is_taken_in_them():
    own, unit = (
        pnpkit.solve(data=top * X, operator="mri", prior={"type": "tv", "weight": 0.02 * top})[0] for top in (255, 1)
    )
    assert distance(own.image / 255, unit.image) < 1e-3 and "own units" in own.inferred[0]


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 15])
def test_one_more_grey_level_changes_nothing_in_a_16_bit_file(bits):
    scores = []
    for peak in (2**bits - 1, 2**bits + 1):
        pixels = (X[0].numpy() * (peak / float(X.max()))).round().astype(np.uint16)
        scores.append(pnpkit.solve(data=pixels, operator="inpainting", prior="wavelet")[0].psnr)
    assert scores[0] == pytest.approx(scores[1], abs=0.1)
