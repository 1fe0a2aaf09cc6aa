"""Whole commands, start-up included: the CLI, a Python script and pytest.

`python -m benchmarks.interfaces --against FOLDER` times another checkout beside this one.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .harness import Settings, duration, table

HERE = Path(__file__).parents[1]
TEST = """
from pnpkit.testing import parametrize_with_checks

@parametrize_with_checks("spec.yaml", device="{device}")
def test_theory(case):
    case.run().raise_if_failed()
"""
INTERFACES = ("CLI", "Python", "pytest")


def processor_time():
    """That of the processes which have ended. Other programs on the machine disturb it less than they do the clock."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds(*arguments, folder, checkout=HERE, repeats=1, clock=time.perf_counter):
    times, environment = [], os.environ | {"PYTHONPATH": str(checkout)}
    for _ in range(repeats):
        began = clock()
        subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)
        times.append(clock() - began)
    return min(times)


def write_spec(folder, **spec):
    Path(folder, "spec.yaml").write_text(json.dumps(spec, default=str))


def start_up(settings):
    with tempfile.TemporaryDirectory() as folder:
        write_spec(folder, data={"sample": "camera"}, operator="mri", prior=settings.network("DnCNN"))
        peer = seconds("-c", "import deepinv", folder=folder, repeats=3)
        ours = {
            c: seconds("-m", "pnpkit", *c.split(), folder=folder, repeats=3) for c in ("list", "validate spec.yaml")
        }
    rows = [(f"`pnpkit {c}`", duration(peer), duration(took), f"**{peer / took:.1f}x**") for c, took in ours.items()]
    table("Start-up", ["Command", "`import deepinv`", "pnpkit", "Ratio"], rows)


def _work(settings):
    """The command, a label, the image's side, the prior, and how many of the interfaces are timed."""
    return [
        ("run", "the defaults", 64, "learned", 2),
        ("run", "the defaults", 256, "learned", 1),
        ("verify", "the defaults", 64, "learned", 3),
        ("verify", "certified", 64, "certified", 1),
        ("verify", "energy", 64, "energy", 1),
        ("verify", "wavelet", 64, "wavelet", 1),
        ("verify", "tv", 64, "tv", 1),
        ("verify", "DnCNN", 64, settings.network("DnCNN"), 1),
    ]


def _arguments(command, interface, device):
    function = "solve" if command == "run" else "check"
    return {
        "CLI": ("-m", "pnpkit", command, "spec.yaml", "--device", device),
        "Python": ("-c", f"import pnpkit; pnpkit.{function}('spec.yaml', device='{device}')"),
        "pytest": ("-m", "pytest"),
    }[interface]


def whole_commands(settings, against=None, clock=time.perf_counter):
    def timed(arguments, checkout, **spec):
        with tempfile.TemporaryDirectory() as folder:
            write_spec(folder, **spec)
            Path(folder, "test_it.py").write_text(TEST.format(device=settings.device))
            return seconds(*arguments, folder=folder, checkout=checkout, clock=clock)

    def beside(ours, arguments, **spec):
        try:
            theirs = timed(arguments, against, **spec)
        except subprocess.CalledProcessError:  # such as for a prior that it does not have
            return "fails", "-"
        return duration(theirs), f"**{theirs / ours:.1f}x**"

    def rows():
        alone = duration(seconds("-c", "import torch", folder=HERE, repeats=2, clock=clock))
        yield "`import torch` alone", "Python", alone, *(("-", "-") if against else ())
        for command, label, size, prior, count in _work(settings):
            data = {"images": settings.data / "images/set11/boats.tif", "crop": size}
            for interface in INTERFACES[:count]:
                arguments = _arguments(command, interface, settings.device)
                ours = timed(arguments, HERE, data=data, operator="mri", prior=prior)
                others = beside(ours, arguments, data=data, operator="mri", prior=prior) if against else ()
                yield f"{command}, {label}, {size}x{size}", interface, duration(ours), *others

    table("Each interface", ["Work", "Interface", "Time", *(("The other", "Ratio") if against else ())], rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__.partition("\n")[0])
    parser.add_argument("--against", type=Path, help="a folder that holds another version's package pnpkit")
    parser.add_argument("--data", type=Path, default=os.environ.get("PNPKIT_DATA"), help="default: $PNPKIT_DATA")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine: not the time on the clock")
    options = parser.parse_args()
    if options.data is None:
        parser.error("set PNPKIT_DATA to the folder of research data that docs/development.md describes")
    if options.against and not (options.against / "pnpkit").is_dir():
        parser.error(f"{options.against} holds no folder pnpkit; name the root of a checkout")
    clock = processor_time if options.processor_time else time.perf_counter
    whole_commands(
        Settings(options.data.resolve(), options.device), options.against and options.against.resolve(), clock
    )
