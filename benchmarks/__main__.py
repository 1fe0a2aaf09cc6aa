import argparse
import os
import warnings
from importlib import metadata
from pathlib import Path

import torch

import pnpkit.api  # noqa: F401  (so that no timing includes an import)

from . import acceleration, defaults, denoisers, features, interfaces, photograph, scanners, solvers, volumes
from .harness import Settings

TABLES = {
    "networks": denoisers.networks,
    "learned": features.learned,
    "dpir": defaults.against_dpir,
    "defaults": defaults.by_operator,
    "volumes": volumes.deconvolution,
    "sweeps": features.sweeps,
    "fixed-points": solvers.fixed_points,
    "jacobians": denoisers.jacobians,
    "tv": denoisers.total_variation,
    "projector": scanners.projector,
    "tooth": scanners.tooth,
    "radial": scanners.radial,
    "start-up": interfaces.start_up,
    "interfaces": interfaces.whole_commands,
    "scaling": solvers.scaling,
    "acceleration": acceleration.suite,
    "batches": solvers.batches,
    "photograph": photograph.large,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Print the benchmark tables as Markdown.")
parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
parser.add_argument("--data", type=Path, default=os.environ.get("PNPKIT_DATA"), help="default: $PNPKIT_DATA")
parser.add_argument("--device", default="cpu")
options = parser.parse_args()
if options.data is None or not (options.data / "weights").is_dir():
    parser.error("set PNPKIT_DATA to the folder of research data that docs/development.md describes")

warnings.simplefilter("ignore")
features = torch.cpu.get_capabilities()
processor = features["cpu_name"] + " with AVX512-BF16" * bool(features.get("avx512_bf16"))
machine = processor if options.device == "cpu" else torch.cuda.get_device_name(options.device)
versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "deepinv"))
print(f"{options.device} on {machine}, {torch.get_num_threads()} threads, {versions}")
for name in options.only:
    TABLES[name](Settings(options.data.resolve(), options.device))
