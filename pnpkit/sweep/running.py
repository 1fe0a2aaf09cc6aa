"""Running the cells that are missing, and writing the table and the page of them all."""

import contextlib
import functools
import itertools
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..experiment import code
from ..experiment.context import choose_device
from ..experiment.provenance import versions
from ..io.output import OutputFolder, Outputs
from . import cluster
from .cell import Job, Result, run_job
from .child import Child
from .evidence import Examiner
from .grid import Grid, Values
from .identity import Identity
from .labels import Labels
from .page import Page
from .parcel import packed
from .store import Store
from .table import Row, csv_lines, row_of, shareable

TABLE, PAGE = "results.csv", "results.html"
OUTPUTS = Outputs("sweep", TABLE, lambda name: name == PAGE)
Rows = Callable[[], Iterator[tuple[Row, Result]]]
"""Reads the cells from the store, in the order of the grid, each time that it is called."""


@dataclass(frozen=True)
class Options:
    device: str = "auto"
    timeout: float | None = None
    retry: bool = False
    scheduler: str | None = None
    workers: int | None = None
    patience: float = 600
    say: Callable[[str], None] = lambda sentence: None
    progress: Callable[[str, float], None] | None = None

    def __post_init__(self) -> None:
        if self.workers and self.scheduler:
            raise InputError("--workers starts a cluster and --scheduler joins one; give one of them")
        for name, value in (("workers", self.workers), ("timeout", self.timeout)):
            if value is not None and not value > 0:
                raise InputError(f"{name} is {value}; give a number above 0, or leave it out")


def options_of(
    device: object, workers: int | None, scheduler: str | None, timeout: float | None, retry: bool, wait: float
) -> dict[str, Any]:
    """For the commands and their Python forms, which tell the user what they are waiting for."""
    say = functools.partial(print, file=sys.stderr, flush=True)
    where = {"device": str(device), "workers": workers, "scheduler": scheduler}
    return where | {"timeout": timeout, "retry": retry, "patience": wait, "say": say}


class Runner(contextlib.ExitStack):
    """A store, and the processes that fill it. These start with the first cell that is missing, and end with this."""

    def __init__(self, grid: Grid, out: Path, options: Options) -> None:
        super().__init__()
        self.options, self.computed = options, 0
        self._store, self._id = Store(out), uuid.uuid4().hex
        self._examiner = examiner = Examiner(versions(grid.registry), grid.digest)
        # A remote cluster's devices are its own to know.
        kind = options.device.partition(":")[0] if options.scheduler else choose_device(options.device).type
        code_here = examiner.disk.signature("pnpkit", "")
        self._environment = {"versions": examiner.versions, "device": kind, "code": code_here}

    def run(self, grid: Grid, cells: Grid | list[Values], what: str = "cell", is_judged: bool = False) -> Rows:
        """`is_judged` asks for a verdict on convergence, also where the spec has no checks."""
        keys, running, seen = self.enter_context(tempfile.TemporaryFile("w+")), dict[str, Identity](), 0  # noqa: SIM115
        options, environment = self.options, self._environment | {"judged": is_judged}

        def jobs() -> Iterator[tuple[str, Job]]:
            nonlocal seen
            for values in cells:
                cell, seen = grid.cell(values), seen + 1
                print(key := cell.identity.key(environment) if cell.identity else "", file=keys)
                while grid.fingerprints.opaque:
                    options.say(f"{grid.fingerprints.opaque.pop()}, so its cells run again each time")
                if cell.identity and key not in running and not self._is_settled(self._store.read(key)):
                    running[key] = cell.identity
                    contents = cell.document, grid.plugins
                    yield key, Job(contents, options.device, options.timeout, self._id, is_judged)

        for key, result in self._finished(grid, jobs()):
            self._store.write(key, self._examiner.accepted(result, running.pop(key)) | {"timeout": options.timeout})
            self.computed += 1
            if options.progress:
                options.progress(f"{what} {seen - len(running)} of {len(cells)}", (seen - len(running)) / len(cells))
        labels = Labels(grid.axes)

        def rows() -> Iterator[tuple[Row, Result]]:
            keys.seek(0)
            for number, (values, line) in enumerate(zip(cells, keys, strict=True)):
                result = self._store.read(key) if (key := line.strip()) else None
                result = result or {"status": "refused", "message": grid.cell(values).refusal}
                result = shareable(result, [*labels.paths, *map(str, grid.registry.files)])
                yield row_of(number, labels.of(values), key, result), result

        return rows

    def _is_settled(self, result: Result | None) -> bool:
        retry, timeout = self.options.retry, self.options.timeout
        if result is None or result["status"] == "crashed" or not self._examiner.still_holds(result):
            return False
        if result["status"] == "timeout":
            return not retry and timeout is not None and timeout <= result["timeout"]
        return not (retry and result["status"] in ("error", "refused"))

    def _finished(self, grid: Grid, jobs: Iterator[tuple[str, Job]]) -> Iterator[tuple[str, Result]]:
        options = self.options
        sent = ((key, replace(job, contents=packed(job.contents, grid.fingerprints.modules))) for key, job in jobs)
        if options.scheduler or options.workers:
            if first := next(sent, None):  # a sweep with nothing to do starts no cluster
                yield from cluster.results(self._client, itertools.chain([first], sent), options.patience, options.say)
        elif code.is_stale() or options.timeout:
            yield from ((key, self._child.run(job)) for key, job in sent)
        else:
            yield from ((key, run_job(job)) for key, job in jobs)

    @functools.cached_property
    def _client(self) -> Any:
        return self.enter_context(cluster.connected(self.options.scheduler, self.options.workers))

    @functools.cached_property
    def _child(self) -> Child:
        return self.enter_context(contextlib.closing(Child()))


@dataclass(frozen=True)
class Summary:
    page: Page
    computed: int
    """How many cells were run, because no earlier result for them was stored."""

    @property
    def statuses(self) -> Counter[str]:
        return self.page.statuses

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.statuses.most_common())
        return f"{self.statuses.total()} cells, {self.computed} of them run now: {counts}"

    @property
    def faults(self) -> list[str]:
        """The first cell of each status but ok."""
        firsts = {row["status"]: row for row in self.page.rows[::-1] if row["status"] != "ok"}
        return [f"cell {row['cell']}, {status}: {row['message']}" for status, row in firsts.items()]


def run_sweep(grid: Grid, out: Path, each_row: Callable[[Row], None] = lambda row: None, **options: Any) -> Summary:
    """The keywords are the fields of `Options`."""
    folder, runner = OutputFolder(out), Runner(grid, out, Options(**options))
    grid.first_valid_spec()
    with folder.writing(OUTPUTS), runner:
        folder.reserve([TABLE, PAGE], map(str, grid.files))
        folder.retire()
        page = write_cells(folder, grid, runner.run(grid, grid), (TABLE, PAGE), each_row)
    return Summary(page, runner.computed)


def write_cells(
    folder: OutputFolder, grid: Grid, rows: Rows, names: tuple[str, str], each_row: Callable[[Row], None]
) -> Page:
    """`names` are those of the table and of the page."""
    page = Page(list(grid.axes))
    for row, result in rows():
        page.add(row, result)
        each_row(row)
    folder.write(names[1], page.html())
    folder.write(names[0], csv_lines(grid.axes, list(page.checks), (row for row, _ in rows())))
    return page
