"""Which of a cell's keys make its method, its problem, and the settings that are to be picked."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...core.errors import InputError
from ...spec.model import DEFAULTS
from ..grid import JOINT, METHOD, NAME, PROBLEM, Grid, Values, keys_of
from ..labels import Labels
from ..ranking import Tally

PROBLEM_KEYS = ("operator", "data", "fidelity")
"""To pick among their values would be to pick the easiest problem."""
PRIORS_VIEW = ("data.scale", "data.rgb")
"""These say only how the prior sees the image."""
IMAGE_KEYS = ("data.images", "data.sample", "data.measurements")


@dataclass
class Candidate:
    """One choice of a method's settings, with a cell for each seed."""

    settings: dict[str, Any]
    cells: list[Values] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    message: str = ""
    """That of its first cell that is not ok."""


Contests = dict[tuple[str, str], list[Candidate]]
"""The candidates of each method on each problem."""


def contests(grid: Grid) -> tuple[Contests, list[Candidate]]:
    """Also the candidate of each cell, in the order of the grid."""
    labels = Labels(grid.axes)
    parts = [_parts(grid, labels, values) for values in grid]
    has_solvers = len({part.solver for part in parts if not part.is_named}) > 1
    names = [f"{p.method} + {p.solver}" if has_solvers and p.solver and not p.is_named else p.method for p in parts]
    methods, problems = (labels.shown(list(dict.fromkeys(texts))) for texts in (names, [p.problem for p in parts]))
    found, of_cells = dict[tuple[str, str], dict[str, Candidate]](), []
    for values, name, part in zip(grid, names, parts, strict=True):
        rivals = found.setdefault((methods[name], problems[part.problem]), {})
        of_cells.append(rivals.setdefault(json.dumps(part.settings), Candidate(part.settings)))
        of_cells[-1].cells.append(values)
    return {pair: list(rivals.values()) for pair, rivals in found.items()}, of_cells


@dataclass(frozen=True)
class _Parts:
    method: str
    is_named: bool
    solver: str
    problem: str
    settings: dict[str, Any]


def _parts(grid: Grid, labels: Labels, values: Values) -> _Parts:
    for key, value in grid.assignments(values).items():
        if key in IMAGE_KEYS or (key == "data" and not (isinstance(value, Mapping) and _has_no_images(value))):
            raise InputError(f"{grid.place(key)}: the images come from validation and test; remove this from the sweep")
    method, problem = (values.get(axis, {}) for axis in (METHOD, PROBLEM))
    free = {key: value for key, value in values.items() if key not in JOINT}
    free = dict(_flattened(labels.plain(free | ({} if NAME in method else keys_of(method)))))
    free.pop("seed", None)  # each is one more draw of the same experiment
    posing = {key: value for key, value in free.items() if key.startswith(PROBLEM_KEYS) and key not in PRIORS_VIEW}
    data = grid.cell(values).document.data
    prior, solver, operator = (_name(labels.plain(data.get(kind, DEFAULTS.get(kind)))) for kind in _KINDS)
    if NAME in method:  # its own sweep is among its settings, and a component that the whole sweep varies is not
        shared = {key.partition(".")[0] for key in free if _names_a_component(key) and _axis(key, grid.shared_axes)}
        prior = " + ".join([method[NAME], *[prior] * ("prior" in shared), *[solver] * ("solver" in shared)])
    stated = posing if NAME in problem else dict(_flattened(labels.plain(keys_of(problem)))) | posing
    opening = [problem[NAME], *[operator] * any(map(_names_the_operator, posing))] if NAME in problem else [operator]
    details = [f"{_short(key)}={_text(value)}" for key, value in stated.items() if not _names_the_operator(key)]
    settings = {key: value for key, value in free.items() if key not in posing}
    return _Parts(prior, NAME in method, solver, ", ".join(opening + details), settings)


_KINDS = ("prior", "solver", "operator")


def _has_no_images(data: Mapping[str, Any]) -> bool:
    return not any(f"data.{key}" in IMAGE_KEYS for key in data)


def _flattened(values: Mapping[str, Any], before: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{before}{key}.")
        else:
            yield f"{before}{key}", value


def _axis(key: str, axes: list[str]) -> str | None:
    """The one that sets this key."""
    return next((axis for axis in axes if f"{key}.".startswith(f"{axis}.")), None)


def _names_a_component(key: str) -> bool:
    return key.rpartition(".")[2] in ("prior", "solver", "type", "name", "x")


def _names_the_operator(key: str) -> bool:
    return key in ("operator", "operator.type", "operator.name")


def _name(component: Any) -> str:
    """As in tv, DRUNet or relaxed(tv)."""
    if not isinstance(component, Mapping):
        return str(component or "").removeprefix("pnpkit:")
    if "x" in component:  # the priors of a blind problem
        return _name(component["x"])
    name = _name(component.get("name") if component.get("type") == "deepinv" else component.get("type"))
    return f"{name}({_name(component['prior'])})" if "prior" in component else name


def _short(key: str) -> str:
    return key.removeprefix("operator.").removeprefix("data.").removesuffix(".type").removesuffix(".file")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
