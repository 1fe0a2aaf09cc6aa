"""The sweep as one HTML page: the compliance matrix, and a ranking and a plot for each swept key."""

import math
from collections import Counter
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..report.figure import png_of
from ..report.html import embedded, template
from .cell import Result
from .ranking import Tally
from .table import Row, named_checks

MAX_ROWS = 500
"""Of the cells that succeeded, and again of the others. results.csv has them all."""
MAX_TICKS = 40
FAULT_COLOUR = "#b3261e"
Value = str | float


class Page:
    """Takes the rows one at a time, and keeps only sums and a bounded number of them."""

    def __init__(self, axes: Sequence[str]) -> None:
        self.axes: dict[str, dict[Value, Tally]] = {axis: {} for axis in axes}
        self.statuses, self.rows = Counter[str](), list[Row]()
        self.warned = 0
        self.checks: dict[str, Counter[str]] = {}
        self._kept = Counter[bool]()

    def add(self, row: Row, result: Result) -> None:
        self.statuses[row["status"]] += 1
        self.warned += bool(row["warnings"])
        checks = named_checks(result)
        for column, check in checks.items():
            self.checks.setdefault(column, Counter())[check["verdict"]] += 1
        self._kept[is_ok := row["status"] == "ok"] += 1
        if self._kept[is_ok] <= MAX_ROWS:
            self.rows.append(row | {"summaries": {column: check["summary"] for column, check in checks.items()}})
        for axis, tallies in self.axes.items():
            if row[axis] is not None:
                tallies.setdefault(row[axis], Tally()).add(row)

    def ranking(self, axis: str) -> list[tuple[Value, Tally]]:
        """The values of this key, best first."""
        return sorted(self.axes[axis].items(), key=lambda entry: entry[1].rank())

    def html(self) -> str:
        ranked = [axis for axis, values in self.axes.items() if len(values) > 1]
        plots = {axis: embedded(png_of(self.plot(axis))) if self._has_two_means(axis) else None for axis in ranked}
        return template("sweep.html.jinja").render(page=self, total=self.statuses.total(), plots=plots, most=MAX_TICKS)

    def _has_two_means(self, axis: str) -> bool:
        """A plot of fewer says no more than the ranking beside it."""
        best, second = (tally for _, tally in self.ranking(axis)[:2])
        return second.faults == best.faults and second.mean("seconds") is not None

    def plot(self, axis: str) -> Figure:
        """A value with more faults than another gets a cross below all the means, and no mean."""
        tallies, ranking = self.axes[axis], self.ranking(axis)
        numeric = not any(isinstance(value, str) for value in tallies)
        values = sorted(tallies) if numeric else [value for value, _ in ranking[:MAX_TICKS]]
        places = [float(value) for value in values] if numeric else list(range(len(values)))
        is_best = [tallies[value].faults == ranking[0][1].faults for value in values]
        figure = Figure(figsize=(8, 3 if numeric else 1.2 + 0.25 * len(values)), dpi=110, layout="constrained")
        panels = figure.subplots(1, 2, sharey=not numeric)
        for axes, name, title in zip(panels, ("psnr", "seconds"), ("mean PSNR, dB", "mean seconds"), strict=True):
            found = [tallies[value].mean(name) if best else None for value, best in zip(values, is_best, strict=True)]
            means = [math.nan if mean is None else mean for mean in found]
            if numeric:
                axes.plot(places, means, marker="o" if len(values) <= MAX_TICKS else None)
                axes.set_xlabel(axis, parse_math=False)
                axes.set_ylabel(title)
            else:
                axes.plot(means, places, "o")
                axes.set_yticks(places, [str(value)[:48] for value in values], parse_math=False)
                axes.set(xlabel=title, ylim=(len(values) - 0.5, -0.5))
            _mark_faults(axes, [place for place, best in zip(places, is_best, strict=True) if not best], numeric)
            axes.locator_params("x", nbins=4)
            axes.grid(alpha=0.3)
        if trouble := ranking[0][1].trouble:
            figure.suptitle(f"Even the best value has {trouble}", color=FAULT_COLOUR, fontsize=10)
        return figure


def _mark_faults(axes: Axes, places: Sequence[float], numeric: bool) -> None:
    if not places:
        return
    floor = [0.0] * len(places)  # on the frame, where no one takes it for a score
    points, frame = ((places, floor), axes.get_xaxis_transform()) if numeric else ((floor, places), None)
    axes.plot(*points, "X", color=FAULT_COLOUR, clip_on=False, zorder=3, transform=frame or axes.get_yaxis_transform())
    (axes.set_ymargin if numeric else axes.set_xmargin)(0.2)
