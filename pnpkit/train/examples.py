"""Clean examples to train on, and those held out."""

import hashlib
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..core.errors import InputError, times
from ..experiment.inputs import as_slices
from ..io.reader import Reader
from ..spec.model import unbatched
from .model import TrainingData
from .simulation import SIMULATORS


class Pictures:
    def __init__(self, data: TrainingData, reader: Reader, seed: int) -> None:
        sources = unbatched(data.images or [])
        self.patch, self.zoom = data.patch, data.zoom
        count = data.held_out or math.ceil(len(sources) / 40)
        if count >= len(sources):
            raise InputError(f"{count} of {len(sources)} images are held out, which leaves none; give more images")
        held = sorted(np.random.default_rng(seed).permutation(len(sources))[:count].tolist())
        self.training: list[Tensor] = []
        self.held_out: list[Tensor] = []
        digest = hashlib.sha256()
        for position, source in enumerate(sources):
            slices = as_slices(reader.image(source, data.axes, keep=False), source)
            if slices.dtype.kind == "c" or min(slices.shape[2:]) < data.patch:
                raise InputError(
                    f"{source} is {times(slices.shape[2:])} {slices.dtype}; training needs real images of at least "
                    f"{data.patch}x{data.patch}. Leave it out, or lower data.patch"
                )
            planes = slices.astype(np.float32, order="C").reshape(-1, *slices.shape[2:])
            digest.update(planes.tobytes())
            (self.held_out if position in held else self.training).extend(torch.from_numpy(planes))
        # Names without their folders, since weights get shared.
        self.description: dict[str, Any] = {
            "folders": sorted({source.file.parent.name for source in sources if source.file}),
            "count": len(sources),
            "held_out": [file.name if (file := sources[position].file) else position for position in held],
            "sha256": digest.hexdigest(),
        }

    def batch(self, count: int, random: np.random.Generator) -> Tensor:
        return torch.stack([self._crop(random) for _ in range(count)])[:, None]

    def _crop(self, random: np.random.Generator) -> Tensor:
        image = self.training[random.integers(len(self.training))]
        side = math.ceil(self.patch / self.zoom ** (random.random() if random.random() < 1 / 3 else 0))
        top, left = (random.integers(size - side + 1) for size in image.shape)
        crop = image[top : top + side, left : left + side]
        if side != self.patch:
            crop = interpolate(crop[None, None], self.patch, mode="bicubic")[0, 0]
        return (crop.T if random.integers(2) else crop).rot90(int(random.integers(4)))

    def validation(self, side: int) -> list[Tensor]:
        """The middle of each held-out image, at most `side` pixels across."""
        corners = [[max(0, size - side) // 2 for size in image.shape] for image in self.held_out]
        return [
            image[None, None, top : top + side, left : left + side]
            for image, (top, left) in zip(self.held_out, corners, strict=True)
        ]


class Simulated:
    def __init__(self, data: TrainingData, seed: int) -> None:
        self.draw, self.patch, self.description = SIMULATORS[str(data.simulated)], data.patch, None
        self.held_out = self.batch(data.held_out or 32, np.random.default_rng([seed, 0, 1]))

    def batch(self, count: int, random: np.random.Generator) -> Tensor:
        return torch.stack([self.draw(self.patch, random) for _ in range(count)])[:, None]

    def validation(self, side: int) -> list[Tensor]:
        return list(self.held_out.split(1))
