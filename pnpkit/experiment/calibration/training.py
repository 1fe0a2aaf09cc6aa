"""Which calibration images the prior was trained on, as far as its card tells."""

import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...core import formats
from ...io.reader import Reader
from ...plugins.networks import BUNDLED
from ...plugins.networks.card import read_card
from ...registry import ArraySource
from ..inputs import Input, as_slices

LISTS = BUNDLED["learned"].parent
"""For the set that the bundled networks saw, a file named by the set's hash has a hash of each training image."""
DIGITS = 12


def pixel_hash(slices: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(slices, np.float32).tobytes()).hexdigest()[:DIGITS]


def trained_on(entries: list[Input], reader: Reader) -> list[Input]:
    """`reader` has read the prior's weights."""
    real = [entry for entry in entries if entry.truth is not None and not entry.truth.is_complex()]
    seen = set[str]()
    for described in _training_sets([Path(file) for file in reader.hashes]):
        if (listed := LISTS / f"{described['sha256'][:DIGITS]}.txt").exists():
            seen.update(listed.read_text().split())
            continue
        folders = {file.parent for entry in real if (file := entry.source.file)}
        for folder in (folder for folder in folders if folder.name in described["folders"]):
            seen.update(training_hashes(folder, described["sha256"], described["count"], tuple(described["held_out"])))
    return [entry for entry in real if entry.truth is not None and pixel_hash(entry.truth.numpy()) in seen]


def _training_sets(files: list[Path]) -> Iterator[dict[str, Any]]:
    for card in filter(None, map(read_card, files)):
        settings = card.training.get("settings", {})
        if described := settings.get("data", {}).get("images"):
            yield described
        if settings.get("start") and (origin := BUNDLED.get(Path(settings["start"]["file"]).stem)):
            yield from _training_sets([origin] if origin not in files else [])


@cache
def training_hashes(folder: Path, sha256: str, count: int, held_out: tuple[str, ...]) -> list[str]:
    """Those of the folder's images that were not held out, if it is the set that a card describes."""
    files, digest, hashes = formats.readable_among(folder.iterdir()), hashlib.sha256(), []
    for file in files if len(files) == count else []:
        slices = as_slices(Reader().image(source := ArraySource(file=file)), source).astype(np.float32, order="C")
        digest.update(slices.tobytes())
        hashes += [pixel_hash(slices)] * (file.name not in held_out)
    return hashes if digest.hexdigest() == sha256 else []
