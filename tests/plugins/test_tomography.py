"""The projector against scikit-image's, and reconstructions against FBP and SART."""

import numpy as np
import pytest
import torch
from skimage.transform import iradon, iradon_sart, radon

import pnpkit
from pnpkit.core.operator_tools import data_prox
from tests.helpers import dense, distance, picture, problem_of
from tests.scans import error, estimated_noise, phantom


def operator_of(x, **options):
    return problem_of(x, {"type": "tomography", **options}).operator


@pytest.mark.parametrize(("size", "circle"), [((33, 33), True), ((32, 32), True), ((32, 32), False), ((25, 38), False)])
def test_the_views_are_scikit_images(size, circle):
    x = torch.tensor(phantom(size[0]))[None] if circle else picture(*size, dtype=torch.float64)
    angles = np.array([0, 200, 17.5, 45, 90, 135, -60, 17.5, 180, 301])
    expected = torch.tensor(radon(x[0].numpy(), angles, circle=circle).T)
    views = operator_of(x, angles=angles, bins=size[0] if circle else None).A(x[None])[0, 0]
    assert distance(views, expected) < 5e-3 and distance(views[0], expected[0]) < 1e-12


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((12, 12), {"angles": 9}),
        ((7, 16), {"angles": [0, 44, 46, 91, 250], "bins": 9, "centre": 2.3}),
        ((9, 9), {"angles": [45], "bins": 40}),
        ((11, 12), {"angles": [0, 1, 30, 45, 100], "footprint": "narrow"}),
        ((1, 5), {"angles": 3}),
    ],
)
def test_the_adjoint_is_the_transpose_and_the_norm_is_bounded(size, options):
    x = picture(*size, dtype=torch.float64)
    operator = operator_of(x, **options)
    matrix = dense(operator.A, x[None])
    assert distance(dense(operator.A_adjoint, operator.A(x[None])), matrix.T) < 1e-13
    excess = operator.structure().largest / float(torch.linalg.matrix_norm(matrix, 2)) ** 2
    assert 1 <= excess < (1.3 if size == (12, 12) else 4)


@pytest.mark.parametrize("angles", [np.arange(0, 180, 3.0), np.r_[0:90:1.5, 270:360:3.0, 30, 30]], ids=["even", "not"])
def test_the_start_is_filtered_back_projection(angles):
    x = phantom(40)
    data = {"measurements": radon(x, angles).T, "scale": 1}
    operator = {"type": "tomography", "angles": angles, "footprint": "bilinear"}
    start = pnpkit.build(data=data, operator=operator, prior="tv").start["x"]
    assert error(start, iradon(radon(x, np.arange(0, 180, 3.0)))) < 0.04


def test_the_preconditioned_prox_is_the_plain_one_in_fewer_steps():
    problem, calls = problem_of(picture(48, dtype=torch.float64), "tomography"), []
    operator, gram = problem.operator, problem.operator.gram
    operator.gram = lambda x: calls.append(None) or gram(x)
    z, step = torch.rand_like(operator.A_adjoint(problem.y)), 1 / problem.fidelity.curvature("x")
    eased, count = problem.prox(z, step), len(calls)
    assert distance(eased, data_prox(operator, z, problem.y, step)) < 1e-12 and count < 0.8 * (len(calls) - count)


@pytest.mark.parametrize(
    ("prior", "views", "share"), [("learned", 12, 0.7), ("energy", 12, 0.7), ("certified", 30, 1.3)]
)
def test_each_bundled_prior_against_sart(prior, views, share):
    x, angles = phantom(48), np.arange(views) * 180 / views
    y = (radon(x, angles) + np.random.default_rng(0).normal(0, 0.1, (48, views))).astype("f4")
    sweeps = [None]
    for _ in range(6):
        sweeps.append(iradon_sart(y, angles, image=None if sweeps[-1] is None else sweeps[-1].copy(), clip=(0, 9)))
    (item,) = pnpkit.solve(data={"measurements": y}, operator={"type": "tomography", "angles": views}, prior=prior)
    assert error(item.image, x) < share * min(error(sweep, x) for sweep in sweeps[1:])
    assert item.stop == ("completed" if prior == "learned" else "converged") and not item.warnings


def binned_scan(views):
    """A detector's bins average an object that has detail finer than they are."""
    fine, angles = phantom(3 * 33), np.arange(views) * 180 / views
    sinogram = radon(fine, angles).T.reshape(views, 33, 3).mean(2) / 3
    return fine.reshape(33, 3, 33, 3).mean((1, 3)).astype("f4"), sinogram.astype("f4")


def test_the_narrow_footprint_is_nearer_to_a_detectors_bins():
    x, sinogram = binned_scan(12)
    narrow, bilinear = (
        error(operator_of(x, angles=12, bins=33, footprint=footprint).A(torch.tensor(x)[None, None])[0], sinogram)
        for footprint in ("narrow", "bilinear")
    )
    assert narrow < 0.9 * bilinear


def test_more_views_of_a_real_object_give_a_better_picture():
    def error_with(views):
        x, sinogram = binned_scan(views)
        sinogram += np.random.default_rng(0).normal(0, 0.02, 33).astype("f4")  # uneven gains
        operator = {"type": "tomography", "angles": np.arange(views) * 180 / views}
        return error(pnpkit.solve(data={"measurements": sinogram}, operator=operator)[0].image, x)

    assert error_with(32) < error_with(8)


def test_the_noise_is_estimated():
    y = radon(phantom(48), np.arange(0, 180, 3.0)) + np.random.default_rng(0).normal(0, 0.3, (48, 60))
    (item,) = pnpkit.solve(
        data={"measurements": y}, operator={"type": "tomography", "angles": 60}, solver={"max_iter": 0}
    )
    assert estimated_noise(item) == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize("operator", ["tomography", "noncartesian_mri"])
def test_the_certified_prior_is_proved_to_converge(operator):
    checks = ["adjoint", "operator_norm", "step_size"]
    report = pnpkit.check(data=picture(16), operator=operator, prior="certified", checks=checks, budget=0.2)
    assert [check.verdict for check in report.checks] == ["passed", "certified", "certified"]
    assert "is proved to converge" in " ".join(str(report).split())


@pytest.mark.parametrize(("side", "circle", "is_taken"), [(33, True, True), (32, True, False), (33, False, True)])
def test_a_sinogram_through_deepinv_is_right_or_refused(side, circle, is_taken):
    x, angles = phantom(side), np.arange(0, 180, 6.0)
    y = radon(x, angles, circle=circle).astype("f4")
    operator = {"type": "deepinv", "name": "Tomography", "args": {"angles": 30, "circle": circle, "normalize": False}}
    parts = {"data": {"measurements": y, "shape": [side, side]}, "operator": operator, "solver": {"max_iter": 20}}
    if is_taken is False:
        with pytest.raises(pnpkit.InputError, match=r"axis is at bin 16\.0.* 15\.5.* operator tomography"):
            pnpkit.solve(**parts)
    else:
        assert error(pnpkit.solve(**parts)[0].image, x) < 0.7 * error(iradon(y, output_size=side, circle=circle), x)
