"""What the test runs of a winner show about convergence."""

from collections.abc import Sequence

from ..cell import Result

MEANINGS = {
    "proved": "the method is proved to converge on these problems, and every run reached its tolerance",
    "observed": "every run reached its tolerance, and no proof was found",
    "proved, not reached": (
        "the method is proved to converge if it has a fixed point, as descent on an energy always has, "
        "but a run stalled or used up its iterations first"
    ),
    "not reached": "a run stalled or used up its iterations, and no proof was found",
    "not shown": "the run is a fixed schedule, which seeks no fixed point",
    "diverged": "a run diverged",
}


def verdict(results: Sequence[Result]) -> str | None:
    """The weakest over all seeds and images. None if some were not run to their end."""
    stops = {item["stop"] for result in results for item in result.get("items", [])}
    verified = {result.get("convergence_verdict") for result in results}
    if "diverged" in stops | verified:
        return "diverged"
    if not all(result.get("items") for result in results):
        return None
    is_proved = verified == {"proved"}
    if "completed" in stops:
        return "not shown"
    if stops & {"max_iter", "stalled"}:
        return "proved, not reached" if is_proved else "not reached"
    return "proved" if is_proved else "observed"
