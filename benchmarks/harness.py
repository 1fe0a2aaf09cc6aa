"""Timing one side of a comparison in a process of its own, and printing tables."""

import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch


@dataclass(frozen=True)
class Settings:
    data: Path
    device: str

    def network(self, name):
        return {"type": "dncnn", "weights": self.data / f"weights/{name}_noise15.pth"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    value: object


def _measure(prepare, arguments, repeats):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    work, times = prepare(*arguments), []
    for _ in range(repeats + (repeats > 1)):
        began = time.perf_counter()
        value = work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    if torch.cuda.is_initialized():
        peak = torch.cuda.max_memory_allocated() / 2**20
    return Timing(statistics.median(times[-repeats:]), peak, value)


def measure(prepare, *arguments, repeats=1):
    """Time the function that `prepare` returns: once and cold, or the median of `repeats` after a warm-up.

    The process is forked from one that has imported everything and computed nothing, so the two sides
    share neither caches nor an allocator.
    """
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork")) as pool:
        return pool.submit(_measure, prepare, arguments, repeats).result()


def duration(seconds):
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def against(ours, theirs):
    """The cells deepinv, pnpkit, ratio and memory."""
    memory = f"{theirs.megabytes:.0f} / {ours.megabytes:.0f}"
    return duration(theirs.seconds), duration(ours.seconds), f"**{theirs.seconds / ours.seconds:.1f}x**", memory


def table(title, headers, rows):
    print(f"\n### {title}\n\n| {' | '.join(headers)} |\n{'|---' * len(headers)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
