"""Objects and their scans, made without pnpkit."""

import functools
import re

import numpy as np
import skimage.data
import skimage.transform


@functools.cache
def phantom(side):
    """Shepp and Logan's, with a spot that breaks its symmetry."""
    x = skimage.transform.resize(skimage.data.shepp_logan_phantom(), (side, side), anti_aliasing=True)
    rows, columns = np.mgrid[:side, :side] / side
    return x + np.clip(1 - ((rows - 0.3) ** 2 + (columns - 0.62) ** 2) / 0.01, 0, 0.6)


def error(x, truth):
    return float(np.linalg.norm(np.asarray(x).squeeze() - truth) / np.linalg.norm(truth))


def estimated_noise(item):
    return float(re.search(r"noise is estimated at ([^;]+);", " ".join(item.inferred))[1])


def spokes(count, samples):
    angles = np.arange(count) * np.pi * 0.618034
    return (np.arange(samples) / samples - 0.5)[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)[:, None]


def ndft(trajectory, size):
    """The dense matrix of the orthonormal Fourier transform at these points."""
    places = np.stack(np.meshgrid(*(np.arange(side) - side // 2 for side in size), indexing="ij")).reshape(2, -1)
    return np.exp(-2j * np.pi * trajectory.reshape(-1, 2) @ places) / np.sqrt(np.prod(size))


def coil_maps(count, size):
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, side) for side in size), indexing="ij")
    turns = 2 * np.pi * np.arange(count)[:, None, None] / count
    maps = np.exp(0.8 * (rows * np.cos(turns) + columns * np.sin(turns)) + 1j * (turns + rows * np.sin(turns)))
    return maps / np.linalg.norm(maps, axis=0)
