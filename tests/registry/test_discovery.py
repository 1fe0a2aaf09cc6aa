import json
import textwrap

import pytest

import pnpkit
from pnpkit.registry import Registry
from tests.helpers import picture

PRIOR = """
from typing import Literal
from pnpkit.registry import PriorConfig, hookimpl

class Config(PriorConfig):
    "Multiplies by a number."
    type: Literal["{name}"] = "{name}"
    factor: float = {factor}
    def build(self, ctx):
        return lambda x: self.factor * x

@hookimpl
def pnpkit_components():
    return [Config]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a distribution as pip would."""

    def install(name, source, group="pnpkit.v1"):
        module, folder = f"{name}_{tmp_path.name}", tmp_path / name
        (info := folder / f"{name}-1.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[{group}]\nplugin = {module}\n")
        (folder / f"{module}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(folder)

    return install


@pytest.mark.parametrize(
    ("source", "group", "reason"),
    [
        ("import not_installed_anywhere", "pnpkit.v1", "No module named 'not_installed_anywhere'"),
        ("raise SystemExit('bye')", "pnpkit.v1", "bye"),
        (PRIOR.replace("return [Config]", "raise OSError('no licence')"), "pnpkit.v1", "no licence"),
        (PRIOR.replace("return [Config]", "return [Config, int]"), "pnpkit.v1", "not a subclass"),
        (PRIOR.replace("@hookimpl", ""), "pnpkit.v1", "gives no components"),
        (PRIOR.replace("def pnpkit_components", "def pnpkit_componets"), "pnpkit.v1", "pnpkit_componets"),
        (PRIOR.replace("def build", "def make"), "pnpkit.v1", "no build method"),
        (PRIOR, "pnpkit.v2", "targets pnpkit.v2"),
    ],
)
def test_a_broken_plugin_is_reported_and_harms_no_other(install, cli, source, group, reason):
    install("broken", source.format(name="lost", factor=1), group)
    install("sound", PRIOR.format(name="halve", factor=0.5))
    status, output = cli("list")
    assert status == 0
    assert all(text in output for text in ("halve sound", "pnp_pgm pnpkit", "plugin broken did not load", reason))
    assert pnpkit.load(data=picture(), operator="mri", prior="halve").prior.factor == 0.5
    with pytest.raises(pnpkit.InputError, match=reason):
        pnpkit.load(data=picture(), operator="mri", prior="lost")


@pytest.mark.parametrize("order", [("one", "two"), ("two", "one")])
def test_a_name_claimed_twice_must_be_qualified(install, cli, order):
    for name in order:
        install(name, PRIOR.format(name="learned", factor=len(name) + (name == "two")))
    with pytest.raises(pnpkit.InputError, match="write one:learned or pnpkit:learned or two:learned"):
        pnpkit.load(data={"sample": "camera"}, operator="mri", prior="learned")
    spec = pnpkit.load(data={"sample": "camera"}, operator="mri", prior="two:learned")
    assert pnpkit.load(json.loads(json.dumps(spec.resolved()))).prior.factor == 4
    assert pnpkit.load(data={"sample": "camera"}, operator="mri").prior.sigma == "auto"
    assert "claimed more than once" in cli("list")[1]


def test_a_plugin_file_serves_only_the_call_that_names_it(tmp_path):
    (file := tmp_path / "mine.py").write_text(PRIOR.format(name="halve", factor=0.5))
    spec = pnpkit.load(data=picture(), operator={"type": "inpainting", "ratio": 1}, prior="halve", plugins=[file])
    assert pnpkit.solve(spec)[0].image.allclose(picture() / 2)
    assert "halve" not in {entry.name for entry in Registry().entries}


def test_built_ins_come_through_entry_points(monkeypatch):
    assert {entry.kind for entry in Registry().entries} == {
        "theorem",
        "operator",
        "prior",
        "fidelity",
        "solver",
        "check",
        "certificate",
    }
    monkeypatch.setattr("pnpkit.registry.discovery._entry_points", list)
    assert Registry().entries == []
