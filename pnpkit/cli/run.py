"""`pnpkit run`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from ..report import FIGURES
from .options import Device, Out, Plugins, Settings, SpecOrData, load_spec
from .start_up import importing
from .terminal import print_table, progress_bar

MOST_INFERRED, MOST_NAMES = 6, 3


def run(
    spec: SpecOrData,
    out: Out = Path("out"),
    settings: Settings = None,
    device: Device = "auto",
    plugin: Plugins = None,
    figures: Annotated[int, typer.Option(min=0, help="How many inputs get a figure.")] = FIGURES,
) -> None:
    """Reconstruct every input. Exits with 1 if any diverged."""
    loaded = load_spec(spec, settings, plugin)

    with importing():
        from ..core.conformal import as_percent
        from ..experiment.experiment import Experiment
        from ..experiment.reconstruction import reconstruct
        from ..io.output import OutputFolder
        from ..report.results import RESULT, write_results

    with progress_bar(estimates=True) as progress:
        experiment = Experiment(loaded, device)
        rows = write_results(experiment, reconstruct(experiment, progress), OutputFolder(out), figures)
    columns = {"iterations": "d", "residual": ".1e", "psnr": ".2f", "ssim": ".4f", "misfit": ".2f", "seconds": ".2f"}
    headings = ["input", "stop", "iterations", "residual", "PSNR", "SSIM", "misfit", "seconds"]
    if loaded.calibration:
        columns, headings = columns | {"error_bound": ".3g"}, [*headings, "bound"]
    print_table(
        headings,
        [
            [
                row["name"],
                row["stop"],
                *("-" if row[key] is None else format(row[key], f) for key, f in columns.items()),
            ]
            for row in rows
        ],
        wrapping=8,
    )
    if len(rows) > 1 and all(row["psnr"] is not None for row in rows):
        print(f"mean PSNR {fmean(row['psnr'] for row in rows):.2f} dB")
    if loaded.calibration:
        share = as_percent(loaded.calibration.coverage)
        print(f"bound: on the RMS error, for {share} of images like the calibration images; maps are in *.error.npy")
    _print_notes(rows, "inferred", "inferred", MOST_INFERRED)
    _print_notes(rows, "warnings", "warning", None)
    if clipped := sum(row["clipped"] for row in rows):
        print(f"{clipped:,} values were clipped to the range of the input's format; the NPY has them whole")
    diverged = [row for row in rows if row["stop"] == "diverged"]
    for row in [row for row in rows if row["stop"] == "stalled"] + diverged:
        print(f"{row['name']} {row['stop']}: {row['reason']}")
    lone = rows[0]["files"] if len(rows) == 1 else []
    result = f"{out / lone[0]} and " if len(lone) == 1 else ""
    print(f"wrote {result}{out / RESULT}" + (f", with figures in {out / 'figures'}" if figures else ""))
    raise typer.Exit(bool(diverged))


def _print_notes(rows: list[dict[str, Any]], field: str, label: str, most: int | None) -> None:
    """Each sentence once, with the inputs that it concerns."""
    concerned: dict[str, list[str]] = {}
    for row in rows:
        for sentence in row[field]:
            concerned.setdefault(sentence, []).append(row["name"])
    for sentence, names in list(concerned.items())[:most]:
        others = f" and {len(names) - MOST_NAMES} more" * (len(names) > MOST_NAMES)
        who = "" if len(names) == len(rows) else f" ({', '.join(names[:MOST_NAMES])}{others})"
        print(f"{label}{who}: {sentence}")
    if most and len(concerned) > most:
        print(f"{label}: {len(concerned) - most} more things, which result.json lists")
