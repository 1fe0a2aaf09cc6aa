"""The tensors of a checkpoint, read without running code from it."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from ..core.errors import InputError


def read_checkpoint(file: Path) -> dict[str, Tensor]:
    if file.suffix.lower() == ".safetensors":
        from safetensors.torch import load_file

        loaded: object = load_file(file)
    else:
        try:
            loaded = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise InputError(
                f"{file} is not a plain state dict: it holds pickled code, which pnpkit does not run, or is "
                "no checkpoint at all. Save it with torch.save(model.state_dict(), ...)"
            ) from None
    for key in ("state_dict", "model_state_dict", "model", "params", "net"):
        if isinstance(loaded, Mapping) and isinstance(loaded.get(key), Mapping):
            loaded = loaded[key]
    tensors = {str(k): v for k, v in loaded.items() if isinstance(v, Tensor)} if isinstance(loaded, Mapping) else {}
    if not tensors:
        raise InputError(f"{file} holds no named tensors; save it with torch.save(model.state_dict(), ...)")
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise InputError(f'{file} holds NaN or infinity in "{name}"; use a checkpoint from before that')
    return tensors
