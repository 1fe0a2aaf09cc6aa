"""Warm-up and acceleration must not cost a run the convergence that its plain step has."""

import pytest
import torch

import pnpkit
from pnpkit.core.tensors import norm
from pnpkit.solvers.acceleration import Safeguarded
from tests.helpers import distance, picture

SCHEDULED = {"type": "scheduled", "start": 0.2, "prior": "wavelet"}


@pytest.mark.parametrize("share", [0.7, 0.85, 0.99])
@pytest.mark.parametrize(("solver", "limit"), [("pnp_pgm", 2), ("sd_red", 2 / 3)])
def test_every_safe_step_survives_its_warm_up(solver, limit, share):
    solver = {"type": solver, "step": share * limit, "max_iter": 2000}
    (item,) = pnpkit.solve(data=picture(), operator="mri", prior=SCHEDULED, solver=solver)
    assert item.stop == "converged" and max(item.history[:60]) < 2 * max(item.history[:3])


@pytest.mark.parametrize("earlier", [lambda x: 3 * x, lambda x: x * torch.nan], ids=["expansive", "nan"])
def test_a_warm_up_that_blows_up_only_loses_its_head_start(earlier):
    parts = {"data": picture(), "operator": {"type": "inpainting", "ratio": 0.8}}
    (item,) = pnpkit.solve(**parts, prior={"type": "scheduled", "before": [earlier], "prior": "wavelet"})
    assert item.stop == "converged" and distance(item.image, pnpkit.solve(**parts, prior="wavelet")[0].image) < 1e-2


def test_departures_from_the_plain_step_stay_below_a_summable_sequence(monkeypatch):
    monkeypatch.setattr(Safeguarded, "REACH", 2.0)
    rates, point = torch.linspace(0.5, 0.999, 50, dtype=torch.float64), torch.ones(1, 50, dtype=torch.float64)
    method, first, shares = Safeguarded(point, momentum=True), float(norm(point - rates * point)), []
    for k in range(1, 100):
        point = method.advance(point, rates * point, norm(point - rates * point))[1]
        shares.append(float(norm(point - method.image)) / (2 * first / k**1.1))
    assert max(shares) == pytest.approx(1)


@pytest.mark.parametrize("tau", [1e3, 1e6])
def test_a_large_tau_does_not_pass_for_convergence(tau):
    solver = {"type": "sd_red", "tau": tau, "max_iter": 200}
    spec = pnpkit.load(data=picture(dtype=torch.float64), operator="inpainting", prior="wavelet", solver=solver)
    (item,), problem = pnpkit.solve(spec), pnpkit.build(spec).problem
    assert item.residual == pytest.approx(
        float(norm(problem.G(item.image[None], tau)) / item.image.norm()) / 3, rel=1e-3
    )
