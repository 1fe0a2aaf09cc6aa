"""What keeps a large picture's run small and predictable, tried at a small size."""

import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import pnpkit
from pnpkit.accel import tiles
from pnpkit.cli.terminal import TimeLeft
from pnpkit.core.tensors import noise_like
from pnpkit.experiment import metrics
from pnpkit.experiment.experiment import Experiment
from pnpkit.experiment.reconstruction import reconstruct
from pnpkit.io import quantising
from pnpkit.plugins.priors.learned import ROUGH_REACH
from tests.helpers import distance, picture, smooth


def test_scores_in_strips_are_those_of_the_whole(monkeypatch):
    monkeypatch.setattr(metrics, "STRIP", 1)
    truth = np.random.default_rng(0).random((2, 203, 30))
    image = np.clip(truth + np.linspace(0, 0.3, 203)[:, None] * np.sin(40 * truth), 0, 1)
    settings = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 0}
    assert metrics.ssim(image, truth) == pytest.approx(structural_similarity(image, truth, **settings))
    assert metrics.psnr(image, truth) == pytest.approx(peak_signal_noise_ratio(truth, image, data_range=1))


def test_quantising_in_pieces_counts_every_clipped_value(monkeypatch):
    monkeypatch.setattr(quantising, "PIECE", 7)
    values, quantise = np.linspace(-20, 320, 60).reshape(12, 5), quantising.Quantiser(np.dtype(np.uint8))
    assert np.array_equal(quantise(values), np.clip(np.rint(values), 0, 255))
    assert quantise.clipped == ((values < -0.5) | (values > 255.5)).sum() and quantise.overshoot == 65 / 320


def test_the_short_overlap_of_rough_tiles_leaves_no_seam(monkeypatch):
    x = picture(160)[None, :, :48]
    x = x + 0.1 * noise_like(x, 0)
    network = pnpkit.build(data=picture(), operator="blur", device="cpu").problem.prior.denoiser
    whole = network(x, 0.1)
    monkeypatch.setattr(tiles, "TILE", 80)
    assert (network(x, 0.1, ROUGH_REACH) - whole).abs().max() < 1 / 255 and distance(whole, x) > 0.05


def test_denoising_takes_one_call_and_one_to_confirm_it():
    parts = {"data": {"images": picture(24), "noise": 0.05}, "operator": "denoising"}
    (item,), problem = pnpkit.solve(**parts), pnpkit.build(**parts).problem
    assert (item.stop, item.prior_calls) == ("converged", 2)
    assert distance(item.image[None], problem.prior(problem.y)) < 1e-5


def test_progress_weighs_each_picture_by_its_size():
    data, shares = [picture(8), picture(24)], []
    spec = pnpkit.load(data=data, operator="inpainting", prior=smooth, solver={"max_iter": 4, "tol": 0})
    for _ in reconstruct(Experiment(spec, "cpu"), lambda what, share: shares.append(share)):
        shares.append(None)
    assert shares[shares.index(None) - 1] == pytest.approx(0.1) and shares[-2] == 1


def test_the_time_left_leaves_out_the_start_and_counts_down():
    now = [100.0]
    left = TimeLeft(lambda: now[0])
    left.note(0.0)
    assert str(left) == ""
    now[0] += 60
    left.note(0.1)
    assert str(left) == "about 9 min left"
    now[0] += 500
    assert str(left) == "about 40 s left"


def test_weights_that_change_between_solves_are_read_again(tmp_path):
    def solved(gain):
        torch.save({"0.weight": gain * torch.ones(1, 1, 3, 3)}, tmp_path / "net.pth")
        prior = {"type": "dncnn", "weights": tmp_path / "net.pth", "output": "noise"}
        return pnpkit.build(data=picture(), operator="mri", prior=prior).problem.prior(torch.ones(1, 1, 3, 3))[
            0, 0, 1, 1
        ]

    assert [float(solved(gain)) for gain in (0.01, 0.02, 0.01)] == pytest.approx([0.91, 0.82, 0.91])
