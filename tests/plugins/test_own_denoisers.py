"""A user's denoiser of (x, sigma), however it is written, does what the same map does in its plainest form."""

import copy
import functools
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import pnpkit
from tests.helpers import chain, distance, picture, prior_of


def shrink(x, sigma):
    """A local Wiener filter. It commutes with a change of offset and contrast."""

    def mean(values):
        return functional.avg_pool2d(values, 5, 1, 2, count_include_pad=False)

    detail = x - mean(x)
    return mean(x) + detail * (1 - 2 * sigma**2 / mean(detail**2).clamp_min(1e-12)).clamp_min(0)


def solve(model, data=None, sigma="auto", operator="inpainting", **options):
    data = picture(21, 27) if data is None else data
    prior = pnpkit.denoiser(model, sigma=sigma, **options)
    return pnpkit.solve(data=data, operator=operator, prior=prior, solver={"max_iter": 12})[0]


@functools.cache
def plain(sigma="auto"):
    return solve(shrink, sigma=sigma)


def fussy(accepts, function=shrink):
    def denoise(x, sigma):
        assert accepts(x, sigma)
        return function(x, sigma)

    return denoise


class Rows(nn.Module):
    per_image = True

    def forward(self, x, sigma):
        return shrink(x, torch.cat([x, sigma.repeat(1, 1, *x.shape[2:])], 1)[:, -1:])


@pytest.mark.parametrize("sigma", ["auto", 0.05])
@pytest.mark.parametrize(
    "model",
    [
        fussy(lambda x, sigma: type(sigma) is float),
        fussy(lambda x, t: t.shape == (len(x),), lambda x, t: shrink(x, t[:, None, None, None])),
        fussy(lambda x, level: level.shape == (len(x), 1, 1, 1)),
        fussy(lambda x, level: level.shape == x.shape),
        lambda x, *, sigma: shrink(x, sigma),
        lambda x, mask=None, sigma=0.5: shrink(x, sigma),
        Rows(),
    ],
)
def test_the_level_comes_in_the_form_that_the_model_wants(model, sigma):
    assert distance(solve(model, sigma=sigma).image, plain(sigma).image) < 1e-5


@pytest.mark.parametrize(
    "accepts",
    [
        *(lambda h, w, m=m: h % m == w % m == 0 for m in (2, 8, 16, 7)),
        lambda h, w: min(h, w) >= 60,
        lambda h, w: h == w == 64,
    ],
)
def test_an_image_is_padded_to_a_size_that_the_model_takes(accepts):
    model, x = fussy(lambda x, _: accepts(*x.shape[2:])), torch.rand(1, 1, 21, 27).double()
    assert solve(model).psnr == pytest.approx(plain().psnr, abs=0.7)
    padded = prior_of(pnpkit.denoiser(model, sigma=0.1), (1, 21, 27))(x)
    assert padded.shape == x.shape and distance(padded[..., :-4, :-4], shrink(x, 0.1)[..., :-4, :-4]) < 1e-9


def test_a_network_without_a_level_is_padded_too_and_only_where_it_must_be():
    net = nn.Sequential(nn.Conv2d(1, 4, 2, 2), nn.ConvTranspose2d(4, 1, 2, 2)).requires_grad_(False)
    x = torch.rand(1, 1, 63, 63)
    for model in (net, lambda x: net(x)):
        prior = prior_of(model, (1, 63, 63), torch.float32)
        assert distance(prior(x), net(functional.pad(x, (0, 1, 0, 1), mode="replicate"))[..., :63, :63]) < 1e-6
        assert torch.equal(prior(x[..., :62, :62]), net(x[..., :62, :62]))


def test_a_colour_model_serves_grey_images_and_a_grey_one_colour_images():
    colour = fussy(lambda x, _: x.shape[1] == 3, lambda x, sigma: shrink(x, sigma / math.sqrt(3)))
    assert distance(solve(colour, sigma=0.05).image, plain(0.05).image) < 1e-5
    for model, channels in ((fussy(lambda x, _: x.shape[1] == 1), 3), (colour, 2)):
        x = torch.rand(1, channels, 9, 9).double()
        assert distance(prior_of(pnpkit.denoiser(model, sigma=0.1), x.shape[1:])(x), shrink(x, 0.1)) < 1e-9


def test_a_colour_model_sees_red_green_and_blue():
    seen, image = [], picture(16) * torch.tensor([1, 0.5, 0])[:, None, None]
    solve(lambda x, sigma: seen.append(x) or shrink(x, sigma), image)
    assert seen[-1].mean((0, 2, 3)).tolist() == pytest.approx(image.mean((1, 2)).tolist(), abs=0.03)


@pytest.mark.parametrize("sigma", ["auto", 0.05])
@pytest.mark.parametrize(
    "image",
    [
        4000 * picture(24),
        1e-6 * picture(24),
        3.5 * picture(24, top=20),
        2 * picture(24) - 1,
        2000 * picture(24) - 1000,
        picture(24) * torch.exp(1j * torch.linspace(0, 5, 24)),
    ],
    ids=["large", "small", "above one", "signed", "Hounsfield", "complex"],
)
def test_a_model_for_the_unit_range_serves_data_in_any_units(image, sigma):
    clipping, free = (solve(model, image, sigma) for model in (lambda x, s: shrink(x, s).clamp(0, 1), shrink))
    assert distance(clipping.image, image) < 1.1 * distance(free.image, image)
    assert not any("outside [0, 1]" in sentence for sentence in free.inferred)


def test_an_image_with_negative_values_does_not_change_its_neighbours_result():
    images, model = [picture(24), picture(24) - 1], lambda x, sigma: shrink(x, sigma).clamp(0, 1)
    together = pnpkit.solve(
        data=images, operator="inpainting", prior=pnpkit.denoiser(model, sigma=0.05), solver={"max_iter": 12}
    )
    assert all(torch.equal(a.image, solve(model, b, 0.05).image) for a, b in zip(together, images, strict=True))


@pytest.mark.parametrize(
    "model",
    [
        lambda x, sigma: shrink(x, sigma) if sigma <= 0.03 else -3 * x,
        lambda x, sigma: shrink(x, min(sigma, 0.03)),
        fussy(lambda x, sigma: sigma <= 0.03),
    ],
    ids=["wild", "deaf", "strict"],
)
def test_noise_beyond_what_a_model_was_trained_for_is_scaled_down(model):
    found, stated = solve(model), solve(model, max_sigma=0.03)
    assert found.psnr == pytest.approx(plain().psnr, abs=0.3) and "max_sigma" in " ".join(found.inferred)
    assert distance(stated.image, plain().image) < 1e-3 and "max_sigma" not in " ".join(stated.inferred)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_traced_network_serves_as_the_network_does():
    net = Dropping().eval()
    traced = torch.jit.trace(net, (picture()[None], torch.ones(1, 1, 1, 1)))
    assert distance(solve(traced).image, plain().image) < 1e-4


def test_a_model_that_tiles_its_level_is_never_given_a_large_map():
    sizes = []

    def broken(x, sigma):
        sizes.append(torch.as_tensor(sigma).numel())
        raise RuntimeError

    with pytest.raises(pnpkit.InputError):
        solve(broken)
    assert max(sizes) <= 64**2


class Dropping(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout = nn.BatchNorm2d(1, eps=1e-12), nn.Dropout()

    def forward(self, x, sigma):
        return shrink(functional.dropout(self.dropout(self.norm(x)), training=self.training), sigma)


@pytest.mark.parametrize("form", [lambda net: net, lambda net: net.forward, lambda net: lambda x, s: net(x, s)])
def test_a_model_left_in_train_mode_runs_in_eval_mode_and_stays_as_it_was(form):
    before = copy.deepcopy((net := Dropping()).state_dict())
    assert distance(solve(form(net)).image, plain().image) < 1e-4
    assert all(part.training for part in net.modules())
    torch.testing.assert_close(net.state_dict(), before)


def test_a_function_around_a_float32_network_takes_float64_data():
    net = Dropping().eval()
    item = solve(lambda x, sigma: net(x, sigma), picture(21, 27, torch.float64))
    assert item.image.dtype == torch.float64 and item.psnr == pytest.approx(plain().psnr, abs=0.01)


def test_a_model_that_does_not_denoise_is_named():
    def noise(x, sigma):
        return x - shrink(x, sigma)

    assert distance(solve(noise, output="noise").image, plain().image) < 1e-4
    with pytest.raises(pnpkit.InputError, match='set output to "noise"'):
        solve(noise)
    assert "did not lower the noise" in " ".join(solve(lambda x, sigma: shrink(x, sigma / 255)).warnings)
    assert not plain().warnings


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (chain(1, 1), {}, "takes no noise level"),
        (lambda x: x, {"sigma": 0.1}, "takes no noise level"),
        (fussy(lambda x, _: x.shape[1] == 2), {}, "does not take 1x21x27 images"),
        (lambda x, sigma: (x, sigma), {}, "returned a tuple"),
        (shrink, {"sigma": "automatic"}, 'sigma: expected "auto" or a number'),
        (shrink, {"sigma": -1}, 'sigma: expected "auto" or a number'),
    ],
)
def test_a_model_that_cannot_be_called_is_refused(model, options, message):
    with pytest.raises(pnpkit.InputError, match=message):
        solve(model, **options)


@pytest.mark.parametrize("prior", [shrink, pnpkit.denoiser(shrink, sigma=0.2), {"type": shrink, "sigma": "auto"}])
@pytest.mark.parametrize("sigma", ["auto", 0.05])
def test_set_reaches_the_level(prior, sigma):
    parts = {"data": picture(21, 27), "operator": "inpainting", "solver": {"max_iter": 12}}
    assert torch.equal(pnpkit.solve(**parts, prior=prior, set={"prior.sigma": sigma})[0].image, plain(sigma).image)
    wrapped = pnpkit.load(**parts, prior={"type": "relaxed", "prior": prior}, set={"prior.prior.sigma": sigma})
    assert (wrapped.prior.prior.object, wrapped.prior.prior.sigma) == (shrink, sigma)


def test_set_keeps_an_energy_an_energy():
    spec = pnpkit.load(data=picture(), operator="mri", prior=pnpkit.energy(shrink, views=2), set={"prior.sigma": 0.1})
    assert (spec.solver.type, spec.prior.views, spec.prior.sigma) == ("descent", 2, 0.1)


PLUGIN = """
from typing import Literal
from pnpkit.registry import DenoiserConfig, hookimpl

class Mine(DenoiserConfig):
    type: Literal["mine"] = "mine"

    def build(self, ctx):
        from tests.plugins.test_own_denoisers import Rows
        return Rows()

@hookimpl
def pnpkit_components():
    return [Mine]
"""


def test_a_plugin_gets_the_same(cli):
    Path("mine.py").write_text(PLUGIN)
    np.save("image.npy", picture(21, 27).numpy())
    Path("s.yaml").write_text("{data: image.npy, operator: inpainting, prior: mine, solver: {max_iter: 12}}")
    for sigma, settings in (("auto", []), (0.05, ["--set", "prior.sigma=0.05"])):
        assert cli("run", "s.yaml", "--plugin", "mine.py", *settings)[0] == 0
        assert distance(torch.from_numpy(np.load("out/image.npy")), plain(sigma).image) < 1e-5


def test_a_denoiser_of_deepinv_gets_the_same():
    parts = {"data": picture(21, 27), "operator": "inpainting", "solver": {"max_iter": 12}}
    (item,) = pnpkit.solve(**parts, prior={"type": "deepinv", "name": "WaveletDenoiser", "sigma": "auto"})
    assert item.stop == "completed" and item.psnr > 20 and not item.warnings
    colour = {"n_conv_layers": 3, "nf": 4, "img_channels": 3, "pretrained": None}
    (item,) = pnpkit.solve(**parts, prior={"type": "deepinv", "name": "FFDNet", "args": colour, "sigma": "auto"})
    assert item.image.shape == (1, 21, 27) and "did not lower the noise" in " ".join(item.warnings)
