"""Raw counts as line integrals, and the entries of a sinogram that are faults of the detector."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.ndimage import median_filter
from scipy.special import ndtri

from ....core.errors import InputError, times
from ....core.image import Image
from ....registry import ArraySource, ScanContext
from .options import TomographyOptions
from .parallel_beam import filled

LEAST_GAIN = 0.1
"""A pixel is dead if its flat field is below this share of its neighbours'."""
SPIKE, STRIPE = 0.2, 0.04
"""The shares of a sinogram's range by which one entry, and a whole column, must stand out to be a fault."""
AGREEMENT = 0.5
"""The share of a fault's height by which its two sides may differ."""
SHOULDER = 0.1
"""The share of a real point that the two bins beside it show on average, at most angles."""

Arrange = Callable[[np.ndarray], np.ndarray]


def line_integrals(
    config: TomographyOptions, image: Image, arranged: Arrange, ctx: ScanContext
) -> tuple[np.ndarray, np.ndarray]:
    """Both are (slice, angle, bin): the values, and whether each counts."""
    stored = arranged(image.values.real)
    values = np.array(stored, dtype=np.float64 if stored.dtype == np.float64 else np.float32, order="C")
    flat, dark = (_field(name, config, image, arranged, ctx) for name in ("flat", "dark"))
    if config.trust_values or flat is None:
        values, seen = np.divide(values, image.levels or 1), np.ones(values.shape, bool)
        if config.trust_values:
            return values, seen
        _refuse_counts(stored, dark is not None, ctx)
    else:
        values, seen = _absorption(values, flat, 0 * flat if dark is None else dark, ctx)
    usable = int(seen.sum())
    for sinogram, counted, raw in zip(values, seen, stored, strict=True):
        counted &= ~_stuck(raw)
        counted &= ~_outliers(filled(torch.from_numpy(sinogram), torch.from_numpy(counted)).numpy())
    if count := usable - int(seen.sum()):
        ctx.warn(f"{count} of {seen.size} values were left out as dead or hot pixels; see trust_values.")
    return values * seen, seen


def _field(
    name: str, config: TomographyOptions, image: Image, arranged: Arrange, ctx: ScanContext
) -> np.ndarray | None:
    """The flat or the dark field, to broadcast against (slice, angle, bin). Frames are averaged."""
    given, (rows, _, bins) = getattr(config, name), arranged(image.without_values().values).shape
    if isinstance(given, ArraySource):
        frames = (read := ctx.image(given)).companions.get(name, read.values).real
    elif given is not None or name in image.companions:
        frames = np.asarray(image.companions[name] if given is None else given)
    else:
        return None
    shape = frames.shape
    if frames.size == 1:
        return frames.reshape(1, 1, 1).astype(float)
    if shape == image.values.shape and given is not None:
        return arranged(frames).astype(float)
    frames = frames if shape[-1] == bins or shape[0] != bins else frames.T
    if image.index is not None and frames.ndim > 1 and image.index < frames.shape[-2]:
        frames = frames[..., image.index, :]
    if frames.shape[-1] != bins or (rows > 1 and frames.ndim > 1 and frames.shape[-2] not in (1, rows)):
        raise InputError(
            f"{name} is {times(shape)}, but the detector has {rows} rows of {bins} bins; "
            f"give frames of {times((rows, bins))}, or one number"
        )
    frames = np.sort(frames.reshape(-1, rows if frames.shape[-2:] == (rows, bins) else 1, 1, bins), axis=0)
    trimmed = (len(frames) + 2) // 5  # a stray photon hits one frame only
    return frames[trimmed : len(frames) - trimmed].mean(0, dtype=float)


def _absorption(
    counts: np.ndarray, flat: np.ndarray, dark: np.ndarray, ctx: ScanContext
) -> tuple[np.ndarray, np.ndarray]:
    """Beer and Lambert's law."""
    gain = flat - dark
    is_alive = gain > LEAST_GAIN * np.maximum(median_filter(gain, (1, 1, 15)), LEAST_GAIN * np.median(gain))
    is_alive &= gain > 0
    if is_alive.mean() < 0.5:
        raise InputError("the flat field is no brighter than the dark field; check flat and dark, which may be swapped")
    passed = (counts - dark.astype(counts.dtype)) / np.where(is_alive, gain, 1).astype(counts.dtype)
    seen = is_alive & (passed > 0)
    if not seen.any(axis=(1, 2)).all() and seen.mean() < 0.05:
        raise InputError(
            f"{ctx.source} is nowhere brighter than the dark field; check dark, which may be subtracted already"
        )
    if not 0.002 < (brightest := float(np.quantile(passed[seen], 0.9))) < 2:
        raise InputError(
            f"the bright parts of {ctx.source} are {brightest:.3g} times the flat field, where about 1 is expected; "
            "give flat in the same units, or for line integrals set trust_values: true and remove flat and dark"
        )
    ctx.infer("The counts became line integrals, as -log((counts - dark) / (flat - dark)).")
    if dead := int((~is_alive).any(1).sum()):
        ctx.warn(f"{dead} of the detector's pixels are dead in the flat field, and were left out.")
    if starved := int((is_alive & ~seen).sum()):
        ctx.warn(f"{starved} of {seen.size} counts are not above the dark field, and were left out.")
    return -np.log(np.where(seen, passed, 1)), seen


def _refuse_counts(stored: np.ndarray, has_dark: bool, ctx: ScanContext) -> None:
    """An object lowers the counts behind it, and raises the line integrals."""
    profile = median_filter(stored.mean((0, 1), dtype=float), 5, mode="mirror")
    edge = max(1, len(profile) // 20)
    ends = [float(np.median(part)) for part in (profile[:edge], profile[-edge:])]
    is_hollow = profile[edge:-edge].mean() < 0.98 * np.mean(ends) and min(ends) > 0.2 * np.ptp(profile)
    if has_dark or is_hollow:
        raise InputError(
            f"{ctx.source} {'has a dark field' if has_dark else 'is brightest at the ends of the detector'}, so it "
            "seems to hold counts or transmission; add flat, as a file or as the value in air "
            f"(about {max(ends):.4g}), or set trust_values: true if these are line integrals"
        )


def _stuck(sinogram: np.ndarray) -> np.ndarray:
    """The bins that never change, between others that do."""
    changes = (sinogram != sinogram[0]).any(0) | (len(sinogram) < 8)
    return ~changes & (changes.cumsum() > 0) & (changes[::-1].cumsum()[::-1] > 0)


def noise_level(sinogram: np.ndarray, share: float = 0.5) -> float:
    """From a quantile of the second differences along the detector. A high one sees the noisiest parts."""
    return float(np.quantile(np.abs(np.diff(sinogram, 2)), share) / ndtri((1 + share) / 2) / np.sqrt(6))


def _outliers(sinogram: np.ndarray) -> np.ndarray:
    usual = median_filter(sinogram, (1, 5), mode="nearest")
    extent, noise = float(np.ptp(usual)), noise_level(sinogram, 0.8)
    spikes, have_shoulders = _peaks(sinogram, max(SPIKE * extent, 8 * noise))
    # Small objects and pores stand out as well, but a point falls between two bins at most angles.
    for alike in (spikes & (sinogram > usual), spikes & (sinogram < usual)):
        if (alike & have_shoulders).sum() > 0.3 * alike.sum():
            spikes &= ~alike
    limit = max(STRIPE * extent, 8 * noise / np.sqrt(len(sinogram)))
    stripes, are_wide = _peaks((usual.mean(0) + np.median(sinogram - usual, axis=0))[None], limit)
    return (spikes | (stripes & ~are_wide & (len(sinogram) >= 8))) & (extent > 0)


def _peaks(views: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Where a value stands out from two sides that agree, unlike those of an edge; and where its neighbour does too."""
    excess, bins = views - median_filter(views, (1, 5), mode="nearest"), views.shape[1]
    wide = np.pad(views, ((0, 0), (3, 3)), "edge")
    far_left, left, before, _, after, right, far_right = (wide[:, first : first + bins] for first in range(7))
    rise = right - left
    off_the_slope = np.maximum(np.abs(rise - 4 * (left - far_left)), np.abs(rise - 4 * (far_right - right)))
    gap = np.minimum(np.abs(rise), off_the_slope)
    stands_out = (np.abs(excess) > limit) & (gap < AGREEMENT * np.abs(excess))
    height, shoulders = 2 * views - left - right, before + after - left - right
    has_a_twin = np.minimum(np.abs(views - before), np.abs(views - after)) < np.abs(excess) / 2
    return stands_out, has_a_twin | (shoulders * height > SHOULDER * height**2)
