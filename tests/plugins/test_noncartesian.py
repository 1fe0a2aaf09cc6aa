"""Non-Cartesian MRI against the dense Fourier matrix, and its files as people store them."""

import numpy as np
import pytest
import scipy.io
import torch

import pnpkit
from pnpkit.experiment.experiment import Experiment
from tests.helpers import dense, distance, picture, problem_of
from tests.scans import coil_maps, error, estimated_noise, ndft, phantom, spokes

X, TRAJECTORY, MAPS = phantom(32), spokes(12, 64), coil_maps(4, (32, 32))
KSPACE = ((MAPS * X).reshape(4, -1) @ ndft(TRAJECTORY, (32, 32)).T).reshape(4, 12, 64)
BART = np.concatenate([32 * TRAJECTORY.T, np.zeros((1, 64, 12))])


def read(kspace=KSPACE, trajectory=TRAJECTORY, unit=None, maps=MAPS, **data):
    operator = {"type": "noncartesian_mri", "trajectory": trajectory, "unit": unit, "maps": maps}
    data = {"measurements": kspace, "shape": [32, 32], **data}
    return Experiment(pnpkit.load(data=data, operator=operator)).inputs[0]


@pytest.mark.parametrize("size", [(8, 8), (7, 10)])
@pytest.mark.parametrize("trajectory", [spokes(5, 16), np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2))], ids=len)
def test_the_operator_is_the_dense_transform(size, trajectory):
    maps, x = coil_maps(3, size) * np.linspace(0, 2, size[1]), picture(*size, dtype=torch.float64)
    operator = problem_of(x, {"type": "noncartesian_mri", "trajectory": trajectory, "maps": maps}).operator
    matrix = torch.tensor(np.concatenate([ndft(trajectory, size) * coil.ravel() for coil in maps]))
    x = torch.randn(2, 1, *size, dtype=torch.complex128)
    y = operator.A(x)
    assert y.shape == (2, 3, *trajectory.shape[:-1]) and distance(y.flatten(1), x.flatten(1) @ matrix.T) < 1e-12
    back = y.flatten(1) @ matrix.conj()
    assert max(distance(ours.flatten(1), back) for ours in (operator.A_adjoint(y), operator.gram(x))) < 1e-12
    assert distance(operator.A(x.to(torch.complex64)), y) < 1e-6
    assert 1 <= operator.norm_bound / float(torch.linalg.matrix_norm(matrix, 2)) ** 2 < 4


def test_the_sums_for_a_gpu_are_the_same_transform(monkeypatch):
    monkeypatch.setattr("pnpkit.plugins.operators.noncartesian.nufft.PRODUCT_ENTRIES", 500)
    nufft = problem_of(picture(7, 10), {"type": "noncartesian_mri", "spokes": 4}).operator.nufft
    x = torch.randn(2, 7, 10, dtype=torch.complex128)
    y = nufft.forward(x)
    assert distance(nufft.summed(x), y) < 1e-12 and distance(nufft.summed_back(y), nufft.adjoint(y)) < 1e-12


def test_on_the_grid_it_is_cartesian_mri():
    grid = np.stack(np.meshgrid(np.arange(-4, 4) / 8, np.arange(-3, 4) / 7, indexing="ij"), axis=-1)
    x = picture(8, 7, dtype=torch.float64) + 0j
    ours = problem_of(x, {"type": "noncartesian_mri", "trajectory": grid, "coils": 1}).operator
    assert (
        distance(dense(ours.A, x[None]), dense(problem_of(x, {"type": "mri", "ratio": 1}).operator.A, x[None])) < 1e-12
    )


@pytest.mark.parametrize(
    ("kspace", "trajectory"),
    [
        (KSPACE, 2 * np.pi * TRAJECTORY),
        (KSPACE, TRAJECTORY[..., 0] + 1j * TRAJECTORY[..., 1]),
        (KSPACE, np.moveaxis(TRAJECTORY, -1, 0)),
        (KSPACE.T[None], BART),
        (KSPACE.T, TRAJECTORY),
        (KSPACE.swapaxes(0, 1), TRAJECTORY),
        (KSPACE.reshape(4, -1), TRAJECTORY),
        (KSPACE, TRAJECTORY.reshape(-1, 2).T),
        (KSPACE.reshape(4, -1).T, TRAJECTORY.reshape(-1, 2)),
        (np.stack([KSPACE.real, KSPACE.imag], axis=-1), TRAJECTORY),
    ],
    ids=["radians", "complex", "2 first", "bart", "coils last", "coils between", "flat", "flat k", "both", "pairs"],
)
def test_each_layout_pairs_the_same_samples_with_the_same_points(kspace, trajectory):
    scan = read(kspace, trajectory).scan
    expected = (MAPS * X).reshape(4, -1) @ ndft(scan.geometry, (32, 32)).T
    assert error(scan.values.reshape(4, -1), expected) < 1e-12


def test_files_of_bart_and_matlab_tell_the_images_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in (("k", KSPACE.T[None]), ("traj", BART)):
        (tmp_path / f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
        array.astype("<c8").ravel("F").tofile(f"{name}.cfl")
    assert read("k.cfl", "traj.cfl", shape=None).shape == (1, 32, 32)
    scipy.io.savemat("scan.mat", {"raw": KSPACE.T, "k": (TRAJECTORY @ [1, 1j]).T})
    entry = read({"file": "scan.mat", "key": "raw"}, {"file": "scan.mat", "key": "k"}, maps=None, shape=None)
    assert entry.shape == (1, 64, 64) and "(sample, sample, coil)" in " ".join(entry.inferred)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trajectory": 2 * TRAJECTORY}, "set unit"),
        ({"trajectory": 140 * TRAJECTORY, "shape": None}, "set unit"),
        ({"trajectory": TRAJECTORY + 0.5}, "no negative side|far from"),
        ({"trajectory": BART, "unit": "cycles_per_pixel"}, "check unit"),
        ({"trajectory": np.roll(TRAJECTORY, 32, axis=1)}, "same order"),
        ({"trajectory": TRAJECTORY[1:]}, "does not go with"),
        ({"trajectory": BART + 1}, "leaves the plane"),
        ({"trajectory": None}, "add trajectory"),
        ({"trajectory": 4 * TRAJECTORY**3, "shape": None}, r"add data\.shape"),
        ({"kspace": abs(KSPACE)}, "complex samples"),
        ({"kspace": KSPACE[:, :4], "trajectory": TRAJECTORY[:4]}, r"set data\.axes"),
    ],
)
def test_what_is_in_doubt_is_refused(changes, message):
    with pytest.raises(pnpkit.InputError, match=message):
        read(**changes)


def test_axes_settle_where_the_coils_are():
    assert np.array_equal(read(KSPACE[:, :4].swapaxes(0, 1), TRAJECTORY[:4], axes="ycx").measured[0], KSPACE[:, :4])


@pytest.mark.parametrize(("prior", "most"), [("learned", 0.1), ("energy", 0.1), ("certified", 0.25)])
def test_each_bundled_prior_reconstructs_with_maps_from_the_data(prior, most):
    noise = np.random.default_rng(0).normal(0, 0.003, (*KSPACE.shape, 2)) @ [1, 1j]
    data = {"measurements": (1e-5 * (KSPACE + noise)).astype("c8"), "shape": [32, 32]}
    (item,) = pnpkit.solve(data=data, operator={"type": "noncartesian_mri", "trajectory": TRAJECTORY}, prior=prior)
    assert error(1e5 * item.image.abs(), X) < most and item.stop != "max_iter" and not item.warnings


@pytest.mark.parametrize(("coils", "silent"), [(4, 0), (8, 0), (16, 0), (8, 4)])
def test_the_noise_is_estimated(coils, silent):
    maps = coil_maps(coils, (32, 32))
    kspace = ((maps * X).reshape(coils, -1) @ ndft(TRAJECTORY, (32, 32)).T).reshape(coils, 12, 64)
    kspace += np.random.default_rng(0).normal(0, 0.02, (*kspace.shape, 2)) @ [1, 1j]
    kspace[:silent] = maps[:silent] = 0
    operator = {"type": "noncartesian_mri", "trajectory": TRAJECTORY, "maps": maps}
    data = {"measurements": kspace.astype("c8"), "shape": [32, 32]}
    (item,) = pnpkit.solve(data=data, operator=operator, solver={"max_iter": 0})
    assert estimated_noise(item) == pytest.approx(0.02, rel=0.15)


def test_a_readout_with_both_ends_gives_an_even_size():
    both_ends = np.linspace(-0.5, 0.5, 64)[:, None] * -2 * TRAJECTORY[:, :1]
    assert read(trajectory=both_ends, maps=None, shape=None).shape == (1, 64, 64)


@pytest.mark.data
def test_the_real_heart_is_read_as_it_is(research_data):
    file = research_data / "kspace/cardiac_radial.mat"
    entry = read({"file": file, "key": "rawdata"}, {"file": file, "key": "k"}, maps=None, shape=None)
    assert entry.shape == (1, 256, 256) and entry.measured.shape == (1, 12, 256, 25)


def test_a_full_and_exact_scan_comes_back_as_it_was():
    trajectory = torch.cartesian_prod(*[torch.arange(-8, 8) / 16] * 2)
    (item,) = pnpkit.solve(data=picture(16), operator={"type": "noncartesian_mri", "trajectory": trajectory})
    assert item.stop == "completed" and item.psnr > 50
