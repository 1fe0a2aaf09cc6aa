import pytest

from pnpkit.experiment.calibration.rehearsal import Rehearsal


@pytest.fixture
def tried(monkeypatch):
    """One entry for each calibration image that is solved."""
    calls, trial = [], Rehearsal.trial
    monkeypatch.setattr(Rehearsal, "trial", lambda *arguments: calls.append(None) or trial(*arguments))
    return calls
