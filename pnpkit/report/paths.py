"""Reports get shared, and a path tells of its owner's machine, name and projects. Only file names stay."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import PureWindowsPath
from typing import Any

from ..verify.report import Report
from ..verify.wording import unique_names

_ROOT = r"(?:file://)?(?:/|[A-Za-z]:[\\/]+|\\\\+)"
_QUOTED = re.compile(rf"""(?<=(['"`])){_ROOT}[^\s/\\][^\n]*?(?=\1)""")
# A folder's name may hold spaces. A formula has spaces around its slash, or a letter or a bracket before it.
_WORD = r"""[^\s/\\'"`,;:|<>]+"""
_BARE = re.compile(rf"(?:(?<=file:)//|(?<![\w.)\]|<~'*/\\])(?!//)){_ROOT}(?:{_WORD}(?: {_WORD}){{0,3}}[/\\]+)*{_WORD}")


def shareable(report: Report) -> Report:
    """The report with every absolute path in its text cut to the file's name."""
    known = paths_in(report.provenance)

    def cut(value: Any) -> Any:
        if isinstance(value, str):
            return without_folders(value, known)
        if isinstance(value, Mapping):
            return dict(zip(unique_names(map(cut, value)), map(cut, value.values()), strict=True))
        if isinstance(value, list | tuple):
            return type(value)(map(cut, value))
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{part.name: cut(getattr(value, part.name)) for part in fields(value)})
        return value

    # Details are plotted and never printed, and a plugin may put anything in them.
    bare = cut(replace(report, checks=[replace(check, details={}, witness=None) for check in report.checks]))
    pairs = zip(bare.checks, report.checks, strict=True)
    return replace(bare, checks=[replace(new, details=old.details, witness=old.witness) for new, old in pairs])


def paths_in(document: Any) -> list[str]:
    """The strings that are absolute paths, longest first."""
    return sorted({text for text in _strings(document) if re.match(_ROOT, text)}, key=len, reverse=True)


def without_folders(text: str, known: Iterable[str]) -> str:
    """`known` paths are found whatever signs they hold, and any others by their look."""
    for path in known:
        text = text.replace(path, _name(path)) if len(path) > 1 else text
    return _BARE.sub(lambda found: _name(found[0]), _QUOTED.sub(lambda found: _name(found[0]), text))


def _name(path: str) -> str:
    return PureWindowsPath(path).name  # which splits at either slash


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for entry in value.items() if isinstance(value, Mapping) else value:
            yield from _strings(entry)
