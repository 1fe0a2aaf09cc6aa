"""Sweeps from Python, with live objects."""

import inspect
import math
import os
import pickle
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Literal

import numpy as np
import pytest
import torch
from torch import nn

import pnpkit
from pnpkit.experiment.fingerprint import Fingerprints
from pnpkit.registry import PriorConfig, hookimpl
from pnpkit.sweep.page import Page
from pnpkit.sweep.parcel import packed
from tests.helpers import ROOT, Residual, chain, picture, smooth

pytestmark = pytest.mark.usefixtures("in_this_process")
PARTS = {"operator": "inpainting", "solver": {"max_iter": 3}}


def blend(x, sigma):
    return x.lerp(smooth(x), min(1.0, 10 * sigma))


def test_a_sweep_reaches_the_level_of_a_live_denoiser_and_writes_nothing_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    axes = {"prior.sigma": [*np.float32([0.02, 0.05]), "auto"], "data.noise": (0.01,)}
    result = pnpkit.sweep(data=picture(), prior=blend, **PARTS, sweep=axes)
    assert result.ok and len(result) == result.computed == 3 and not list(tmp_path.iterdir())
    for row in result:
        settings = {key: row[key] for key in axes}
        assert row["psnr"] == pnpkit.solve(data=picture(), prior=blend, **PARTS, set=settings)[0].psnr
    assert "workers" in inspect.signature(pnpkit.sweep).parameters


def test_objects_of_one_name_stay_apart():
    priors = [Residual(chain(1, 1), 0.1), Residual(chain(1, 1), 0.2), pnpkit.denoiser(blend, sigma=0.1), "identity"]
    result = pnpkit.sweep(data=picture(), **PARTS, sweep={"prior": priors})
    labels = ["Residual", "Residual-2", '{"type": "blend", "sigma": 0.1, "output": "image"}', "identity"]
    assert [row["prior"] for row in result] == labels and len({row["hash"] for row in result}) == 4


def test_a_cell_runs_again_when_its_weights_or_its_array_change(tmp_path):
    net, image = Residual(chain(1, 2, 1), 0.1), picture(64)

    def computed():
        return pnpkit.sweep(data=image, prior=net, **PARTS, sweep={"seed": [0]}, out=tmp_path).computed

    assert [computed(), computed()] == [1, 0]
    net.network[0].weight.data[1, 0, 1, 1] += 1e-6
    assert [computed(), computed()] == [1, 0]
    image[0, 30, 30] += 0.1  # where a printed tensor has its dots
    assert [computed(), computed()] == [1, 0]


SOURCE = """
import functools, torch
GAIN, NAMES = 0.5, {"a", "b", "c"}

@functools.cache
def helper(x):
    return 2 * x + settings.OFFSET

class Base(torch.nn.Module):
    slope = 3
    @property
    def width(self):
        return 4

class Net(Base):
    def __init__(self):
        super().__init__()
        self.rounds, self.activation, self.conv = 5, torch.relu, torch.nn.Conv2d(1, 1, 1, padding=0)
        self.register_buffer("mask", torch.ones(6), persistent=False)

    @torch.no_grad()
    def forward(self, x, sigma=7):
        return [GAIN * helper(x) for _ in NAMES]

def closed(value):
    return lambda x: value * net(x)

torch.manual_seed(8)
net = Net()
settings.OFFSET = 9
prior = functools.partial(closed(10), x=11)
"""


def fingerprint_of(source):
    exec(source, names := {"settings": ModuleType("settings")})
    fingerprints = Fingerprints()
    found = fingerprints.of(names["prior"])
    assert not fingerprints.opaque
    return found


@pytest.mark.parametrize(
    "edit",
    [
        *((text, f"{text}1") for text in ("0.5", "return 2", "= 3", "return 4", "= 5", "ones(6", "sigma=7")),
        *((text, f"{text}1") for text in ("seed(8", "= 9", "closed(10", "x=11", '"c')),
        ("relu", "tanh"),
        ("GAIN * helper", "GAIN + helper"),
        ("padding=0", "padding=1"),
    ],
    ids=lambda edit: edit[1],
)
def test_whatever_an_object_holds_or_runs_is_in_its_fingerprint(edit):
    assert fingerprint_of(SOURCE.replace(*edit)) != fingerprint_of(SOURCE) == fingerprint_of(f"# moved\n\n{SOURCE}")


def test_an_object_that_cannot_be_compared_is_never_taken_from_the_store(tmp_path, capsys):
    prior = partial(lambda lock, x: smooth(x), threading.Lock())
    run = partial(pnpkit.sweep, data=picture(), prior=prior, **PARTS, sweep={"seed": [0]}, out=tmp_path)
    assert [run().computed, run().computed] == [1, 1] and "run again each time" in capsys.readouterr().err
    with pytest.raises(pnpkit.InputError, match="cannot be sent to another process"):
        run(timeout=5)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("make", [nn.utils.parametrizations.spectral_norm, nn.utils.spectral_norm, torch.jit.script])
def test_modules_that_pickle_refuses_are_compared_and_sent(make):
    net, x = make(nn.Conv2d(1, 2, 3)).eval(), torch.rand(1, 1, 4, 4)
    assert torch.equal(net(x), pickle.loads(packed(net, []))(x))
    before = Fingerprints().of(net)
    assert Fingerprints().of(net) == before
    net.bias.data += 1
    assert Fingerprints().of(net) != before


def test_a_plugin_may_be_an_object(tmp_path):
    def computed(gain):
        class Dim(PriorConfig):
            type: Literal["dim"] = "dim"

            def build(self, ctx):
                return lambda x: gain * x

        plugin = ModuleType("mine")
        plugin.pnpkit_components = hookimpl(lambda: [Dim])
        result = pnpkit.sweep(data=picture(), **PARTS, sweep={"prior": ["dim"]}, plugins=[plugin], out=tmp_path)
        assert result.ok
        return result.computed

    assert [computed(0.9), computed(0.9), computed(0.8)] == [1, 0, 1]


SCRIPT = """
import sys
import pnpkit.sweep.grid
import pnpkit, torch, networks
from pnpkit import sweep

class Net(networks.Gain):
    names = {"a", "b", "c"}

    def forward(self, x, sigma):
        return networks.scaled(super().forward(x)) - sigma

networks.FACTOR = 0.9  # which a worker would not find in the file
parts = dict(data={"sample": "camera", "crop": 8}, operator="inpainting", prior=Net(), solver={"max_iter": 2})
result = sweep(**parts, sweep={"prior.sigma": [0.1]}, out="out", workers=1)
print(result.computed, result[0]["psnr"] == pnpkit.solve(**parts, set={"prior.sigma": 0.1})[0].psnr)
"""
NETWORKS = """
import torch
FACTOR = 0.5

def scaled(x):
    return FACTOR * x

class Gain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(0.8))

    def forward(self, x):
        return self.gain * x
"""


def test_workers_get_the_modules_of_a_plain_script_whose_next_run_resumes(tmp_path):
    Path(tmp_path, "script.py").write_text(SCRIPT)
    Path(tmp_path, "networks.py").write_text(NETWORKS)
    path = os.pathsep.join([str(ROOT), os.getenv("PYTHONPATH", "")])
    for seed, expected in (("1", "1 True"), ("2", "0 True")):
        environment = os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": seed}
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True)
        assert done.stdout.decode().strip() == expected, done.stderr.decode()


def test_a_step_that_diverges_in_some_cells_ranks_below_those_that_never_do():
    axes = {"solver.step": [0.01, 0.1, 1.5], "operator": ["inpainting", {"type": "matrix", "file": 2 * np.eye(256)}]}
    result = pnpkit.sweep(data=picture(), prior=smooth, solver={"max_iter": 30, "acceleration": "none"}, sweep=axes)
    order, tallies = zip(*result.ranking("solver.step"), strict=True)
    assert order == (0.1, 0.01, 1.5) and tallies[2].trouble == "1 diverged of 2"
    assert tallies[2].mean() > tallies[0].mean()
    page = Page(["solver.step"])
    for row in result:
        page.add(row, {})
    for panel in page.plot("solver.step").axes:
        means, crosses = panel.lines
        assert [math.isnan(mean) for mean in means.get_ydata()] == [False, False, True]
        assert list(crosses.get_xdata()) == [1.5]


def test_a_failed_check_counts_against_its_setting():
    checks = [{"type": "residual_lipschitz", "max": 0.3}]
    prior = {"type": "relaxed", "prior": "wavelet"}
    result = pnpkit.sweep(data=picture(), prior=prior, **PARTS, checks=checks, sweep={"prior.weight": [1, 0.2]})
    assert result[0]["psnr"] > result[1]["psnr"] and [value for value, _ in result.ranking("prior.weight")] == [0.2, 1]


def test_a_method_may_have_a_name_and_a_sweep_of_its_own():
    methods = [{"name": "TV", "prior": "tv", "sweep": {"prior.weight": [0.01, 0.1]}}, {"prior": "identity"}]
    result = pnpkit.sweep(data=picture(), **PARTS, sweep={"method": methods, "seed": [0]})
    rows = [(row["method"], row["prior.weight"], row["status"]) for row in result]
    assert rows == [("TV", 0.01, "ok"), ("TV", 0.1, "ok"), ('{"prior": "identity"}', None, "ok")]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"sweep": {"method": [{"name": "a"}, {"name": "a"}]}}, "sweep.method.1: the name 'a' is taken"),
        ({"sweep": {"method": ["tv"]}}, "expected dotted keys"),
        ({"sweep": {"method": [{"sweep": {"seed": 3}}]}}, "sweep.method.0.sweep.seed: expected a valid list"),
        ({"sweep": {"method": [{"sweep": {"seed": [3]}}], "seed": [0]}}, "also set outside"),
        ({"sweep": {"seed": [0]}, "workers": 0}, "above 0"),
        ({"sweep": {"seed": [0]}, "wokers": 2}, "wokers: unknown key"),
        ({}, "nothing to sweep"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(pnpkit.InputError, match=message):
        pnpkit.sweep(data=picture(), **PARTS, **keywords)
