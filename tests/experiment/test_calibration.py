"""Error bounds from `run`: what they cover, and what is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image

import pnpkit
from pnpkit.experiment.calibration import training
from pnpkit.experiment.calibration.predictor import warped
from pnpkit.io.reader import Reader
from pnpkit.plugins.networks import BUNDLED
from pnpkit.plugins.networks.card import read_card
from pnpkit.plugins.networks.stored import to_bytes
from pnpkit.spec.loading import load_as
from pnpkit.train.examples import Pictures
from pnpkit.train.model import TrainSpec
from tests.experiment.calibrating import QUICK, saved, solve
from tests.helpers import smooth, tiles


def rms(error):
    return float(error.abs().square().mean().sqrt())


def test_bounds_and_maps_cover_images_that_were_held_apart():
    items = solve({"images": tiles(60, first=100), "noise": 0.02}, tiles(49), operator="mri")
    ratios = np.array([item.error_bound / rms(item.image - item.truth) for item in items])
    assert 0.8 <= (ratios >= 1).mean() <= 0.98 and np.median(ratios) < 2
    errors, widths = torch.stack([(i.image - i.truth).abs() for i in items]), torch.stack([i.error_map for i in items])
    covered = (errors <= widths).float().mean()
    assert 0.85 <= covered <= 0.96 and widths.mean() < errors.quantile(covered)


def test_a_calibration_image_is_solved_exactly_as_an_input_is():
    data, parts = (
        {"images": tiles(1), "noise": 0.05},
        {"prior": "learned", "operator": "mri", "solver": {"max_iter": 3}},
    )
    (as_input,) = solve(data, {"images": tiles(1, first=1), "coverage": 0.5}, **parts)
    (other,) = solve(data | {"images": tiles(1, first=1)}, {"images": tiles(1), "coverage": 0.5}, **parts)
    assert other.bound.factor == pytest.approx(as_input.bound.trial.ratio, rel=1e-5)


def test_run_writes_the_bound_the_map_and_its_panel(cli, tmp_path):
    saved(tiles(9), tmp_path / "known"), saved(tiles(1, first=200), tmp_path / "new")
    Path("spec.yaml").write_text("{data: new, operator: mri, prior: wavelet, solver: {max_iter: 3}}")
    assert cli("run", "spec.yaml", "--out", "plain")[0] == 0
    status, output = cli("run", "spec.yaml", "--set", "calibration.images=known")
    (row,), (plain,) = (json.loads(Path(out, "result.json").read_text())["items"] for out in ("out", "plain"))
    assert status == 0 and f"{row['error_bound']:.3g}" in output and plain["error_bound"] is None
    assert row["error_bound"] == pytest.approx(row["calibration"]["factor"] * row["calibration"]["predictor"])
    assert np.array_equal(np.load("out/00.npy"), np.load("plain/00.npy"))
    assert np.load("out/00.error.npy").shape == (1, 16, 16) and np.load("out/00.error.npy").min() > 0
    assert Image.open("out/figures/00.png").width == Image.open("plain/figures/00.png").width + 300
    assert cli("run", "spec.yaml")[0] == 0
    assert not Path("out/00.error.npy").exists() and Path("out/previous/00.error.npy").exists()


def test_a_result_never_replaces_a_map(tmp_path):
    for name, image in zip(("a.npy", "a.error.npy"), tiles(2, first=200), strict=True):
        np.save(tmp_path / name, image[0].numpy())
    with pytest.raises(pnpkit.InputError, match="would replace the error map"):
        solve(tmp_path, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"calibration": tiles(8)}, "calibration.images: a coverage of 90% needs at least 9 .* Add 1 more"),
        ({"calibration": {"images": tiles(18), "coverage": 0.95}}, "at least 19"),
        ({"calibration": torch.cat([tiles(8), tiles(1)])}, "8 can be used .* repeats"),
        ({"calibration": torch.cat([tiles(8, 32), tiles(1, 32).mT / 2]), "data": tiles(1, 32, 20)}, "repeats"),
        ({"calibration": {"images": tiles(20)[:, 0], "axes": "zyx"}}, "1 can be used; the slices of one file"),
        ({"calibration": tiles(9, 12)}, "is 1x12x12, which cannot be cut to 1x16x16"),
        ({"data": tiles(3, first=200).transpose(0, 1)}, "cannot be cut to 3x16x16"),
        ({"calibration": tiles(9) + 0j}, "is complex"),
        ({"data": tiles(1, first=4)}, "is also an input"),
        ({"operator": "blind_blur", "prior": "wavelet"}, "unknown operator"),
        ({"solver": {"init": tiles(1)[0, 0]}}, "solver.init"),
    ],
)
def test_what_is_refused(parts, message, tried):
    with pytest.raises(pnpkit.InputError, match=message):
        solve(**parts)
    assert not tried


@pytest.mark.parametrize("copy", ["jpeg", "cropped", "shrunk and cropped", "dimmed and turned", "a slice", "measured"])
def test_a_copy_of_an_input_is_recognised(copy, tmp_path):
    known = tiles(9, 48)
    one = known[known.flatten(1).std(1).argmax()][None]
    data = {
        "jpeg": saved(one, tmp_path / "new", "jpg", quality=80),
        "cropped": one[..., 3:35, 14:46],
        "shrunk and cropped": {"images": torch.nn.functional.avg_pool2d(one, 2), "crop": 16},
        "dimmed and turned": one.flip(-1) / 2 + 0.1,
        "a slice": {"images": torch.cat([one, tiles(2, 48, 9)])[:, 0], "axes": "zyx"},
        "measured": {"measurements": pnpkit.build(data={"images": one, "noise": 0.02}, **QUICK).problem.y},
    }[copy]
    with pytest.raises(pnpkit.InputError, match="is also an input"):
        solve(data, saved(known, tmp_path / "known"))


def test_larger_turned_and_coloured_images_are_fitted_to_the_input():
    photo = torch.tensor(skimage.data.astronaut() / 255).permute(2, 0, 1)
    known = [photo[:, 40 * k : 40 * k + 30, 200:214] for k in range(9)]
    (item,) = solve(tiles(1, 24)[..., :12, :], known)
    assert item.error_map.shape == (1, 12, 24) and "cut to their middle 1x12x24" in " ".join(item.inferred)


def test_a_stack_needs_stacks_to_keep_the_promise():
    data = {"images": tiles(3, first=200)[:, 0], "axes": "zyx"}
    (by_slices,), (by_stacks,) = (
        solve(data, {"images": tiles(9), "axes": "cyx"}),
        solve(data, list(tiles(27).view(9, 3, 16, 16))),
    )
    assert by_slices.error_map.shape == by_stacks.error_map.shape == by_stacks.image.shape == (1, 3, 16, 16)
    assert "single slices stood in" in " ".join(by_slices.warnings) and not by_stacks.bound.doubts


def test_a_volume_that_is_one_image_gets_one_bound():
    volumes, operator = tiles(40).view(10, 4, 16, 16), {"type": "blur", "sigma": [0.5, 1, 1]}
    (item,) = solve({"images": volumes[9], "axes": "zyx"}, list(volumes[:9]), operator=operator, prior="wavelet")
    assert item.error_map.shape == item.image.shape == (1, 4, 16, 16) and not item.bound.doubts
    assert item.bound.trial.error == pytest.approx(rms(item.image - item.truth), rel=1e-4)


def test_stacks_are_made_as_bright_as_a_recording_and_put_on_its_background():
    beads = torch.zeros(2, 8, 12, 12)
    beads[0, 3, 4, 5] = beads[1, 4, 7, 3] = 1
    parts = {"operator": {"type": "blur", "sigma": [1, 1, 1]}, "prior": smooth}
    y = pnpkit.build(data={"images": beads[0], "axes": "zyx"}, **parts).problem.y[0, 0]
    data = {"measurements": 4096 * y + 32, "axes": "zyx", "noise": 1}
    (item,) = solve(data, {"images": beads[1].roll(1, 0) + beads[1].roll(4, 2), "coverage": 0.5}, **parts)
    assert item.image.max() < 2048, "the result's own peak must be no guide"
    assert "multiplied by 4096" in " ".join(item.inferred) and "a background of 32" in " ".join(item.inferred)


def test_the_bound_is_in_the_units_of_the_result():
    (unit,), (large,) = (
        solve({"images": gain * tiles(1, first=200), "noise": gain * 0.02, "scale": gain}) for gain in (1, 1024)
    )
    assert "multiplied by" in " ".join(large.inferred)
    assert large.error_bound == pytest.approx(1024 * unit.error_bound, rel=0.25)
    assert float(large.error_map.mean()) == pytest.approx(1024 * float(unit.error_map.mean()), rel=0.25)


@pytest.mark.parametrize("kind", ["stated noise", "estimated noise", "counts", "k-space"])
def test_real_measurements_are_covered(kind):
    truths, gain = tiles(12, 24, first=40), {"counts": 200, "k-space": 3000}.get(kind, 1)
    parts = {
        "counts": {"fidelity": {"type": "poisson", "photons": 200}, "solver": {"type": "pnp_pgm", "max_iter": 2}},
        "k-space": {"operator": {"type": "mri", "ratio": 0.5}},
    }.get(kind, {})
    noise = 0.02 * ("noise" in kind)
    ys = gain * pnpkit.build(data={"images": truths, "noise": noise, "scale": 1}, **QUICK | parts).problem.y
    data = {"measurements": list(ys[:, 0])} | ({} if kind in ("estimated noise", "counts") else {"noise": noise})
    items = solve(data, tiles(19, 24), **parts | ({"fidelity": "poisson"} if kind == "counts" else {}))
    ratios = np.array([item.error_bound / rms(item.image - gain * x) for item, x in zip(items, truths, strict=True)])
    assert (ratios >= 1).sum() >= 9 and np.median(ratios) < 3


def test_estimated_coil_maps_put_the_bound_in_doubt():
    parts = {"operator": {"type": "parallel_mri", "coils": 4, "ratio": 0.7}}
    y = pnpkit.build(data=tiles(1, 32, first=20), **QUICK | parts).problem.y[0]
    (item,) = solve({"measurements": y, "noise": 0}, {"images": tiles(1, 32), "coverage": 0.5}, operator="parallel_mri")
    assert not item.error_map.is_complex() and "error of the coil maps" in " ".join(item.warnings)


def test_an_input_outside_the_calibrated_range_gets_a_warning():
    known = tiles(19) / 4 + 0.4
    usual, rough = solve([known.mean(0), torch.rand(1, 16, 16)], known)
    assert "calibrated range" not in " ".join(usual.warnings) and "outside the calibrated range" in rough.warnings[-1]


def test_the_map_is_wide_in_a_hole():
    mask = torch.ones(32, 32)
    mask[10:22, 10:22] = 0
    parts = {"operator": {"type": "inpainting", "mask": mask}, "prior": "identity"}
    (item,) = solve(tiles(1, 32, first=30), tiles(19, 32), **parts)
    assert item.error_map[0, 16, 16] > 20 * item.error_map[0, 1, 1]


def test_a_diverging_calibration_gives_no_bound():
    known = torch.cat([tiles(8) / 2, torch.rand(1, 1, 16, 16) / 10 + 0.9])
    (item,) = solve(tiles(1, first=200) / 2, known, prior=lambda x: smooth(x) / (x.mean() < 0.8))
    assert item.image is not None and item.error_bound is None and "the solver diverged on" in item.warnings[-1]


@pytest.mark.parametrize("shape", [(1, 1, 1, 40), (2, 3, 9, 14), (1, 1, 5, 6, 7)])
def test_the_warp_suits_any_shape(shape):
    x = torch.randn(shape, dtype=torch.complex64)
    assert torch.allclose(warped(torch.ones(shape)), torch.ones(shape)) and rms(warped(x) - x) > 0.5 * rms(x)


def test_images_that_the_prior_was_trained_on_void_the_promise(tmp_path):
    known = saved(tiles(9), tmp_path / "known")
    network = {"type": "unet", "widths": [4], "blocks": 1}
    spec = load_as(TrainSpec, None, {"data": {"images": known, "patch": 16}, "network": network})
    card = read_card(BUNDLED["learned"]).model_copy(update={"network": spec.network})
    card.training["settings"]["data"]["images"] = Pictures(spec.data, Reader(), 0).description
    (tmp_path / "own.safetensors").write_bytes(to_bytes(spec.network.build().state_dict(), card))
    (item,) = solve(
        calibration=known, prior={"type": "learned", "weights": tmp_path / "own.safetensors", "sigma": 0.05}
    )
    assert "trained on 8 of the 9 calibration images" in " ".join(item.warnings)


def test_the_bundled_priors_list_their_training_images():
    for file in BUNDLED.values():
        if described := read_card(file).training["settings"]["data"]["images"]:
            hashes = (training.LISTS / f"{described['sha256'][: training.DIGITS]}.txt").read_text().split()
            assert len(hashes) == described["count"] - len(described["held_out"])


@pytest.mark.data
def test_bsd400_is_recognised_under_any_name(research_data):
    files = sorted((research_data / "images/bsd400").iterdir())[:9]
    (item,) = solve(calibration=[np.array(Image.open(file)) for file in files], prior="learned")
    assert "trained on 9 of the 9" in " ".join(item.warnings)
