import math
from xml.etree import ElementTree

import pytest

import pnpkit
from pnpkit.report import charts
from pnpkit.report.html import chart_svg
from tests.helpers import picture


def elements(panels, name):
    return list(ElementTree.fromstring(chart_svg(panels)).iter(f"{{http://www.w3.org/2000/svg}}{name}"))


@pytest.mark.parametrize(
    ("panels", "entries"),
    [
        (charts.histogram([0.3, 0.4, 0.4], 1e-13, 1e-3), 3),
        (charts.curves({"error": [1, 0.1], "a": [2, 1], "b": [2, 1e300], "c": [3, 2]}), 4),
        (charts.curves({"error": [0, 0], "b": [1, math.inf]}), 1),
    ],
)
def test_a_legend_covers_no_axes(panels, entries):
    legend = [group for group in elements(panels, "g") if group.get("class") == "legend"]
    assert len(legend) == entries
    assert all(float(entry.get("transform").rstrip(")").split()[1]) + 11 < charts.TOP for entry in legend)


def test_a_curve_lies_at_the_ticks_of_its_values():
    panels = charts.curves({"error": [100, 1, 0.01]})
    (panel,), (curve, _) = panels, elements(panels, "polyline")
    across, up = ({text: place for place, text in axis.ticks} for axis in (panel.x, panel.y))
    assert curve.get("points").split() == [f"{across[x]},{up[y]}" for x, y in (("0", "2"), ("1", "0"), ("2", "-2"))]
    assert across["0"] < across["2"] and up["2"] < up["-2"]


@pytest.mark.parametrize(("operator", "drawn"), [("denoising", 0), ("mri", 1)])
def test_a_single_value_gets_no_chart(operator, drawn, tmp_path):
    """Where every pixel is measured, mu is 1 for every pair. lambda is 1 for both operators."""
    pnpkit.check(data=picture(), operator=operator, prior="wavelet", checks=["s_rec", "operator_norm"], out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count('class="chart"') == drawn and 'class="bar"' not in page


def test_a_shared_histogram_and_a_shared_reason_appear_once(tmp_path):
    parts = {"prior": "wavelet", "solver": {"acceleration": "nesterov"}, "checks": ["s_rec", "s_rec_range"]}
    report = pnpkit.check(data=picture(), operator="mri", budget=0.2, out=tmp_path, **parts)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report["s_rec"].details["samples"] == report["s_rec_range"].details["samples"]
    assert page.count('class="chart"') == 1
    sharing = [guarantee for guarantee in report.shown if "Remedy: use acceleration" in guarantee.summary]
    assert len(sharing) > 2 and page.count("Remedy: use acceleration") == 1
    assert page.count("for the reason given under Convergence") == len(sharing) - 1


def test_a_verdict_that_was_not_the_expected_one_is_red_and_opens_the_report(tmp_path):
    checks = [{"type": "adjoint", "expect": "certified"}]
    pnpkit.check(data=picture(), operator="mri", prior="wavelet", checks=checks, budget=0.1, out=tmp_path)
    page, summary = ((tmp_path / name).read_text(encoding="utf-8") for name in ("report.html", "report.md"))
    assert '"badge failed">passed (expected certified)' in page
    assert all("not ok: the check adjoint is passed (expected certified)" in text for text in (page, summary))
