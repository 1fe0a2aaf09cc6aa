"""What a sinogram shows of its own geometry: the axis of rotation, and the turn that evenly spaced views divide.

A view's centre of mass follows a sinusoid about the axis (Azevedo et al. 1990), and the view from the opposite side
is its mirror image about the axis. The first needs the whole object in view, and the second needs opposite views.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ....core.errors import InputError
from ....registry import ScanContext
from .angles import evenly
from .detector import noise_level

CUT = 0.06
"""The share of the peak above which the end of a view is not air."""
LEAST_OVERLAP = 0.15
"""Of the detector, between a view and the mirror image of its opposite."""
WIDEST_SEAM = math.radians(13)
"""Views that miss being opposite by more than this are not compared."""


@dataclass(frozen=True)
class Views:
    values: np.ndarray
    """(angle, bin), with any gaps filled."""
    are_sound: np.ndarray
    """Whether most of each view was measured."""

    @cached_property
    def noise(self) -> float:
        return noise_level(self.values)

    @cached_property
    def cut_ends(self) -> tuple[bool, bool]:
        """Whether the object reaches past the first bin, and past the last."""
        peak, ends = np.quantile(np.abs(self.values), 0.99), []
        for views in (self.values, self.values[:, ::-1]):
            outer, inner = views[:, 0], views[:, 2]
            # Near a smooth outline the square of the thickness falls along a line, which tells where it ends.
            reaches_on = outer**2 > 0.6 * (inner**2 - outer**2)
            ends.append(bool(((outer > max(CUT * peak, 4 * self.noise)) & reaches_on).mean() > 0.1))
        return ends[0], ends[1]

    @cached_property
    def above_air(self) -> np.ndarray:
        """Less the level that a drifting beam leaves beside the object, if there is room to see it."""
        width = max(1, self.values.shape[1] // 40)
        ends = np.stack([self.values[:, :width], self.values[:, -width:]])
        air = np.median(ends)
        is_air = abs(air) < CUT * np.abs(self.values).max() and np.ptp(np.median(ends, (0, 1))) < abs(air)
        return self.values - air * is_air


@dataclass(frozen=True)
class Estimate:
    centre: float
    error: float
    """Its standard error, in bins."""


def estimate_axis(views: Views, angles: np.ndarray) -> tuple[Estimate | None, str | None]:
    """The better of the two estimates, and how the views contradict their angles if they do."""
    by_mass, stray = (None if any(views.cut_ends) else _by_mass(views, angles)) or (None, 0.0)
    estimates = filter(None, [_by_opposites(views, angles), by_mass])
    doubt = f"the centre of mass strays from its sinusoid by {stray:.2g} bins"
    is_doubtful = stray > max(0.3, 0.004 * views.values.shape[1])
    return min(estimates, key=lambda estimate: estimate.error, default=None), doubt if is_doubtful else None


def find_axis(views: Views, angles: np.ndarray, ctx: ScanContext) -> float:
    bins, (found, doubt) = views.values.shape[1], estimate_axis(views, angles)
    if doubt:
        raise InputError(
            f"the views of {ctx.source} do not fit their angles: {doubt}. Check the angles' order and range, and "
            "data.axes; if they are right, add centre"
        )
    if found is None and not views.values.any():
        return bins // 2
    if found is None or found.error > max(1.0, 0.02 * bins) or not 0 <= found.centre <= bins - 1:
        raise InputError(
            f"the views of {ctx.source} do not show the axis of rotation, as they are too few, too noisy or cut off; "
            f"add centre, which is {bins // 2} for scikit-image's and for most simulations"
        )
    usual = min((bins // 2, (bins - 1) / 2, bins / 2), key=lambda middle: abs(middle - found.centre))
    centre = usual if abs(usual - found.centre) <= max(0.05, 2 * found.error) else round(found.centre, 2)
    ctx.infer(f"The axis of rotation was found at bin {centre:g}; centre states it.")
    if found.error > 0.5:
        ctx.warn(f"The axis is uncertain by about {found.error:.1f} bins. If edges have tails, state centre.")
    return centre


def check_axis(views: Views, angles: np.ndarray, centre: float, ctx: ScanContext) -> None:
    """One that the spec states is used, whatever the views show."""
    found, doubt = estimate_axis(views, angles)
    if doubt:
        ctx.warn(f"The views do not fit their angles: {doubt}. Check the angles' order and range.")
    elif found and abs(found.centre - centre) > max(0.75, 4 * found.error):
        ctx.warn(f"The views show the axis at bin {found.centre:.1f}, not {centre:g}. Without centre, that is used.")


def _by_mass(views: Views, angles: np.ndarray) -> tuple[Estimate, float] | None:
    """The axis, and by how many bins the centres of mass miss their sinusoid beyond what noise explains."""
    values, angles = views.above_air[views.are_sound], angles[views.are_sound]
    masses, places = values.sum(1), np.arange(values.shape[1])
    design = np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], axis=1)
    if (
        len(angles) < 3
        or np.linalg.cond(design) > 1e4
        or not (np.abs(masses - masses.mean()) < abs(masses.mean())).all()
    ):
        return None
    centres = values @ places / masses
    fit = np.linalg.lstsq(design, centres)[0]
    miss = math.sqrt(np.square(design @ fit - centres).sum() / max(1, len(angles) - 3))
    of_noise = views.noise * float(np.linalg.norm(places - fit[0]) / abs(masses.mean()))
    # A miss that noise does not explain is smooth in the angle, and so does not average out.
    beyond = math.sqrt(max(0.0, miss**2 - 4 * of_noise**2))
    gain = math.sqrt(np.linalg.inv(design.T @ design)[0, 0])
    error = gain * math.hypot(
        min(miss, 2 * of_noise) if len(angles) > 5 else of_noise, beyond * math.sqrt(len(angles)) / 2
    )
    return Estimate(float(fit[0]), error), beyond


def _by_opposites(views: Views, angles: np.ndarray) -> Estimate | None:
    values, angles = views.values[views.are_sound], angles[views.are_sound]
    if len(angles) < 2:
        return None
    some = np.unique([angles.argmin(), angles.argmax(), *range(0, len(angles), math.ceil(len(angles) / 64))])
    offsets = (angles - angles[some, None]) % (2 * math.pi) - math.pi
    gaps = np.abs(offsets).min(1)
    if gaps.min() > WIDEST_SEAM:
        return None
    own, opposite = [], []
    for view, offset in zip(some[chosen := gaps <= gaps.min() + 1e-3], offsets[chosen], strict=True):
        # The view that is exactly opposite, from a line through the two nearest.
        first = np.abs(offset).argmin()
        second = np.where(np.abs(offset - offset[first]) > abs(offset[first]) / 2, np.abs(offset), np.inf).argmin()
        share = offset[first] / ((offset[first] - offset[second]) or np.inf)
        own.append(values[view])
        opposite.append(values[first] + share * (values[second] - values[first]))
    centre, mismatch, sharpness = _mirrored(np.array(own), np.array(opposite))
    if mismatch > 0.3 or sharpness <= 0:
        return None
    return Estimate(centre, math.sqrt(mismatch / sharpness) / (2 if gaps.min() > 1e-3 else 2 * math.sqrt(2 * len(own))))


def _mirrored(views: np.ndarray, others: np.ndarray) -> tuple[float, float, float]:
    """The axis about which they are most nearly mirror images, the relative mismatch there, and its growth in a bin."""
    a, b = (gaussian_filter1d(part - views.mean(), 1.0, mode="nearest") for part in (views, others))
    ones = np.ones((1, a.shape[1]))

    def sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Over the overlap, for an axis at each half bin."""
        length = 2 * a.shape[1]
        return np.fft.irfft((np.fft.rfft(first, length) * np.fft.rfft(second, length)).mean(0))[:-1]

    count, squares = sums(ones, ones), sums(a**2 + b**2, ones)
    spread = squares - sums(a + b, ones) ** 2 / (2 * count)
    floor = 1e-3 * spread.max() or 1.0  # air matches air at any shift
    mismatch = (squares - 2 * sums(a, b) + floor * (1 - spread / (spread.max() or 1.0)) ** 4) / (spread + floor)
    best = int(np.where(count >= max(3, LEAST_OVERLAP * a.shape[1]) - 0.5, mismatch, np.inf).argmin())
    before, at, after = mismatch[best - 1 : best + 2]
    if (bend := before - 2 * at + after) <= 0:
        return best / 2, float(at), 0.0
    shift = float(np.clip((before - after) / (2 * bend), -1, 1))
    return (best + shift) / 2, max(0.0, float(at - bend * shift**2 / 2)), float(2 * bend)


def counted_angles(views: Views, span: float | None, ctx: ScanContext) -> np.ndarray:
    """For a count of views. They may divide a whole turn, and the last may be the first again."""
    values, count = views.values, len(views.values)
    if span not in (None, 180, 360, -180, -360) or count < 6:
        return evenly(count, span or 180)
    turn = span or (360 if _is_whole_turn(values) else 180)
    if abs(turn) == 360:
        seam, step = (float(np.linalg.norm(values[-1] - values[other])) for other in (0, -2))
        has_end = seam < 0.5 * step
    else:
        seam, step = _mirrored(values[[0]], values[[-1]])[1], _mirrored(values[[1, 0]], values[[-1, -2]])[1]
        has_end = seam < 0.2 * step
    angles = evenly(count, turn, has_end)
    if span is None or has_end:
        ctx.infer(
            f"The {count} views are taken to run evenly from 0 to {math.degrees(angles[-1]):.5g} degrees; "
            "a list of angles states others."
        )
    return angles


def _is_whole_turn(values: np.ndarray) -> bool:
    """Then views half the scan apart are mirror images, and those a third or a quarter apart are not."""
    count = len(values)
    some = np.arange(0, count // 2, math.ceil(count / 64))

    def mismatch(apart: float) -> float:
        between = (values[some + math.floor(apart)] + values[some + math.ceil(apart)]) / 2
        return _mirrored(values[some], between)[1]

    halfway = min(mismatch(count // 2), mismatch(count / 2))
    return halfway < 0.5 * min(mismatch(count // 3), mismatch(count // 4))
