"""A stored cell is the answer for today's files and code, whichever process made it."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from pnpkit.experiment import code
from pnpkit.sweep import cluster
from pnpkit.sweep.table import row_of
from tests.helpers import ROOT, picture

PLUGIN = """
import importlib
from typing import Literal
from pnpkit.registry import PriorConfig, hookimpl
import outer

class Scaled(PriorConfig):
    type: Literal["mine"] = "mine"

    def build(self, ctx):
        gain = outer.GAIN * importlib.import_module("late" + "comer").GAIN
        ctx.warn(f"read from {outer.__file__}")
        return lambda x: gain * x

@hookimpl
def pnpkit_components():
    return [Scaled]
"""
COMMAND = ("sweep", "s.yaml", "--plugin", "mine.py")


@pytest.fixture
def project(cli, monkeypatch, tmp_path):
    np.save("image.npy", picture(8).numpy())
    spec = {"data": "image.npy", "operator": "inpainting", "prior": "mine", "solver": {"max_iter": 2}}
    Path("s.yaml").write_text(json.dumps(spec | {"sweep": {"seed": [0]}}))
    Path("mine.py").write_text(f"{PLUGIN}# {tmp_path}")
    Path("outer.py").write_text("from inner.values import GAIN")
    Path("inner").mkdir()
    Path("inner/values.py").write_text("GAIN = 0.9")
    Path("latecomer.py").write_text("GAIN = 1.0")
    monkeypatch.syspath_prepend(tmp_path)
    return cli


def row():
    with Path("out/results.csv").open(encoding="utf-8", newline="") as file:
        return next(csv.DictReader(file))


def test_an_edit_to_any_imported_module_runs_the_cell_again_with_the_new_code(project):
    assert "1 of them run now" in project(*COMMAND)[1] and "0 of them run now" in project(*COMMAND)[1]
    first = row()["psnr"]
    Path("inner/values.py").write_text("GAIN = 0.5")
    assert "1 of them run now" in project(*COMMAND)[1] and row()["psnr"] != first
    Path("latecomer.py").write_text("GAIN = 1.8")
    assert "1 of them run now" in project(*COMMAND)[1] and row()["psnr"] == first
    Path("unrelated.py").write_text("")
    assert "0 of them run now" in project(*COMMAND)[1]


def test_a_module_that_another_now_hides_counts_as_changed(project, monkeypatch):
    project(*COMMAND)
    stored = json.loads(next(Path("out/cells").iterdir()).read_text())["code"]
    assert stored["torch"][1].startswith("version") and not code.Disk().differences(stored)
    Path("first").mkdir()
    Path("first/latecomer.py").write_text("GAIN = 0.1")
    monkeypatch.syspath_prepend("first")
    assert code.Disk().differences(stored | {"numpy": [stored["numpy"][0], "version 1.0"]}) == list(
        filter({"numpy", "latecomer"}.__contains__, stored)
    )


def test_an_edit_to_pnpkit_itself_changes_every_hash(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "pnpkit/solvers", tmp_path / "pnpkit")
    monkeypatch.setattr(code, "PACKAGE", tmp_path / "pnpkit")
    before = code.Disk().signature("pnpkit", "")
    with (tmp_path / "pnpkit/driver.py").open("a") as file:
        file.write("#")
    assert code.Disk().signature("pnpkit", "") != before


def test_a_timeout_is_not_kept_once_the_module_that_hung_is_mended(project):
    Path("latecomer.py").write_text("import time; time.sleep(600)")
    assert "1 timeout" in project(*COMMAND, "--timeout", "1")[1]
    assert "0 of them run now" in project(*COMMAND, "--timeout", "1")[1]
    Path("latecomer.py").write_text("GAIN = 1")
    assert "1 of them run now: 1 ok" in project(*COMMAND, "--timeout", "1")[1]


def test_a_worker_runs_no_stale_code_and_is_refused_for_other_code(project, monkeypatch):
    with cluster.connected(None, workers=1) as client:
        command = (*COMMAND, "--scheduler", client.scheduler.address)
        project(*command)
        first = row()["psnr"]
        Path("inner/values.py").write_text("GAIN = 0.5")
        assert project(*command)[0] == 0 and row()["psnr"] != first
        Path("drivers_own").mkdir()
        Path("drivers_own/latecomer.py").write_text("GAIN = 0.1")
        monkeypatch.syspath_prepend("drivers_own")
        stored = {file: file.read_bytes() for file in Path("out/cells").iterdir()}
        status, output = project(*command)
    assert status == 2 and "the worker 0 and the driver differ in the module latecomer" in output
    assert stored == {file: file.read_bytes() for file in Path("out/cells").iterdir()}


@pytest.mark.parametrize("cause", ["the version of torch", "image.npy"])
def test_a_result_from_other_inputs_or_versions_is_not_stored(project, monkeypatch, cause):
    from pnpkit.sweep.cell import run_job

    def elsewhere(job):
        if cause == "image.npy":
            np.save("image.npy", picture(8, top=0).numpy())
            return run_job(job)
        result = run_job(job)
        return result | {"versions": result["versions"] | {"torch": "1.0"}}

    monkeypatch.setattr("pnpkit.experiment.code.is_stale", lambda: False)
    monkeypatch.setattr("pnpkit.sweep.running.run_job", elsewhere)
    status, output = project(*COMMAND)
    assert status == 2 and cause in output and not list(Path("out").glob("cells/*"))


def test_a_scheduler_with_no_workers_is_named_and_not_awaited_for_ever(project):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        status, output = project(*COMMAND, "--scheduler", empty.scheduler_address, "--wait", "1")
    assert status == 2 and "has no workers; waiting" in output and "raise --wait" in output


def test_the_table_and_the_page_name_no_folders(project, tmp_path):
    Path("my scans").mkdir()
    shutil.copy("image.npy", "my scans")
    files = [str(tmp_path / name) for name in ("image.npy", "my scans/image.npy", "missing.npy")]
    status, output = project(*COMMAND, "--set", f"sweep={json.dumps({'data': files})}")
    assert status == 1 and "2 of the cells have warnings" in output
    assert (row()["data"], row()["warnings"].count("read from outer.py")) == ("image.npy", 1)
    for name in ("results.csv", "results.html"):
        text = Path("out", name).read_text(encoding="utf-8")
        assert "missing.npy" in text and "image.npy-2" in text and tmp_path.name not in text and "scans" not in text


def test_a_row_takes_the_worst_misfit_and_each_sentence_once():
    item = dict.fromkeys(("psnr", "ssim", "rmse", "iterations", "prior_calls", "residual"), 1) | {"stop": "completed"}
    items = [item, *(item | {"misfit": misfit, "warnings": ["Hm."], "inferred": [f"{misfit}."]} for misfit in (3, 2))]
    found = row_of(0, {}, None, {"items": items})
    assert [found[name] for name in ("stop", "misfit", "warnings", "inferred")] == ["completed", 3, "Hm.", "3. 2."]
