"""Running the cells that are missing, and writing the table and the page of them all."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..experiment.context import choose_device
from ..experiment.provenance import versions
from ..io.output import OutputFolder, Outputs
from . import cluster
from .cell import Job, Result, run_job
from .grid import Grid
from .page import Page
from .store import Store
from .table import Row, csv_lines, row_of

TABLE, PAGE = "results.csv", "results.html"
OUTPUTS = Outputs("sweep", TABLE, lambda name: name == PAGE)


@dataclass(frozen=True)
class Summary:
    statuses: Counter[str]
    computed: int
    """How many cells were not found in the store."""
    faults: list[str]
    """The first cell of each status but ok."""


def run_sweep(
    grid: Grid,
    out: Path,
    *,
    device: str = "auto",
    timeout: float | None = None,
    retry: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Summary:
    folder, store = OutputFolder(out), Store(out)
    grid.require_a_valid_cell()
    # A remote cluster's devices are its own to know.
    kind = device.partition(":")[0] if scheduler else choose_device(device).type
    environment = {"versions": versions(grid.registry), "device": kind}
    seen = computed = 0
    running: set[str] = set()

    def is_settled(result: Result | None) -> bool:
        if result is None or result["status"] == "crashed":
            return False
        if result["status"] == "timeout":
            return not retry and timeout is not None and timeout <= result["timeout"]
        return not (retry and result["status"] in ("error", "refused"))

    with folder.writing(OUTPUTS), tempfile.TemporaryFile("w+") as keys, contextlib.ExitStack() as stack:
        folder.reserve([TABLE, PAGE], map(str, grid.files))
        folder.retire()

        def jobs() -> Iterator[tuple[str, Job]]:
            nonlocal seen
            for values in grid:
                cell, seen = grid.cell(values, environment), seen + 1
                print(cell.key or "", file=keys)
                if cell.key and cell.key not in running and not is_settled(store.read(cell.key)):
                    running.add(cell.key)
                    yield cell.key, Job(cell.document, tuple(grid.registry.files), device, timeout)

        def finished() -> Iterator[tuple[str, Result]]:
            missing = jobs()
            if not (scheduler or workers):
                yield from ((key, run_job(job)) for key, job in missing)
            elif first := next(missing, None):  # a sweep with nothing to do starts no cluster
                client = stack.enter_context(cluster.connected(scheduler, workers))
                yield from cluster.results(client, (job for part in ([first], missing) for job in part))

        for key, result in finished():
            store.write(key, result | {"timeout": timeout})
            running.discard(key)
            computed += 1
            if progress:
                progress(f"cell {seen - len(running)} of {grid.count}", (seen - len(running)) / grid.count)

        def rows() -> Iterator[tuple[Row, Result]]:
            keys.seek(0)
            for number, (values, line) in enumerate(zip(grid, keys, strict=True)):
                result = store.read(key) if (key := line.strip()) else None
                result = result or {"status": "refused", "message": grid.cell(values, environment).refusal}
                yield row_of(number, values, key, result), result

        page = Page(grid.axes)
        for row, result in rows():
            page.add(row, result)
        folder.write(PAGE, page.html())
        folder.write(TABLE, csv_lines(grid.axes, list(page.checks), (row for row, _ in rows())))
    firsts = {row["status"]: row for row in page.rows[::-1] if row["status"] != "ok"}
    faults = [f"cell {row['cell']}, {status}: {row['message']}" for status, row in firsts.items()]
    return Summary(page.statuses, computed, faults)
