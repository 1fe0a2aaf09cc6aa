"""A simulated specimen: fluorescent beads and filaments on a black ground."""

import numpy as np

BEADS, FILAMENTS = 1.6e-4, 1e-3
"""How many there are for each voxel, and for each voxel of one plane."""


def beads_and_filaments(shape: tuple[int, int, int] = (24, 48, 48), seed: int = 0) -> np.ndarray:
    """(depth, height, width), in [0, 1]."""
    random, size = np.random.default_rng(seed), np.array(shape)
    voxels, volume = np.moveaxis(np.indices(shape), 0, -1), np.zeros(shape)

    def add_ball(centre: np.ndarray, radius: float, brightness: float) -> None:
        near = tuple(slice(max(0, int(c - radius - 1)), max(0, int(c + radius + 2))) for c in centre)
        inside = radius + 0.5 - np.linalg.norm(voxels[near] - centre, axis=-1)
        volume[near] = np.maximum(volume[near], brightness * inside.clip(0, 1))

    for _ in range(round(BEADS * size.prod())):
        add_ball(size * random.uniform(0.1, 0.9, 3), random.uniform(1.2, 3), random.uniform(0.5, 1))
    for _ in range(max(1, round(FILAMENTS * size.prod() ** (2 / 3) * 3))):
        middle, way = size * random.uniform(0.2, 0.8, 3), random.normal(size=3) * (0.4, 1, 1)
        bend, brightness, length = 0.008 * random.normal(size=3), random.uniform(0.4, 0.9), 0.6 * max(shape)
        for step in np.arange(-length, length, 0.5):
            add_ball(middle + step * way / np.linalg.norm(way) + step**2 * bend, 1.0, brightness)
    return volume.astype(np.float32)
