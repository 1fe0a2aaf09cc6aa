import json

import numpy as np
import pytest
import scipy.optimize
import tifffile
import torch

import pnpkit
from pnpkit.core.positivity import bounded_step
from pnpkit.experiment.phantom import beads_and_filaments
from pnpkit.sweep.grid import Grid
from tests.helpers import ROOT, chain, dense, distance, picture, prior_of, problem_of
from tests.stacks import best_richardson_lucy, error, recorded, widefield

BLUR = {"type": "blur", "sigma": [1, 0.6, 0.6]}
SPECIMEN = beads_and_filaments((16, 24, 24), seed=1)
SMALL = SPECIMEN[5:11, 8:16, 7:16]
QUICK = {"operator": BLUR, "solver": {"max_iter": 3}}


def faint_network():
    network = chain(1, 2, 1)
    network[0].weight.data *= 0.1
    return network


def test_the_defaults_beat_richardson_lucy_at_its_best():
    counts, truth = recorded(SPECIMEN, psf := widefield((9, 9, 9)))
    (item,) = pnpkit.solve(data={"measurements": counts}, operator={"type": "blur", "kernel": psf})
    assert error(item.image.cpu() - 10, truth) < 0.75 * best_richardson_lucy(counts, psf, 10, truth)
    assert item.image.min() >= 0 and not item.warnings


def test_a_prior_for_pictures_is_its_mean_over_the_planes():
    x = torch.rand(2, 1, *SMALL.shape, dtype=torch.float64)
    flat, prior = prior_of("wavelet"), {"type": "wavelet", "threshold": 0.02}
    means = [torch.stack([flat(plane) for plane in x.unbind(axis)], axis) / 3 for axis in (2, 3, 4)]
    assert distance(problem_of(SMALL.astype(float), BLUR, prior).prior(x), sum(means)) < 1e-12


def test_the_energy_of_a_volume_has_the_prior_as_its_step(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 4, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", SMALL, imagej=True, metadata=metadata)
    prior = problem_of(tmp_path / "a.tif", BLUR, {"type": "energy", "sigma": 0.1}, dtype="float64").prior
    x = torch.rand(1, 1, *SMALL.shape, dtype=torch.float64, requires_grad=True)
    assert distance(x - torch.autograd.grad(prior.energy.value(x).sum(), x)[0], prior(x.detach())) < 1e-10
    assert list(prior.shares.values()) == [0.5, 0.25, 0.25]


def test_a_network_for_volumes_gets_them_whole():
    network = torch.nn.Conv3d(1, 1, 3, padding=1)
    x = torch.rand(1, 1, *SMALL.shape)
    assert distance(problem_of(SMALL, BLUR, network).prior(x), network(x)) < 1e-6


@pytest.mark.parametrize(
    "prior", ["tv", "subspace", "gmm", "hard_threshold", "certified", {"type": "relaxed", "prior": "learned"}]
)
def test_every_prior_takes_a_volume(prior):
    (item,) = pnpkit.solve(data={"images": SMALL, "noise": 0.01}, prior=prior, **QUICK)
    assert item.image.shape == (1, *SMALL.shape) and item.image.isfinite().all()


@pytest.mark.parametrize(
    ("prior", "check", "result"),
    [
        ("wavelet", "nonexpansive", "AVG"),
        ({"type": "relaxed", "prior": faint_network()}, "nonexpansive", "AVG"),
        ("energy", "fixed_points", "DESCENT"),
    ],
)
def test_the_guarantees_carry_over(prior, check, result):
    data = {"measurements": recorded(SMALL, widefield((3, 3, 3)))[0]}
    report = pnpkit.check(
        data=data, operator={"type": "blur", "sigma": [0.3] * 3}, prior=prior, checks=[check], budget=0.1
    )
    (guarantee,) = (one for one in report.guarantees if one.result == result)
    assert report.ok and guarantee.applies and guarantee.basis == "certified", str(report)


def test_the_simulated_stack_has_its_name_and_its_axes():
    (item,) = pnpkit.solve(data={"sample": "beads", "crop": 8}, prior="identity", **QUICK)
    assert item.name == "beads" and not any("was read as" in sentence for sentence in item.inferred)


def test_a_sweep_of_every_prior_keeps_the_volume_whole():
    grid = Grid(ROOT / "examples/volume.yaml", {}, every=True)
    assert grid.axes["operator"] == [{"type": "blur", "sigma": [1.5, 0.8, 0.8]}]
    assert {"learned", "energy", "tv"} <= set(grid.axes["prior"])


def test_the_bounded_step_tends_to_nonnegative_least_squares():
    problem = problem_of({"images": SMALL[:5, :5, :5].astype(float), "noise": 0.05}, BLUR, "identity")
    z, gamma = 0.3 * torch.randn_like(problem.y), 30
    matrix = torch.cat([gamma**0.5 * dense(problem.operator.A, z), torch.eye(125).to(z)])
    target = torch.cat([gamma**0.5 * problem.y.flatten(), z.flatten()])
    expected = torch.from_numpy(scipy.optimize.nnls(matrix.cpu().numpy(), target.cpu().numpy())[0])
    assert (expected == 0).any()
    assert distance(bounded_step(problem.fidelity, problem.y, z, gamma, 600).flatten(), expected) < 1e-4


def test_the_floor_is_a_flat_background_and_signed_data_have_none():
    counts = recorded(SPECIMEN, widefield((3, 3, 3)), 2000, 500)[0]

    def floor(values, **data):
        return problem_of({"measurements": values, "scale": 1, **data}, BLUR, "identity").fidelity.least

    assert 490 < floor(counts) <= 502
    assert floor(counts - 700) is None and floor(counts, nonnegative=False) is None


def test_a_hyperstack_comes_back_with_its_voxels_and_each_channel_on_its_own(tmp_path):
    stacks = np.stack([np.roll(SMALL, shift, 2) * gain for shift, gain in [(0, 1), (2, 0.5), (4, 0.8), (6, 0.7)]])
    stacks = np.stack([recorded(one, widefield((3, 3, 3)), 200 * one.max())[0] for one in stacks]).clip(0, 255)
    stored = stacks.reshape(2, 2, *SMALL.shape).swapaxes(1, 2).astype(np.uint8)
    metadata = {"axes": "TZCYX", "spacing": 0.3, "unit": "um"}
    tifffile.imwrite(tmp_path / "cells.tif", stored, imagej=True, resolution=(10, 10), metadata=metadata)
    tifffile.imwrite(
        tmp_path / "one.tif", stored[1, :, 0], imagej=True, resolution=(10, 10), metadata=metadata | {"axes": "ZYX"}
    )
    whole, one = pnpkit.solve(
        data={"measurements": [tmp_path / "cells.tif", tmp_path / "one.tif"]}, out=tmp_path / "out", **QUICK
    )
    assert whole.image.shape == (2, 12, 8, 9) and distance(whole.image[:1, 6:], one.image) < 1e-3
    with tifffile.TiffFile(tmp_path / "out/cells.tif") as written:
        assert written.imagej_metadata["spacing"] == 0.3 and written.pages[0].resolution == (10, 10)
        assert written.series[0].axes == "TZCYX" and written.asarray().max() > 255
        assert error(written.asarray()[1, :, 0], 255 * whole.image[0, 6:].cpu().numpy()) < 1e-6
    assert json.loads((tmp_path / "out/result.json").read_text())["items"][0]["clipped"] == 0
    again = {"type": "pnp_pgm", "init": tmp_path / "out/cells.npy", "max_iter": 0}
    (started,) = pnpkit.solve(
        data={"measurements": tmp_path / "cells.tif"}, operator=BLUR, prior="identity", solver=again
    )
    assert distance(started.image, whole.image) < 1e-6


def test_a_hot_pixel_in_every_slice_is_replaced():
    clean = recorded(SPECIMEN[4:12], widefield((5, 5, 5), 0.35, 1))[0]
    hot = clean.copy()
    hot[:, 3, 20] = 5000
    calm, mended = (pnpkit.solve(data={"measurements": values}, **QUICK)[0] for values in (clean, hot))
    assert distance(mended.image, calm.image) < 0.05
    assert "8 isolated pixels" in mended.warnings[0] and not calm.warnings


@pytest.mark.parametrize("prior", ["tv", "wavelet"])
def test_a_classical_prior_suits_its_strength_to_a_few_photons(prior):
    parts = {"operator": "blur", "fidelity": {"type": "poisson", "photons": 2}, "solver": {"tol": 1e-3}}
    (item,) = pnpkit.solve(data=picture(24, top=130), prior=prior, **parts)
    assert item.psnr > item.start_psnr - 0.7 and item.image.min() > -0.01 and not item.warnings


def test_the_prox_of_counts_is_nowhere_negative():
    problem = problem_of(picture(8), "blur", "identity", fidelity={"type": "poisson", "photons": 2})
    assert problem.prox(torch.randn_like(problem.y), 0.1).min() == 0


@pytest.mark.parametrize("prior", ["learned", "wavelet"])
def test_a_run_that_may_cross_the_floor_says_so(prior):
    (item,) = pnpkit.solve(data={"images": SMALL, "noise": 0.02}, prior=prior, **QUICK)
    (sentence,) = (sentence for sentence in item.inferred if "below" in sentence)
    assert ("may cross" not in sentence) == bool(item.image.min() >= 0) == (prior == "learned")


@pytest.mark.parametrize(
    ("prior", "solver"), [("certified", "pnp_pgm"), ("tv", "pnp_pgm"), ("wavelet", "pnp_pgm"), ("wavelet", "pnp_admm")]
)
def test_a_fixed_point_is_better_than_its_start(prior, solver):
    counts, truth = recorded(SPECIMEN[3:13, 6:18, 6:18], psf := widefield((5, 5, 5)), peak=100)
    parts = {"operator": {"type": "blur", "kernel": psf}, "solver": {"type": solver, "tol": 1e-4}}
    (item,) = pnpkit.solve(data={"measurements": counts}, prior=prior, **parts)
    assert error(item.image.cpu() - 10, truth) < error(item.start.cpu() - 10, truth)
    assert item.stop == "converged" and item.image.min() > -0.03 * item.image.max() and not item.warnings


@pytest.mark.parametrize(
    ("kind", "other"), [("chain", "downsample"), ("chain", "inpainting"), ("stack", BLUR | {"sigma": [0.6, 0.6, 1]})]
)
def test_a_composition_with_a_blur_keeps_to_the_floor(kind, other):
    data = {"images": SPECIMEN[4:12, 6:18, 6:18], "noise": 0.01}
    (item,) = pnpkit.solve(data=data, operator={"type": kind, "operators": [BLUR, other]})
    assert item.image.min() >= 0 and item.psnr > item.start_psnr + 1 and not item.warnings


def test_the_floors_penalty_has_an_exact_prox_and_a_true_bound_on_its_curvature():
    problem = problem_of({"images": SMALL[:5, :5, :5].astype(float), "noise": 0.05}, BLUR, "identity")
    z = torch.randn_like(problem.y)
    x = problem.prox(z, 30)
    assert x.min() < 0 and (x - z + 30 * problem.grad(x)).norm() < 1e-12 * z.norm()
    hessian = dense(lambda v: problem.grad(v - 9) - problem.grad(0 * v - 9), z)
    lam = float(torch.linalg.matrix_norm(dense(problem.operator.A, z), 2)) ** 2
    bound = problem.fidelity.structure().factor * lam
    assert float(torch.linalg.matrix_norm(hessian, 2)) == pytest.approx(bound, rel=1e-3)


@pytest.mark.parametrize("step", [None, 5])
def test_admm_on_a_stack_is_proved_only_with_the_exact_prox(step):
    solver = {"type": "pnp_admm", "step": step, "max_iter": 3}
    report = pnpkit.check(data=SMALL, operator=BLUR, prior="wavelet", solver=solver, checks=["adjoint"], budget=0.05)
    assert ("DRS-AVG" in [found.result for found in report.guarantees if found.applies]) == bool(step)


@pytest.mark.parametrize("nonnegative", [True, False])
def test_the_guarantee_of_a_descent_names_the_penalty_in_its_objective(nonnegative):
    data = {"images": SMALL, "nonnegative": nonnegative}
    report = pnpkit.check(data=data, prior="energy", checks=["adjoint"], budget=0.05, **QUICK)
    descent = next(found for found in report.guarantees if found.result == "DESCENT")
    assert descent.applies and ("below the floor" in descent.summary) == nonnegative
