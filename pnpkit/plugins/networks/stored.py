"""The weights file: safetensors, with a card in its metadata."""

from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from ...core.errors import InputError
from ...registry import BuildContext
from .card import KEY, Card, require_card
from .network import Network


def to_bytes(tensors: dict[str, Tensor], card: Card) -> bytes:
    return save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, {KEY: card.model_dump_json()})


def restore(file: Path, card: Card, tensors: dict[str, Tensor]) -> Network:
    if any(name.startswith("optimiser.") for name in tensors):
        raise InputError(f"{file} is a checkpoint; let the training finish, and name its weights.safetensors")
    with torch.random.fork_rng(devices=[]):
        network = card.network.build()
    try:
        network.load_stored(tensors)
    except RuntimeError:
        raise InputError(
            f"{file} does not hold the weights of the {card.network.type} that it names; copy or train it again"
        ) from None
    return network


def shared_network(ctx: BuildContext, file: Path) -> Network:
    """Read once for the whole experiment, so nothing may change it."""
    tensors = ctx.weights(file)
    return ctx.once(("network", file), lambda: restore(file, require_card(file), tensors).requires_grad_(False))
