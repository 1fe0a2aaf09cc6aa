"""`pnpkit tune`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Device, Out, Plugins, Settings, SpecFile, overrides
from .sweep import Retry, Scheduler, Timeout, Wait, Workers, running
from .terminal import print_table

IMAGES = "A file, folder or glob; may be given several times."


def tune(
    spec: SpecFile,
    validation: Annotated[list[str], typer.Option(metavar="IMAGES", help=f"To pick the settings on. {IMAGES}")],
    test: Annotated[list[str], typer.Option(metavar="IMAGES", help=f"To score the winners on. {IMAGES}")],
    metric: Annotated[str, typer.Option(help="psnr or ssim: what is maximised, and what the table shows.")] = "psnr",
    out: Out = Path("out"),
    settings: Settings = None,
    device: Device = "auto",
    plugin: Plugins = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    timeout: Timeout = None,
    retry: Retry = False,
    wait: Wait = 600,
) -> None:
    """Pick each method's settings on validation images, score them on test images, and write the table."""
    from ..sweep.grid import Grid

    grid = Grid(spec, overrides(settings), plugin or [])

    from ..sweep.tuning.running import TABLES, run_tuning
    from ..sweep.tuning.tables import cells

    with running(device, workers, scheduler, timeout, retry, wait) as options:
        tuning = run_tuning(grid, validation, test, metric, out, **options)
    print(tuning.caption)
    rows = [[method, *(f"{score} {verdict}" for score, verdict in row)] for method, row in cells(tuning)]
    print_table(["method", *tuning.problems], rows, wrapping=1 + len(tuning.problems))
    for note in tuning.notes:
        print(note)
    print(f"{tuning.computed} cells run now; wrote {', '.join(TABLES)} and each winner's spec to {out}")
    raise typer.Exit(not tuning.ok)
