"""`pnpkit sweep`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from ..core.errors import InputError
from .options import Device, Out, Plugins, Settings, SpecFile, overrides
from .terminal import progress_bar, resumable

Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Start a local dask cluster.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this dask scheduler.")]
Timeout = Annotated[float | None, typer.Option(min=0.001, max=1e8, metavar="SECONDS", help="For each cell.")]
Retry = Annotated[bool, typer.Option("--retry", help="Run cells again that erred or timed out.")]
Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="For a scheduler with no workers.")]


@contextmanager
def running(*values: Any) -> Iterator[dict[str, Any]]:
    """The options of a run, which shows its progress."""
    from ..sweep.running import options_of

    with resumable(), progress_bar() as progress:
        yield options_of(*values) | {"progress": progress}


def sweep(
    spec: SpecFile,
    out: Out = Path("out"),
    settings: Settings = None,
    device: Device = "auto",
    plugin: Plugins = None,
    every: Annotated[
        bool, typer.Option("--all", help="Cross every operator, prior and solver that needs no options.")
    ] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    timeout: Timeout = None,
    retry: Retry = False,
    wait: Wait = 600,
) -> None:
    """Solve, and verify, each cell of a grid. Cells that are stored already are not run again."""
    from ..sweep.grid import Grid

    grid = Grid(spec, overrides(settings), plugin or [], every)

    from ..sweep.running import PAGE, TABLE, run_sweep

    with running(device, workers, scheduler, timeout, retry, wait) as options:
        summary = run_sweep(grid, out, **options)
    print(summary)
    for fault in summary.faults:
        print(fault)
    if summary.page.warned:
        print(f"warning: {summary.page.warned} of the cells have warnings; see that column of {TABLE}")
    print(f"wrote {out / TABLE} and {out / PAGE}")
    if set(summary.statuses) == {"refused"}:
        raise InputError(f"every cell was refused; {summary.faults[0]}")
    # Not every component suits every other, and under --all a clear refusal is the right answer.
    harmless = {"ok", "refused"} if every else {"ok"}
    raise typer.Exit(not set(summary.statuses) <= harmless)
