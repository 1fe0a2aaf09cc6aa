"""A method that diverges is never ok, and one that is merely slow is not called divergent."""

import pytest

import pnpkit
from tests import planted, zoo
from tests.helpers import check_one, picture, smooth

DRIFTING = {"data": picture(), "operator": "inpainting", "prior": lambda x: x + 1e-3, "budget": 0.1}
UPHILL = DRIFTING | {"prior": "wavelet", "solver": planted.Pgm(-1)}
DRIFTING["solver"] = {"max_iter": 20}


@pytest.mark.parametrize(
    "parts",
    [
        {"prior": {"type": "wavelet", "threshold": 1e-4}, "solver": {"max_iter": 5, "acceleration": "none"}},
        {"prior": lambda x: 0.99995 * x + 2e-5, "solver": {"max_iter": 5, "acceleration": "none", "tol": 0}},
        {"prior": "identity", "solver": {"step": 2, "max_iter": 5, "init": zoo.START[:16, :16]}},
        {"prior": "learned", "solver": {"max_iter": 2}},
    ],
    ids=["steady and slow", "a far fixed point", "a cycle", "a fixed schedule"],
)
def test_a_run_that_neither_converges_nor_diverges_is_not_passed(parts):
    result = check_one("converges", budget=0.1, **parts)
    assert (result.verdict, result.informative) == ("measured", False), result.summary


def test_momentum_that_has_not_yet_blown_up():
    solver = {"step": 1.4, "max_iter": 30, "acceleration": "nesterov", "init": zoo.START[:16, :16], "tol": 0}
    parts = {"data": picture(), "operator": "inpainting", "prior": "identity"}
    assert [pnpkit.solve(**parts, solver=solver | {"max_iter": n})[0].stop for n in (30, 900)] == [
        "max_iter",
        "diverged",
    ]
    assert check_one("converges", **parts, solver=solver).verdict == "failed"
    assert check_one("converges", **parts, solver=solver | {"acceleration": "none"}).verdict != "failed"


def test_a_fixed_schedule_that_is_running_away():
    spec = pnpkit.load(data=picture(), operator="mri", solver=planted.Pgm(-0.08), checks=["converges"], budget=0.1)
    assert pnpkit.solve(spec)[0].stop == "completed" and pnpkit.check(spec).checks[0].verdict == "failed"


def test_every_input_is_run():
    def prior(x):
        return smooth(x) * (1.5 if x.max() > 0.8 else 1)

    data = [0.5 * picture(8, top=100 + k) for k in range(20)] + [0.9 + 0 * picture(8)]
    assert check_one("converges", {"images": data[:-1], "scale": 1}, prior=prior).verdict == "passed"
    result = check_one("converges", {"images": data, "scale": 1}, prior=prior)
    assert result.verdict == "failed" and result.witness.notes["image"] == 20


def test_divergence_is_reported_though_the_spec_names_other_checks(tmp_path):
    report = pnpkit.check(**UPHILL, checks=["adjoint"], out=tmp_path)
    assert [(check.type, check.verdict) for check in report.checks] == [("adjoint", "passed"), ("converges", "failed")]
    assert not report.ok and "diverged" in report.convergence
    witness = tmp_path / "witnesses/02-converges.npz"
    assert pnpkit.replay(witness, pnpkit.load(**UPHILL)).violated
    assert not pnpkit.replay(witness, pnpkit.load(**UPHILL | {"solver": "pnp_pgm"})).violated


def test_slow_divergence_is_left_to_the_check_and_withdraws_a_guarantee():
    unasked, asked = (pnpkit.check(**DRIFTING, checks=[check]) for check in ("adjoint", "converges"))
    assert unasked.ok and "used up its iterations" in unasked.scope
    assert not asked.ok and "no fixed point" in asked.guarantees[0].premise


@pytest.mark.parametrize(
    ("check", "ok"),
    [({"type": "converges"}, True), ({"type": "fixed_points"}, True), ({"type": "s_rec", "min": 2}, False)],
)
def test_a_spec_that_expects_a_fault_may_diverge(check, ok):
    report = pnpkit.check(**UPHILL, checks=[check | {"expect": "failed"}])
    assert report.checks[0].succeeded and report.ok == ok and "diverged" in report.convergence


def test_a_drift_withdraws_the_guarantee_and_fails_its_gate_whichever_checks_are_named():
    parts = {"data": picture(8), "operator": "inpainting", "prior": lambda x: x + 0.01, "budget": 0.1}
    unasked, gate = (pnpkit.check(**parts, checks=[check]) for check in ("adjoint", "guarantee"))
    assert unasked.guarantees == pnpkit.check(**parts, checks=["converges"]).guarantees
    assert "diverged" in unasked.convergence and not unasked.guarantees[0].applies
    assert unasked.ok and not gate.ok
