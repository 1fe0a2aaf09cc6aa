import copy
import random

import deepinv
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import pnpkit
from pnpkit.accel import tiles, winograd
from pnpkit.accel.chain import ConvChain
from pnpkit.accel.layer import Activation, Layer
from pnpkit.accel.modules import speed_up
from pnpkit.plugins.priors.convolutional import ConvPrior
from tests.helpers import Residual, chain, check_one, distance, picture, prior_of

ACTIVATIONS = [nn.ReLU, lambda: nn.ReLU(inplace=True), lambda: nn.LeakyReLU(0.2), nn.ELU, nn.Tanh, nn.Sigmoid]


def is_recognised(module, **image):
    return isinstance(prior_of(module, **image), ConvPrior)


def with_batch_norm():
    network = nn.Sequential(chain(1, 32), nn.ReLU(), chain(32, 32), nn.BatchNorm2d(32), nn.ReLU(), chain(32, 1))
    network(torch.rand(4, 1, 8, 8))
    nn.init.normal_(network[3].weight)
    return Residual(network)


@pytest.mark.parametrize("size", [(1, 1), (5, 40), (33, 47), (64, 64), (131, 203)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-13)])
def test_the_fast_path_agrees_with_torch(size, dtype, tolerance):
    module, x = with_batch_norm().eval(), torch.rand(2, 1, *size, dtype=dtype)
    expected = copy.deepcopy(module).double()(x.double()) - x
    assert distance(prior_of(module)(x) - x, expected) < tolerance


def test_winograd_is_used_where_it_pays_and_torch_elsewhere(monkeypatch):
    prior, x, used = prior_of(chain(1, 32, 32, 1)), torch.rand(1, 1, 48, 48), []
    convolve = winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *arguments: used.append(1) or convolve(*arguments))
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    fast = prior(x)
    prior(x[..., :8, :8])
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    assert distance(prior(x), fast) < 1e-5
    assert len(used) == 1


def test_tiles_are_exact(monkeypatch):
    module, x = chain(1, 4, 4, 1, kernel=5).double(), torch.rand(1, 1, 50, 37, dtype=torch.float64)
    monkeypatch.setattr(tiles, "TILE", 16)
    assert distance(prior_of(module)(x), module(x)) < 1e-14


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_jacobian_products_agree_with_autograd(activation):
    module = nn.Sequential(chain(1, 32, 32, 1, activation=activation), nn.Tanh()).double()
    prior, (x, v) = prior_of(module), torch.randn(2, 2, 1, 32, 32, dtype=torch.float64)
    assert is_recognised(module)
    for product in (torch.autograd.functional.jvp, torch.autograd.functional.vjp):
        for ours, theirs in zip(product(prior, x, v), product(module, x, v), strict=True):
            assert distance(ours, theirs) < 1e-12


class Custom(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.network, self.other, self.calls, self._forward = chain(1, 4, 1), chain(1, 4, 1), 0, forward

    def forward(self, x):
        return self._forward(self, x)


def counts_calls(self, x):
    self.calls += 1
    return x - (1 if self.calls < 100 else 5) * self.network(x)


def edits_in_place(self, x):
    noise = self.network(x)
    noise[..., 0, 0] = 0
    return x - noise


def scripted_gate():
    return torch.jit.CompilationUnit("def gate(x):\n    return 1 + torch.relu(x.mean() - 1e6)\n").gate


def hooked():
    module = Residual(chain(1, 4, 1))
    module.network[0].register_forward_hook(lambda _, __, output: output.square())
    return module


UNDERSTOOD = {
    "residual": lambda: Residual(chain(1, 4, 1), 0.5),
    "batch norm, still in training mode": with_batch_norm,
    "deepinv": lambda: deepinv.models.DnCNN(1, 1, depth=3, nf=4, pretrained=None),
    "dilated": lambda: nn.Sequential(nn.Conv2d(1, 2, 3, padding=2, dilation=2), nn.ReLU(), nn.Conv2d(2, 1, 1)),
    "spectral norm": lambda: nn.Sequential(nn.utils.parametrizations.spectral_norm(chain(1, 4)[0]), chain(4, 1)),
    "spectral norm by hook": lambda: nn.Sequential(nn.utils.spectral_norm(chain(1, 4)[0]), chain(4, 1)),
    "arithmetic": lambda: Custom(lambda self, x: torch.sub(0.9 * x, self.network(x * 255) / 255, alpha=2)),
}
DECLINED = {
    "a steep activation": lambda: chain(1, 4, 1, activation=lambda: nn.LeakyReLU(2)),
    "a negative slope": lambda: chain(1, 4, 1, activation=lambda: nn.LeakyReLU(-0.5)),
    "GELU": lambda: chain(1, 4, 1, activation=nn.GELU),
    "reflection": lambda: nn.Conv2d(1, 1, 3, padding=1, padding_mode="reflect"),
    "batch statistics": lambda: nn.Sequential(chain(1, 1), nn.BatchNorm2d(1, track_running_stats=False)),
    "a hook": hooked,
    "two branches": lambda: Custom(lambda self, x: self.network(x) + self.other(x)),
    "a branch on values": lambda: Custom(lambda self, x: self.network(x) * (3 if x.max() > 100 else 1)),
    "a branch on size": lambda: Custom(lambda self, x: self.network(x) * (3 if x.shape[-1] > 100 else 1)),
    "a rare random branch": lambda: Custom(lambda self, x: self.network(x) * (3 if random.random() < 1e-9 else 1)),
    "a gain for each pixel": lambda: Custom(lambda self, x: self.network(x) * torch.ones(1, 1, 9, 11)),
    "dropout left on": lambda: Custom(lambda self, x: functional.dropout(self.network(x), 1e-9)),
    "a gain from TorchScript": lambda: Custom(lambda self, x: self.network(x) * scripted_gate()(x)),
    "state": lambda: Custom(counts_calls),
    "an edit in place": lambda: Custom(edits_in_place),
}


@pytest.mark.parametrize("name", UNDERSTOOD)
def test_chains_are_recognised(name):
    module, x = UNDERSTOOD[name](), torch.rand(1, 1, 12, 12)
    assert is_recognised(module)
    assert distance(prior_of(module)(x), module.eval()(x)) < 1e-5


@pytest.mark.parametrize("name", DECLINED)
def test_anything_else_is_declined(name):
    shape = (1, 9, 11) if name == "a gain for each pixel" else (1, 16, 16)  # it is refused at any other size
    assert not is_recognised(DECLINED[name](), shape=shape)


def test_a_module_that_is_no_chain_still_gets_fast_convolutions(monkeypatch):
    module, x, used = chain(1, 48, 48, 1, activation=nn.GELU), torch.rand(1, 1, 40, 40), []
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    convolve = winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *arguments: used.append(1) or convolve(*arguments))
    assert distance(prior_of(module, dtype=torch.float32)(x), module(x)) < 1e-5
    assert used


@pytest.mark.parametrize("make", [with_batch_norm, lambda: chain(1, 48, 48, 1, activation=nn.GELU)])
def test_the_users_module_never_changes(make):
    module = make()
    before = copy.deepcopy(module.state_dict()), [set(vars(part)) for part in module.modules()]
    parts = {"data": picture(), "operator": "mri", "prior": module}
    pnpkit.solve(**parts, solver={"max_iter": 2})
    pnpkit.check(**parts, checks=["residual_lipschitz"], budget=0.1)
    assert module.training
    assert all(p.requires_grad and p.grad is None and p.dtype == torch.float32 for p in module.parameters())
    assert all(torch.equal(before[0][key], value) for key, value in module.state_dict().items())
    assert before[1] == [set(vars(part)) for part in module.modules()]


@pytest.mark.parametrize("prior", [Residual(chain(1, 32, 32, 1), 0.1), {"type": "learned", "sigma": 0.05}])
def test_with_accel_switched_off_the_picture_is_the_same(monkeypatch, prior):
    parts = {"data": picture(64), "operator": "mri", "prior": prior, "solver": {"max_iter": 3}}
    fast = pnpkit.solve(**parts)[0].image
    monkeypatch.setenv("PNPKIT_ACCEL", "0")
    for name in ("winograd.convolve", "tiles._tiles", "chain._run", "convolution.Convolution._narrowing"):
        monkeypatch.setattr(f"pnpkit.accel.{name}", None)
    assert distance(pnpkit.solve(**parts)[0].image, fast) < 1e-5


def test_with_accel_switched_off_the_certificate_is_the_same(monkeypatch):
    module, bounds = Residual(chain(1, 4, 1)), []
    for switch in "10":
        monkeypatch.setenv("PNPKIT_ACCEL", switch)
        bounds.append(check_one("residual_lipschitz", picture(8), prior=module, budget=0.1).constants["alpha"].upper)
    assert bounds[0] == pytest.approx(bounds[1], rel=1e-12)


def test_a_weight_that_a_hook_edits_is_not_run_from_its_fast_copy():
    def doubles(layer, _):
        layer.weight.mul_(2)

    module, x = chain(1, 48, 48, 1, activation=nn.GELU).requires_grad_(False), torch.rand(1, 1, 40, 40)
    module[2].register_forward_pre_hook(doubles)
    fast = speed_up(copy.deepcopy(module))
    assert all(distance(fast(x), module(x)) < 1e-5 for _ in range(2))


def test_the_private_names_of_torch_that_the_tracer_uses_still_work():
    """pyproject.toml bounds torch's version for these. What they are for is tested by TorchScript above."""
    assert hasattr(TorchDispatchMode, "_should_skip_dynamo")


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 64), (32, 32), (64, 64), (96, 48)])
def test_onednns_own_kernels_give_torchs_convolution(inputs, outputs):
    """They have no public name, so this notices a release of torch that changes them."""
    weight, bias = torch.randn(outputs, inputs, 3, 3) / inputs, torch.randn(outputs)
    fast, x = ConvChain([Layer(weight, bias, Activation("relu"))]), torch.randn(2, inputs, 37, 41)
    expected = torch.nn.functional.conv2d(x.double(), weight.double(), bias.double(), padding=1).relu()
    assert distance(fast(x).double(), expected) < 1e-5
    assert torch.equal(copy.deepcopy(fast)(x), fast(x))
