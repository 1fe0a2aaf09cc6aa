"""A folder holds one whole run, whatever fails and whoever else writes there."""

import errno
import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pnpkit
from pnpkit.io.output import OutputFolder
from pnpkit.report.results import OUTPUTS
from tests.helpers import ROOT, picture

RUNS = {"A": ["a", "shared"], "B": ["b", "shared"], "C": ["c", "shared"], "D": ["d"]}
CHANGES = ("fsync", "link", "mkdir", "replace", "rmdir", "unlink")


def files_of(run):
    record = {"result.json": json.dumps({"run": run, "items": [{"name": name} for name in RUNS[run]]})}
    return {file: f"{run} {file}" for name in RUNS[run] for file in (f"{name}.npy", f"figures/{name}.png")} | record


def write(run, out):
    folder = OutputFolder(out)
    with folder.writing(OUTPUTS):
        folder.reserve(files_of(run), [])
        folder.retire()
        for name, text in files_of(run).items():
            folder.write(name, text)


def seen(place):
    files = [file for file in (*place.glob("*"), *place.glob("figures/*")) if file.is_file()]
    return {file.relative_to(place).as_posix(): file.read_text() for file in files if not file.name.startswith(".")}


def whole_run(place):
    """The run whose record is there. It must have all its files, and no others beside them."""
    found = seen(place)
    if "result.json" not in found:
        return None
    run = json.loads(found["result.json"])["run"]
    assert found == files_of(run)
    return run


def before_each_change(patch, hook):
    def hooked(name, real):
        def change(*arguments, **options):
            hook(name)
            return real(*arguments, **options)

        return change

    for name in CHANGES:
        patch.setattr(os, name, hooked(name, getattr(os, name)))


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for run in "AB":
        write(run, tmp_path / "out")
    return tmp_path / "out"


def test_a_kill_at_any_point_leaves_a_whole_run_that_later_failures_keep(out, tmp_path, monkeypatch):
    moments, busy = [], []

    def photograph(name):
        if not busy:
            busy.append(True)
            moments.append(shutil.copytree(out, tmp_path / f"killed{len(moments)}"))
            busy.clear()

    with monkeypatch.context() as patch:
        before_each_change(patch, photograph)
        write("C", out)
    assert len(moments) > 25
    for killed in moments:
        last = whole_run(killed) or whole_run(killed / "previous")
        assert last in ("B", "C") and whole_run(killed / "previous") in ("A", "B", None)
        folder = OutputFolder(killed)
        with pytest.raises(ZeroDivisionError), folder.writing(OUTPUTS):
            folder.retire()
            folder.write("d.npy", str(1 / 0))
        assert (seen(killed), whole_run(killed / "previous")) == ({}, last)
        write("D", killed)
        assert (whole_run(killed), whole_run(killed / "previous")) == ("D", last) and not list(killed.glob("*.tmp"))


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("lasts", [False, True])
def test_a_failure_at_any_point_keeps_the_last_good_run(out, tmp_path, monkeypatch, fault, lasts):
    for at in itertools.count():
        copy, calls = shutil.copytree(out, tmp_path / f"failed{at}"), []

        def fail(name, at=at, calls=calls):
            calls.append(name)
            if len(calls) == at + 1 or (lasts and len(calls) > at and name != "unlink"):
                raise fault

        with monkeypatch.context() as patch:
            before_each_change(patch, fail)
            try:
                write("C", copy)
            except type(fault):
                last = whole_run(copy) or whole_run(copy / "previous")
            else:
                last = whole_run(copy)
                assert last == "C"
        assert last in ("B", "C")
        write("D", copy)
        assert (whole_run(copy), whole_run(copy / "previous")) == ("D", last)
        if len(calls) <= at:
            break
    assert at > 25


def test_a_disk_without_hard_links_keeps_the_same_files(out, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    write("C", out)
    assert (whole_run(out), whole_run(out / "previous")) == ("C", "B")


def test_results_that_no_run_replaced_are_kept_apart(out):
    write("C", out)
    assert seen(out / "earlier") == {"a.npy": "A a.npy", "figures/a.png": "A figures/a.png"}


def test_a_strangers_files_stay_where_they_are(out):
    for name in ("notes.png", "b.npy", "previous/notes.png"):
        (out / name).write_text("mine")
    for run in "CD":
        write(run, out)
    assert [(out / name).read_text() for name in ("notes.png", "b.npy", "previous/notes.png")] == ["mine"] * 3
    (out / "previous/d.npy").write_text("mine")
    with pytest.raises(pnpkit.InputError, match="did not write it"):
        write("C", out)
    assert (out / "previous/d.npy").read_text() == "mine" and (out / "d.npy").read_text() == "D d.npy"


def as_released(out, placed, *runs):
    """A folder of version 0.1, whose ledger has each content once."""
    entries = dict.fromkeys(entry for run in runs for entry in files_of(run).items())
    (out / "previous/figures").mkdir(parents=True)
    (out / "figures").mkdir()
    lines = [f"\n{hashlib.sha256(text.encode()).hexdigest()} {name}" for name, text in entries]
    (out / ".pnpkit-outputs").write_text("".join(lines) + "\n0123")
    for name, text in placed.items():
        (out / name).write_text(text)


def test_a_released_folder_with_images_of_two_runs_is_sorted_out(tmp_path):
    as_released(tmp_path, files_of("A") | files_of("B"), "A", "B")
    write("C", tmp_path)
    assert (whole_run(tmp_path), whole_run(tmp_path / "previous")) == ("C", "B")
    assert (tmp_path / "earlier/a.npy").read_text() == "A a.npy"


def test_a_released_back_up_that_failed_halfway_is_completed(tmp_path):
    images = files_of("B")
    placed = {"previous/result.json": images.pop("result.json"), "previous/shared.npy": "A shared.npy"}
    as_released(tmp_path, placed | images, "A", "B")
    write("C", tmp_path)
    assert (whole_run(tmp_path), whole_run(tmp_path / "previous")) == ("C", "B")


@pytest.mark.skipif(os.name != "posix", reason="other systems allow no such names")
@pytest.mark.parametrize("name", ["two\nlines", "car\rriage", ' "$x_\u2028é ', os.fsdecode(b"caf\xe9")])
def test_odd_names_survive_the_ledger(tmp_path, name):
    np.save(file := tmp_path / f"{name}.npy", picture())
    for _ in range(2):
        pnpkit.solve(data=file, operator="blur", prior="identity", solver={"max_iter": 1}, out=tmp_path / "out")
    assert (tmp_path / "out/previous" / file.name).exists() and (tmp_path / "out" / file.name).exists()


def test_run_and_verify_leave_each_others_files(tmp_path):
    parts = {"data": picture(), "operator": "mri", "prior": "wavelet", "solver": {"max_iter": 2}, "out": tmp_path}
    checks = [{"type": "residual_lipschitz", "max": 0.5}]
    for _ in range(2):
        pnpkit.solve(**parts)
        pnpkit.check(**parts, checks=checks, budget=0.05)
    for place in (tmp_path, tmp_path / "previous"):
        witness = json.loads((place / "report.json").read_text())["checks"][0]["witness"]
        assert all((place / name).exists() for name in ("result.json", "image.npy", "junit.xml", witness))


HOLDER = """
import sys
from pnpkit.io.output import OutputFolder, Outputs
folder = OutputFolder(sys.argv[1])
with folder.writing(Outputs("run", "result.json")):
    folder.write("e.npy", "unfinished")
    print("writing", flush=True)
    sys.stdin.read()
"""


def test_a_second_process_is_refused_until_the_first_has_ended(out):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, out], cwd=ROOT, text=True, **pipes) as first:
        assert first.stdout.readline() == "writing\n"
        with pytest.raises(pnpkit.InputError, match="another pnpkit run is writing"):
            write("C", out)
        assert whole_run(out) == "B"
        first.kill()
    write("C", out)
    assert (whole_run(out), whole_run(out / "previous")) == ("C", "B") and not list(Path(out).rglob("e.npy"))
