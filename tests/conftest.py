import os
import uuid
from pathlib import Path

import pytest
import torch

from pnpkit.cli.app import main


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("data") and "PNPKIT_DATA" not in os.environ:
        pytest.skip("PNPKIT_DATA does not name the research data")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def calibration_store(tmp_path_factory, monkeypatch):
    """No test sees the user's stored calibrations, nor another test's."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{uuid.uuid4().hex}"
    monkeypatch.setenv("PNPKIT_CACHE", str(folder))
    return folder / "calibration"


@pytest.fixture
def research_data():
    return Path(os.environ["PNPKIT_DATA"]).resolve()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in a temporary folder. Gives its exit status and its output, with spaces folded."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return stopped.value.code or 0, " ".join((captured.out + captured.err).split())

    return run
