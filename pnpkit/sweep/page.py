"""The sweep as one HTML page: the compliance matrix, and a plot for each swept key."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from ..report.figure import png_of
from ..report.html import embedded, template
from .cell import Result
from .table import Labels, Row, named_checks

MAX_ROWS = 500
"""Of the cells that succeeded, and again of the others. results.csv has them all."""
MAX_TICKS = 40


class Page:
    """Takes the rows one at a time, and keeps only sums and a bounded number of them."""

    def __init__(self, axes: Mapping[str, Sequence[Any]], labels: Labels) -> None:
        self.axes = {
            name: list(dict.fromkeys(labels.of({name: value})[name] for value in values))
            for name, values in axes.items()
        }
        self.statuses, self.rows = Counter[str](), list[Row]()
        self.warned = 0
        self.checks: dict[str, Counter[str]] = {}
        self._kept, self._sums, self._counts = Counter[bool](), Counter[Any](), Counter[Any]()

    def add(self, row: Row, result: Result) -> None:
        self.statuses[row["status"]] += 1
        self.warned += bool(row["warnings"])
        checks = named_checks(result)
        for column, check in checks.items():
            self.checks.setdefault(column, Counter())[check["verdict"]] += 1
        self._kept[is_ok := row["status"] == "ok"] += 1
        if self._kept[is_ok] <= MAX_ROWS:
            self.rows.append(row | {"summaries": {column: check["summary"] for column, check in checks.items()}})
        for axis in self.axes:
            for figure in ("psnr", "seconds"):
                if row[figure] is not None and row["stop"]:
                    self._sums[axis, row[axis], figure] += row[figure]
                    self._counts[axis, row[axis], figure] += 1

    def html(self) -> str:
        plots = {axis: embedded(self._plot(axis)) for axis, values in self.axes.items() if len(values) > 1}
        return template("sweep.html.jinja").render(page=self, total=self.statuses.total(), plots=plots)

    def _plot(self, axis: str) -> bytes:
        values = self.axes[axis]
        numeric = not any(isinstance(value, str) for value in values)
        values = sorted(values) if numeric else values[:MAX_TICKS]
        figure = Figure(figsize=(8, 3 if numeric else 1.2 + 0.25 * len(values)), dpi=110, layout="constrained")
        panels = figure.subplots(1, 2, sharey=not numeric)
        for axes, name, title in zip(panels, ("psnr", "seconds"), ("mean PSNR, dB", "mean seconds"), strict=True):
            counts = [self._counts[axis, value, name] for value in values]
            means = [self._sums[axis, v, name] / n if n else float("nan") for v, n in zip(values, counts, strict=True)]
            if numeric:
                axes.plot(values, means, marker="o" if len(values) <= MAX_TICKS else None)
                axes.set_xlabel(axis, parse_math=False)
                axes.set_ylabel(title)
            else:
                axes.plot(means, range(len(values)), "o")
                axes.set_yticks(range(len(values)), [str(value)[:48] for value in values], parse_math=False)
                axes.set(xlabel=title, ylim=(len(values) - 0.5, -0.5))
            axes.locator_params("x", nbins=4)
            axes.grid(alpha=0.3)
        return png_of(figure)
