"""The experiments that are a sweep spec. They resume, as any sweep does."""

import csv
from pathlib import Path

from benchmarks.harness import table
from pnpkit.sweep.grid import Grid
from pnpkit.sweep.running import TABLE, run_sweep

HERE = Path(__file__).parent
DATA = HERE.parent / "data"
SWEEPS = {f"{file.parent.name}/{file.stem}": file for file in sorted(HERE.glob("*/*.yaml"))}
FIGURES = {"psnr": ".2f", "ssim": ".3f", "rmse": ".4f", "prior_calls": ".0f"}


def sweep(name, folder):
    grid = Grid(SWEEPS[name], {})
    run_sweep(grid, folder)
    with (folder / TABLE).open(encoding="utf-8", newline="") as file:
        rows = [
            [
                *(row[axis] for axis in grid.axes),
                *(format(float(row[key]), style) if row[key] else row["status"] for key, style in FIGURES.items()),
            ]
            for row in csv.DictReader(file)
        ]
    table(name, [*grid.axes, *FIGURES], rows)
