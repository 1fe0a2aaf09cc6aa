"""PSNR and SSIM, on images clipped to the truth's range. Complex images count by their magnitude."""

import math
from collections.abc import Iterator

import numpy as np
from skimage.metrics import structural_similarity

STRIP = 1 << 21


def value_range(image: np.ndarray) -> tuple[float, float]:
    """[0, 1] if the image lies in it, else from zero or below to its peak."""
    values = np.abs(image) if np.iscomplexobj(image) else image
    low, high = float(values.min()), float(values.max())
    return (0.0, 1.0) if low >= 0 and high <= 1 else (min(low, 0.0), max(high, 0.0))


def _strips(image: np.ndarray, truth: np.ndarray, overlap: int = 0) -> Iterator[list[np.ndarray]]:
    """Both in [0, 1], as (plane, height, width), a few rows at a time so that a large picture takes little memory."""
    (low, high), (height, width) = value_range(truth), (1, *truth.shape)[-2:]
    both = [(np.abs(part) if np.iscomplexobj(part) else part).reshape(-1, height, width) for part in (image, truth)]
    rows = max(64, STRIP * height // truth.size)
    for top in range(0, height - overlap, rows):
        yield [
            (np.clip(part[:, top : top + rows + overlap], low, high).astype(float) - low) / (high - low)
            for part in both
        ]


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    """In dB. An error below float64's resolution counts as that resolution, so the result is finite."""
    error = sum(np.sum(np.subtract(*strip) ** 2) for strip in _strips(image, truth)) / truth.size
    return -10 * math.log10(max(error, np.finfo(float).eps ** 2))


def rmse(estimate: np.ndarray, truth: np.ndarray) -> float | None:
    """|estimate - truth| / |truth|: Gan et al. 2023, eq. 31. Kernels of two sizes are laid centre on centre."""
    shape = np.maximum(estimate.shape, truth.shape)
    estimate, truth = (
        np.pad(
            np.abs(part) if np.iscomplexobj(part) else part,
            [(n // 2 - k // 2, n - k - n // 2 + k // 2) for n, k in zip(shape, part.shape, strict=True)],
        ).astype(float)
        for part in (estimate, truth)
    )
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth)) if truth.any() else None


def ssim(image: np.ndarray, truth: np.ndarray) -> float | None:
    """Wang et al. 2004, with their 11x11 Gaussian window, averaged over planes. None for smaller images."""
    if min(truth.shape[-2:]) < 11:
        return None
    settings = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    # Only windows that lie wholly inside count, so a strip stands for ten rows fewer than it has.
    sums = (
        structural_similarity(a, b, channel_axis=0, **settings) * (a.shape[1] - 10)
        for a, b in _strips(image, truth, 10)
    )
    return float(sum(sums) / (truth.shape[-2] - 10))
