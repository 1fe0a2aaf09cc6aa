"""Running the cells that are missing, and writing the table and the page of them all."""

import contextlib
import itertools
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..experiment.context import choose_device
from ..experiment.provenance import versions
from ..io.output import OutputFolder, Outputs
from . import cluster, code
from .cell import Job, Result, run_job
from .child import Child
from .evidence import Examiner
from .grid import Grid
from .identity import Identity
from .page import Page
from .store import Store
from .table import Labels, Row, csv_lines, row_of, shareable

TABLE, PAGE = "results.csv", "results.html"
OUTPUTS = Outputs("sweep", TABLE, lambda name: name == PAGE)


@dataclass(frozen=True)
class Summary:
    statuses: Counter[str]
    computed: int
    """How many cells were not found in the store."""
    faults: list[str]
    """The first cell of each status but ok."""
    warned: int


def run_sweep(
    grid: Grid,
    out: Path,
    *,
    device: str = "auto",
    timeout: float | None = None,
    retry: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    patience: float = 600,
    say: Callable[[str], None] = lambda sentence: None,
    progress: Callable[[str, float], None] | None = None,
) -> Summary:
    folder, store = OutputFolder(out), Store(out)
    grid.require_a_valid_cell()
    # A remote cluster's devices are its own to know.
    kind = device.partition(":")[0] if scheduler else choose_device(device).type
    examiner, sweep = Examiner(versions(grid.registry), grid.digest), uuid.uuid4().hex
    environment = {"versions": examiner.versions, "device": kind, "code": examiner.disk.signature("pnpkit", "")}
    seen = computed = 0
    running: dict[str, Identity] = {}

    def is_settled(result: Result | None) -> bool:
        if result is None or result["status"] == "crashed" or not examiner.still_holds(result):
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
                cell, seen = grid.cell(values), seen + 1
                print(key := cell.identity.key(environment) if cell.identity else "", file=keys)
                if cell.identity and key not in running and not is_settled(store.read(key)):
                    running[key] = cell.identity
                    yield key, Job(cell.document, tuple(grid.registry.files), device, timeout, sweep)

        def finished() -> Iterator[tuple[str, Result]]:
            missing = jobs()
            if not (scheduler or workers):
                child = stack.enter_context(contextlib.closing(Child()))
                run = child.run if code.is_stale() or timeout else run_job
                yield from ((key, run(job)) for key, job in missing)
            elif first := next(missing, None):  # a sweep with nothing to do starts no cluster
                client = stack.enter_context(cluster.connected(scheduler, workers))
                yield from cluster.results(client, itertools.chain([first], missing), patience, say)

        for key, result in finished():
            store.write(key, examiner.accepted(result, running.pop(key)) | {"timeout": timeout})
            computed += 1
            if progress:
                progress(f"cell {seen - len(running)} of {grid.count}", (seen - len(running)) / grid.count)

        labels = Labels(grid.axes)

        def rows() -> Iterator[tuple[Row, Result]]:
            keys.seek(0)
            for number, (values, line) in enumerate(zip(grid, keys, strict=True)):
                result = store.read(key) if (key := line.strip()) else None
                result = result or {"status": "refused", "message": grid.cell(values).refusal}
                result = shareable(result, [*labels.paths, *map(str, grid.registry.files)])
                yield row_of(number, labels.of(values), key, result), result

        page = Page(grid.axes, labels)
        for row, result in rows():
            page.add(row, result)
        folder.write(PAGE, page.html())
        folder.write(TABLE, csv_lines(grid.axes, list(page.checks), (row for row, _ in rows())))
    firsts = {row["status"]: row for row in page.rows[::-1] if row["status"] != "ok"}
    faults = [f"cell {row['cell']}, {status}: {row['message']}" for status, row in firsts.items()]
    return Summary(page.statuses, computed, faults, page.warned)
