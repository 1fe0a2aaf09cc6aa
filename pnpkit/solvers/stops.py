"""Why a run ended, in one word and in a sentence."""

import math
from typing import Literal

from ..core.schedule import Schedule
from .batch import BLOW_UP, End

Stop = Literal["converged", "completed", "max_iter", "stalled", "diverged"]
"""From best to worst."""
SHORT_OF_TOL: tuple[Stop, ...] = ("max_iter", "stalled")
"""The stops of a run that sought a fixed point, and neither reached one nor blew up."""


def stop_of(end: End, schedule: Schedule, advice: str) -> tuple[Stop, str]:
    """`advice` is that for a divergence."""
    tol = schedule.tol
    if end.failure:
        return "diverged" if end.diverged else "stalled", end.failure
    if not end.stopped and schedule.is_fixed:
        return "completed", f"the schedule of {schedule.length} iterations ran to its end; it seeks no fixed point"
    if not end.stopped:
        return "max_iter", f"the iterations ran out with the residual at {end.residual:.1e}, above tol = {tol:g}"
    if end.diverged:
        cause = f"the updates grew {BLOW_UP}-fold" if math.isfinite(end.residual) else "NaN or infinity appeared"
        return "diverged", f"{cause} at iteration {len(end.history) - 1}; {advice}"
    if end.objective is not None:
        return "converged", f"the gradient of the objective reached {tol:g}, so this is a stationary point"
    return "converged", f"the residual reached {tol:g}"
