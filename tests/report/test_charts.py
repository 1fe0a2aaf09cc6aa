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
