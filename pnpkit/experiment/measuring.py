"""The measurements of a batch, in the prior's units: from a file, or simulated from the truth."""

import hashlib

import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.tensors import cast, noise_like
from .groups import Group, Slice
from .units import Units


def measurements(group: Group, part: Slice, units: Units, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    """One slice's y, and its truth if it has one."""
    spec, operator = group.spec, group.operator(dtype)
    data = cast(cast(part.data[None], torch.float64) / units.scale, dtype, group.context.device)
    if spec.data.measurements:
        _require_sane_noise(group, part, units, data)
        with spec.blame("data", "measurements"):
            return operator.prepare(data), None
    truth = data.to(dtype.to_complex()) if operator.complex_images else data
    # Seeded by content, so that an image's noise depends on neither its name nor its neighbours.
    digest = hashlib.sha256(cast(part.data, torch.float32).numpy().tobytes() + str(spec.seed).encode())
    seed = int.from_bytes(digest.digest()[:7])
    with spec.blame("fidelity"):
        y = spec.fidelity.simulate(group.measure(truth), seed)
    _require_sane_noise(group, part, units, y)
    noise = (spec.data.noise or 0) / units.scale
    return (y + noise * operator.measured(noise_like(y, seed)) if noise else y), truth


def _require_sane_noise(group: Group, part: Slice, units: Units, y: Tensor) -> None:
    noise, entry = group.spec.data.noise or 0, part.input
    if entry.levels and noise >= units.white and noise > units.scale * float(y.abs().square().mean().sqrt()):
        meant, value = ("grey levels", noise / entry.levels) if noise >= 1 else ("of that", noise * units.white)
        with group.spec.blame("data", "noise"):
            raise InputError(
                f"{noise:g} would drown {entry.source}, whose values are read as 0 to {units.white:.3g}; "
                f"for {noise:g} {meant}, write {value:.4g}"
            )
