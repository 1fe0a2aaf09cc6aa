"""The charts of the HTML report, as SVG. Importing matplotlib would take as long as the checks of a small spec."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..verify.wording import in_words

FLOOR = 1e-30
TOP, BOTTOM = 50, 240
"""Of the axes, in a picture of 640x290. The legend has the strip above them, where it covers nothing."""
COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728")
_CURVES = {"corrected": "the corrected bound", "published": "the bound as Liu et al. published it"}


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    start: float
    end: float
    """Where `low` and `high` lie in the picture."""
    counts: bool = False

    def at(self, value: float) -> float:
        return round(float(self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low)), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The place and the text of round values, at least 35 pixels apart on a vertical axis and 55 on the other."""
        least = (self.high - self.low) * (55 if self.end > self.start else -35) / (self.end - self.start)
        least = max(least, 1) if self.counts else least
        step = next(s for k in (1, 2, 5, 10) if (s := k * 10.0 ** math.floor(math.log10(least))) >= least)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.at(k * step), f"{k * step:g}") for k in steps]


@dataclass(frozen=True)
class Shape:
    points: str
    colour: str
    style: str
    """`solid`, `dashed` or `filled`."""
    label: str


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    shapes: list[Shape] = field(default_factory=list)

    def draw(self, points: Iterable[tuple[float, float]], colour: str, style: str, label: str = "") -> None:
        places = " ".join(f"{self.x.at(x)},{self.y.at(y)}" for x, y in points if math.isfinite(y))
        self.shapes.append(Shape(places, colour, style, label))


def _bars(values: Sequence[float], bins: int, x: Axis, counted: str = "", label: str = "") -> Panel:
    counts, edges = np.histogram(values, bins, (x.low, x.high))
    panel = Panel(x, Axis(counted, 0, 1.05 * counts.max(), BOTTOM, TOP, counts=True))
    panel.draw(zip(edges.repeat(2), [0, *counts.repeat(2), 0], strict=True), COLOURS[0], "filled", label)
    return panel


def histogram(samples: Sequence[float], searched: float | None, limit: float | None) -> list[Panel]:
    """The samples against the marks on a log scale, and beside that the samples alone."""
    values = np.log10(np.maximum(samples, FLOOR)).tolist()
    given = (("searched minimum on Im(D)", searched, "red", "solid"), ("claimed minimum", limit, "black", "dashed"))
    marks = {
        (colour, style, f"{label}: {value:.2g}"): math.log10(max(value, FLOOR))
        for label, value, colour, style in given
        if value is not None
    }
    low, high = min(*values, *marks.values()), max(*values, *marks.values())
    margin = 0.05 + 0.03 * (high - low)
    logs = Axis("log10 mu", low - margin, high + margin, 64, 384)
    overview = _bars(values, 60, logs, "pairs", f"{len(values)} sampled pairs")
    for look, place in marks.items():
        overview.draw([(place, 0), (place, overview.y.high)], *look)
    return [overview, _bars(samples, 25, Axis("mu, sampled", 0.9 * min(samples), 1.1 * max(samples), 435, 615))]


def curves(series: Mapping[str, Sequence[float]]) -> list[Panel]:
    logs = {name: np.log10(np.maximum(values, FLOOR)) for name, values in series.items()}
    errors, every = (values[np.isfinite(values)] for values in (logs["error"], np.concatenate(list(logs.values()))))
    # A bound may run off to infinity, and must not flatten the error with it.
    distance = Axis("log10 distance", errors.min() - 0.3, min(every.max() + 0.1, errors.max() + 4), BOTTOM, TOP)
    panel = Panel(Axis("iteration", 0, len(logs["error"]) - 1, 64, 625, counts=True), distance)
    for (name, values), colour in zip(logs.items(), itertools.cycle(COLOURS)):
        if np.isfinite(values).sum() > 1:
            style = "solid" if name == "error" else "dashed"
            panel.draw(enumerate(values), colour, style, _CURVES.get(name) or in_words(name))
    return [panel]
