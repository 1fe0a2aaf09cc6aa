"""Random blur kernels and coil maps to train on."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..plugins.operators.kernels import elliptical

MOMENTS = 300
"""The points in time at which a shake is drawn."""


def gaussian_kernel(side: int, random: np.random.Generator) -> Tensor:
    widths = random.uniform(0.2, min(4.0, side / 6), 2)
    angle = random.uniform(0, math.pi)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    spread = turn * (widths[0] if random.random() < 0.4 else widths) @ turn.T
    return elliptical(torch.from_numpy(spread), side).float()


def shake_kernel(side: int, random: np.random.Generator) -> Tensor:
    """The trace of a hand whose velocity wanders, through slightly soft optics. Its brightness varies along it."""
    velocity = gaussian_filter1d(random.normal(size=(MOMENTS, 2)), random.uniform(8, 40), axis=0)
    path = (velocity + random.uniform(0, 1) * velocity.std() * random.normal(size=2)).cumsum(0)
    path -= (path.max(0) + path.min(0)) / 2
    path *= random.uniform(0.2, 0.95) * (side // 2) / abs(path).max()
    dwelling = gaussian_filter1d(random.normal(size=(MOMENTS, 1)), random.uniform(10, 40), axis=0)
    light = np.exp(random.uniform(0, 1) * (dwelling - dwelling.mean()) / dwelling.std())
    offsets, softness = np.arange(side) - side // 2, random.uniform(0.3, 0.9)
    rows, columns = (np.exp(-0.5 * ((offsets - path[:, [axis]]) / softness) ** 2) for axis in (0, 1))
    kernel = (light * rows).T @ columns
    return torch.from_numpy(kernel / kernel.sum()).float()


def kernel(side: int, random: np.random.Generator) -> Tensor:
    """Of either kind, with a peak of 1."""
    drawn = (gaussian_kernel if random.random() < 0.15 else shake_kernel)(side, random)
    return drawn / drawn.max()


def coil_plane(side: int, random: np.random.Generator) -> Tensor:
    """The real part of one map of an array with unit root sum of squares, under a smooth phase."""
    count, axis = random.integers(4, 17), np.linspace(-1, 1, side)
    plane = axis + 1j * axis[:, None] * random.uniform(0.7, 1.4)
    angles = 2 * np.pi * (np.arange(count) + random.normal(0, 0.2, count) + count * random.random()) / count
    towards = plane - (random.uniform(0.9, 1.8) * np.exp(1j * angles))[:, None, None]
    depth = random.uniform(0.2, 0.8, (count, 1, 1))
    maps = (towards.conj() + 0.5 * depth) / (abs(towards) ** 2 + depth**2) ** random.uniform(1, 2)
    terms = np.stack([plane.real**a * plane.imag**b for a in range(4) for b in range(4 - a)], -1)
    phase = random.uniform(0, 2 * np.pi) + terms @ random.normal(0, random.uniform(0, 1), terms.shape[-1])
    return torch.from_numpy((maps[0] / np.linalg.norm(maps, axis=0) * np.exp(1j * phase)).real).float()


SIMULATORS: dict[str, Callable[[int, np.random.Generator], Tensor]] = {"kernels": kernel, "coils": coil_plane}
