"""What a weights file says about itself: one JSON document in its metadata, read without torch."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from safetensors import safe_open

from ...core.errors import InputError, one_line
from ...registry import Config
from . import NO_GAUGE, NetworkRef

KEY, VERSION = "pnpkit", 1


class Card(Config):
    """What a file says about its weights."""

    version: int = VERSION
    network: NetworkRef
    sigma: float | None = Field(None, description="The one noise level that the weights serve; None for any.")
    training: dict[str, Any] = Field({}, description="The data, the settings and the validation history.")


def read_card(file: Path) -> Card | None:
    """None for weights that `pnpkit train` did not write."""
    if file.suffix.lower() != ".safetensors":
        return None
    with safe_open(file, "numpy") as opened:
        text = (opened.metadata() or {}).get(KEY)
    if text is None:
        return None
    try:
        document = json.loads(text)
        if document["version"] == VERSION:
            if document["network"]["type"] == "blur_gauge":
                raise InputError(f"{file}: {NO_GAUGE}")
            return Card.model_validate(document)
    except InputError:
        raise
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} has damaged metadata ({one_line(error)}); copy or train it again") from None
    raise InputError(f"{file} has format version {document['version']!r}, and this release reads 1; upgrade pnpkit")


def require_card(file: Path) -> Card:
    if (card := read_card(file)) is None:
        raise InputError(
            f"{file} does not name its architecture, so pnpkit train did not write it; for a DnCNN, use the prior dncnn"
        )
    return card
