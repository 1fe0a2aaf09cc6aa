"""The weights file: safetensors, with one JSON document in its metadata."""

import json
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, ValidationError
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from ...core.errors import InputError, one_line
from ...registry import BuildContext, Config
from . import NetworkRef
from .network import Network

KEY, VERSION = "pnpkit", 1


class Card(Config):
    """What a file says about its weights."""

    version: int = VERSION
    network: NetworkRef
    sigma: float | None = Field(None, description="The one noise level that the weights serve; None for any.")
    training: dict[str, Any] = Field({}, description="The data, the settings and the validation history.")


def to_bytes(tensors: dict[str, Tensor], card: Card) -> bytes:
    return save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, {KEY: card.model_dump_json()})


def read_card(file: Path) -> Card | None:
    """None for weights that `pnpkit train` did not write."""
    if file.suffix.lower() != ".safetensors":
        return None
    with safe_open(file, "pt") as opened:
        text = (opened.metadata() or {}).get(KEY)
    if text is None:
        return None
    try:
        document = json.loads(text)
        if document["version"] == VERSION:
            return Card.model_validate(document)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} has damaged metadata ({one_line(error)}); copy or train it again") from None
    raise InputError(f"{file} has format version {document['version']!r}, and this release reads 1; upgrade pnpkit")


def require_card(file: Path) -> Card:
    if (card := read_card(file)) is None:
        raise InputError(
            f"{file} does not name its architecture, so pnpkit train did not write it; for a DnCNN, use the prior dncnn"
        )
    return card


def restore(file: Path, card: Card, tensors: dict[str, Tensor]) -> Network:
    with torch.random.fork_rng(devices=[]):
        network = card.network.build()
    try:
        network.load_stored(tensors)
    except RuntimeError as error:
        raise InputError(
            f"{file} does not hold the weights of the {card.network.type} that it names ({one_line(error):.200}); "
            "copy or train it again"
        ) from None
    return network


def shared_network(ctx: BuildContext, file: Path) -> Network:
    """Read once for the whole experiment, so nothing may change it."""
    tensors = ctx.weights(file)
    return ctx.once(("network", file), lambda: restore(file, require_card(file), tensors).requires_grad_(False))
