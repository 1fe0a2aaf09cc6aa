"""The early steps towards a fixed point, in bfloat16. They only choose where the exact steps begin."""

import math
from collections.abc import Mapping

from ..core.prior import Prior
from ..core.problem import Problem
from ..core.schedule import Schedule

ROUNDING = 6e-3
"""The residual down to which a network in bfloat16 still shows the way. Relaxing it lowers this in proportion."""
PATIENCE = 4
"""So many steps with no new lowest residual end them too, since a network's rounding may be far above the usual."""


class EarlySteps:
    def __init__(self, problem: Problem, schedule: Schedule, first: int, damping: float) -> None:
        """They begin at the iteration `first`, and take at most a quarter of those that remain."""
        self.level = max(ROUNDING * problem.prior.relaxation / damping, 10 * schedule.tol)
        self._lowest, self._lowest_at, self._last = math.inf, first, first + (schedule.length - first) // 4

    def go_on(self, done: int, residuals: list[float]) -> bool:
        """After so many iterations, which left the images at these residuals."""
        if (least := min(residuals)) < self._lowest:
            self._lowest, self._lowest_at = least, done
        # The next step is likely to halve the residual.
        is_falling = least > 2 * self.level and done - self._lowest_at < PATIENCE
        return is_falling and done < self._last and all(map(math.isfinite, residuals))


def roughened(priors: Mapping[str, Prior], problem: Problem) -> dict[str, Prior] | None:
    """The same priors in bfloat16, where that is quicker."""
    rough = priors["x"].roughened(problem.y) if list(priors) == ["x"] else None
    return None if rough is None else {"x": rough}
