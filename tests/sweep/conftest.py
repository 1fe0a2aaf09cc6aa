import sys

import pytest


@pytest.fixture(autouse=True)
def _without_other_tests_modules(tmp_path_factory):
    """Code that was imported just after it was written may be stale, and would send every cell to a new process."""
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path_factory.getbasetemp())):
            del sys.modules[name]


@pytest.fixture
def in_this_process(monkeypatch):
    """A file that was saved just before pytest started would cost each sweep a new process."""
    monkeypatch.setattr("pnpkit.experiment.code.Disk.differences", lambda self, code: [])
