import pytest
import torch

import pnpkit
from pnpkit.accel import tiles
from pnpkit.core.tensors import dot, noise_like
from tests.helpers import chain, distance, picture, prior_of

BUNDLED = {"type": "energy", "sigma": 0.05}


class Residual(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = chain(1, 4, 1, activation=torch.nn.SiLU)

    def forward(self, x):
        return self.network(x).square().sum()


class Plugged(pnpkit.Energy):
    def value(self, x):
        return x.diff(dim=3).cosh().sum((1, 2, 3))


def assert_gradient_step(prior, x):
    """Against a central difference of the energy."""
    direction = 1e-6 * noise_like(x, 1)
    slope = (prior.energy.value(x + direction) - prior.energy.value(x - direction)) / 2
    assert torch.allclose(dot(x - prior(x), direction), slope, rtol=1e-5, atol=0)


PRIORS = {
    "bundled": BUNDLED,
    "views": BUNDLED | {"views": 10},
    "channels": pnpkit.energy(Residual()),
    "plugin": Plugged(),
    "relaxed": {"type": "relaxed", "weight": 0.3, "prior": pnpkit.energy(Residual())},
    "scaled": {"type": "scaled", "scale": 2, "prior": BUNDLED},
    "deepinv": {"type": "deepinv", "name": "GSDRUNet", "args": {"nc": [4, 4, 4, 4], "nb": 1, "alpha": 0.5}},
}


@pytest.mark.parametrize("name", PRIORS)
def test_the_prior_is_the_gradient_step_on_its_energy_and_descent_is_its_solver(name):
    x = torch.rand(2, 3, 16, 24, dtype=torch.float64)
    assert_gradient_step(prior_of(PRIORS[name], (3, 16, 24)), x)
    assert pnpkit.load(data=x, operator="blur", prior=PRIORS[name]).solver.type.endswith("descent")


def test_the_energy_of_a_complex_image_is_that_of_its_two_parts():
    prior = pnpkit.build(data=picture(16).double(), operator="parallel_mri", prior=BUNDLED).problem.prior
    x = torch.randn(2, 1, 16, 16, dtype=torch.complex128)
    assert_gradient_step(prior, x)
    value, gradient = prior.energy.value_and_gradient(x)
    of_part = prior_of(BUNDLED).energy.value
    assert torch.allclose(value, of_part(x.real) + of_part(x.imag)) and distance(x - gradient, prior(x)) < 1e-12


def test_deepinvs_gradient_step_denoiser_keeps_its_map_and_its_potential():
    from deepinv.models import GSDRUNet

    model, x = GSDRUNet(0.7, 1, 1, nb=1, nc=(4, 4, 4, 4)).eval(), picture(16)[None]
    prior = prior_of(pnpkit.denoiser(model, sigma=0.1), dtype=torch.float32)
    assert distance(prior(x), model(x.clone(), 0.1)) < 1e-6
    assert float(prior.energy.value(x)) == pytest.approx(model.potential(x, 0.1).item(), rel=1e-5)


def test_the_bundled_energy_commutes_with_scale_and_offset_and_its_eight_views_with_turns():
    x = picture(18, 21, torch.float64)[None]
    value = prior_of(BUNDLED).energy.value(x)
    assert value > 0 and torch.allclose(prior_of(BUNDLED | {"sigma": 5.0}).energy.value(100 * x - 7), 1e4 * value)
    turned = prior_of(BUNDLED | {"views": 8}).energy.value
    assert torch.allclose(turned(x), turned(x.rot90(1, (2, 3)))) and not torch.allclose(turned(x), value)


def test_tiles_give_the_energy_and_the_gradient_of_the_whole(monkeypatch):
    energy, x = prior_of(BUNDLED).energy, torch.rand(1, 1, 8, 420, dtype=torch.float64)
    value, gradient = energy.value_and_gradient(x)
    monkeypatch.setattr(tiles, "TILE", 100)
    in_tiles = energy.value_and_gradient(x)
    assert torch.allclose(in_tiles[0], value, rtol=1e-12) and distance(in_tiles[1], gradient) < 1e-12


@pytest.mark.parametrize("solver", ["pnp_pgm", "pnp_admm", "pnp_hqs", "sd_red"])
def test_the_bundled_energy_is_an_ordinary_prior_in_the_other_solvers(solver):
    parts = {"data": {"images": picture(32), "noise": 0.1}, "operator": {"type": "inpainting", "ratio": 1}}
    with torch.inference_mode():
        (item,), (usual,) = (pnpkit.solve(**parts, prior=prior, solver=solver) for prior in ("energy", "learned"))
    assert item.objective is None and item.psnr > usual.psnr - 1


def test_the_gradient_stays_on_the_device_of_its_image():
    prior = pnpkit.build(data=picture(16), operator="parallel_mri", prior=BUNDLED | {"views": 2}).problem.prior
    value, gradient = prior.energy.value_and_gradient(torch.zeros(2, 1, 16, 16, dtype=torch.complex64, device="meta"))
    assert value.is_meta and gradient.is_meta and value.shape == (2,)
