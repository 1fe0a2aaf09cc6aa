"""The one exception that users are meant to see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the remedy."""


class PlacedError(InputError):
    """One whose message already begins with its place in the spec."""


def suggest(wrong: object, names: Iterable[str]) -> str:
    """The remedy for a name that is not among `names`."""
    names = sorted(names)
    by_lower = {name.lower(): name for name in names}
    if nearest := difflib.get_close_matches(str(wrong).lower(), by_lower, n=1):
        return f'did you mean "{by_lower[nearest[0]]}"?'
    return f"choose from {', '.join(names)}" if names else "remove it"


def one_line(error: BaseException) -> str:
    """Someone else's exception, short enough to quote."""
    if isinstance(error, InputError):
        return str(error)
    first = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first}" if first else type(error).__name__


def times(shape: Iterable[int]) -> str:
    """A shape as messages print it: 1x64x64."""
    return "x".join(map(str, shape))
