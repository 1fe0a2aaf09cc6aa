"""The tensors of a checkpoint, read without running code from it."""

import functools
import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core.errors import InputError

Place = tuple[str, ...]
USUAL_KEYS = ("params_ema", "state_dict", "model_state_dict", "model", "params", "net", "state_dict_ema", "ema")
"""Where training scripts put the weights, the preferred first. BasicSR publishes and evaluates `params_ema`."""
_TRAINING_STATE = re.compile("optim|sched|scaler|^opt$|^opt_|_opt$", re.IGNORECASE)
_PLAIN_DATA = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *("numpy.dtype", "numpy.ndarray", "argparse.Namespace", "types.SimpleNamespace"),
    *(f"{module}.{name}" for module in ("pathlib", "pathlib._local") for name in ("PosixPath", "WindowsPath")),
    *(f"datetime.{name}" for name in ("datetime", "date", "timedelta")),
    *(f"builtins.{name}" for name in ("range", "list", "dict", "int", "float")),
    "torch.torch_version.TorchVersion",
)
MOST_REMEMBERED = 16 << 20
_REMEDY = "save it with torch.save(model.state_dict(), ...)"


class Checkpoint(dict[str, Tensor]):
    inferred: tuple[str, ...] = ()
    """What was chosen among the file's contents."""


class _Skipped:
    """Is built in place of the scores and settings beside the weights, so that not even their own types run."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def remembered_checkpoint(file: Path, digest: str) -> Checkpoint:
    """Unpickling takes a fifth of a small solve, so the last few small files are kept, by their content."""
    if file.stat().st_size > MOST_REMEMBERED:
        return read_checkpoint(file)
    kept = _kept(file, digest)
    own = Checkpoint({name: tensor.clone() for name, tensor in kept.items()})
    own.inferred = kept.inferred
    return own


@functools.lru_cache(maxsize=4)
def _kept(file: Path, _digest: str) -> Checkpoint:
    kept = read_checkpoint(file)
    kept.update({name: tensor.clone() for name, tensor in kept.items()})  # safetensors may map the file itself
    return kept


def read_checkpoint(file: Path) -> Checkpoint:
    loaded = _loaded(file)
    # A loss or a generator's state is a tensor too, and makes no network of what holds it.
    found = dict(_state_dicts(loaded, rank=2)) or dict(_state_dicts(loaded, rank=0))
    if not found:
        raise InputError(f"{file} holds no named tensors; {_REMEDY}")
    place = _preferred(file, list(found))
    tensors = Checkpoint(_without_wrappers(dict(_tensors(file, found.pop(place)))))
    if place:
        others = f", and not those under {_listed(list(found))}" if found else ""
        tensors.inferred = (f"The weights in {file.name} are taken to be those under {_listed([place])}{others}.",)
    return tensors


def _loaded(file: Path) -> object:
    if file.suffix.lower() == ".safetensors":
        from safetensors.torch import load_file

        return load_file(file)
    try:
        logs: list[Any] = [(lambda *_: {}, "collections.defaultdict"), (lambda *_: [], "collections.deque")]
        with torch.serialization.safe_globals([*logs, *((_Skipped, name) for name in _PLAIN_DATA)]):
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{file} is not a plain state dict: it holds pickled code, which pnpkit does not run, or is "
            f"no checkpoint at all; {_REMEDY}"
        ) from None


def _state_dicts(value: object, rank: int, place: Place = ()) -> Iterator[tuple[Place, Mapping[str, object]]]:
    """Each mapping that holds a tensor of at least this rank, with the keys that lead to it."""
    if isinstance(value, list | tuple):
        value = {str(position): entry for position, entry in enumerate(value) if isinstance(entry, Mapping)}
    if not isinstance(value, Mapping):
        return
    entries = {key: entry for key, entry in value.items() if isinstance(key, str)}
    if any(isinstance(entry, Tensor) and entry.ndim >= rank for entry in entries.values()):
        yield place, entries
    for key, entry in entries.items():
        if not _TRAINING_STATE.search(key):
            yield from _state_dicts(entry, rank, (*place, key))


def _preferred(file: Path, places: list[Place]) -> Place:
    def order(place: Place) -> list[int]:
        """The top level comes after the usual keys, and before any others."""
        usual = len(USUAL_KEYS)
        return [*(USUAL_KEYS.index(key) if key in USUAL_KEYS else usual + 1 for key in place), usual]

    best = min(map(order, places))
    if len(tied := [place for place in places if order(place) == best]) > 1:
        raise InputError(f"{file} holds several networks, under {_listed(tied)}; save the one that you mean on its own")
    return tied[0]


def _listed(places: list[Place]) -> str:
    return " and ".join(f'"{"/".join(place)}"' if place else "no key" for place in places)


def _tensors(file: Path, entries: Mapping[str, object]) -> Iterator[tuple[str, Tensor]]:
    for name, value in entries.items():
        if isinstance(value, _Skipped) and name.endswith((".weight", ".bias")):
            raise InputError(f'{file} holds "{name}" as something other than a tensor; {_REMEDY}')
        if not isinstance(value, Tensor) or name == "n_averaged":  # which torch's AveragedModel adds
            continue
        if value.isfinite().all():
            yield name, value.detach()
        elif value.ndim or "." in name:  # else it is a score, such as the best loss so far
            raise InputError(f'{file} holds NaN or infinity in "{name}"; use a checkpoint from before that')


def _without_wrappers(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """torch.compile and DataParallel each put a name of their own before those of the network."""
    tensors = {re.sub(r"(?<![^.])_orig_mod\.", "", name): tensor for name, tensor in tensors.items()}
    while all(name.startswith("module.") for name in tensors):
        tensors = {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
    return tensors
