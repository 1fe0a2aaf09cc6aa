"""PSNR and SSIM, on images clipped to the truth's range. Complex images count by their magnitude."""

import math

import numpy as np
from skimage.metrics import structural_similarity


def value_range(image: np.ndarray) -> tuple[float, float]:
    """[0, 1] if the image lies in it, else from zero or below to its peak."""
    values = np.abs(image) if np.iscomplexobj(image) else image
    low, high = float(values.min()), float(values.max())
    return (0.0, 1.0) if low >= 0 and high <= 1 else (min(low, 0.0), max(high, 0.0))


def _normalised(image: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    low, high = value_range(truth)
    both = (np.abs(part) if np.iscomplexobj(part) else part for part in (image, truth))
    return [(np.clip(part, low, high).astype(float) - low) / (high - low) for part in both]


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    """In dB. An error below float64's resolution counts as that resolution, so the result is finite."""
    error = np.mean(np.subtract(*_normalised(image, truth)) ** 2)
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
    planes = (part.reshape(-1, *truth.shape[-2:]) for part in _normalised(image, truth))
    settings = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    return float(structural_similarity(*planes, channel_axis=0, **settings))
