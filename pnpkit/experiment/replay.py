"""Evaluating a stored witness again."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..core.errors import InputError
from ..io.witnesses import read_witness
from ..spec.loading import SpecSource, load
from ..verify import Reading, Witness
from ..verify.runner import checking
from .verification import Verification


@dataclass(frozen=True)
class Replay(Reading):
    """What `replay` returns."""

    check: str
    recorded: str
    """The verdict and summary that came with the witness."""
    changed: list[str]
    """Input files that the witness was not found with."""


def replay_witness(file: Path, spec: SpecSource, device: str | torch.device, parts: Mapping[str, Any]) -> Replay:
    arrays, about = read_witness(file)
    try:
        loaded = load(about["spec"] if spec is None else spec, **{**parts, "checks": [about["check"]]})
    except InputError as error:
        if spec is not None:
            raise
        raise InputError(
            f"{file}: the spec stored in it does not load here. Give the spec, its plugin files, or from "
            f"Python the objects that it used.\n{error}"
        ) from error
    verification = Verification(loaded, device)
    first_image = tuple(about["first_image"]) if "first_image" in about else None
    study, config = verification.study_of(tuple(about["shape"]), first_image), verification.configs[0]
    witness = Witness({name: torch.from_numpy(array) for name, array in arrays.items()}, about["notes"])
    with checking(loaded.seed):
        reading = config.build().replay(study, witness)
    known = set(about["inputs"].values())
    changed = [name for name, digest in verification.experiment.reader.hashes.items() if digest not in known]
    return Replay(
        **vars(reading),
        check=config.type,
        recorded=f"{about['verdict']}: {about['summary']}",
        changed=changed,
    )
