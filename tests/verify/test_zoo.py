"""PNPKIT_SEEDS=20 runs the zoo on twenty seeds."""

import os

import pytest

import pnpkit
from tests import planted, zoo
from tests.helpers import picture

SEEDS = range(int(os.environ.get("PNPKIT_SEEDS", "1")))


def spec(parts, seed, **more):
    data = {"images": picture(planted.SIDE, top=130), "noise": 0.01 * (seed % 2)}
    return pnpkit.load(**{"data": data, "operator": "inpainting", "prior": "wavelet", "seed": seed, **more, **parts})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", zoo.faults())
def test_the_fault_is_caught_with_a_witness_that_replays(name, seed, tmp_path, monkeypatch):
    monkeypatch.setattr("pnpkit.report.verdicts.html_page", lambda *_: "")
    check, parts = zoo.faults()[name]
    faulty = spec(parts, seed, checks=[check])
    report = pnpkit.check(faulty, out=tmp_path)
    assert report.checks[0].verdict == "failed", report.checks[0].summary
    assert not report.ok
    (witness,) = (tmp_path / "witnesses").iterdir()
    assert pnpkit.replay(witness, faulty).violated


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("number", zoo.sound())
def test_a_sound_combination_raises_no_alarm(number, seed):
    dtype = "float64" if (number + seed) % 3 == 2 else "float32"
    sound = spec(zoo.sound()[number], seed, dtype=dtype, budget=0.5 if len(SEEDS) == 1 else 1)
    report = pnpkit.check(sound)
    assert all(check.succeeded or check.harmless for check in report.checks if check.type != "converges"), str(report)
    assert not any(guarantee.error for guarantee in report.guarantees)
    if not report.ok:  # an untrained network is sound code, and may still diverge
        assert pnpkit.solve(sound, set={"solver.max_iter": 20_000})[0].stop == "diverged", str(report)
