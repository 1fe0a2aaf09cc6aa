import math

import numpy as np
import pytest
import torch

from pnpkit.core.conformal import RIDGE, Calibration, Prediction, Trial, least_images, rank


def trial(errors, traits=()):
    return Trial.of(errors, Prediction(1.0, torch.ones_like(errors), traits=traits))


def drawn(count, exponent=0.5):
    """The error depends on the first of three traits."""
    rows = torch.randn(count, 3, dtype=torch.float64)
    return [
        trial((exponent * row[0] + 0.1 * torch.randn(1)).exp() * torch.randn(1, 7, 9), tuple(row.tolist()))
        for row in rows
    ]


def factor(calibration, traits=()):
    return calibration.factors([traits])[0]


@pytest.mark.parametrize(("coverage", "least"), [(0.5, 1), (0.8, 4), (0.9, 9), (0.95, 19), (0.99, 99), (0.85, 6)])
def test_the_least_number_of_images_is_the_first_with_a_rank(coverage, least):
    assert least_images(coverage) == least
    assert rank(least, coverage) == least and rank(least - 1, coverage) > least - 1


@pytest.mark.parametrize(("count", "covered"), [(9, 9), (10, 10), (19, 18), (24, 23), (29, 27)])
def test_leaving_each_image_out_covers_the_least_share_that_keeps_the_promise(count, covered):
    pool = drawn(count + 1)
    cases = [(Calibration(pool[:k] + pool[k + 1 :], 0.9), held) for k, held in enumerate(pool)]
    assert sum(held.ratio <= factor(calibration, held.traits) for calibration, held in cases) == covered
    assert np.mean([held.missed(calibration.map_factor) for calibration, held in cases]) <= 0.1


@pytest.mark.parametrize("traits", [(0.0, 0.0, 0.0), (1.0, -2.0, 0.5), (-9.0, 8.0, 0.0)])
def test_the_factor_is_where_a_refitted_residual_leaves_its_rank(traits):
    known = drawn(19)
    rows = np.array([*(one.traits for one in known), traits])
    rows -= rows.mean(0)
    leftover = np.eye(20) - 1 / 20 - rows @ np.linalg.solve(rows.T @ rows + RIDGE * np.eye(3), rows.T)
    for gain, larger in ((0.999, 2), (1.001, 1)):
        logs = np.log([*(one.ratio for one in known), gain * factor(Calibration(known, 0.9), traits)])
        residuals = leftover @ logs / np.sqrt(np.diag(leftover))
        assert (residuals[:-1] > residuals[-1]).sum() == larger


def test_a_trait_that_explains_the_error_tightens_the_bound():
    known, held = drawn(29), drawn(200)
    ratios = np.array([one.ratio for one in held])
    fitted = Calibration(known, 0.9).factors([one.traits for one in held])
    assert np.median(fitted / ratios) < 1.4 < sorted(one.ratio for one in known)[26] / np.median(ratios)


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
    assert factor(Calibration([*sound, Trial.diverged()], 0.9)) == pytest.approx(max(one.ratio for one in sound))
    assert factor(Calibration([*sound[:8], Trial.diverged()], 0.9)) == math.inf
