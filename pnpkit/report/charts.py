"""The charts of the HTML report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..verify.wording import in_words
from .figure import png_of

FLOOR = 1e-30
_CURVES = {"corrected": "the corrected bound", "published": "the bound as Liu et al. published it"}


def _figure() -> Figure:
    return Figure(figsize=(6.4, 2.9), dpi=130)


def _axes(figure: Figure, left: float, width: float) -> Axes:
    axes = figure.add_axes((left, 0.17, width, 0.66))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _with_legend(figure: Figure) -> bytes:
    """The legend has a strip of its own above the axes, where it covers nothing."""
    figure.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(0.08, 1), ncols=2)
    return png_of(figure)


def histogram(samples: Sequence[float], searched: float | None, limit: float | None) -> bytes:
    """The samples against the marks on a log scale, and beside that the samples alone."""
    figure = _figure()
    overview, detail = _axes(figure, 0.1, 0.5), _axes(figure, 0.68, 0.29)
    values = np.log10(np.maximum(samples, FLOOR))
    ends = [values.min(), values.max()]
    for label, value, style in (("searched minimum on Im(D)", searched, "r-"), ("claimed minimum", limit, "k--")):
        if value is not None:
            ends.append(np.log10(max(value, FLOOR)))
            overview.axvline(ends[-1], color=style[0], linestyle=style[1:], label=f"{label}: {value:.2g}")
    overview.hist(values, bins=60, range=(min(ends) - 0.05, max(ends) + 0.05), label=f"{len(values)} sampled pairs")
    overview.set(xlabel="log10 mu", ylabel="pairs")
    detail.hist(samples, bins=25, range=(0.9 * min(samples), 1.1 * max(samples)))
    detail.set(xlabel="mu, sampled")
    return _with_legend(figure)


def curves(series: Mapping[str, Sequence[float]]) -> bytes:
    figure = _figure()
    axes = _axes(figure, 0.1, 0.88)
    logs = {name: np.log10(np.maximum(values, FLOOR)) for name, values in series.items()}
    for name, values in logs.items():
        if np.isfinite(values).sum() > 1:
            axes.plot(values, label=_CURVES.get(name) or in_words(name), linestyle="-" if name == "error" else "--")
    errors = logs["error"][np.isfinite(logs["error"])]
    # A bound may run off to infinity, and must not flatten the error with it.
    axes.set(
        xlabel="iteration",
        ylabel="log10 distance",
        ylim=(errors.min() - 0.3, min(axes.get_ylim()[1], errors.max() + 4)),
    )
    return _with_legend(figure)
