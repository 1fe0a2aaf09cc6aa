"""A solver's whole state as one real row per image, so that extrapolation treats every part alike."""

import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.solver import State
from ..core.tensors import flat, unflat


class Layout:
    def __init__(self, state: State) -> None:
        self.likes = {name: part.new_empty(0, *part.shape[1:]) for name, part in state.items()}
        self.sizes = [part.shape[1:].numel() * (1 + part.is_complex()) for part in state.values()]

    def pack(self, state: State) -> Tensor:
        if not hasattr(state, "keys") or set(state) != set(self.likes):
            raise InputError(f"the solver's step must return a dict with the keys {', '.join(self.likes)}")
        rows = [flat(state[name]) for name in self.likes]
        return rows[0] if len(rows) == 1 else torch.cat(rows, dim=1)

    def unpack(self, rows: Tensor, copy: bool = True) -> State:
        """Copies by default, since a plugin may write into the state."""
        parts = zip(self.likes.items(), (rows.clone() if copy else rows).split(self.sizes, dim=1), strict=True)
        return {name: unflat(part, like) for (name, like), part in parts}
