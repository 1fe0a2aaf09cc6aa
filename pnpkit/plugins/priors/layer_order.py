"""The order in which the layers of a state dict run. A safetensors file keeps none, so it must come from the names."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence

_FIRST = {"in", "inc", "input", "head", "first", "start", "begin", "entry", "stem", "intro", "init", "initial", "pre"}
_LAST = {"out", "outc", "output", "tail", "last", "final", "end", "ending", "exit", "post"}
_KIND = re.compile("convolution|conv|batch|norm|bn")


class Ambiguous(Exception):
    """The message says what the names leave open."""


def _words(name: str) -> list[str | int]:
    """Without those that only say what kind of layer it is."""
    found = re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]+", re.sub(r"(?i)(conv|norm)2d", r"\1", name))
    words = [int(word) if word.isdecimal() else _KIND.sub("", word.lower()) for word in found]
    return [word for word in words if word not in ("", "s", "list")]


def _by_names(a: str, b: str) -> int:
    """-1 if a runs before b, 1 if after, and 0 if the first parts of the names that differ do not say."""
    ours, theirs = next(
        (pair for pair in zip(a.split("."), b.split("."), strict=False) if pair[0] != pair[1]), ("", "")
    )
    if re.sub(r"\d+", "0", ours) == re.sub(r"\d+", "0", theirs):
        first, second = ([int(digits) for digits in re.findall(r"\d+", part)] for part in (ours, theirs))
    else:
        first, second = ([bool(_LAST & {*_words(part)}) - bool(_FIRST & {*_words(part)})] for part in (ours, theirs))
    return (first > second) - (first < second)


def ordered(channels: Mapping[str, tuple[int, int]], of_image: int) -> list[str]:
    """Convolutions, given with their (out, in) channels. Where only one can meet the image, that too decides."""
    ends = [[name for name, widths in channels.items() if widths[side] == of_image] for side in (1, 0)]
    places = {ends[0][0]: -1, ends[1][0]: 1} if len(ends[0]) == len(ends[1]) == 1 else {}

    def compare(a: str, b: str) -> int:
        return _by_names(a, b) or places.get(a, 0) - places.get(b, 0)

    names = sorted(channels, key=functools.cmp_to_key(compare))
    for a, b in itertools.combinations(names, 2):
        if compare(a, b) >= 0:
            raise Ambiguous(f'whether "{a}" or "{b}" comes first')
    return names


def convolution_before(norm: str, convolutions: Sequence[str], norms: Sequence[str]) -> str:
    """The one that a batch norm follows, among `convolutions` in their order."""
    twins = [name for name in convolutions if (_words(name), name.count(".")) == (_words(norm), norm.count("."))]
    if len(twins) == 1 and _KIND.search(norm.lower()):
        own, theirs = _numbered_like(norm, norms), _numbered_like(twins[0], convolutions)
        # Numbers that both start alike, with the norms two short, may be paired as they are or shifted by one.
        if len(own) >= len(theirs) - 1 or min(map(_words, own)) != min(map(_words, theirs)):
            return twins[0]
    else:
        sides = [_by_names(name, norm) for name in convolutions]
        last = max((index for index, side in enumerate(sides) if side < 0), default=None)
        if last is not None and 1 not in sides[:last]:
            in_one_container = convolutions[last].partition(".")[0] == norm.partition(".")[0]
            if all(sides) or in_one_container:
                return convolutions[last]
    raise Ambiguous(f'which convolution "{norm}" follows')


def _numbered_like(name: str, names: Sequence[str]) -> list[str]:
    return [other for other in names if re.sub(r"\d+", "0", other) == re.sub(r"\d+", "0", name)]
