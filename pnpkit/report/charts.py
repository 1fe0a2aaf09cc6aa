"""The charts of the HTML report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .figure import render

FLOOR = 1e-30


def _axes() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 2.9), dpi=130)
    axes = figure.add_axes((0.1, 0.17, 0.88, 0.8))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def histogram(samples: Sequence[float], searched: float | None, limit: float | None) -> bytes:
    figure, axes = _axes()
    marks = [
        ("searched minimum on Im(D)", searched, "#b3261e", "-"),
        ("claimed minimum", limit, "black", "--"),
    ]
    values = np.log10(np.maximum(samples, FLOOR))
    positions = [float(np.log10(max(value, FLOOR))) for _, value, _, _ in marks if value is not None]
    low, high = min([values.min(), *positions]), max([values.max(), *positions])
    axes.hist(
        values,
        bins=80,
        range=(low - 0.05, high + 0.05),
        color="#3b6ea8",
        label=f"{len(values)} sampled pairs",
    )
    for (label, value, colour, style), position in zip([m for m in marks if m[1] is not None], positions, strict=True):
        axes.axvline(position, color=colour, linestyle=style, label=f"{label}: {value:.2g}")
    axes.set(xlabel="log10 mu", ylabel="pairs")
    axes.legend(frameon=False, fontsize=9, loc="upper center")
    return render(figure, "png")


def curves(series: Mapping[str, Sequence[float]]) -> bytes:
    figure, axes = _axes()
    logs = {name: np.log10(np.maximum(values, FLOOR)) for name, values in series.items()}
    for name, values in logs.items():
        if np.isfinite(values).sum() > 1:
            axes.plot(values, label=name, linestyle="-" if name == "error" else "--")
    errors = logs["error"][np.isfinite(logs["error"])]
    # A bound may run off to infinity, and must not flatten the error with it.
    axes.set(
        xlabel="iteration",
        ylabel="log10 distance",
        ylim=(errors.min() - 0.3, min(axes.get_ylim()[1], errors.max() + 4)),
    )
    axes.legend(frameon=False, fontsize=9)
    return render(figure, "png")
