import argparse
from pathlib import Path

from . import blind, bounds, curves, denoising, own_denoiser
from .sweeps import DATA, SWEEPS, sweep

OTHERS = {
    "bounds": bounds.table,
    "own_denoiser": own_denoiser.table,
    "liu2021/denoising": denoising.table,
    "liu2021/s_rec": curves.s_rec_histograms,
    "liu2021/residuals": curves.residuals,
    "liu2021/fixed_points": curves.fixed_points,
    "gan2023/gaussian_blur": blind.gaussian_blur,
    "gan2023/simulated_mri": blind.simulated_mri,
    "gan2023/real_kspace": blind.real_kspace,
    "gan2023/camera_shake": blind.camera_shake,
}

parser = argparse.ArgumentParser(prog="python -m reproduction", description="Print the papers' tables as Markdown.")
parser.add_argument("names", nargs="*", help=f"Prefixes of: {', '.join([*SWEEPS, *OTHERS])}. Default: all.")
parser.add_argument("--out", type=Path, default=Path("out/reproduction"))
options = parser.parse_args()
chosen = [name for name in sorted([*SWEEPS, *OTHERS]) if name.startswith(tuple(options.names) or "")]
if not chosen:
    parser.error("no experiment has such a name")
if not (DATA / "images").is_dir():
    parser.error(f"link the research data that docs/development.md describes to {DATA}")
for name in chosen:
    (folder := options.out / name).mkdir(parents=True, exist_ok=True)
    if name in OTHERS:
        OTHERS[name](folder)
    else:
        sweep(name, folder)
