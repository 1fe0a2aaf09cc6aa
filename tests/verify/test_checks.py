import json
import re
import subprocess
import sys

import hypothesis
import numpy as np
import pytest
import torch

import pnpkit
from pnpkit.registry import CheckConfig
from pnpkit.verify import Check, Outcome, strategies
from pnpkit.verify.search import lipschitz
from tests import planted
from tests.helpers import check_one, picture, smooth


@pytest.mark.parametrize(
    ("check", "parts", "verdict"),
    [
        *((name, {}, "passed") for name in ("adjoint", "linear", "prox", "gradient", "repeatable")),
        *((name, {}, "passed") for name in ("fixed_points", "error_bound")),
        ("prox", {"operator": "blur"}, "not_applicable"),
        ("operator_norm", {}, "certified"),
        ("operator_norm", {"operator": planted.Shear()}, "certified"),
        ("operator_norm", {"operator": {"type": "deepinv", "name": "Denoising"}}, "certified"),
        ("step_size", {}, "certified"),
        ("step_size", {"operator": planted.Shear()}, "certified"),
        ("step_size", {"solver": "pnp_admm"}, "certified"),
        ("step_size", {"solver": planted.Admm()}, "passed"),
        ("step_size", {"solver": "bc_pnp"}, "measured"),
        ("residual_lipschitz", {}, "measured"),
        ({"type": "residual_lipschitz", "max": 1}, {}, "passed"),
        ({"type": "nonexpansive", "firmly": True}, {}, "passed"),
        ("nonexpansive", {"prior": planted.Remembering()}, "not_applicable"),
        ("nonexpansive", {"prior": torch.log}, "error"),
        ({"type": "bounded_residual", "max": 0.33}, {"prior": "wavelet"}, "certified"),
        ({"type": "s_rec", "min": 0.01}, {}, "passed"),
        ({"type": "s_rec", "domain": "subspace"}, {}, "not_applicable"),
        ({"type": "s_rec_range", "min": 0.9}, {"operator": {"type": "inpainting", "ratio": 1}}, "certified"),
        ({"type": "s_rec_range", "min": 1e-4}, {"operator": planted.Shear()}, "certified"),
        ({"type": "s_rec_range", "min": 1e-4}, {"prior": lambda x: x.mean((2, 3), True).expand_as(x)}, "measured"),
        ("contraction", {}, "passed"),
        ("contraction", {"prior": {"type": "subspace", "frequencies": 2}}, "certified"),
        ("fixed_points", {"solver": "pnp_hqs"}, "passed"),
        ("fixed_points", {"solver": "bc_pnp"}, "not_applicable"),
    ],
    ids=lambda value: re.sub(" at 0x[0-9a-f]+", "", str(value)),
)
def test_verdicts(check, parts, verdict):
    result = check_one(check, **{"prior": smooth, **parts})
    assert result.verdict == verdict, result.summary


def test_expansion_is_a_failure_only_where_the_check_is_named():
    report = pnpkit.check(data=picture(), operator={"type": "mri", "ratio": 0.6}, prior=planted.one_pixel, budget=0.3)
    assert report.ok and report["nonexpansive"].verdict == "measured"
    assert report["nonexpansive"].constants["lipschitz"].lower == pytest.approx(1.1)
    assert (report["error_bound"].verdict, report["error_bound"].informative) == ("passed", False)
    assert "uninformative" in report["error_bound"].summary


@pytest.mark.parametrize(
    ("checks", "ok"),
    [
        (["adjoint"], True),
        (["adjoint", "prox"], False),
        (["adjoint", {"type": "prox", "expect": "not_applicable"}], True),
        ([{"type": "adjoint", "expect": "failed"}], False),
        ([{"type": "residual_lipschitz", "max": 0.1, "expect": "failed"}], True),
    ],
)
def test_what_counts_as_success(checks, ok):
    assert pnpkit.check(data=picture(), operator="blur", prior=smooth, checks=checks).ok == ok


def test_a_check_that_crashes_leaves_the_others_running():
    class Crashing(CheckConfig):
        def build(self):
            class Crash(Check):
                def run(self, study):
                    return Outcome("passed", f"{1 / 0}")

            return Crash()

    report = pnpkit.check(data=picture(), operator="mri", checks=[Crashing(type="crash"), "adjoint"])
    assert [check.verdict for check in report.checks] == ["error", "passed"] and not report.ok
    assert "ZeroDivisionError" in report.checks[0].summary


def test_the_witness_attains_the_bound_and_a_shrunk_example_comes_beside_it():
    result = check_one("nonexpansive", prior=lambda x: 1.3 * smooth(x))
    arrays = result.witness.arrays
    ratios = [
        float(1.3 * smooth(h[None]).norm() / h.norm())
        for h in (arrays["x"] - arrays["z"], arrays["shrunk_x"] - arrays["shrunk_z"])
    ]
    assert arrays["x"].dtype == torch.float64
    assert ratios[0] == pytest.approx(result.constants["lipschitz"].lower, rel=1e-5) and ratios[0] >= ratios[1] > 1
    shrunk = result.witness.notes["shrunk"]
    assert (shrunk["noise"], shrunk["scale"], shrunk["background"]) == (0, 0, "picture")


def test_a_false_gradient_cannot_raise_the_bound():
    result = check_one("nonexpansive", prior=lambda x: (0.5 * x).detach() + 9 * (x - x.detach()))
    assert result.verdict == "passed" and result.constants["lipschitz"].lower == pytest.approx(0.5)


def test_each_constant_is_searched_once(monkeypatch):
    shifts, search = [], lipschitz._Search
    monkeypatch.setattr(lipschitz, "_Search", lambda *given: shifts.append(given[1]) or search(*given))
    pnpkit.check(data=picture(), operator="mri", prior=smooth, budget=0.3)
    assert len(shifts) == len(set(shifts)) >= 2


def test_the_budget_scales_the_work():
    def calls(budget):
        seen = []
        check_one("residual_lipschitz", prior=lambda x: seen.append(1) or smooth(x), budget=budget)
        return len(seen)

    assert calls(1) > 2 * calls(0.2)


def test_only_a_local_prior_is_searched_on_crops():
    local, other = (check_one("residual_lipschitz", picture(70), prior=p, budget=0.2) for p in ("wavelet", "subspace"))
    assert "64x64 crops" in local.constants["alpha"].domain and local.witness.arrays["x"].shape == (1, 64, 64)
    assert other.constants["alpha"].domain == "1x70x70 images"


def test_a_fault_at_one_of_several_sizes_is_found():
    operator = planted.Shear(adjoint=lambda x: x * (1 + x.shape[-1] % 2))
    result = check_one("adjoint", [picture(), picture(top=20), picture(15)], operator)
    assert result.verdict == "failed" and "1x15x15" in result.summary


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_units_of_the_data_change_no_verdict(scale):
    def verdicts(factor):
        prior = {"type": "scaled", "scale": 1 / factor, "prior": "wavelet"}
        report = pnpkit.check(data=factor * picture(), operator="mri", prior=prior, budget=0.3)
        return [(check.verdict, check.informative) for check in report.checks], [g.basis for g in report.guarantees]

    assert verdicts(scale) == verdicts(1)


def test_the_same_seed_gives_the_same_report_in_another_process(tmp_path):
    def essence(seed, folder, run):
        (tmp_path / "spec.yaml").write_text(
            f"{{seed: {seed}, budget: 0.3, data: {{sample: coins, crop: 16}}, operator: mri}}"
        )
        run(tmp_path / "spec.yaml", tmp_path / folder)
        report = json.loads((tmp_path / folder / "report.json").read_text())
        return [check | {"seconds": 0} for check in report["checks"]], report["guarantees"]

    def here(spec, out):
        pnpkit.check(spec, out=out)

    def elsewhere(spec, out):
        subprocess.run([sys.executable, "-m", "pnpkit", "verify", spec, "--out", out], check=True, capture_output=True)

    assert essence(1, "a", here) == essence(1, "b", elsewhere) != essence(2, "c", here)


def test_the_callers_precision_settings_neither_leak_in_nor_change():
    def lower():
        return (
            check_one("residual_lipschitz", prior=lambda x: x @ torch.eye(16).to(x) / 3, budget=0.2)
            .constants["alpha"]
            .lower
        )

    expected, state = lower(), torch.get_rng_state()
    with torch.autocast("cpu"), torch.inference_mode():
        assert lower() == expected
        assert torch.is_autocast_enabled("cpu")
    assert torch.equal(state, torch.get_rng_state())


def test_without_ground_truth_the_report_says_what_is_missing():
    data = {"measurements": smooth(picture()[None])[0].numpy()}
    report = pnpkit.check(data=data, operator={"type": "blur", "sigma": 1}, prior="wavelet", budget=0.3)
    assert report.ok and "no ground truth" in report.scope
    assert not report["error_bound"].informative and "no ground truth" in report["error_bound"].summary
    assert [guarantee.applies for guarantee in report.guarantees] == [True, False, False, False, False, True]


@hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=50)
@hypothesis.given(strategies.image_pairs([picture(20), picture(30)], size=(9, 12)))
def test_the_public_strategy_gives_distinct_finite_images(pair):
    x, z = pair
    assert x.shape == z.shape == (1, 1, 9, 12)
    assert 0 < float((x - z).norm()) < np.inf


@hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=2)
@hypothesis.given(hypothesis.strategies.integers(0, 9))
def test_a_check_runs_inside_a_property_test(seed):
    """That takes a private name of hypothesis, so this notices when it goes or changes its meaning."""
    assert check_one("adjoint", seed=seed, budget=0.1).verdict == "passed"


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("Allocator: can't allocate memory")])
def test_running_out_of_memory_is_not_taken_for_having_no_gradient(error):
    def prior(x):
        if x.requires_grad:
            raise error
        return smooth(x)

    assert check_one("nonexpansive", prior=prior, budget=0.1).verdict == "error"


def test_a_step_for_photon_counts_is_certified_only_below_the_limit_for_the_proved_lambda():
    parts = {"data": picture(48), "operator": "downsample", "fidelity": "poisson", "prior": "wavelet", "budget": 0.1}
    safe = check_one("step_size", **parts, solver="pnp_pgm")
    lam = safe.constants["lambda"]
    assert safe.verdict == "certified" and lam.upper > 1.001 * lam.lower
    between = safe.details["limit"] * (1 + lam.lower / lam.upper) / 2
    assert check_one("step_size", **parts, solver={"type": "pnp_pgm", "step": between}).verdict == "passed"
