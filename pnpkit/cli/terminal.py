"""Tables and progress bars. Users' text is never read as markup."""

import codecs
import io
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

PIPED_WIDTH = 120
LOG_SECONDS = 30.0
_SPELLINGS = {"≤": "<=", "≥": ">=", "≈": "~", "…": "...", "\N{MULTIPLICATION SIGN}": "x", "→": "->", "±": "+-"}


def _spelled(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    signs = error.object[error.start : error.end]
    return "".join(
        _SPELLINGS.get(sign) or sign.encode("ascii", "backslashreplace").decode() for sign in signs
    ), error.end


@contextmanager
def any_encoding() -> Iterator[None]:
    """A pipe may have an encoding, such as cp1252 or ASCII, that lacks our signs or the letters of a file's name."""
    codecs.register_error("pnpkit", _spelled)
    with ExitStack() as stack:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stack.callback(_restore, stream, stream.errors)
                stream.reconfigure(errors="pnpkit")
        yield


def _restore(stream: io.TextIOWrapper, errors: str | None) -> None:
    with suppress(BrokenPipeError):  # it flushes, and a reader such as `head` may have left
        stream.reconfigure(errors=errors)


def console() -> Console:
    screen = Console(markup=False, highlight=False, emoji=False)
    if not screen.is_terminal:
        screen.width = PIPED_WIDTH
    return screen


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]], wrapping: int = 1) -> None:
    """The last `wrapping` columns give way when the terminal is narrow."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, header in enumerate(headers):
        table.add_column(header, overflow="fold", no_wrap=position < len(headers) - wrapping)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(cell) for cell in row))
    console().print(table)


class TimeLeft:
    """From the pace since the first report, which leaves out the time that starting took."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._end = clock, math.inf
        self._first: tuple[float, float] | None = None

    def note(self, share: float) -> None:
        now = self._clock()
        began, first_share = self._first = self._first or (now, share)
        if share > first_share:
            self._end = now + (now - began) * (1 - share) / (share - first_share)

    def __str__(self) -> str:
        if (seconds := self._end - self._clock()) == math.inf or seconds < 1:
            return ""
        if seconds < 90:
            return f"about {seconds:.0f} s left"
        return f"about {seconds / 60:.0f} min left" if seconds < 5400 else f"about {seconds / 3600:.1f} h left"


@contextmanager
def progress_bar(estimates: bool = False) -> Iterator[Callable[[str, float], None]]:
    """With `estimates`, the shares are of the time. A log, which can show no bar, then gets a line now and then."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    screen, left, logged = Console(stderr=True), TimeLeft(), time.monotonic()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[left]}"),
    )

    def update(what: str, share: float) -> None:
        nonlocal logged
        bar.update(task, description=what, completed=share)
        if estimates:
            left.note(share)
        if not screen.is_terminal and time.monotonic() > logged + LOG_SECONDS and (estimate := str(left)):
            print(f"{what}: {share:.0%}, {estimate}", file=sys.stderr, flush=True)
            logged = time.monotonic()

    with Progress(
        *columns, console=screen, transient=True, disable=not screen.is_terminal, refresh_per_second=4
    ) as bar:
        task = bar.add_task("starting", total=1, left=left)
        yield update


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("stopped; the same command goes on from what was saved", file=sys.stderr)
        raise
