"""The time that set-up takes, apart from reading files."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..io.reader import Reader


class Stopwatch:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._seconds = reader, 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """May be nested."""
        before, began = self._seconds, time.perf_counter() - self._reader.seconds
        yield
        self._seconds = before + time.perf_counter() - self._reader.seconds - began

    def take(self) -> float:
        seconds, self._seconds = self._seconds, 0.0
        return seconds
