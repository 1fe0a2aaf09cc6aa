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
    clean = group.measure(truth)
    _require_sane_noise(group, part, units, clean)
    return with_noise(group, clean, (spec.data.noise or 0) / units.scale, seed_of(part.data, spec.seed)), truth


def seed_of(image: Tensor, seed: int) -> int:
    """By content, so that an image's noise depends on neither its name nor its neighbours."""
    digest = hashlib.sha256(cast(image, torch.float32).cpu().numpy().tobytes() + str(seed).encode())
    return int.from_bytes(digest.digest()[:7])


def with_noise(group: Group, clean: Tensor, noise: float, seed: int, count: float | None = None) -> Tensor:
    """Ax with the fidelity's own noise, and Gaussian `noise` on top. `count` is one photon, if not the spec's."""
    spec, simulated = group.spec, group.spec.fidelity.simulated_count
    worth = count / simulated if count and simulated else 1.0
    with spec.blame("fidelity"):
        y = worth * spec.fidelity.simulate(clean / worth, seed)
    return y + noise * group.operator(y.dtype.to_real()).measured(noise_like(y, seed)) if noise else y


def _require_sane_noise(group: Group, part: Slice, units: Units, y: Tensor) -> None:
    noise, entry = group.spec.data.noise or 0, part.input
    if entry.levels and noise >= units.white and noise > units.scale * float(y.abs().square().mean().sqrt()):
        meant, value = ("grey levels", noise / entry.levels) if noise >= 1 else ("of that", noise * units.white)
        with group.spec.blame("data", "noise"):
            raise InputError(
                f"{noise:g} would drown {entry.source}, whose values are read as 0 to {units.white:.3g}; "
                f"for {noise:g} {meant}, write {value:.4g}"
            )
