"""Bounds for traced networks, against the dense Jacobians that autograd gives for the module itself."""

import copy
import random
from fractions import Fraction

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import pnpkit
from pnpkit.accel.tracing import trace
from pnpkit.verify.certificates import runs
from pnpkit.verify.certificates.graph import GraphCertificate
from tests.helpers import chain, check_one, picture


class Net(nn.Module):
    def __init__(self, forward, *parts):
        super().__init__()
        self.function, self.parts = forward, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def certificate(module, size):
    exact = copy.deepcopy(module).double().eval().requires_grad_(False)
    graph = trace(exact, exact, (1, *size), may_read_size=True)
    return graph and GraphCertificate(graph, budget=0.1)


def bound(module, size, centre=0):
    return float(certificate(module, size).bound(Fraction(centre)))


def steepest(module, size, centre=0):
    exact, count = copy.deepcopy(module).double().eval(), size[0] * size[1]
    points = [offset + spread * torch.randn(1, 1, *size).double() for offset, spread in ((0, 1), (3, 0.1), (0, 0.01))]
    jacobians = [torch.autograd.functional.jacobian(exact, x, vectorize=True).view(count, count) for x in points]
    return max(float(torch.linalg.matrix_norm(J - centre * torch.eye(count), 2)) for J in jacobians)


def fitted(h, like):
    return F.pad(h, (0, like.shape[3] - h.shape[3], 0, like.shape[2] - h.shape[2]))


def conv(before, after, kernel=3, **options):
    return nn.Conv2d(before, after, kernel, **{"padding": kernel // 2, **options})


def random_block(draw, width, depth):
    """A module that keeps the shape, made of every kind of operation that the tracer knows."""

    def inner():
        return random_block(draw, width, depth - 1)

    a, b = (draw.choice([-1.5, -0.5, 0.25, 1.0]) for _ in range(2))
    leaves = [
        lambda: conv(width, width, draw.choice([1, 3]), padding_mode=draw.choice(["zeros", "circular", "replicate"])),
        lambda: conv(width, width, padding=2, dilation=2, groups=draw.choice([1, width])),
        lambda: nn.ConvTranspose2d(width, width, 3, padding=1),
        lambda: draw.choice([nn.ReLU, nn.Tanh, nn.PReLU, nn.ReLU6, nn.Softshrink, nn.Identity])(),
        lambda: chain(width, 3, width),
        lambda: Net(lambda x: x.lerp(x.flip(-1).roll(1, 2), a)),
        lambda: Net(lambda x, w: x + a * F.conv_transpose2d(w(x).relu(), w.weight, padding=1), conv(width, 2)),
        lambda: draw.choice([nn.AvgPool2d, nn.MaxPool2d])(3, 1, 1),
    ]
    downs = [
        lambda: conv(width, width, draw.choice([2, 3]), stride=2, padding=1),
        lambda: conv(width, width, stride=2, padding_mode="circular"),
        lambda: nn.AvgPool2d(2, ceil_mode=True),
        lambda: nn.MaxPool2d(2, ceil_mode=True),
        lambda: Net(
            lambda x, w: w(F.pixel_unshuffle(F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2)), 2)),
            conv(4 * width, width, 1),
        ),
    ]
    ups = [
        lambda: nn.ConvTranspose2d(width, width, draw.choice([2, 3]), stride=2, output_padding=draw.choice([0, 1])),
        lambda: nn.ConvTranspose2d(width, width, 4, stride=2, padding=1),
        lambda: nn.Upsample(scale_factor=2, mode=draw.choice(["nearest", "bilinear", "bicubic"])),
        lambda: nn.Sequential(conv(width, 4 * width), nn.PixelShuffle(2)),
    ]
    branches = [
        lambda: nn.Sequential(inner(), inner()),
        lambda: Net(lambda x, f: a * x + b * f(x), inner()),
        lambda: Net(lambda x, f, g: a * f(x) - g(x) / b + 0.3, inner(), inner()),
        lambda: Net(lambda x, f, w: w(torch.cat([a * x, f(x)], 1)), inner(), conv(2 * width, width)),
        lambda: Net(lambda x, f: fitted(f(x), x), nn.Sequential(draw.choice(downs)(), inner(), draw.choice(ups)())),
    ]
    return draw.choice(branches if depth else leaves)()


def random_network(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    if (width := draw.choice([1, 2])) == 1:
        module = random_block(draw, 1, draw.choice([1, 2]))
    else:
        module = nn.Sequential(conv(1, width), random_block(draw, width, 2), conv(width, 1))
    if seed % 2:  # every path then adds up, and a bound has little slack to hide a fault in
        for parameter in module.parameters():
            parameter.data.abs_()
    return module, (draw.randint(5, 8), draw.randint(5, 8))


@pytest.mark.parametrize("seed", range(60))
def test_no_jacobian_of_a_random_graph_beats_its_certificate(seed):
    module, size = random_network(seed)
    found = certificate(module, size)
    for centre in (0, 1):
        closed, slope = found.bound(Fraction(centre)), steepest(module, size, centre)
        assert slope <= found.bound(Fraction(centre), goal=slope) * (1 + 1e-12) <= closed * (1 + 1e-12)
        assert found.bound(Fraction(centre)) == closed


@pytest.mark.parametrize("seed", range(100, 106))
def test_no_search_beats_the_certificate_of_a_random_graph(seed):
    module, size = random_network(seed)
    alpha = check_one("residual_lipschitz", picture(*size), prior=module, budget=0.1).constants["alpha"]
    assert alpha.lower <= alpha.upper * (1 + 1e-9)


def positive(module):
    module.weight.data.abs_()
    return module


NEARLY_EXACT = {
    "stride": lambda: Net(lambda x, w: fitted(w(x), x), conv(1, 1, stride=2)),
    "transposed": lambda: Net(lambda x, w: w(x[..., :8, :8]), nn.ConvTranspose2d(1, 1, 4, 2, 1)),
    "circular": lambda: nn.Conv2d(1, 1, 5, padding=2, padding_mode="circular"),
    "pooling and upsampling": lambda: nn.Sequential(nn.AvgPool2d(2), nn.Upsample(scale_factor=2, mode="bilinear")),
    "maximum": lambda: nn.Sequential(nn.MaxPool2d(2), nn.Upsample(scale_factor=2)),
    "shuffles": lambda: nn.Sequential(nn.PixelUnshuffle(2), conv(4, 4, 1), nn.PixelShuffle(2)),
    "a weak branch": lambda: Net(lambda x, w: w(torch.cat([x, 0.01 * x], 1)), positive(conv(2, 1, 1))),
    "a noise map": lambda: Net(lambda x, w: w(torch.cat([x, torch.full_like(x, 0.1)], 1)), conv(2, 1)),
    "parallel filters": lambda: Net(lambda x, v, w: x - v(x) - w(x), conv(1, 1), conv(1, 1, 1)),
}


@pytest.mark.parametrize("name", NEARLY_EXACT)
def test_a_single_operation_is_bounded_closely(name):
    module = NEARLY_EXACT[name]()
    slope = steepest(module, (16, 16))
    assert slope <= bound(module, (16, 16)) * (1 + 1e-12) <= 1.05 * slope


def test_a_network_too_wide_for_lipsdp_still_has_a_bound(monkeypatch):
    module, size = random_network(3)
    close = bound(module, size)
    monkeypatch.setattr(runs, "MAX_WORK", 0)
    assert steepest(module, size) <= close < bound(module, size) < torch.inf


def constrained(layer):
    """With the norm of its kernel as a plain convolution, which a stride cannot raise, just under 1."""
    transfer = torch.fft.fft2(layer.weight.detach(), (48, 48)).permute(2, 3, 0, 1)
    layer.weight.data *= 0.99 / torch.linalg.matrix_norm(transfer, 2).max()
    return layer


class Unet(nn.Module):
    """D = (x + N(x)) / 2 for a nonexpansive N, unless `skip` is raised."""

    def __init__(self, skip=1.0, width=4):
        super().__init__()
        layers = [conv(1, width), conv(width, width), conv(width, width, stride=2), conv(width, width)]
        layers += [nn.ConvTranspose2d(width, width, 2, 2), conv(2 * width, width), conv(width, 1)]
        self.layers, self.skip = nn.ModuleList(map(constrained, layers)), skip

    def forward(self, x):
        first, second, down, middle, up, join, last = self.layers
        fine = F.relu(second(F.relu(first(x), inplace=True)))
        coarse = F.relu(down(F.avg_pool2d(fine, 2)))
        coarse = F.interpolate(up((coarse + F.relu(middle(coarse))) / 2), scale_factor=2)
        joined = torch.cat([self.skip * fine, fitted(coarse, fine)], 1) / 2**0.5
        return x - (x - last(F.relu(join(joined)))) / 2


@pytest.mark.parametrize("size", [(16, 16), (15, 21)])
def test_a_constrained_unet_is_certified_and_converges(size):
    checks = [{"type": "nonexpansive", "averaged": 0.5}]
    report = pnpkit.check(data=picture(*size), operator="mri", prior=Unet(), checks=checks, budget=0.1)
    assert report.checks[0].verdict == "certified"
    assert next(found for found in report.guarantees if found.result == "AVG").basis == "certified"


def test_a_skip_with_gain_is_never_certified():
    for seed in range(20):
        torch.manual_seed(seed)
        module = Unet(width=2)
        assert bound(module, (6, 7)) <= 1
        while (slope := steepest(module, (6, 7))) <= 1:
            module.skip *= 4
        assert bound(module, (6, 7)) >= slope


def test_gradient_steps_on_convex_potentials_are_nonexpansive():
    def steps(x, *layers, length):
        for w in layers:
            x = x - length * F.conv_transpose2d(w(x).relu(), w.weight, padding=1)
        return x

    layers = [constrained(conv(1, 3)) for _ in range(3)]
    assert bound(Net(lambda *parts: steps(*parts, length=2), *layers), (8, 8)) == 1
    assert bound(Net(lambda *parts: steps(*parts, length=2.2), *layers), (8, 8)) > 1


def edits_a_view(x, f):
    h = f(x)
    h[..., :1, :1].clamp_(max=1e9)  # which no probe would notice
    return h


def edits_after_contiguous(x, f):
    h = f(x)
    h.contiguous().clamp_(max=1e9)
    return h


def scripted_gate(x, f):
    gate = torch.jit.CompilationUnit("def gate(x):\n    return 1 + torch.relu(x.mean() - 1e6)\n").gate
    return f(x) * gate(x)


DECLINED = {
    "a branch on values": lambda x, f: f(x) * (3 if x.max() > 1e9 else 1),
    "a threshold on the size": lambda x, f: f(x) * (3 if x.shape[-1] > 100 else 1),
    "a threshold on one side": lambda x, f: f(x) * (3 if x.size(2) > 100 else 1),
    "a gain from the batch": lambda x, f: f(x) * x.shape[0],
    "a gain from the precision": lambda x, f: f(x) * (1 if x.dtype == torch.float64 else 3),
    "instance norm": lambda x, f: F.instance_norm(f(x)),
    "group norm": lambda x, f: F.group_norm(f(x), 1),
    "a gate": lambda x, f: x * f(x).sigmoid(),
    "attention": lambda x, f: F.scaled_dot_product_attention(x, x, f(x)),
    "a kernel from the image": lambda x, f: F.conv2d(x, f(x)[..., :1, :1]),
    "a steep PReLU": lambda x, f: F.prelu(f(x), torch.tensor([2.0]).to(x.dtype)),
    "rounding to half precision": lambda x, f: f(x).to(torch.float16).to(x.dtype),
    "a mean over the pixels": lambda x, f: x - f(x).mean((2, 3), keepdim=True),
    "a piece of the batch": lambda x, f: f(x).chunk(1)[0],
    "an edit of a piece": lambda x, f: (h := f(x)) + h.chunk(1, 1)[0].mul_(3),
    "broadcasting": lambda x, f: x + F.adaptive_avg_pool2d(f(x), 1),
    "an edit through a view": edits_a_view,
    "an edit of what may be a copy": edits_after_contiguous,
    "TorchScript": scripted_gate,
}


@pytest.mark.parametrize("name", DECLINED)
def test_what_is_not_understood_gets_no_graph(name):
    def graph(forward):
        prior = pnpkit.build(data=picture(8), operator="mri", prior=Net(forward, nn.MaxPool2d(3, 1, 1))).problem.prior
        return prior.graph((8, 8))

    assert graph(lambda x, f: f(x)) is not None and graph(DECLINED[name]) is None


def test_a_hook_counts_as_part_of_the_network():
    module = Unet()
    plain = bound(module, (8, 8), 0.5)
    module.layers[-1].register_forward_hook(lambda _, __, output: 3 * output)
    assert bound(module, (8, 8), 0.5) == pytest.approx(3 * plain)
    module.layers[0].register_forward_hook(lambda _, __, output: output.square())
    assert certificate(module, (8, 8)) is None


def test_a_grey_network_is_certified_on_colour_and_complex_images():
    for data in (picture(12).expand(3, -1, -1), picture(12) * (1 + 1j)):
        assert check_one("nonexpansive", data, prior=Unet(), budget=0.1).verdict == "certified"


IDIOMS = {
    "chunk": lambda x, w: torch.sub(*w(x).relu().chunk(2, dim=1)),
    "split": lambda x, w: x + torch.split(w(x), [1, 1], 1)[1],
    "mean": lambda x, w: w(x).clamp_min(0).mean(1, keepdim=True),
    "sum": lambda x, w: torch.add(x, other=w(x).sum(dim=1, keepdim=True)),
    "conversions": lambda x, w: torch.tensor(0.5).to(x) * w(x.to(x.device).type_as(w.weight))[:, :1],
    "axis": lambda x, w: torch.cat([x, w(x)], axis=1).sum(1, True),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_everyday_idioms_do_not_cost_a_network_its_bound(name):
    torch.manual_seed(0)
    module = Net(IDIOMS[name], conv(1, 2))
    assert steepest(module, (5, 6)) <= bound(module, (5, 6)) <= 5 * steepest(module, (5, 6))
