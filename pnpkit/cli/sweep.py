"""`pnpkit sweep`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import InputError
from .options import Device, Out, Plugins, Settings, SpecFile, overrides
from .terminal import progress_bar, resumable


def sweep(
    spec: SpecFile,
    out: Out = Path("out"),
    settings: Settings = None,
    device: Device = "auto",
    plugin: Plugins = None,
    every: Annotated[
        bool, typer.Option("--all", help="Cross every operator, prior and solver that needs no options.")
    ] = False,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="Start a local dask cluster.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this dask scheduler.")] = None,
    timeout: Annotated[float | None, typer.Option(min=0.001, max=1e8, metavar="SECONDS", help="For each cell.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Run cells again that erred or timed out.")] = False,
    wait: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="For a scheduler with no workers.")] = 600,
) -> None:
    """Solve, and verify, each cell of a grid. Cells that are stored already are not run again."""
    from ..sweep.grid import Grid

    if workers and scheduler:
        raise InputError("--workers starts a cluster and --scheduler joins one; give one of them")
    grid = Grid(spec, overrides(settings), plugin or [], every)

    from ..sweep.running import PAGE, TABLE, run_sweep

    with resumable(), progress_bar() as progress:
        summary = run_sweep(
            grid,
            out,
            device=device,
            timeout=timeout,
            retry=retry,
            scheduler=scheduler,
            workers=workers,
            patience=wait,
            progress=progress,
            say=lambda sentence: print(sentence, file=sys.stderr, flush=True),
        )
    counts = ", ".join(f"{count} {status}" for status, count in summary.statuses.most_common())
    print(f"{grid.count} cells, {summary.computed} of them run now: {counts}")
    for fault in summary.faults:
        print(fault)
    if summary.warned:
        print(f"warning: {summary.warned} of the cells have warnings; see that column of {TABLE}")
    print(f"wrote {out / TABLE} and {out / PAGE}")
    if set(summary.statuses) == {"refused"}:
        raise InputError(f"every cell was refused; {summary.faults[0]}")
    # Not every component suits every other, and under --all a clear refusal is the right answer.
    harmless = {"ok", "refused"} if every else {"ok"}
    raise typer.Exit(not set(summary.statuses) <= harmless)
