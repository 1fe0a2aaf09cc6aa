"""Whole commands, start-up included: the CLI, a Python script and pytest."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .harness import duration, table

TEST = """
from pnpkit.testing import parametrize_with_checks

@parametrize_with_checks("spec.yaml", device="{device}")
def test_theory(case):
    case.run().raise_if_failed()
"""


def seconds(*arguments, folder, repeats=1):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return min(times)


def write_spec(folder, **spec):
    Path(folder, "spec.yaml").write_text(json.dumps(spec, default=str))


def start_up(settings):
    with tempfile.TemporaryDirectory() as folder:
        write_spec(folder, data={"sample": "camera"}, operator="mri", prior=settings.network("DnCNN"))
        peer = seconds("-c", "import deepinv", folder=folder, repeats=5)
        ours = {
            c: seconds("-m", "pnpkit", *c.split(), folder=folder, repeats=5) for c in ("list", "validate spec.yaml")
        }
    rows = [(f"`pnpkit {c}`", duration(peer), duration(took), f"**{peer / took:.1f}x**") for c, took in ours.items()]
    table("Start-up", ["Command", "`import deepinv`", "pnpkit", "Ratio"], rows)


def whole_commands(settings):
    device = settings.device

    def rows(folder):
        Path(folder, "test_it.py").write_text(TEST.format(device=device))
        relaxed = {"type": "relaxed", "weight": 0.3, "prior": settings.network("RealSN_SimpleCNN")}
        for command, label, size, prior in (
            ("run", "relaxed RealSN", 64, relaxed),
            ("run", "relaxed RealSN", 256, relaxed),
            ("run", "the defaults", 64, "learned"),
            ("run", "the defaults", 256, "learned"),
            ("verify", "the defaults", 64, "learned"),
            ("verify", "certified", 64, "certified"),
            ("verify", "wavelet", 64, "wavelet"),
            ("verify", "wavelet", 256, "wavelet"),
            ("verify", "tv", 64, "tv"),
            ("verify", "DnCNN", 64, settings.network("DnCNN")),
        ):
            write_spec(
                folder,
                data={"images": settings.data / "images/set11/boats.tif", "crop": size},
                operator="mri",
                prior=prior,
            )
            function = "solve" if command == "run" else "check"
            times = [
                seconds("-m", "pnpkit", command, "spec.yaml", "--device", device, folder=folder),
                seconds("-c", f"import pnpkit; pnpkit.{function}('spec.yaml', device='{device}')", folder=folder),
                seconds("-m", "pytest", folder=folder) if command == "verify" else None,
            ]
            yield f"{command}, {label}, {size}x{size}", *(duration(took) if took else "-" for took in times)
        yield "`import torch` alone", "-", duration(seconds("-c", "import torch", folder=folder, repeats=3)), "-"

    with tempfile.TemporaryDirectory() as folder:
        table("Each interface", ["Work", "CLI", "Python", "pytest"], rows(folder))
