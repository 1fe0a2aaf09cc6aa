"""pnpkit as a guest: in another program's process, in a container, and at the end of a pipe."""

import io
import os
import random
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
import torch

import pnpkit
from pnpkit.accel import precision
from pnpkit.accel.precision import full_precision
from pnpkit.cli.app import main
from pnpkit.core import machine
from pnpkit.core.limits import require_memory
from tests.helpers import Residual, chain, picture

backends = torch.backends
OLD = [lambda: backends.cuda.matmul.allow_tf32, lambda: backends.cudnn.allow_tf32, torch.get_float32_matmul_precision]
CHANGES = [
    *(
        (lambda switch=switch, value=value: setattr(switch, "fp32_precision", value))
        for switch in (backends, backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)
        for value in ("none", "ieee", "tf32")
    ),
    *(
        (lambda owner=owner, name=name, value=value: setattr(owner, name, value))
        for owner, name in [
            (backends.cuda.matmul, "allow_tf32"),
            *((backends.cudnn, name) for name in ("allow_tf32", "benchmark", "deterministic")),
        ]
        for value in (False, True)
    ),
    *((lambda name=name: torch.set_float32_matmul_precision(name)) for name in ("highest", "high", "medium")),
]


def flags():
    owners = [backends, backends.cudnn, backends.mkldnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    found = [owner.fp32_precision for owner in (*owners, backends.mkldnn.matmul, backends.mkldnn.conv)]
    for read in OLD:
        try:
            found.append(read())
        except RuntimeError:
            found.append("torch refuses")
    return [*found, backends.cudnn.benchmark, backends.cudnn.deterministic, backends.cudnn.enabled]


@pytest.fixture
def reset():
    found = precision._taken_apart()
    found.apply()
    yield found.apply
    found.apply()


def test_any_mixture_of_old_and_new_flags_comes_back_and_reads_as_off_inside(reset):
    for seed in range(300):
        reset()
        for change in random.Random(seed).choices(CHANGES, k=seed % 6):
            change()
        before = flags()
        with full_precision():
            assert [read() for read in OLD] == [False, False, "highest"]
            with backends.cudnn.flags(enabled=True), full_precision():
                pass
            assert [read() for read in OLD] == [False, False, "highest"]
        assert flags() == before, seed


def test_a_switch_that_followed_another_still_does(reset):
    backends.fp32_precision = "tf32"
    with full_precision():
        pass
    backends.fp32_precision = "ieee"
    assert backends.cuda.matmul.fp32_precision == backends.mkldnn.conv.fp32_precision == "ieee"


def test_threads_that_overlap_leave_the_flags_as_found(reset):
    torch.set_float32_matmul_precision("high")
    before, entered, left = flags(), threading.Event(), threading.Event()

    def later():
        with full_precision():
            entered.set()
            left.wait()

    with full_precision():
        (thread := threading.Thread(target=later)).start()
        entered.wait()
    inside = torch.get_float32_matmul_precision()
    left.set()
    thread.join()
    assert inside == "highest" and flags() == before


def state():
    generators = torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())
    modes = torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()
    return flags(), modes, generators, dict(os.environ), list(warnings.filters)


def sets_flags(x):
    with backends.cudnn.flags(enabled=False, allow_tf32=backends.cudnn.allow_tf32):
        return 0.9 * x


@pytest.mark.parametrize(
    "parts",
    [
        {"prior": sets_flags},
        {"prior": Residual(chain(1, 2, 1), 0.1)},
        {"prior": "certified", "operator": {"type": "deepinv", "name": "Inpainting", "args": {"mask": 0.5}}},
    ],
)
def test_solving_and_checking_change_nothing_and_depend_on_nothing_around_them(parts, reset):
    parts = {"data": picture(8), "operator": "mri", "solver": {"max_iter": 3}, **parts}
    usual = pnpkit.solve(**parts)[0].image
    pnpkit.check(**parts, checks=["adjoint"], budget=0.1)  # libraries add their filters when they are imported
    torch.set_float32_matmul_precision("medium")
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            before = state()
            assert torch.allclose(pnpkit.solve(**parts)[0].image, usual, atol=1e-4)
            assert pnpkit.check(**parts, checks=["residual_lipschitz"], budget=0.1).checks[0].constants
            with pytest.raises(ZeroDivisionError):
                pnpkit.solve(**parts | {"prior": lambda x: 1 / 0})
            assert state() == before
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_the_command_prints_to_any_encoding_and_leaves_its_process_alone(encoding, tmp_path, monkeypatch):
    np.save(tmp_path / "снимок.npy", picture(8).numpy())
    spec = "{data: снимок.npy, operator: mri, prior: wavelet, checks: [nonexpansive], budget: 0.1}"
    (tmp_path / "s.yaml").write_text(spec, encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), encoding))
    before = dict(os.environ)
    for command in ("run", "verify"):
        with pytest.raises(SystemExit) as stopped:
            main([command, str(tmp_path / "s.yaml"), "--out", str(tmp_path / "out")])
        assert not stopped.value.code
    printed = pipe.buffer.getvalue().decode(encoding)
    assert "proved <= 1" in " ".join(printed.split()) and "\\u0441" in printed
    assert pipe.errors == "strict" and os.environ == before


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": "1000"}),
        ("0::/as/the/host/names/it", {"cpu.max": "200000 100000", "memory.max": "1000\n"}),
        (
            "4:memory:/job\n1:cpu,cpuacct:/job",
            {
                **{"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"},
                **{"cpu/job/cpu.cfs_quota_us": "200", "cpu/job/cpu.cfs_period_us": "100"},
                **{"memory/memory.limit_in_bytes": str(2**63), "memory/job/memory.limit_in_bytes": "1000"},
            },
        ),
    ],
)
def test_cores_and_memory_are_those_of_the_cgroup(membership, files, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr("pnpkit.core.limits.memory", machine.memory.__wrapped__)
    for allowed, expected in ((64, 2), (1, 1)):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, count=allowed: range(count), raising=False)
        assert machine.cores() == expected
    require_memory([100], 4, "it")
    with pytest.raises(pnpkit.InputError, match="that this process may have"):
        require_memory([200], 4, "it")


def test_a_check_from_python_leaves_nothing_in_the_working_folder(tmp_path):
    code = """
import hypothesis.configuration, pnpkit, torch
pnpkit.check(data=torch.rand(8, 8), operator="mri", prior="wavelet", checks=["adjoint"], budget=0.1)
assert vars(hypothesis.configuration)["__hypothesis_home_directory"] is None
"""
    environment = {name: value for name, value in os.environ.items() if "HYPOTHESIS" not in name}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert not any(tmp_path.iterdir())
