"""The angles of a scan, in radians."""

import math
from collections.abc import Mapping

import numpy as np

from ....core.errors import InputError, times
from ....registry import ArraySource, BuildContext, ScanContext
from .options import DEFAULT_VIEWS, TomographyOptions

GOLDEN_STEPS = math.pi * (math.sqrt(5) - 1) / 2 * np.array([1, 2, (math.sqrt(5) - 1) / 2, math.sqrt(5) - 1])
"""In radians: the golden shares of a half turn and of a whole one."""


def evenly(count: int, span: float, has_end: bool = False) -> np.ndarray:
    return np.linspace(0, math.radians(span), count, endpoint=has_end)


def stated_angles(config: TomographyOptions, ctx: BuildContext | ScanContext) -> np.ndarray:
    if not isinstance(config.angles, ArraySource):
        return evenly(int(config.angles or DEFAULT_VIEWS), config.span or 180)
    image = ctx.image(config.angles)
    if "angles" in image.companions:
        return angles_beside(image.companions, config, config.angles)
    return in_radians(image.values, config.unit or "degrees", config.angles)


def angles_beside(companions: Mapping[str, np.ndarray], config: TomographyOptions, origin: object) -> np.ndarray:
    """Those that a Data Exchange file holds."""
    own = "radians" if str(companions.get("angle_unit", "")).lower().startswith("rad") else "degrees"
    return in_radians(companions["angles"], config.unit or own, origin)


def in_radians(values: np.ndarray, unit: str, origin: object) -> np.ndarray:
    angles = _one_column(values, origin).astype(float)
    extent, steps = float(np.ptp(angles)), np.abs(np.diff(angles))
    is_golden = len(steps) > 0 and bool(np.isclose(steps[:, None], GOLDEN_STEPS, rtol=2e-4).all(0).any())
    looks_like_radians = extent <= 2 * math.pi * 1.02 or is_golden
    if unit == "degrees" and extent > 0 and looks_like_radians:
        raise InputError(
            f"the angles of {origin} run from {angles.min():.4g} to {angles.max():.4g}, which looks like radians; "
            "set unit: radians, or give them in degrees"
        )
    # Several turns in radians come in small steps, and a half turn or more in degrees does not.
    if unit == "radians" and not looks_like_radians and (extent > 12 * math.pi or np.median(steps) > 0.45):
        raise InputError(
            f"the angles of {origin} run from {angles.min():.4g} to {angles.max():.4g}, which looks like degrees; "
            "set unit: degrees, or if they are radians, give them modulo 2 pi"
        )
    return np.radians(angles) if unit == "degrees" else angles


def _one_column(values: np.ndarray, origin: object) -> np.ndarray:
    """A table may number its rows in a first column."""
    table = np.atleast_1d(values.squeeze())
    if table.ndim == 2 and table.shape[1] == 2 and table[0, 0] in (0, 1) and (np.diff(table[:, 0]) == 1).all():
        table = table[:, 1]
    if table.ndim != 1 or np.iscomplexobj(table) or not np.isfinite(table).all():
        raise InputError(f"{origin} holds {times(values.shape)} numbers; give the angles as one real row or column")
    return table
