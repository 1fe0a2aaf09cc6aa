"""Coil maps from the samples near the centre of k-space.

Few spokes leave gaps even there. So the maps fill those gaps by SENSE, and are then estimated again.
"""

import torch
from torch import Tensor

from ....core.errors import InputError
from ....core.krylov import Map, conjugate_gradients
from .. import coils
from ..fourier import to_kspace
from .nufft import Nufft

COARSE = 40
"""The side of the grid that all this is done on."""
ROUNDS, RIDGE = 2, 1e-3


def maps_from_samples(samples: Tensor, points: Tensor, size: tuple[int, int]) -> Tensor:
    """`samples` are (coil, sample), and `points` (sample, 2) in cycles per pixel."""
    if len(samples) == 1:
        return torch.ones(1, *size, dtype=torch.complex128)
    coarse, places = (min(COARSE, size[0]), min(COARSE, size[1])), ((points + 0.5) % 1 - 0.5) * torch.tensor(size)
    if (places.norm(dim=1) < coils.KERNEL / 2).sum() < coils.KERNEL**2 / 2:
        raise InputError("too few samples lie near the centre of k-space to estimate coil maps; give maps")
    is_central = (2 * places.abs() <= torch.tensor(coarse)).all(1)
    nufft = Nufft(places[is_central] / torch.tensor(coarse), coarse)
    back = nufft.adjoint((samples[:, is_central] / (samples.abs().max() or 1)).to(torch.complex64))
    images = _solved(nufft.gram, back)
    for _ in range(ROUNDS):
        images = _by_sense(nufft, back, coils.espirit(to_kspace(images, centred=True), torch.ones(coarse)).to(back))
        images = images + _solved(nufft.gram, back - nufft.gram(images))  # what was measured stays as measured
    kspace = images.new_zeros(len(samples), *size)
    top, left = (side // 2 - small // 2 for side, small in zip(size, coarse, strict=True))
    kspace[:, top : top + coarse[0], left : left + coarse[1]] = to_kspace(images, centred=True)
    return coils.espirit(kspace, torch.ones(size))


def _by_sense(nufft: Nufft, back: Tensor, maps: Tensor) -> Tensor:
    def combined(images: Tensor) -> Tensor:
        return (maps.conj() * images).sum(0, keepdim=True)

    return maps * _solved(lambda x: combined(nufft.gram(maps * x)), combined(back))


def _solved(gram: Map, back: Tensor) -> Tensor:
    return conjugate_gradients(lambda x: gram(x) + RIDGE * x, back, steps=40, tol=1e-5)
