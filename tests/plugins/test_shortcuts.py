import pytest
import torch

import pnpkit
from pnpkit.core import shortcuts, tensors
from pnpkit.core.operator_tools import data_prox, largest_eigenvalue
from pnpkit.core.pictures import shaped
from pnpkit.core.tensors import noise_like
from pnpkit.defaults.noise import estimate_noise
from pnpkit.plugins.operators import kernels
from pnpkit.plugins.operators.convolution import convolution
from pnpkit.plugins.operators.inpainting import Inpainting
from tests.helpers import distance, picture

GAUSSIAN, STREAK = kernels.gaussian(1.2), torch.eye(7, dtype=torch.float64)[:, :6] / 6


@pytest.mark.parametrize(
    "operator",
    [*(convolution(STREAK, (2, 12, 18), "circular", stride) for stride in (1, 3)), Inpainting(torch.ones(12, 18))],
)
def test_the_linear_estimate_is_that_of_a_dense_solve(operator):
    y = noise_like(operator.A(torch.zeros(1, 2, 12, 18, dtype=torch.float64)), 0)
    basis = torch.eye(y.numel(), dtype=y.dtype).view(-1, *y.shape[1:])
    pictures = shaped(operator.A_adjoint(basis), 1, 0.1)
    weights = torch.linalg.solve((operator.A(pictures) + 0.01 * basis).flatten(1), y.flatten())
    assert distance(operator.linear_estimate(y, 0.01, 0.1), torch.tensordot(weights, pictures, 1)[None]) < 1e-6


@pytest.mark.parametrize(
    ("kernel", "padding", "stride"),
    [
        (GAUSSIAN, "reflect", 1),
        (GAUSSIAN, "valid", 1),
        (STREAK, "valid", 1),
        (kernels.antialiasing("bicubic", 2), "reflect", 2),
    ],
)
def test_near_steps_come_near_the_prox(kernel, padding, stride):
    truth = picture(64, dtype=torch.float64)[None]
    operator, z = convolution(kernel, (1, 64, 64), padding, stride), truth + 0.1 * noise_like(truth, 0)
    y = operator.A(truth)
    exact, x = data_prox(operator, z, y, 50.0), z
    for _ in range(3):
        x = operator.near_prox(x, z, y, 50.0)
    assert distance(x[..., 8:-8, 8:-8], exact[..., 8:-8, 8:-8]) < 0.05 * distance(z, exact)
    assert distance(x, exact) < 0.3 * distance(z, exact)


def test_a_reflected_streak_has_no_near_step_since_it_would_overshoot():
    x = picture(64)[None]
    assert convolution(STREAK, (1, 64, 64), "reflect").near_prox(x, x, x, 50.0) is None


@pytest.mark.parametrize(("kernel", "padding"), [(GAUSSIAN, "valid"), (GAUSSIAN, "reflect"), (STREAK, "replicate")])
def test_a_miniature_gives_lambda(kernel, padding):
    operator, like = convolution(kernel, (1, 150, 131), padding), torch.zeros(1, 1, 150, 131)
    whole = largest_eigenvalue(pnpkit.plugins.adapters.ForeignOperator(operator), like)
    assert largest_eigenvalue(operator, like) == pytest.approx(whole, rel=3e-3)


@pytest.mark.parametrize(
    "operator", [convolution(GAUSSIAN, (1, 300, 420), "reflect"), Inpainting(torch.ones(300, 420))]
)
def test_parts_of_a_large_picture_show_its_noise(monkeypatch, operator):
    monkeypatch.setattr(shortcuts, "EXCERPT_ENTRIES", 1 << 15)
    y = operator.A(shaped(noise_like(torch.empty(1, 1, 300, 420), 1), 2, 0.02) + 0.5)
    assert operator.excerpt(y)[1].shape[2:] == (128, 128)
    assert estimate_noise(operator, y + 0.03 * noise_like(y, 2)) == pytest.approx(0.03, rel=0.2)


def test_the_ways_that_save_memory_keep_the_result(monkeypatch):
    parts = {"data": torch.stack([picture(24, top=top)[0] for top in (0, 90, 200)])[None].double(), "operator": "blur"}
    (plain,) = pnpkit.solve(**parts, solver={"max_iter": 4})
    monkeypatch.setattr(tensors, "LARGE", 100)
    monkeypatch.setattr(tensors, "PIECE", 100)
    (saving,) = pnpkit.solve(**parts, solver={"max_iter": 4})
    assert distance(saving.image, plain.image) < 1e-3  # the start fills in each channel's border on its own
    assert saving.residual == pytest.approx(plain.residual, rel=0.02)


def test_behind_a_long_streak_the_quick_steps_lose_nothing_against_conjugate_gradients(monkeypatch):
    streak, truth = torch.eye(15) / 15, picture(78)
    y = convolution(streak.double(), truth.shape, "valid").A(truth[None])[0]
    parts = {"data": {"measurements": y + 0.004 * noise_like(y, 0), "noise": 0.004}}
    parts["operator"] = {"type": "blur", "kernel": streak}
    quick = pnpkit.solve(**parts)[0].image
    for name in ("near_prox", "linear_estimate"):
        monkeypatch.setattr(f"pnpkit.plugins.operators.convolution.PaddedConvolution.{name}", lambda *_: None)
    sharp = truth[:, 7:-7, 7:-7]
    assert distance(quick, sharp) < 1.05 * distance(pnpkit.solve(**parts)[0].image, sharp)
