"""Solving and verifying one cell. Whatever goes wrong becomes its result."""

import functools
import pickle
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError, one_line
from ..experiment import code
from ..experiment.provenance import versions
from ..registry import Registry
from ..spec.document import Document
from ..spec.loading import validated
from ..spec.model import Spec
from ..verify.checks import ConvergesConfig
from .identity import identity_of

Result = dict[str, Any]
OF_A_REPORT = ("ok", "guarantees", "convergence", "convergence_verdict")


class Hook:
    """Of a plugin that was given as an object, the part that can be sent to another process."""

    def __init__(self, plugin: Any) -> None:
        self.__name__ = getattr(plugin, "__name__", type(plugin).__name__)
        self.pnpkit_components = plugin.pnpkit_components


Plugins = tuple[Path | Hook, ...]


@dataclass(frozen=True)
class Job:
    contents: tuple[Document, Plugins] | bytes
    """Pickled for another process, so that only the one which runs the cell unpacks the user's objects."""
    device: str
    timeout: float | None
    sweep: str
    """Tells this run of the sweep from any other."""
    is_judged: bool = False
    """Whether a spec without checks is to get a verdict on convergence."""
    worker: str = ""


def evidence(job: Job) -> Result:
    """What this process would make the cell from, for the driver to compare with what it has itself."""
    return _prepared(job)[1]


def _prepared(job: Job) -> tuple[Spec | None, Result]:
    code.loaded()
    from ..experiment import verification  # noqa: F401
    from ..report import results  # noqa: F401

    try:
        document, plugins = pickle.loads(job.contents) if isinstance(job.contents, bytes) else job.contents
        spec = validated(Spec, document, _registry(plugins, job.sweep))
    except (InputError, ImportError) as error:
        return None, {"status": "refused", "message": str(error), "identity": None, "worker": job.worker}
    identity = identity_of(spec, code.digest, lambda value: "")
    found = {"identity": identity, "versions": versions(spec.registry), "code": code.loaded()}
    return spec, found | {"worker": job.worker}


def run_job(job: Job) -> Result:
    spec, result = _prepared(job)
    return result if spec is None else result | _outcome(spec, _device(job), job.is_judged) | {"code": code.loaded()}


def _outcome(spec: Spec, device: str, is_judged: bool) -> Result:
    from ..experiment.experiment import Experiment
    from ..experiment.reconstruction import reconstruct
    from ..experiment.verification import Verification
    from ..report.results import item_row

    result: Result = {"status": "ok", "message": "", "items": [], "checks": []}
    began = time.perf_counter()
    try:
        experiment = Experiment(spec, device)
        result["items"] = [item_row(item) for item in reconstruct(experiment)]
        result |= experiment.provenance()
        if diverged := [item for item in result["items"] if item["stop"] == "diverged"]:
            result |= {"status": "diverged", "message": f"{diverged[0]['name']}: {diverged[0]['reason']}"}
        # No theorem concerns a fixed schedule, and a divergence needs no further look.
        if (
            is_judged
            and not spec.checks
            and {item["stop"] for item in result["items"]} <= {"converged", "max_iter", "stalled"}
        ):
            spec = spec.model_copy(update={"checks": [ConvergesConfig()]})
        if spec.checks:
            report = Verification(spec, device).run()
            result |= {key: value for key, value in report.as_dict().items() if key in OF_A_REPORT}
            result["checks"] = [check.as_dict() | {"details": {}} for check in report.checks]
            if not diverged and (unmet := [check for check in report.checks if not check.succeeded]):
                first = next((check for check in unmet if check.verdict == "error"), unmet[0])
                status = "error" if first.verdict == "error" else "failed"
                result |= {"status": status, "message": f"{first.type}: {first.summary}"}
            elif not diverged and (broken := [found for found in report.guarantees if found.error]):
                result |= {"status": "error", "message": f"{broken[0].topic}: {broken[0].summary}"}
    except (Exception, SystemExit) as error:
        result |= {"status": "refused" if isinstance(error, InputError) else "error", "message": one_line(error)}
    return result | {"seconds": time.perf_counter() - began}


@functools.lru_cache(maxsize=1)
def _registry(plugins: Plugins, _sweep: str) -> Registry:
    """A process outlives a sweep, and a plugin file may change before the next."""
    return Registry(plugins)


def _device(job: Job) -> str:
    import torch

    if job.worker and job.device in ("auto", "cuda") and (count := torch.cuda.device_count()) > 1:
        return f"cuda:{gpu_of(job.worker, count)}"
    return job.device


def gpu_of(worker: object, count: int) -> int:
    """dask numbers the workers of one machine at the end of their names: 3, or gpu-3."""
    number = str(worker).rpartition("-")[2]
    return int(number) % count if number.isdecimal() else 0
