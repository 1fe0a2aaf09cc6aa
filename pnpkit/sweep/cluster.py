"""Cells on dask.distributed, which does all the scheduling."""

import contextlib
import itertools
import logging
import os
import signal
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..core.errors import InputError, one_line
from .cell import Job, Result, run_job

QUEUED_PER_THREAD = 4
"""Only so many cells are handed over at once, which keeps the driver's memory flat."""
CONNECT_SECONDS = 10


@contextlib.contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    """A client of the scheduler at this address, or of a new cluster that only this machine can reach."""
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError('workers need dask; pip install distributed, or the extra "dask"') from None
    with contextlib.ExitStack() as stack:
        if workers:
            stack.callback(_restore, dict(os.environ))  # dask sets its workers' variables in this process
            threads = str(max(1, (os.cpu_count() or 1) // workers))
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


def _ignore_ctrl_c() -> None:
    """A terminal sends it to local workers too, and it is for the driver to stop them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _restore(environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)


def results(client: Any, jobs: Iterable[tuple[str, Job]]) -> Iterator[tuple[str, Result]]:
    """Each job's key and result, as it finishes."""
    from distributed import KilledWorker, as_completed

    jobs, running, keys = iter(jobs), as_completed(loop=client.loop), dict[str, str]()

    def fill() -> None:
        room = QUEUED_PER_THREAD * max(1, sum(client.nthreads().values())) - len(keys)
        for key, job in itertools.islice(jobs, max(0, room)):
            future = client.submit(_on_a_worker, job, pure=False)
            keys[future.key] = key
            running.add(future)

    fill()
    for future in running:
        try:
            result = future.result()
        except KilledWorker:
            result = {"status": "crashed", "message": "every worker that took it died"}
        key = keys.pop(future.key)
        future.release()
        yield key, result
        fill()


def _on_a_worker(job: Job) -> Result:
    import torch
    from distributed import get_worker

    # dask's own threads draw from `random`, and hypothesis takes that for the work of a strategy.
    warnings.filterwarnings("ignore", "Do not use the `random` module")
    if job.device in ("auto", "cuda") and (count := torch.cuda.device_count()) > 1:
        job = replace(job, device=f"cuda:{gpu_of(get_worker().name, count)}")
    return run_job(job)


def gpu_of(worker: object, count: int) -> int:
    """dask numbers the workers of one machine at the end of their names: 3, or gpu-3."""
    number = str(worker).rpartition("-")[2]
    return int(number) % count if number.isdecimal() else 0
