"""`pnpkit run`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from ..report import FIGURES
from .options import Device, Out, Plugins, Settings, SpecFile, load_spec
from .terminal import print_table, progress_bar


def run(
    spec: SpecFile,
    out: Out = Path("out"),
    settings: Settings = None,
    device: Device = "auto",
    plugin: Plugins = None,
    figures: Annotated[int, typer.Option(min=0, help="How many inputs get a figure.")] = FIGURES,
) -> None:
    """Reconstruct every input. Exits with 1 if any diverged."""
    loaded = load_spec(spec, settings, plugin)

    from ..experiment.experiment import Experiment
    from ..experiment.reconstruction import reconstruct
    from ..io.output import OutputFolder
    from ..report.results import RESULT, write_results

    with progress_bar() as progress:
        experiment = Experiment(loaded, device)
        rows = write_results(experiment, reconstruct(experiment, progress), OutputFolder(out), figures)
    columns = {"iterations": "d", "residual": ".1e", "psnr": ".2f", "ssim": ".4f", "seconds": ".2f"}
    print_table(
        ["input", "stop", "iterations", "residual", "PSNR", "SSIM", "seconds"],
        [
            [
                row["name"],
                row["stop"],
                *("-" if row[key] is None else format(row[key], f) for key, f in columns.items()),
            ]
            for row in rows
        ],
        wrapping=7,
    )
    if len(rows) > 1 and all(row["psnr"] is not None for row in rows):
        print(f"mean PSNR {fmean(row['psnr'] for row in rows):.2f} dB")
    diverged = [row for row in rows if row["stop"] == "diverged"]
    for row in diverged:
        print(f"{row['name']} diverged: {row['reason']}")
    print(f"wrote {out / RESULT}" + (f", with figures in {out / 'figures'}" if figures else ""))
    raise typer.Exit(bool(diverged))
