"""Cells on dask.distributed, which does all the scheduling."""

import contextlib
import itertools
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..core.errors import InputError, one_line
from ..core.machine import cores
from .cell import Job, Result
from .child import Child, allow_children

QUEUED_PER_THREAD = 4
"""Only so many cells are handed over at once, which keeps the driver's memory flat."""
CONNECT_SECONDS = 10
REMINDER_SECONDS = 60
_child = Child()
"""A worker outlives a sweep, and only a new process forgets the code that it has imported."""


@contextlib.contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    """A client of the scheduler at this address, or of a new cluster that only this machine can reach."""
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError('workers need dask; pip install distributed, or the extra "dask"') from None
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))  # networks
        if workers:
            stack.enter_context(_without_main())
            stack.callback(_restore, dict(os.environ))  # dask sets its workers' variables in this process
            threads = str(max(1, cores() // workers))
            environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), threads)
            stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": environment}))
            scheduler = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    worker_dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(
                f"no dask scheduler answers at {scheduler} ({one_line(error)}); give an address such as tcp://HOST:8786"
            ) from None
        if workers:
            client.run(_ignore_ctrl_c)
        yield client


@contextlib.contextmanager
def _without_main() -> Iterator[None]:
    """A new worker would run the caller's script again, and with it the sweep. What it needs of that is sent to it."""
    main = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        main.update(hidden)


def _ignore_ctrl_c() -> None:
    """A terminal sends it to local workers too, and it is for the driver to stop them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _restore(environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)


def results(
    client: Any, jobs: Iterable[tuple[str, Job]], patience: float, say: Callable[[str], None]
) -> Iterator[tuple[str, Result]]:
    """Each job's key and result, as it finishes. After `patience` seconds with no worker at all, it gives up."""
    from distributed import KilledWorker

    jobs, running = iter(jobs), dict[Any, str]()
    while True:
        room = QUEUED_PER_THREAD * max(1, sum(client.nthreads().values())) - len(running)
        for key, job in itertools.islice(jobs, max(0, room)):
            running[client.submit(_on_a_worker, job, pure=False)] = key
        if not running:
            return
        for future in _finished(client, list(running), patience, say):
            try:
                result = future.result()
            except KilledWorker:
                result = {"status": "crashed", "message": "every worker that took it died"}
            key = running.pop(future)
            future.release()
            yield key, result


def _finished(client: Any, futures: list[Any], patience: float, say: Callable[[str], None]) -> set[Any]:
    """The cells are handed over before any worker is awaited, since an adaptive cluster starts none without them."""
    from distributed import wait

    attended, reminders = time.monotonic(), 0
    while True:
        with contextlib.suppress(TimeoutError), client.as_current():
            return wait(futures, timeout=1, return_when="FIRST_COMPLETED").done
        if client.nthreads():
            attended, reminders = time.monotonic(), 0
            continue
        alone, lack = time.monotonic() - attended, f"the scheduler at {client.scheduler.address} has no workers"
        if alone >= reminders * REMINDER_SECONDS:
            say(f"{lack}; waiting for one, up to {patience:g} s in all")
            reminders += 1
        if alone >= patience:
            raise InputError(
                f"{lack}, and none came in {patience:g} s; start one with `dask worker ADDRESS`, or raise --wait"
            )


def _on_a_worker(job: Job) -> Result:
    from distributed import get_worker

    allow_children()
    result = _child.run(job := replace(job, worker=str(get_worker().name)))
    return _child.run(job) if result["status"] == "crashed" else result
