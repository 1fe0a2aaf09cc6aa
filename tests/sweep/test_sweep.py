import csv
import json
import os
import re
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest

import pnpkit
from pnpkit.registry import Registry
from pnpkit.sweep import cell, cluster
from tests.helpers import picture

PLUGIN = """
import os, signal, time
from pathlib import Path
from typing import Literal
from pnpkit.registry import PriorConfig, hookimpl

class Moody(PriorConfig):
    type: Literal["moody"] = "moody"
    mood: str = "calm"

    def build(self, ctx):
        print("building")
        if self.mood == "angry":
            raise RuntimeError("=1+1 <b>no</b>")
        if self.mood == "asleep":
            time.sleep(600)
        if self.mood in ("worker", "driver") and not (mark := Path(__file__).with_name("died")).exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return lambda x: (float("nan") if self.mood == "wild" else 0.9) * x

@hookimpl
def pnpkit_components():
    return [Moody]
"""


@pytest.fixture
def sweep(cli):
    np.save("image.npy", picture(16).numpy())
    Path("moody.py").write_text(PLUGIN)

    def run(axes, *options, out="out", **keys):
        spec = {"data": "image.npy", "operator": "inpainting", "prior": "wavelet", "solver": {"max_iter": 5}}
        Path("sweep.yaml").write_text(json.dumps(spec | keys | ({"sweep": axes} if axes else {})))
        return cli("sweep", "sweep.yaml", "--out", out, "--plugin", "moody.py", *options)

    return run


def rows(out="out", timeless=False):
    with Path(out, "results.csv").open(encoding="utf-8", newline="") as file:
        return [row | {"seconds": None} if timeless else row for row in csv.DictReader(file)]


def test_each_cell_is_solved_and_verified_as_its_own_spec_would_be(sweep):
    axes = {"operator.ratio": [0.3, 0.6], "prior": ["wavelet", {"type": "relaxed", "prior": "wavelet"}]}
    status, output = sweep(axes, checks=["adjoint", {"type": "residual_lipschitz", "max": 0.5}], budget=0.2)
    assert status == 1 and "4 cells" in output
    assert [row["check.residual_lipschitz"] for row in rows()] == ["failed", "certified"] * 2
    assert [row["status"] for row in rows()] == ["failed", "ok"] * 2
    assert float(rows()[2]["psnr"]) == pnpkit.solve("sweep.yaml", set={"operator.ratio": 0.6})[0].psnr
    page = Path("out/results.html").read_text(encoding="utf-8")
    assert page.count('class="badge failed" title') == 2 and page.count('class="ranking"') == 2
    assert re.findall('<img [^>]* by (.*?)"', page) == ["operator.ratio"]  # only one prior has a mean to plot


def test_a_method_sets_several_keys_together(sweep):
    assert sweep({"method": [{}, {"prior": "identity", "solver.max_iter": 0}]})[0] == 0
    assert [row["iterations"] for row in rows()] == ["5.0", "0.0"]


def test_a_rerun_does_only_what_is_missing_or_changed(sweep):
    assert "2 of them run now" in sweep({"seed": [0, 1]})[1]
    first = rows()
    assert "1 of them run now" in sweep({"seed": [0, 1, 2]})[1] and rows()[:2] == first
    Path(f"out/cells/{first[0]['hash']}.json").write_text("{")
    assert "1 of them run now" in sweep({"seed": [0, 1]})[1]
    assert "0 of them run now" in sweep({"seed": [1, 1, 0]})[1]
    np.save("image.npy", picture(16, top=10).numpy())
    assert "2 of them run now" in sweep({"seed": [0, 1]})[1]
    Path("moody.py").write_text(PLUGIN + "# changed")
    assert "2 of them run now" in sweep({"seed": [0, 1]})[1]


def test_whatever_goes_wrong_is_a_row(sweep):
    axes = {"prior.mood": ["angry", "asleep", "worker", "wild", 3, "calm"]}
    assert sweep(axes, "--timeout", "2", prior="moody")[0] == 1
    assert [row["status"] for row in rows()] == ["error", "timeout", "crashed", "diverged", "refused", "ok"]
    assert "<b>no" not in Path("out/results.html").read_text(encoding="utf-8")
    assert "1 of them run now" in sweep(axes, "--timeout", "2", prior="moody")[1] and rows()[2]["status"] == "ok"


def test_text_does_not_become_a_formula(sweep):
    sweep({"prior.mood": ["=cmd()", 'é, "a"\nb']}, prior="moody")
    assert [row["prior.mood"] for row in rows()] == ["'=cmd()", 'é, "a"\nb']


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"operator.ratoi": [0.1, 0.3]}, 'did you mean "ratio"'),
        ({"seed": 3}, "sweep.seed: expected a valid list"),
        ({"seed": []}, "this list is empty"),
        ({key: list(range(1000)) for key in ("seed", "budget", "solver.max_iter")}, "1,000,000,000 cells are over"),
        (None, "nothing to sweep"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_work(sweep, axes, message):
    status, output = sweep(axes)
    assert status == 2 and message in output and not Path("out").exists()


def test_a_killed_driver_resumes_to_the_rows_of_an_unbroken_run(sweep):
    axes = {"prior.mood": ["calm", "driver", "quiet"]}
    Path("died").touch()
    sweep(axes, out="whole", prior="moody")
    Path("died").unlink()
    killed = subprocess.run(
        [sys.executable, "-m", "pnpkit", "sweep", "sweep.yaml", "--plugin", "moody.py"], check=False
    )
    assert killed.returncode == -signal.SIGKILL and not Path("out/results.csv").exists()
    assert "2 of them run now" in sweep(axes, prior="moody")[1]
    assert rows(timeless=True) == rows("whole", timeless=True)


def test_a_local_cluster_survives_the_death_of_a_worker(sweep):
    axes = {"prior.mood": ["calm", "worker", "angry"], "seed": [0, 1]}
    threads = os.environ.get("OMP_NUM_THREADS")
    sweep(axes, "--workers", "2", prior="moody")
    assert Path("died").exists() and os.environ.get("OMP_NUM_THREADS") == threads
    sweep(axes, out="alone", prior="moody")
    assert rows(timeless=True) == rows("alone", timeless=True)


def test_a_scheduler_is_joined_and_a_local_one_listens_on_loopback_only(sweep):
    with cluster.connected(None, workers=1) as client:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
        assert set(listening) == {"127.0.0.1"}
        assert sweep({"seed": list(range(9))}, "--scheduler", client.scheduler.address)[0] == 0
    assert [row["seed"] for row in rows()] == list("012345678")


def test_workers_share_out_the_gpus():
    assert [cell.gpu_of(name, 2) for name in (0, 1, 2, "gpu-3", "tcp://127.0.0.1:4001")] == [0, 1, 0, 1, 0]


def test_the_memory_of_the_driver_does_not_grow_with_the_cells(sweep, monkeypatch):
    result = {"status": "ok", "message": "", "items": [], "checks": [], "seconds": 0.0, "spec": "x" * 5000}
    monkeypatch.setattr("pnpkit.experiment.code.is_stale", lambda: False)
    monkeypatch.setattr("pnpkit.sweep.evidence.Examiner.accepted", lambda self, result, identity: result)
    monkeypatch.setattr("pnpkit.sweep.running.run_job", lambda job: result | {"message": os.urandom(900).hex()})
    monkeypatch.setattr("pnpkit.sweep.page.MAX_ROWS", 10)
    monkeypatch.setattr("pnpkit.sweep.page.Page.html", lambda page: "")
    peaks = []
    for side in (5, 5, 25):
        tracemalloc.start()
        sweep({"seed": list(range(side)), "solver.max_iter": list(range(side))}, out=f"out{len(peaks)}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(rows("out2")) == 625 and peaks[2] - peaks[1] < 600 * 1000


def test_every_operator_prior_and_solver_work_together(cli):
    np.save("image.npy", picture(24).numpy())
    Path("all.yaml").write_text("data: image.npy\nsolver: {max_iter: 2}")
    assert cli("sweep", "all.yaml", "--all")[0] == 0
    assert {row["solver.type"] for row in rows()} == {entry.name for entry in Registry().of_kind("solver")}
    assert len({row["operator"] for row in rows()}) >= 8 and len({row["prior"] for row in rows()}) >= 8
    for row in rows():
        cannot = row["operator"].startswith("blind") and row["solver.type"] != "bc_pnp"
        cannot |= row["solver.type"] == "descent" and row["prior"] != "energy"
        assert row["status"] == ("refused" if cannot else "ok"), row


def test_a_typo_in_the_sweep_is_shown_with_its_line(cli):
    Path("s.yaml").write_text("data: {sample: camera, crop: 8}\noperator: mri\nsweep:\n  prior: [identity, wavlet]\n")
    status, output = cli("sweep", "s.yaml")
    assert status == 1 and 's.yaml:4 sweep.prior: unknown prior "wavlet"' in output
