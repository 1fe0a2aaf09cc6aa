"""When a stored calibration is used again, and when it is not."""

import importlib
import threading
from dataclasses import replace

import numpy as np
import torch

import pnpkit
from pnpkit.defaults.constants import FITTED
from pnpkit.experiment import code
from pnpkit.experiment.experiment import Experiment
from pnpkit.experiment.reconstruction import reconstruct
from tests.experiment.calibrating import QUICK, saved, solve
from tests.helpers import smooth, tiles


def test_calibration_is_done_once_and_then_costs_one_solve(tried, tmp_path):
    calls = []

    def prior(x):
        calls.append(None)
        return smooth(x)

    (first,) = solve(calibration=saved(tiles(9), tmp_path / "known"), prior=prior)
    calls.clear()
    (again,) = solve(calibration=(tmp_path / "known").rename(tmp_path / "moved"), prior=prior)
    assert len(tried) == 9 and again.error_bound == first.error_bound and torch.equal(again.error_map, first.error_map)
    assert len(calls) == 2 * again.prior_calls + 1  # one call tells that the prior is still the same
    solve(tiles(2, first=100), {"images": saved(tiles(10), tmp_path / "moved"), "coverage": 0.8}, prior=prior)
    assert len(tried) == 10


def test_whatever_changes_the_error_changes_the_key(tried, tmp_path):
    net, strength, kernel = torch.nn.Conv2d(1, 1, 1), [0.9], tmp_path / "kernel.npy"
    np.save(kernel, np.ones((3, 3)) / 9)
    parts = {"operator": {"type": "blur", "kernel": kernel}, "prior": lambda x: strength[0] * x + 1e-6 * net(x.float())}
    parts |= {"calibration": {"images": tiles(1), "coverage": 0.5}}
    changes = [
        lambda: None,
        lambda: np.save(kernel, np.ones((3, 5)) / 15),
        lambda: net.bias.data.add_(1e-3),
        lambda: strength.insert(0, 0.8),
        lambda: parts.update(solver={"type": "pnp_pgm", "max_iter": 5}),
        lambda: parts.update(dtype="float64"),
        lambda: parts.update(seed=1),
        lambda: parts.update(data={"images": tiles(1, first=200), "noise": 0.01}),
        lambda: parts.update(data={"images": tiles(1, first=200), "noise": 0.01, "scale": 2}),
        lambda: parts.update(fidelity="poisson"),
    ]
    for count, change in enumerate(changes, start=1):
        change()
        solve(**parts), solve(**parts)
        assert len(tried) == count


ONE = {"images": tiles(1), "coverage": 0.5}


class Shrink(torch.nn.Module):
    """Its settings act only on dark images, so no single call on another picture shows them."""

    calls = 0

    def __init__(self, rounds=1, weights=(0.5,)):
        super().__init__()
        self.inner = torch.nn.Sequential(torch.nn.Identity())
        self.inner[0].rounds, self.weights = rounds, list(weights)

    def forward(self, x):
        Shrink.calls += 1
        for _ in range(self.inner[0].rounds if 0 < x.max() < 0.01 else 0):
            x = x * self.weights[-1]
        return smooth(x)


def test_integers_and_lists_are_in_the_key_unless_the_run_counts_with_them(tried):
    for count, net in enumerate([Shrink(), Shrink(rounds=2), Shrink(weights=[0.4]), Shrink(weights=[0.4, 1])], start=1):
        solve(calibration=ONE, prior=net), solve(calibration=ONE, prior=net)
        assert len(tried) == count


def test_an_object_that_cannot_be_compared_is_never_stored(tried, calibration_store):
    lock = threading.Lock()
    items = [solve(calibration=ONE, prior=lambda x: lock and smooth(x))[0] for _ in range(2)]
    assert len(tried) == 2 and "is not stored" in items[0].warnings[-1] and not calibration_store.exists()


def test_an_edit_to_a_module_that_is_imported_late_calibrates_again(tried, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for count, text in enumerate(["LATER = 1", "LATER = 22"], start=1):
        (tmp_path / "late_part.py").write_text(text)
        for _ in range(2):
            solve(calibration=ONE, prior=lambda x: importlib.import_module("late_part") and smooth(x))
        assert len(tried) == count


def test_pnpkits_own_code_weights_and_constants_are_in_the_key(tried, tmp_path, monkeypatch):
    (package := tmp_path / "pnpkit").mkdir()
    monkeypatch.setattr(code, "PACKAGE", package)
    spec = pnpkit.load(data=tiles(1, first=200), calibration=ONE, **QUICK)
    for count, name in enumerate(["schedule.py", "learned.safetensors"] * 2, start=1):
        (package / name).write_text("x" * count)
        pnpkit.solve(spec), pnpkit.solve(spec)
        assert len(tried) == count
    list(reconstruct(Experiment(spec, constants=replace(FITTED, heavy_noise=0.5))))
    assert len(tried) == 5


def test_an_interrupted_or_damaged_store_is_completed(tried, calibration_store):
    (whole,) = solve()
    lost, cut, *_ = calibration_store.iterdir()
    lost.unlink(), cut.write_bytes(cut.read_bytes()[:100])
    assert solve()[0].error_bound == whole.error_bound and len(tried) == 11


def test_a_store_that_cannot_be_written_costs_only_time(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PNPKIT_CACHE", str(tmp_path / "file"))
    (item,) = solve()
    assert item.error_bound > 0 and "could not be stored" in item.warnings[-1]
