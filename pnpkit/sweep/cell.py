"""Solving and verifying one cell. Whatever goes wrong becomes its result.

Run as a module, this serves cells to the process that started it.
"""

import contextlib
import faulthandler
import functools
import os
import pickle
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, one_line
from ..registry import Registry
from ..spec.document import Document
from ..spec.loading import validated
from ..spec.model import Spec

Result = dict[str, Any]
_one_at_a_time = threading.Lock()
"""Checks set torch's and hypothesis's global state, so a worker's threads must take turns."""


@dataclass(frozen=True)
class Job:
    document: Document
    plugins: tuple[Path, ...]
    device: str
    timeout: float | None


def run_job(job: Job) -> Result:
    with _one_at_a_time:
        return _here(job) if job.timeout is None else _in_a_child(job)


def _here(job: Job) -> Result:
    from ..experiment.experiment import Experiment
    from ..experiment.reconstruction import reconstruct
    from ..experiment.verification import Verification
    from ..report.results import item_row

    result: Result = {"status": "ok", "message": "", "items": [], "checks": []}
    began = time.perf_counter()
    try:
        spec = validated(Spec, job.document, _registry(job.plugins))
        experiment = Experiment(spec, job.device)
        result["items"] = [item_row(item) for item in reconstruct(experiment)]
        result |= experiment.provenance()
        if diverged := [item for item in result["items"] if item["stop"] == "diverged"]:
            result |= {"status": "diverged", "message": f"{diverged[0]['name']}: {diverged[0]['reason']}"}
        if spec.checks:
            report = Verification(spec, job.device).run()
            result |= {key: value for key, value in report.as_dict().items() if key in ("ok", "guarantees")}
            result["checks"] = [check.as_dict() | {"details": {}} for check in report.checks]
            if not diverged and (unmet := [check for check in report.checks if not check.succeeded]):
                first = next((check for check in unmet if check.verdict == "error"), unmet[0])
                status = "error" if first.verdict == "error" else "failed"
                result |= {"status": status, "message": f"{first.type}: {first.summary}"}
    except (Exception, SystemExit) as error:
        result |= {"status": "refused" if isinstance(error, InputError) else "error", "message": one_line(error)}
    return result | {"seconds": time.perf_counter() - began}


def _registry(plugins: tuple[Path, ...]) -> Registry:
    """A worker outlives a sweep, and a plugin file may change before the next."""
    return _registry_of(plugins, tuple(file.read_bytes() for file in plugins))


@functools.lru_cache(maxsize=1)
def _registry_of(plugins: tuple[Path, ...], sources: tuple[bytes, ...]) -> Registry:
    return Registry(plugins)


@functools.cache
def _child() -> subprocess.Popen[bytes]:
    child = subprocess.Popen([sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert child.stdout
    child.stdout.read(1)  # once it has imported torch, which no cell should be charged for
    return child


def _in_a_child(job: Job) -> Result:
    """Only a process of its own can be stopped in the middle of any code at all."""
    child, began = _child(), time.perf_counter()
    assert child.stdin and child.stdout and job.timeout
    try:
        pickle.dump(job, child.stdin)
        child.stdin.flush()
        return pickle.load(child.stdout)
    except BaseException as error:
        _child.cache_clear()
        child.kill()
        child.communicate()
        if not isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
            raise
    if (seconds := time.perf_counter() - began) >= job.timeout:
        return {"status": "timeout", "message": f"stopped after {job.timeout:g} s", "seconds": seconds}
    return {"status": "crashed", "message": f"its process ended with status {child.returncode}", "seconds": seconds}


def _serve() -> None:
    from ..experiment import verification  # noqa: F401
    from ..report import results  # noqa: F401

    # Whatever a plugin prints must not get into the answers.
    with os.fdopen(os.dup(1), "wb") as answers, Path(os.devnull).open("w") as nowhere:
        os.dup2(2, 1)
        answers.write(b"\n")
        with contextlib.suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
            while not answers.flush():  # type: ignore[func-returns-value]
                job = pickle.load(sys.stdin.buffer)
                faulthandler.dump_traceback_later(job.timeout, exit=True, file=nowhere)
                result = _here(replace(job, timeout=None))
                faulthandler.cancel_dump_traceback_later()
                pickle.dump(result, answers)


if __name__ == "__main__":
    _serve()
