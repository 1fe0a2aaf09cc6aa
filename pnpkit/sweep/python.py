"""`sweep` and `tune`, from Python."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.errors import InputError, suggest
from ..spec.loading import SpecSource
from .grid import Grid
from .page import Value
from .ranking import Tally
from .running import Summary, options_of, run_sweep
from .table import Row
from .tuning.outcome import Metric
from .tuning.running import run_tuning
from .tuning.tables import Table


@dataclass(frozen=True)
class Sweep:
    """What `sweep` returns: a sequence of rows, each a dictionary."""

    rows: list[Row] = field(repr=False)
    """The rows of results.csv, in the order of the grid."""
    _summary: Summary = field(repr=False)

    @property
    def computed(self) -> int:
        """How many cells were run, because no earlier result for them was stored."""
        return self._summary.computed

    @property
    def ok(self) -> bool:
        """Whether every cell is ok."""
        return set(self._summary.statuses) == {"ok"}

    def ranking(self, key: str) -> list[tuple[Value, Tally]]:
        """The values of a swept key, best first: by their share of cells that went wrong, and then by mean PSNR."""
        if key not in (axes := self._summary.page.axes):
            raise InputError(f'"{key}" was not swept; {suggest(key, axes)}')
        return self._summary.page.ranking(key)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> Row:
        return self.rows[position]

    def __repr__(self) -> str:
        return "\n".join([str(self._summary), *self._summary.faults])


def sweep(
    spec: SpecSource = None,
    /,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    device: Any = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    retry: bool = False,
    wait: float = 600,
    **parts: Any,
) -> Sweep:
    """Solve, and verify, each cell of the grid under the key `sweep`.

    `spec`, `set`, `plugins` and further keywords are those of `load`, and the rest those of the command. With `out`,
    the files are written, and cells that are stored there are not run again.
    """
    grid, rows = Grid(spec, {**parts, **(set or {})}, plugins), list[Row]()
    with _folder(out) as folder:
        summary = run_sweep(grid, folder, rows.append, **options_of(device, workers, scheduler, timeout, retry, wait))
    return Sweep(rows, summary)


def tune(
    spec: SpecSource = None,
    /,
    *,
    validation: Any,
    test: Any,
    metric: Metric = "psnr",
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    device: Any = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    retry: bool = False,
    wait: float = 600,
    **parts: Any,
) -> Table:
    """For each method and problem of a sweep, pick the settings on `validation`, and score them once on `test`.

    Both take whatever `data.images` does. The other arguments are those of `sweep`.
    """
    grid, options = Grid(spec, {**parts, **(set or {})}, plugins), (device, workers, scheduler, timeout, retry, wait)
    with _folder(out) as folder:
        return run_tuning(grid, validation, test, metric, folder, **options_of(*options))


@contextlib.contextmanager
def _folder(out: str | Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as folder:
        yield Path(folder)
