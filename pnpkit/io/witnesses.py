"""Witness files: an .npz of plain arrays, with one JSON string under "about"."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, one_line
from .output import finite

VERSION = 1


def witness_bytes(arrays: Mapping[str, np.ndarray], about: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    entries: dict[str, Any] = {**arrays, "about": json.dumps(finite({"version": VERSION, **about}))}
    np.savez(buffer, **entries)
    return buffer.getvalue()


def read_witness(file: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            arrays = dict(archive)
        about = json.loads(str(arrays.pop("about")))
        version = about["version"]
    except Exception as error:  # numpy, zipfile and json each have their own
        raise InputError(
            f"{file} is not a witness ({one_line(error)}); give a file from the folder witnesses/"
        ) from error
    if version != VERSION:
        raise InputError(f"{file} has format version {version}, and this release reads {VERSION}; upgrade pnpkit")
    return arrays, about
