"""The report as one HTML page that needs no other file."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from ..io.pictures import displayable, png_bytes
from ..verify import Interval
from ..verify.report import CheckResult, Report
from ..verify.verdicts import digits
from . import charts
from .text import answers


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pnpkit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["digits"] = digits
    return environment.get_template(name)


def html_page(report: Report, witness_files: Mapping[int, str]) -> str:
    searched = [
        check.constants["mu"].upper
        for check in report.checks
        if check.type == "s_rec_range" and "mu" in check.constants
    ]
    drawn: list[object] = []
    sections = [
        {
            "check": check,
            "bars": {name: _bar(interval) for name, interval in check.constants.items()},
            "charts": _charts(check, searched[0] if searched else None, drawn),
            "pictures": _pictures(check),
            "witness": witness_files.get(index),
        }
        for index, check in enumerate(report.checks)
    ]
    provenance = json.dumps(report.provenance, indent=2, ensure_ascii=False)
    spec = report.provenance["spec"]
    method = "; ".join(f"{kind.capitalize()} {_names(spec[kind])}" for kind in ("operator", "prior", "solver"))
    is_private = not spec["data"].get("sample") and any(section["pictures"] for section in sections)
    return template("report.html.jinja").render(
        report=report,
        answers=answers(report),
        sections=sections,
        provenance=provenance,
        method=method,
        is_private=is_private,
    )


def _names(config: Mapping[str, Any]) -> str:
    """A component's name, with those that it wraps, or that of each block."""
    if "type" not in config:
        return ", ".join(f"{_names(part)} for {block}" for block, part in config.items())
    inner = f" {_names(config['prior'])}" if isinstance(config.get("prior"), Mapping) else ""
    return config["type"].removeprefix("pnpkit:") + inner


def embedded(picture: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def chart_svg(panels: Sequence[charts.Panel]) -> bytes:
    return template("chart.svg.jinja").render(panels=panels).encode()


def _vary(values: Sequence[float]) -> bool:
    """Samples within 1% of each other would fill a single bin, which says no more than the number."""
    return not all(math.isclose(value, values[0], rel_tol=0.01) for value in values)


def _bar(interval: Interval) -> dict[str, float | None] | None:
    """Positions from 0 to 100. An unknown end runs to the edge, and a single value gets no bar."""
    values = [v for v in (interval.lower, interval.upper, interval.limit) if v is not None and math.isfinite(v)]
    if len(set(map(digits, values))) < 2:
        return None
    positive = [value for value in values if value > 0]
    logarithmic = bool(positive) and max(positive) > 100 * min(positive)

    def coordinate(value: float) -> float:
        return math.log10(max(value, min(positive) / 100)) if logarithmic else value

    low, high = min(map(coordinate, values)), max(map(coordinate, values))

    def position(value: float | None) -> float | None:
        if value is None or not math.isfinite(value):
            return None
        return round(15 + 70 * (coordinate(value) - low) / (high - low), 1)

    return {
        "lower": position(interval.lower),
        "upper": position(interval.upper),
        "limit": position(interval.limit),
    }


def _charts(check: CheckResult, searched_mu: float | None, drawn: list[object]) -> list[tuple[str, str]]:
    """`drawn` collects what the page's histograms show, since s_rec and s_rec_range often have the same samples."""
    found, samples = [], check.details.get("samples", ())
    limit = check.constants["mu"].limit if "mu" in check.constants else None
    if _vary(samples) and (samples, limit) not in drawn:
        drawn.append((samples, limit))
        found.append(("Histogram of mu over sampled pairs", charts.histogram(samples, searched_mu, limit)))
    if "curves" in check.details and len(check.details["curves"]["error"]) > 1:
        found.append(("The error and its bounds, by iteration", charts.curves(check.details["curves"])))
    return [(title, embedded(chart_svg(chart), "svg+xml")) for title, chart in found]


def _pictures(check: CheckResult) -> list[dict[str, Any]]:
    if check.witness is None:
        return []
    arrays = {name: array.detach().cpu().resolve_conj().numpy() for name, array in check.witness.arrays.items()}
    for prefix in ("", "shrunk_"):
        if f"{prefix}x" in arrays and f"{prefix}z" in arrays:
            arrays[f"{prefix}z - {prefix}x"] = arrays.pop(f"{prefix}z") - arrays[f"{prefix}x"]
    pictures = []
    for name, array in sorted(arrays.items(), key=lambda entry: entry[0].startswith("shrunk")):
        array = array[:, array.shape[1] // 2] if array.ndim == 4 else array  # of a volume, the middle slice
        if array.ndim == 3 and np.isfinite(array).all():
            values = np.abs(array) if np.iscomplexobj(array) else array
            low, high = float(values.min()), float(values.max())
            high = max(high, low + 1e-3 * abs(low))  # or the rounding of a constant would look like a pattern
            stride = -(-max(array.shape) // 512)
            picture = png_bytes(displayable(values[:, ::stride, ::stride], (low, high)))
            pictures.append({"name": name, "source": embedded(picture), "low": low, "high": float(values.max())})
    return pictures
