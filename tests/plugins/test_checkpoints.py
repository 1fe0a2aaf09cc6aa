"""Checkpoints as training scripts leave them, each against the module that was saved."""

import argparse
from collections import OrderedDict, defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import parametrizations

import pnpkit
from tests.helpers import chain, check_one, distance, picture, prior_of

FORMATS = {".pth": torch.save, ".safetensors": lambda state, file: save_file(dict(state), file)}


@pytest.fixture
def saved(tmp_path):
    def save(state, suffix=".pth", **options):
        FORMATS[suffix](state, file := tmp_path / f"weights{suffix}")
        return {"type": "dncnn", "weights": file, **options}

    return save


def assert_is(config, network, tolerance=1e-5):
    x = torch.rand(1, 1, 8, 8)
    assert distance(x - prior_of(config)(x), network.eval()(x)) < tolerance


def inferred(config):
    return " ".join(pnpkit.solve(data=picture(8), operator="mri", prior=config, solver={"max_iter": 1})[0].inferred)


def named(names, activation=nn.ReLU, eps=1e-5, width=3):
    """A chain and its state dict under these names. One that is marked with * is a batch norm."""
    layers, state, count = [], OrderedDict(), sum(not name.startswith("*") for name in names)
    widths = iter([*[width] * (count - 1), 1])
    for name in names:
        if name.startswith("*"):
            layers.append(nn.BatchNorm2d(width, eps=eps))
            layers[-1].running_var.uniform_(1e-3, 1)
            layers[-1].running_mean.normal_(std=0.1)
        else:
            layers += [activation()] * bool(layers) + [nn.Conv2d(width if layers else 1, next(widths), 3, padding=1)]
            nn.init.kaiming_normal_(layers[-1].weight)
        state.update(layers[-1].state_dict(prefix=f"{name.lstrip('*')}."))
    return nn.Sequential(*layers), state


def numbered(*patterns, start=0, stop=12):
    return [pattern.format(number) for number in range(start, stop) for pattern in patterns]


LAYOUTS = [
    ["conv_in", *numbered("conv_mid.{}"), "conv_out"],
    ["net.head.0", *numbered("net.body.{}.conv", "*net.body.{}.bn"), "net.tail.0"],
    ["convFirst", *numbered("convs.{}", "*bns.{}"), "convLast"],
    ["conv1", *numbered("conv{}", "*bn{}", start=2), "conv12"],
    ["conv1", "layers.0", "*layers.1", "layers.9", "*layers.10", "conv2"],
    ["zeta", "mu", "alpha"],
]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("names", LAYOUTS, ids=lambda names: names[1])
def test_the_names_give_the_order_in_either_format(saved, names, suffix):
    network, state = named(names)
    assert_is(saved(OrderedDict(sorted(state.items())), suffix, output="noise"), network)


@pytest.mark.parametrize(
    ("names", "question"),
    [
        (["first", "shrink", "expand", "last"], "comes first"),
        (["c.0", "c.1", "*norm", "c.2"], '"norm" follows'),
        (["convs.0", "convs.1", "*bns.0", "convs.2", "*bns.1", "convs.3"], '"bns.0" follows'),
    ],
)
def test_where_the_names_leave_it_open_only_a_stored_order_will_do(saved, names, question):
    network, state = named(names)
    assert_is(config := saved(state, output="noise"), network)
    assert "order in which they are stored" in inferred(config)
    with pytest.raises(pnpkit.InputError, match=f"keeps no order.*{question}"):
        prior_of(saved(state, ".safetensors"))


def test_a_norm_that_is_stored_between_convolutions_stays_there(saved):
    network, state = named(["conv1", "*bn2", "conv2", "conv3"])
    assert_is(saved(state, output="noise"), network)


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


WRAPPINGS = {
    "compiled and parallel": lambda state, other: prefixed("module._orig_mod.", state),
    "averaged": lambda state, other: prefixed("module.", state) | {"n_averaged": torch.tensor(3)},
    "flat": lambda state, other: state | {"epoch": 3, "best_loss": torch.tensor(np.inf), "psnr": torch.tensor(30.0)},
    "BasicSR": lambda state, other: {"params": other, "params_ema": state},
    "deep": lambda state, other: {"checkpoint": {"model": {"state_dict": state}}, "loss": torch.tensor(1.0)},
    "any key": lambda state, other: {"denoiser": state, "optimizer": {"moments": other}, "loss": torch.ones(9)},
    "with scores": lambda state, other: {
        "model": state,
        "psnr": [np.float32(29), np.int64(3), np.arange(3.0), np.array(["a", None])],
        "args": argparse.Namespace(folder=Path("data")),
    },
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_the_weights_are_found_among_the_rest(saved, name):
    network = chain(1, 4, 1)
    assert_is(saved(WRAPPINGS[name](dict(network.state_dict()), chain(1, 4, 1).state_dict())), network)


def test_a_choice_among_networks_is_listed_or_refused(saved):
    first, second = (chain(1, 4, 1).state_dict() for _ in range(2))
    assert 'under "params_ema", and not those under "params"' in inferred(saved(WRAPPINGS["BasicSR"](first, second)))
    with pytest.raises(pnpkit.InputError, match='several networks, under "teacher" and "student"'):
        prior_of(saved({"teacher": first, "student": second}))
    with pytest.raises(pnpkit.InputError, match="other than a tensor"):
        prior_of(saved(first | {"2.bias": np.zeros(1)}))


def test_a_deepinv_model_loads_weights_saved_in_parallel(tmp_path):
    import deepinv

    model, x = deepinv.models.DnCNN(1, 1, depth=3, nf=4, pretrained=None), torch.rand(1, 1, 8, 8)
    torch.save(nn.DataParallel(model).state_dict(), file := tmp_path / "w.pth")
    config = {"type": "deepinv", "name": "DnCNN", "args": {"depth": 3, "nf": 4}, "weights": file}
    assert distance(prior_of(config)(x), model(x)) < 1e-6


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.spectral_norm,
        nn.utils.weight_norm,
        parametrizations.spectral_norm,
        parametrizations.weight_norm,
        lambda layer: parametrizations.weight_norm(layer, dim=None),
    ],
)
def test_a_normalised_layer_gives_the_weight_in_use(saved, wrap, suffix):
    network = chain(1, 4, 1)
    for layer in network[::2]:
        wrap(layer)
    for parameter in network.parameters():
        parameter.data *= 1 + torch.rand_like(parameter)
    assert_is(saved(network.state_dict(), suffix, output="noise"), network)
    assert distance(prior_of(network)(x := torch.rand(1, 1, 8, 8)), network(x)) < 1e-5


def test_a_parametrisation_that_is_not_known_is_refused(saved):
    network = chain(1, 4, 1)
    nn.utils.parametrize.register_parametrization(network[0], "weight", nn.Tanh())
    with pytest.raises(pnpkit.InputError, match='"0" is neither'):
        prior_of(saved(network.state_dict()))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(saved, dtype):
    network = chain(1, 4, 1).to(dtype)
    assert_is(saved(network.state_dict(), ".safetensors"), network.float())


def test_the_activation_and_eps_are_options_or_else_stated_assumptions(saved):
    network, state = named(["0", "2", "*3", "5"], activation=lambda: nn.LeakyReLU(0.2), eps=1e-2)
    stated = saved(state, output="noise", activation="leaky_relu", negative_slope=0.2, eps=1e-2)
    assert_is(stated, network)
    assert "assumed" not in inferred(stated)
    assert "leaky_relu(0.2)" in check_one("residual_lipschitz", picture(8), prior=stated, budget=0.1).summary
    guessed = saved(state)
    for text in (inferred(guessed), check_one("residual_lipschitz", picture(8), prior=guessed, budget=0.1).summary):
        assert "the activation is ReLU" in text and "eps is 1e-05" in text
    with pytest.raises(pnpkit.InputError, match="belongs to leaky_relu"):
        prior_of(saved(state, negative_slope=0.2))


def test_a_guarantee_states_what_was_assumed_of_a_checkpoint(saved):
    weights = {"0.weight": torch.full((2, 1, 1, 1), 0.5), "2.weight": torch.full((1, 2, 1, 1), 0.5)}
    report = pnpkit.check(data=picture(8), operator="mri", prior=saved(weights, output="image"), budget=0.1)
    averaged = next(found for found in report.guarantees if found.result == "AVG")
    assert averaged.basis == "certified" and "the activation is ReLU" in averaged.summary


def test_logs_beside_the_weights_and_a_tuple_around_them(saved):
    network, state = named(numbered("{}", stop=3))
    logs = {"losses": defaultdict(list, train=[0.1]), "recent": deque([0.1], 5), "epochs": range(3)}
    assert_is(saved({"model": state, "torch": torch.__version__, **logs}), network)
    assert_is(saved((state, 7)), network)


def test_a_model_and_its_average_in_one_state_dict_are_not_chained(saved):
    _, state = named(numbered("{}", stop=3))
    both = {f"{prefix}.{name}": tensor for prefix in ("model", "ema") for name, tensor in state.items()}
    with pytest.raises(pnpkit.InputError, match=r'several networks, which begin at "model\.0" and "ema\.0"'):
        prior_of(saved(both))


def test_only_a_network_that_follows_its_input_seems_to_output_the_image(saved):
    network = nn.Sequential(nn.Conv2d(1, 1, 3, padding=1))
    nn.init.zeros_(network[0].weight), nn.init.constant_(network[0].bias, 0.5)
    assert_is(saved(network.state_dict()), network)
    nn.init.constant_(network[0].weight, 1 / 9), nn.init.zeros_(network[0].bias)
    with pytest.raises(pnpkit.InputError, match="seems to output the image"):
        prior_of(saved(network.state_dict()))
