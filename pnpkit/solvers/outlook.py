"""How much of a run is done, as a share of the time that it is likely to take."""

import math

from ..core.schedule import Schedule

EXACT_CALL = 3.0
"""The time of an iteration in full precision after a warm-up in bfloat16, in iterations of that warm-up."""
LEAST_SEEN = 6
"""The iterations after which the fall of the residual is extrapolated."""


class Outlook:
    def __init__(self, schedule: Schedule, warm_up: int, is_rough: bool) -> None:
        self.schedule, self.warm_up, self.cost = schedule, warm_up, EXACT_CALL if is_rough else 1.0
        self._lows: list[tuple[int, float]] = []

    def share(self, done: int, residual: float | None = None) -> float:
        """After so many iterations, with the highest residual of the images still running, where that is known."""
        total = float(self.schedule.length + 1)
        if self.schedule.is_denoising and done <= 2:
            total = min(total, 2.0)
        elif residual and done > self.warm_up and math.isfinite(residual) and not self.schedule.is_fixed:
            total = min(total, done + self._left(done, residual))
        return self._time(done) / self._time(total)

    def _left(self, done: int, residual: float) -> float:
        """At the rate of the later half of the run so far."""
        self._lows.append((done, lowest := min(residual, self._lows[-1][1]) if self._lows else residual))
        (then, earlier), tol = self._lows[len(self._lows) // 2], self.schedule.tol
        if done - self.warm_up < LEAST_SEEN or tol == 0 or earlier <= lowest:
            return math.inf
        return max(1.0, (done - then) * math.log(lowest / tol) / math.log(earlier / lowest))

    def _time(self, iterations: float) -> float:
        return min(iterations, self.warm_up) + self.cost * max(0.0, iterations - self.warm_up)
