import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import pnpkit
from pnpkit.plugins.smoothness.ranges import Kink, NotShown
from pnpkit.plugins.smoothness.trace import smooth_range
from tests import planted, zoo
from tests.helpers import differences, edge_keeping, picture, quadratic


class Unet(nn.Module):
    def __init__(self, activation=nn.SiLU, pool=nn.AvgPool2d):
        super().__init__()
        self.first = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, padding_mode="circular"), nn.BatchNorm2d(4), activation()
        )
        self.coarse = nn.Sequential(
            pool(2), nn.Conv2d(4, 4, 3, padding=1), nn.GroupNorm(2, 4), activation(), nn.Upsample(scale_factor=2)
        )
        self.last = nn.ConvTranspose2d(8, 1, 3, padding=1)

    def forward(self, x, sigma):
        h = self.first(torch.cat([x, torch.full_like(x, sigma)], dim=1))
        return 0.05 * (x - self.last(torch.cat([h, self.coarse(h)], dim=1))).flatten(1).norm(dim=1) ** 2


def judged(prior, **parts):
    parts = {"data": picture(16), "operator": "inpainting", "checks": ["descent"], "budget": 0.3} | parts
    report = pnpkit.check(prior=prior, **parts)
    return report["descent"], next(g for g in report.guarantees if g.result == "DESCENT"), report


@pytest.mark.parametrize(
    ("prior", "parts"),
    [
        (pnpkit.energy(Unet(), sigma=0.1), {}),
        (pnpkit.energy(edge_keeping, views=2), {"operator": "parallel_mri"}),
        ({"type": "relaxed", "prior": pnpkit.energy(quadratic)}, {"operator": "blur", "fidelity": "poisson"}),
        ({"type": "deepinv", "name": "GSDRUNet", "args": {"nc": [2, 2, 2, 2], "nb": 1}}, {"solver": {"max_iter": 5}}),
        ("energy", {"solver": {"max_iter": 10}}),
    ],
    ids=["unet", "complex", "poisson", "deepinv", "bundled"],
)
def test_a_smooth_energy_with_a_floor_is_certified(prior, parts):
    check, guarantee, report = judged(prior, **parts)
    assert (check.verdict, guarantee.basis) == ("certified", "certified"), str(report)
    assert "pnpkit:energies" in guarantee.certificates and "stationary point" in report.answer


@pytest.mark.parametrize(
    ("layers", "why"), [({"activation": nn.ReLU}, "ReLU"), ({"pool": nn.MaxPool2d}, "max pooling")]
)
def test_an_energy_with_kinks_is_told_why_it_has_no_proof(layers, why):
    check, guarantee, _ = judged(pnpkit.energy(Unet(**layers), sigma=0.1), solver={"tol": 1e-2})
    assert check.verdict == "passed" and why in check.summary
    assert not guarantee.applies and why in guarantee.summary and "SiLU" in guarantee.remedy


@pytest.mark.parametrize(
    "parts",
    [
        {"prior": pnpkit.energy(lambda x: (x * (x - x.roll(1, 3))).sum())},
        {"prior": pnpkit.energy(lambda x: torch.where(x > 0, x**2, 2 * x**2).sum())},
        {"prior": planted.Declaring()},
        {"prior": pnpkit.energy(quadratic), "solver": type("Own", (planted.Descent,), {})()},
    ],
    ids=["floor", "branch", "prior", "solver"],
)
def test_what_is_sound_but_not_proved_is_only_sampled(parts):
    check, guarantee, _ = judged(**parts)
    assert (check.verdict, guarantee.basis) == ("passed", "sampled")


@pytest.mark.parametrize("name", [name for name, (check, _) in zoo.faults().items() if check == "descent"])
def test_no_planted_fault_has_the_guarantee(name):
    assert not judged(**zoo.faults()[name][1], checks=["descent"])[1].applies


def test_the_result_is_shown_to_be_a_zero_of_g():
    parts = {"data": picture(16), "operator": "blur", "prior": pnpkit.energy(edge_keeping), "solver": {"step": 4}}
    check = pnpkit.check(**parts, checks=["fixed_points"])["fixed_points"]
    assert check.verdict == "passed" and check.details["tau"] == 0.25 and 0 < check.details["residual"] <= 1e-4


def test_the_default_prior_points_to_the_energy():
    answer = pnpkit.check(data=picture(16), operator="blur", checks=["adjoint"]).answer
    assert "fixed schedule" in answer and "prior: energy" in answer


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def edited_through_a_view(x):
    squares = x.square()
    squares.view(-1)[:1].copy_(x.view(-1)[:1])
    return squares.sum()


def hooked(x):
    x.register_hook(lambda gradient: 2 * gradient)
    return x.square().sum()


def caught(x):
    try:
        return x.relu().sum()
    except Exception:
        return x.square().sum()


IMAGE = torch.linspace(-1, 2, 48, dtype=torch.float64).view(1, 1, 6, 8)
SMOOTH = {
    "Charbonnier": lambda x: (differences(x) ** 2 + 1e-4).sqrt().sum(),
    "log cosh": lambda x: x.mul(1e-2).cosh().log().mean() - 3,
    "a squared ramp": lambda x: x.relu().square().sum() + (x - 1).clamp(min=0).pow(2).sum(),
    "a spectrum": lambda x: (torch.fft.fft2(x).abs() ** 2).sum(),
    "bounded features": lambda x: functional.conv2d(x.tanh(), -torch.ones(2, 1, 3, 3).to(x)).sum(),
    "Welsch": lambda x: (1 - (-(x * x)).exp()).sum(),
    "Geman-McClure": lambda x: (x**2 / (1 + x**2)).sum(),
    "softplus, then GELU": lambda x: functional.softplus(x).sum() + functional.gelu(x).sum(),
    "Huber": lambda x: functional.huber_loss(x, torch.zeros_like(x)),
}
WITHOUT_FLOOR = {
    "a cube": lambda x: x.pow(3).sum(),
    "a product of two parts": lambda x: (x[..., 1:] * x[..., :-1]).sum(),
    "a product with the transpose": lambda x: (x[..., :6] * x[..., :6].mT).sum(),
    "a difference of squares": lambda x: x.square().sum() - x.mean().square(),
    "negative weights": lambda x: functional.conv2d(x.square(), -torch.ones(1, 1, 3, 3).to(x)).sum(),
    "an edit through a view": edited_through_a_view,
    "minus a logarithm": lambda x: -x.square().log1p().sum(),
}
KINKED = {
    "abs": lambda x: x.abs().sum(),
    "a norm": lambda x: x.norm(),
    "a shifted ramp, squared": lambda x: (x.relu() + 1).square().sum(),
    "ReLU in place": lambda x: functional.relu(2 * x, inplace=True).sum(),
    "a clamp, squared": lambda x: x.clamp(0, 1).square().sum(),
    "SELU": lambda x: functional.selu(x).square().sum(),
    "under a try": caught,
}
UNSEEN = {
    "a root at zero": lambda x: x.square().sum().sqrt(),
    "a margin that cancels": lambda x: (x.square() + 0.1 + 0.2 - 0.3).sqrt().sum(),
    "a pole": lambda x: (1 / (x + 5)).square().sum(),
    "a branch": lambda x: x.square().sum() * (2 if x.mean() > 9 else 1),
    "a number": lambda x: x.square().sum() * x.mean().item(),
    "numpy": lambda x: x.square().sum() * float(np.abs(x.detach().numpy()).max()),
    "a list": lambda x: x.square().sum() * abs(x.tolist()[0][0][0][0]),
    "detached": lambda x: (x - x.detach().tanh()).square().sum(),
    "data": lambda x: (x - x.data.mean()).square().sum(),
    "its own gradient": lambda x: Reversed.apply(x).square().sum(),
    "a hook": hooked,
    "random": lambda x: (x + torch.randn(8)).square().sum(),
    "half precision": lambda x: x.half().double().square().sum(),
    "rounding": lambda x: (x - x.round()).square().sum(),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_the_traced_range_holds_every_value(name):
    found, _ = smooth_range(SMOOTH[name], IMAGE)
    values = [float(SMOOTH[name](scale * torch.randn_like(IMAGE))) for scale in (0, 1e-3, 1, 1e3) for _ in range(5)]
    assert found.is_bounded_below and found.low - 1e-12 <= min(values) and max(values) <= found.high


@pytest.mark.parametrize("name", WITHOUT_FLOOR)
def test_the_trace_finds_no_floor_where_there_is_none(name):
    assert not smooth_range(WITHOUT_FLOOR[name], IMAGE)[0].is_bounded_below


@pytest.mark.parametrize("name", KINKED | UNSEEN)
def test_the_trace_declines(name):
    with pytest.raises(NotShown) as declined:
        smooth_range((KINKED | UNSEEN)[name], IMAGE)
    assert isinstance(declined.value, Kink) == (name in KINKED)
