"""Cells in a process of their own, which can be stopped in the middle of any code at all, and started afresh."""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor

from ..experiment import code
from .cell import Job, Result, evidence, run_job

WATCH_SECONDS = 0.2


class Child:
    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._sweep, self._lock = "", threading.Lock()

    def run(self, job: Job) -> Result:
        with self._lock:
            began, result = time.perf_counter(), dict[str, object]()
            try:
                pool = self._fresh(job.sweep)
                # This also imports torch and the plugins, which no cell should be charged for.
                result, began = pool.submit(evidence, job).result(), time.perf_counter()
                return pool.submit(run_job, job).result(job.timeout)
            except TimeoutError:
                result |= {"status": "timeout", "message": f"stopped after {job.timeout:g} s"}
                if (journal := Path(self._folder.name, "code.json")).exists():
                    result["code"] = json.loads(journal.read_bytes())
            except BrokenProcessPool:
                result = {"status": "crashed", "message": "its process died, as when the memory runs out"}
            self.close()
            return result | {"seconds": time.perf_counter() - began}

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
            self._folder.cleanup()
        self._pool = None

    def _fresh(self, sweep: str) -> ProcessPoolExecutor:
        if self._pool and sweep != self._sweep and self._pool.submit(code.is_stale).result():
            self.close()
        if not self._pool:
            self._folder = tempfile.TemporaryDirectory()
            self._pool = ProcessPoolExecutor(1, initializer=_settle_in, initargs=(os.getpid(), self._folder.name))
        self._sweep = sweep
        return self._pool


def allow_children() -> None:
    """dask's workers are daemons, which multiprocessing lets start nothing. Ours leaves when its parent does."""
    multiprocessing.current_process().daemon = False


def _settle_in(parent: int, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it here too, and it is for the parent to act
    os.dup2(2, 1)  # what a plugin prints is not the command's output
    threading.Thread(target=_watch, args=(psutil.Process(parent), Path(folder)), daemon=True).start()


def _watch(parent: psutil.Process, folder: Path) -> None:
    """Note what has been imported, which a cell that is stopped cannot report, and never outlive the parent."""
    count = 0
    try:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            if count != (count := len(sys.modules)):
                (folder / "next").write_text(json.dumps(code.loaded()))
                (folder / "next").replace(folder / "code.json")
            time.sleep(WATCH_SECONDS)
    except psutil.NoSuchProcess:
        pass
    os._exit(1)
