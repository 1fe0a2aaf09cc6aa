"""Timing one side of a comparison in a process of its own, and printing tables."""

import gc
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from pnpkit.accel.precision import full_precision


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


def _timed(work, repeats, finish=lambda: None):
    times = []
    for _ in range(repeats + (repeats > 1)):
        began = time.perf_counter()
        value = work()
        finish()
        times.append(time.perf_counter() - began)
    return statistics.median(times[-repeats:]), value() if callable(value) else value


def _on_cpu(prepare, arguments, repeats):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds, value = _timed(prepare(*arguments), repeats)
    return Timing(seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024, value)


@torch.enable_grad()  # which also undoes what `prepare` does to it
def _on_gpu(prepare, arguments, repeats):
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    # Both sides as `verify` runs. With torch's default TF32, deepinv's PGD never reaches a residual of 1e-5.
    with full_precision(), torch.autograd.set_multithreading_enabled(False):
        seconds, value = _timed(prepare(*arguments), repeats, torch.cuda.synchronize)
    return Timing(seconds, (torch.cuda.max_memory_allocated() - before) / 2**20, value)


def measure(prepare, settings, *arguments, repeats=1, warm=True):
    """Time the function that `prepare` returns: once and cold, or the median of `repeats` after a warm-up.

    It may return a function, whose result is then taken off the clock. On a CPU it runs in a process forked from
    one that has imported everything and computed nothing, so the two sides share neither caches nor an allocator.
    A GPU spends seconds loading kernels at their first use, so there it is repeated, unless `warm` is off.
    """
    if settings.device != "cpu":
        return _on_gpu(prepare, (settings, *arguments), 3 * repeats if warm else 1)
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork")) as pool:
        return pool.submit(_on_cpu, prepare, (settings, *arguments), repeats).result()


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
