"""The winner among a method's candidates, and whether its grid was wide enough."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..grid import Grid
from .roles import Candidate


def best(candidates: Sequence[Candidate], metric: str) -> Candidate:
    """Of equals, the first."""
    return min(candidates, key=lambda candidate: candidate.tally.rank(metric))


def edges(grid: Grid, winner: Candidate, candidates: Sequence[Candidate], metric: str) -> Iterator[tuple[str, str]]:
    """The numeric settings beyond which a better one may lie, each as the "lowest" or the "highest" that was tried."""
    for key, value in winner.settings.items():
        others = [c for c in candidates if _is_number(c.settings.get(key)) and c.settings[key] != value]
        if not (_is_number(value) and others) or best(others, metric).tally.rank(metric) <= winner.tally.rank(metric):
            continue
        for side, sign in (("lowest", -1), ("highest", 1)):
            if all(sign * (value - other.settings[key]) > 0 for other in others):
                beyond = [value + sign * step for step in (1e-6 * (abs(value) or 1.0), 1)]
                # At the end of an option's range there is nothing further to try.
                if any(grid.cell(winner.cells[0], {key: further}).refusal is None for further in beyond):
                    yield key, side


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
