import math

import numpy as np
import pytest
import torch

from pnpkit.core.conformal import Calibration, Prediction, Trial, least_images, rank


def trial(errors):
    return Trial.of(errors, Prediction(1.0, torch.ones_like(errors)))


@pytest.mark.parametrize(("coverage", "least"), [(0.5, 1), (0.8, 4), (0.9, 9), (0.95, 19), (0.99, 99), (0.85, 6)])
def test_the_least_number_of_images_is_the_first_with_a_rank(coverage, least):
    assert least_images(coverage) == least
    assert rank(least, coverage) == least and rank(least - 1, coverage) > least - 1


@pytest.mark.parametrize(("count", "covered"), [(9, 9), (10, 10), (19, 18), (24, 23), (29, 27)])
def test_leaving_each_image_out_covers_the_least_share_that_keeps_the_promise(count, covered):
    pool = [trial(torch.rand(1) * torch.randn(1, 7, 9)) for _ in range(count + 1)]
    cases = [(Calibration(pool[:k] + pool[k + 1 :], 0.9), held) for k, held in enumerate(pool)]
    assert sum(held.ratio <= calibration.factor for calibration, held in cases) == covered
    assert np.mean([held.missed(calibration.map_factor) for calibration, held in cases]) <= 0.1


def test_the_map_factor_is_that_of_a_search_over_all_pixels():
    errors = [torch.rand(1) * torch.randn(1, 20, 25) for _ in range(30)]
    pixels = torch.cat(errors).abs().flatten()
    exact = min(limit for limit in pixels.sort().values[-2000:] if (pixels > limit).sum() + 500 <= 1550)
    assert Calibration(list(map(trial, errors)), 0.9).map_factor == pytest.approx(float(exact))


def test_the_summary_of_an_image_never_understates_its_misses():
    errors = torch.randn(1, 37, 41).abs()
    for limit in torch.linspace(0, 4, 50).tolist():
        assert 0 <= trial(errors).missed(limit) - float((errors > limit).double().mean()) <= 0.002


def test_a_diverged_image_counts_as_a_miss():
    sound = [trial(torch.randn(1, 4, 4)) for _ in range(18)]
    assert Calibration([*sound, Trial.diverged()], 0.9).factor == max(one.ratio for one in sound)
    assert Calibration([*sound[:8], Trial.diverged()], 0.9).factor == math.inf
