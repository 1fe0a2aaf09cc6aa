"""hypothesis strategies. They draw recipes for images, not pixels, so that a shrunk example can be read.

Every drawn integer is below 100. hypothesis mixes larger constants from the source of imported modules
into its draws, and the same seed would then give different reports in different programs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from hypothesis import strategies as st
from torch import Tensor

from ..core.tensors import cast, noise_like

FAMILIES = ("noise", "smooth", "wave", "impulse", "patch", "border", "constant", "picture")
BACKGROUNDS = ("picture", "picture", "picture", "flat", "ramp")
NOISE_LEVELS = (0, 2, 5, 10, 15, 25, 50)


@dataclass(frozen=True)
class Probe:
    """A point near the data, and a perturbation of it."""

    image: int = 0
    row: int = 0
    """Where the crop and any local perturbation lie, from 0 to 99, as does `column`."""
    column: int = 0
    background: str = "picture"
    noise: int = 0
    """The noise on the point, in grey levels out of 255."""
    family: str = "noise"
    scale: int = 0
    """The perturbation has an amplitude of 10^(-scale / 2) times the range of the data."""
    seed: int = 0


def probes(images: int = 1) -> st.SearchStrategy[Probe]:
    return st.builds(
        Probe,
        image=st.integers(0, min(images, 100) - 1),
        row=st.integers(0, 99),
        column=st.integers(0, 99),
        background=st.sampled_from(BACKGROUNDS),
        noise=st.sampled_from(NOISE_LEVELS),
        family=st.sampled_from(FAMILIES),
        scale=st.integers(0, 6),
        seed=st.integers(0, 99),
    )


def noisy_images(pictures: Sequence[Tensor], size: tuple[int, int] | None = None) -> st.SearchStrategy[Tensor]:
    """(1, channel, height, width) tensors near `pictures`, which are channel first."""
    scene = _scene(pictures, size)
    return scene.probes().map(scene.point)


def image_pairs(
    pictures: Sequence[Tensor], size: tuple[int, int] | None = None
) -> st.SearchStrategy[tuple[Tensor, Tensor]]:
    """Pairs of different images, from far apart to nearly equal."""
    scene = _scene(pictures, size)
    return scene.probes().map(scene.pair)


def _scene(pictures: Sequence[Tensor], size: tuple[int, int] | None) -> "Scene":
    return Scene(pictures, pictures[0].new_empty(1, len(pictures[0]), *(size or pictures[0].shape[1:])))


class Scene:
    """Turns probes into tensors with the shape, type and device of `like`."""

    def __init__(self, pictures: Sequence[Tensor], like: Tensor) -> None:
        self.like, self.shape = like[:1], tuple(like.shape[1:])
        self.pictures = [
            picture
            for picture in pictures
            if len(picture) == self.shape[0] and all(a >= b for a, b in zip(picture.shape, self.shape, strict=True))
        ]
        peak = max(float(picture.abs().max()) for picture in self.pictures)
        self.range = 1.0 if 0.05 <= peak <= 1 or peak == 0 else peak

    def probes(self) -> st.SearchStrategy[Probe]:
        return probes(len(self.pictures))

    def pair(self, probe: Probe) -> tuple[Tensor, Tensor]:
        x = self.point(probe)
        return x, x + self.perturbation(probe)

    def point(self, probe: Probe) -> Tensor:
        if probe.background == "picture":
            clean = self._crop(probe.image, probe.row, probe.column)
        elif probe.background == "flat":
            clean = torch.full_like(self.like, self.range * probe.row / 99)
        else:
            clean = self._typed(self.range * torch.linspace(-0.25, 1.25, self.like.numel()).view(self.shape))
        return clean + self.range * probe.noise / 255 * noise_like(self.like, probe.seed)

    def perturbation(self, probe: Probe) -> Tensor:
        pattern = self._pattern(probe)
        peak = float(pattern.abs().max())
        return self.range * 10 ** (-probe.scale / 2) * (pattern / peak if peak else torch.ones_like(pattern))

    def _pattern(self, probe: Probe) -> Tensor:
        height, width = self.shape[-2:]
        noise = noise_like(self.like, 100 + probe.seed)
        rows, columns = torch.arange(height)[:, None], torch.arange(width)
        row, column = probe.row * (height - 1) // 99, probe.column * (width - 1) // 99
        match probe.family:
            case "smooth":
                frequency = torch.hypot(torch.fft.fftfreq(height)[:, None], torch.fft.fftfreq(width))
                smooth = torch.fft.ifft2(torch.fft.fft2(noise) * self._typed(torch.exp(-50 * frequency)))
                return smooth if noise.is_complex() else smooth.real
            case "wave":
                return self._typed(torch.cos(math.pi * (probe.row * rows + probe.column * columns) / 99))
            case "impulse" | "patch":
                reach = 0 if probe.family == "impulse" else 3
                is_near = ((rows - row).abs() <= reach) & ((columns - column).abs() <= reach)
                for depth in self.shape[1:-2]:
                    is_near = (
                        is_near & ((torch.arange(depth) - probe.seed * (depth - 1) // 99).abs() <= reach)[:, None, None]
                    )
                return noise * self._typed(is_near)
            case "border":
                sides = [rows == 0, rows == height - 1, columns == 0, columns == width - 1]
                return noise * self._typed(sides[probe.seed % 4])
            case "constant":
                return torch.ones_like(self.like)
            case "picture":
                return self._crop(probe.image + 1, probe.column, probe.row) - self.point(probe)
        return noise

    def _crop(self, image: int, row: int, column: int) -> Tensor:
        picture = self.pictures[image * max(1, len(self.pictures) // 100) % len(self.pictures)]
        places = zip((column, row, column)[4 - picture.ndim :], picture.shape[1:], self.shape[1:], strict=True)
        for axis, (place, whole, side) in enumerate(places, start=1):
            picture = picture.narrow(axis, place * (whole - side) // 99, side)
        return self._typed(picture)

    def _typed(self, values: Tensor) -> Tensor:
        values = values if self.like.is_complex() or not values.is_complex() else values.abs()
        return cast(values, self.like.dtype, self.like.device).to(self.like.dtype).expand_as(self.like).clone()
