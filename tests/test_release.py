"""What a user installs works away from the checkout, and what an earlier release stored still opens."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pnpkit
from pnpkit.sweep.store import Store
from pnpkit.sweep.table import row_of
from tests.helpers import ROOT

STORED = ROOT / "tests/formats/1"


def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "pnpkit", source / "pnpkit", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    ours, installed = (
        {f.relative_to(top) for f in (top / "pnpkit").rglob("*") if f.is_file()} for top in (source, site)
    )
    assert installed == ours
    command = [sys.executable, "-m", "pnpkit", "demo"]
    path = os.pathsep.join([str(site), os.getenv("PYTHONPATH", "")])
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": path}, check=True)
    report = json.loads((tmp_path / "out/demo/report.json").read_text(encoding="utf-8"))
    assert {g["result"]: g["basis"] for g in report["guarantees"]}["DESCENT"] == "certified" and str(
        site / "pnpkit/weights/energy.safetensors"
    ) in report["inputs"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read(name):
    return json.loads(Path(name).read_text(encoding="utf-8"))


def keys(document):
    """Every path to a value, whatever its position in a list."""
    if isinstance(document, list):
        return set().union(*map(keys, document))
    entries = document.items() if isinstance(document, dict) else ()
    return {
        (name, *rest) for name, value in entries if name not in ("versions", "inputs") for rest in [(), *keys(value)]
    }


def test_a_stored_result_and_report_can_be_made_again_from_their_spec(stored):
    result, report = read("result.json"), read("report.json")
    for spec in ("spec.yaml", result["spec"]):
        assert pnpkit.solve(spec, out="out")[0].psnr == pytest.approx(result["items"][0]["psnr"], abs=0.01)
    again = pnpkit.check(report["spec"], out="out")
    assert [check.verdict for check in again.checks] == [check["verdict"] for check in report["checks"]]
    assert keys(result) <= keys(read("out/result.json")) and keys(report) <= keys(read("out/report.json"))


def test_a_stored_witness_replays(stored):
    assert pnpkit.replay("witness.npz").violated


def test_stored_weights_load_and_a_stored_checkpoint_resumes(stored, cli):
    (item,) = pnpkit.solve("spec.yaml", prior="training/weights.safetensors", solver={"type": "pnp_pgm", "max_iter": 1})
    assert item.psnr == pytest.approx(read("expected.json")["psnr_of_weights"], abs=0.01)
    status, output = cli("train", "train.yaml", "--out", "training", "--set", "steps=3")
    assert status == 0 and "going on from step 2" in output


def test_a_stored_sweep_cell_gives_its_row(stored):
    (file,) = Path("cells").iterdir()
    row = row_of(0, {}, file.stem, Store(Path()).read(file.stem))
    assert (row["status"], row["check.residual_lipschitz"]) == ("ok", "failed")
    assert row["psnr"] == read("result.json")["items"][0]["psnr"]
