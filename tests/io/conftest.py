import pytest


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing one takes longer than all the rest of a small run."""
    monkeypatch.setattr("pnpkit.report.results.reconstruction_figure", lambda item: b"")
