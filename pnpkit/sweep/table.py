"""results.csv: one row for each cell."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from ..report.paths import paths_in, without_folders
from .cell import Result

Row = dict[str, Any]
FIGURES = ("psnr", "ssim", "rmse", "iterations", "prior_calls")
COLUMNS = ("status", "stop", *FIGURES, "residual", "seconds", "ok")
LAST_COLUMNS = ("message", "hash", "misfit", "warnings", "inferred")
_STOPS = ("converged", "completed", "max_iter", "stalled", "diverged")


def shareable(result: Result, known: Iterable[str]) -> Result:
    """With no folders in the text that the table and the page show."""
    paths = paths_in([list(known), result.get("inputs"), result.get("spec")])

    def cut(entry: Result, key: str) -> Result:
        text = "" if entry.get(key) is None else entry[key]
        bare = without_folders(text, paths) if isinstance(text, str) else [without_folders(t, paths) for t in text]
        return entry | {key: bare}

    return cut(result, "message") | {
        "items": [cut(cut(item, "warnings"), "inferred") for item in result.get("items", [])],
        "checks": [cut(check, "summary") for check in result.get("checks", [])],
    }


def row_of(number: int, labels: Mapping[str, str | float | None], key: str | None, result: Result) -> Row:
    """Figures are means over the inputs, and `stop`, `residual` and `misfit` are the worst."""
    items = result.get("items", [])
    row: Row = {"cell": number, **labels}
    row |= {name: result.get(name) for name in ("status", "seconds", "ok", "message")} | {"hash": key}
    for name in FIGURES:
        found = [item[name] for item in items]
        row[name] = fmean(found) if found and None not in found else None
    residuals = [item["residual"] for item in items]
    row["residual"] = max(residuals) if residuals and None not in residuals else None
    row["misfit"] = max((item["misfit"] for item in items if item.get("misfit") is not None), default=None)
    for name in ("warnings", "inferred"):
        row[name] = " ".join(dict.fromkeys(sentence for item in items for sentence in item.get(name, ())))
    row["stop"] = max((item["stop"] for item in items), key=_STOPS.index, default=None)
    return row | {column: check["verdict"] for column, check in named_checks(result).items()}


def named_checks(result: Result) -> dict[str, Result]:
    seen, checks = Counter[str](), {}
    for check in result.get("checks", []):
        seen[check["type"]] += 1
        checks[f"check.{check['type']}" + f"-{seen[check['type']]}" * (seen[check["type"]] > 1)] = check
    return checks


def csv_lines(axes: Iterable[str], checks: Sequence[str], rows: Iterable[Row]) -> Iterable[bytes]:
    columns = ["cell", *axes, *COLUMNS, *checks, *LAST_COLUMNS]
    yield csv_line(columns)
    yield from (csv_line(map(row.get, columns)) for row in rows)


def csv_line(values: Iterable[Any]) -> bytes:
    csv.writer(buffer := io.StringIO()).writerow(map(_inert, values))
    return buffer.getvalue().encode(errors="backslashreplace")


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
