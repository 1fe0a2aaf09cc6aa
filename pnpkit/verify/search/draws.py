"""Running hypothesis as an optimiser: seeded, silent, and without stopping at the first violation."""

import contextlib
import math
import tempfile
from collections.abc import Callable, Hashable, Iterator
from typing import TypeVar
from unittest import mock

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, configuration
from hypothesis.control import _current_build_context
from hypothesis.internal.conjecture import providers
from hypothesis.strategies import SearchStrategy

Draw = TypeVar("Draw", bound=Hashable)


class _Violation(Exception):
    pass


def explore(
    strategy: SearchStrategy[Draw], score: Callable[[Draw], float], examples: int, seed: int
) -> list[tuple[float, Draw]]:
    """Every draw with its score, best first."""
    scores: dict[Draw, float] = {}
    failures: list[Exception] = []

    def visit(draw: Draw) -> None:
        if failures:
            return
        try:
            if draw not in scores:
                scores[draw] = score(draw)
            if math.isnan(scores[draw]):
                raise FloatingPointError(f"NaN or infinity came back for {draw}")
        except Exception as error:  # raised outside, or hypothesis would replay and annotate it
            failures.append(error)
        else:
            hypothesis.target(max(-1e300, min(scores[draw], 1e300)))

    _run(strategy, visit, examples, seed, [Phase.generate, Phase.target])
    if failures:
        raise failures[0]
    return sorted(((value, draw) for draw, value in scores.items()), key=lambda scored: -scored[0])


def shrink(
    strategy: SearchStrategy[Draw],
    scored: list[tuple[float, Draw]],
    score: Callable[[Draw], float],
    limit: float,
    seed: int,
    evaluations: int = 40,
) -> Draw | None:
    """The simplest draw that hypothesis finds with a score above `limit`, after `explore` gave `scored`."""
    if scored[0][0] <= limit:
        return None
    scores = {draw: value for value, draw in scored}
    simplest = [scored[0][1]]

    def visit(draw: Draw) -> None:
        if draw not in scores and len(scores) < len(scored) + evaluations:
            scores[draw] = score(draw)
        if scores.get(draw, limit) > limit:
            simplest.append(draw)
            raise _Violation

    with contextlib.suppress(_Violation):
        _run(strategy, visit, len(scored), seed, [Phase.generate, Phase.shrink])
    return simplest[-1]


@contextlib.contextmanager
def _scratch_cache() -> Iterator[None]:
    """Even with no database, hypothesis would leave a folder in the working directory."""
    hosts = vars(configuration)["__hypothesis_home_directory"]
    with tempfile.TemporaryDirectory() as scratch:
        configuration.set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(hosts)


def _without_new_constants() -> contextlib.AbstractContextManager[object]:
    """hypothesis would parse every imported module outside site-packages, for constants that no probe can hold."""
    return mock.patch.object(providers, "_get_local_constants", lambda: providers._local_constants)


def _run(
    strategy: SearchStrategy[Draw],
    visit: Callable[[Draw], None],
    examples: int,
    seed: int,
    phases: list[Phase],
) -> None:
    # The default profile is the parent, so that neither a user's profile nor CI=true changes a report.
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        phases=phases,
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )

    def test(draw: Draw) -> None:
        visit(draw)

    # A check may itself run inside a user's property test, where hypothesis refuses to start another.
    with _current_build_context.with_value(None), _scratch_cache(), _without_new_constants():
        hypothesis.seed(seed)(settings(hypothesis.given(strategy)(test)))()
