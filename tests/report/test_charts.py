import pytest

import pnpkit
from pnpkit.report import charts
from tests.helpers import picture


@pytest.mark.parametrize(
    "draw",
    [lambda: charts.histogram([0.3, 0.4, 0.4], 1e-13, 1e-3), lambda: charts.curves({"error": [1, 0.1], "b": [2, 1]})],
)
def test_a_legend_covers_no_axes(draw, monkeypatch):
    monkeypatch.setattr(charts, "png_of", lambda figure: figure)
    figure = draw()
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert not any(legend.get_window_extent().overlaps(axes.get_window_extent()) for axes in figure.axes)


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
