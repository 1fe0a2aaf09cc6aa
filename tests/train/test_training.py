import json
import math
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import pnpkit
from pnpkit.core.problem import Problem
from pnpkit.core.schedule import Schedule
from pnpkit.plugins.networks import DncnnNetworkConfig
from pnpkit.solvers.driver import iterate
from pnpkit.train.optimiser import Optimiser
from pnpkit.train.tasks import unroll
from tests.helpers import ROOT, dense, distance, picture
from tests.train.helpers import TINY, card, same_weights


@pytest.mark.parametrize(
    "network",
    [TINY, {"type": "averaged", "width": 4, "depth": 2}, {"type": "dncnn", "width": 8, "depth": 3}],
    ids=lambda network: network["type"],
)
def test_training_gives_a_denoiser_that_a_spec_can_name(train, network, tmp_path):
    status, output = train(network=network, task={"sigma": 0.1}, steps=80, learning_rate=0.03)
    assert status == 0 and "step 80 of 80" in output
    before, after = (row["psnr"]["sigma 0.1"] for row in card()["training"]["history"])
    assert after > max(before, 20) + 1
    assert len(card()["training"]["settings"]["data"]["images"]["held_out"]) == 1
    assert str(tmp_path) not in json.dumps(card())
    problem = {"data": {"images": picture(32, top=20), "noise": 0.1}, "operator": {"type": "inpainting", "ratio": 1}}
    (item,) = pnpkit.solve(**problem, prior="out/weights.safetensors")
    assert item.psnr > 21.5


def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(train, monkeypatch):
    train("whole", validate_every=2)
    step, calls = Optimiser.step, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Optimiser, "step", interrupted)
    assert train("broken", validate_every=2)[0] == 130 and not Path("broken/weights.safetensors").exists()
    assert "going on from step 2" in train("broken", validate_every=2)[1]
    assert same_weights("whole", "broken")
    train("other", seed=1)
    assert not same_weights("whole", "other")


def test_a_share_of_the_start_can_be_kept(train):
    from safetensors.torch import load_file

    train("first")
    for folder, kept in (("plain", 0), ("mixed", 0.25)):
        assert train(folder, network=None, start="first/weights.safetensors", kept=kept, seed=1)[0] == 0
    first, plain, mixed = (load_file(f"{folder}/weights.safetensors") for folder in ("first", "plain", "mixed"))
    assert not same_weights("first", "plain")
    for name in first:
        torch.testing.assert_close(mixed[name], 0.25 * first[name] + 0.75 * plain[name])
    status, output = train("bare", kept=0.5)
    assert status == 2 and "give start" in output


def test_held_out_images_are_not_trained_on(train):
    train("before")
    (held,) = card("before")["training"]["settings"]["data"]["images"]["held_out"]
    Image.new("L", (32, 32), 7).save(f"pictures/{held}")
    train("after")
    assert same_weights("before", "after")


def test_a_checkpoint_of_other_settings_is_left_alone(train):
    train()
    before = Path("out/weights.safetensors").read_bytes()
    status, output = train(batch=3)
    assert status == 2 and "other batch" in output and Path("out/weights.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": {"images": "pictures", "patch": 64}}, "lower data.patch"),
        ({"data": {"images": "pictures/0.png"}}, "give more images"),
        ({"network": "unte"}, 'did you mean "unet"'),
        ({"network": {"type": "unet", "blokcs": 1}}, 'network.blokcs: unknown key; did you mean "blocks"'),
        ({"network": "dncnn"}, "say which to train for"),
        ({"start": "learned"}, "conflicts with network"),
        ({"learning_rate": 1e20}, "lower the rate"),
        ({"learning_rate": 30}, "lower the rate"),
        ({"task": {"type": "unroll", "operator": "blind_blur"}}, "needs a known operator"),
        ({"task": "gauge"}, "the blur gauge is gone"),
        ({"start": "blur_gauge"}, "the blur gauge is gone"),
    ],
)
def test_a_bad_training_spec_is_refused(train, keys, message):
    status, output = train(**keys)
    assert status == 2 and message in output


@pytest.mark.parametrize("kind", ["reshaped", "exact"])
def test_each_stored_layer_has_the_norm_that_was_asked_for(kind):
    network = DncnnNetworkConfig(width=4, depth=3, spectral_norm=kind).build()
    for layer in network.chain:
        layer.weight.data = torch.randn_like(layer.weight)
    for weight in (tensor for name, tensor in network.stored().items() if name.endswith("weight")):
        like = torch.zeros(1, weight.shape[1], 20, 20)
        matrix = dense(lambda x, weight=weight: torch.conv2d(x, weight, padding=1), like)
        convolution, reshaped = (float(torch.linalg.matrix_norm(m, 2)) for m in (matrix, weight.flatten(1)))
        if kind == "exact":
            assert 0.97 < convolution <= 1
        else:
            assert reshaped == pytest.approx(1) and convolution > 1.02


def test_winograd_gives_the_gradients_of_a_plain_convolution(monkeypatch):
    network, x = DncnnNetworkConfig(width=32, depth=3, spectral_norm="none").build().double(), torch.rand(3, 1, 20, 23)

    def gradients():
        return torch.autograd.grad(network.denoiser()(x.double(), None).square().sum(), list(network.parameters()))

    fast = gradients()
    monkeypatch.setattr("pnpkit.accel.winograd.suits", lambda weight: False)
    assert all(distance(a, b) < 1e-10 for a, b in zip(fast, gradients(), strict=True))


class Shrink(pnpkit.Prior):
    per_image = True

    def __init__(self):
        self.amount, self.inputs = torch.tensor(0.3, dtype=torch.float64, requires_grad=True), []

    def denoise(self, x):
        self.inputs.append(weakref.ref(blurred := (x.roll(1, 2) + x.roll(-1, 3)).tanh() / 2))
        self.most = max(getattr(self, "most", 0), sum(reference() is not None for reference in self.inputs))
        return x + self.amount * (blurred - x) * blurred


@pytest.mark.parametrize("solver", ["pnp_pgm", "sd_red", "pnp_hqs"])
def test_unrolling_is_the_accelerated_solver_and_has_its_gradient(solver):
    setup = pnpkit.build(data=picture(8, dtype=torch.float64), operator="mri", prior="tv", solver=solver)
    problem = Problem(setup.problem.fidelity, {"x": (prior := Shrink())})
    late = unroll(problem, setup.solver, iterations=11, late=4)
    (ahead,) = iterate(problem, setup.solver, schedule=Schedule(tol=0, length=10, acceleration="nesterov"))
    assert len(late) == 4 and distance(late[-1], setup.solver.step(problem, ahead.state)["x"]) < 1e-12
    (gradient,) = torch.autograd.grad(sum(late).sum(), prior.amount)
    values = []
    for amount in (0.3 + 1e-6, 0.3 - 1e-6):
        prior.amount = amount
        values.append(sum(unroll(problem, setup.solver, 11, 4)).sum())
    assert float(gradient) == pytest.approx(float(values[0] - values[1]) / 2e-6, rel=1e-5)


def test_unrolling_keeps_the_activations_of_only_the_root_of_n_steps():
    setup = pnpkit.build(data=picture(8, dtype=torch.float64), operator="mri", prior="tv")

    def most_alive(iterations):
        problem = Problem(setup.problem.fidelity, {"x": (prior := Shrink())})
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            (x,) = unroll(problem, setup.solver, iterations, 1)
        x.sum().backward()
        return prior.most + len(saved)

    assert most_alive(144) <= 5 * math.isqrt(144) and most_alive(144) < 5 * most_alive(9)


def test_an_artifact_remover_beats_the_denoiser_that_it_starts_from(train):
    train("denoiser", task={"sigma": 0.1}, steps=40)
    task = {"type": "unroll", "operator": {"type": "block_cs", "block": 8}, "iterations": 6, "sigma": 0.1}
    assert train(network=None, start="denoiser/weights.safetensors", task=task, steps=25, learning_rate=0.003)[0] == 0
    before, after = (row["psnr"]["6 iterations"] for row in card()["training"]["history"])
    assert after > before + 0.3 and card()["sigma"] == 0.1


@pytest.mark.parametrize("source", ["kernels", "coils"])
def test_simulated_examples_train_a_denoiser(train, source):
    train(data={"simulated": source, "patch": 16, "held_out": 4}, task={"sigma": 0.1}, steps=60, learning_rate=0.03)
    assert np.diff([row["psnr"]["sigma 0.1"] for row in card()["training"]["history"]]) > 1.5


def test_the_recipes_of_the_bundled_weights_are_the_ones_that_made_them():
    from ruamel.yaml import YAML

    from pnpkit.plugins.networks import BUNDLED
    from pnpkit.plugins.networks.card import read_card

    def within(part, whole):
        if isinstance(part, dict):
            return all(
                key == "images" or (key == "start" and "/" in value) or within(value, whole[key])
                for key, value in part.items()
            )
        if isinstance(part, list) and isinstance(part[0], dict):
            return len(part) == len(whole) and all(map(within, part, whole))
        if isinstance(part, str) and isinstance(whole, str):
            return whole in (part, f"pnpkit:{part}")
        return whole in (part, [part, part]) or (isinstance(whole, dict) and str(part) in str(whole))

    assert sum(file.stat().st_size for file in BUNDLED.values()) < 10e6
    for name, file in BUNDLED.items():
        settings = read_card(file).training["settings"]
        assert within(YAML(typ="safe").load(ROOT / f"examples/training/{name}.yaml"), settings), name
        assert settings["data"]["simulated"] or settings["data"]["images"]["folders"] == ["bsd400"]
        assert f"`{name}`" in (ROOT / "docs/models.md").read_text(encoding="utf-8")


@pytest.mark.cuda
def test_a_run_goes_on_from_the_cpu_to_the_gpu(train, cli):
    train()
    assert cli("train", "train.yaml", "--set", "steps=8", "--device", "cuda")[0] == 0
    assert card()["training"]["device"] == "cuda"
