"""Certificates come from registered rules, a plugin's as much as pnpkit's."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import deepinv
import pytest
import torch

import pnpkit
from pnpkit.core.composition import Chain, Stack
from pnpkit.plugins.operators.inpainting import Inpainting
from pnpkit.plugins.priors.wavelet import WaveletShrinkage
from pnpkit.registry import CertificateConfig, hookimpl
from tests import planted
from tests.helpers import ROOT, check_one, dense, picture, problem_of

LARGE = 48
"""A side at which no dense matrix is made."""


def plugin(kind, structure):
    class Only(pnpkit.Rule):
        classes = (kind,)

        def prove(self, component, ctx):
            ctx.assume("pigs fly")
            return structure

    class Config(CertificateConfig):
        type: Literal["mine"] = "mine"

        def build(self):
            return Only()

    return [SimpleNamespace(__name__="lab", pnpkit_components=hookimpl(lambda: [Config]))]


def lam(operator, side=8, **parts):
    result = check_one("operator_norm", picture(side), operator=operator, budget=0.1, **parts)
    return result, result.constants.get("lambda")


def exact(operator, side=8):
    problem = problem_of(picture(side, dtype=torch.float64), operator)
    return float(torch.linalg.matrix_norm(dense(problem.operator.A, problem.operator.A_adjoint(problem.y)), 2) ** 2)


@pytest.mark.parametrize(
    "operator",
    [
        planted.Shear(),
        {"type": "deepinv", "name": "Downsampling", "args": {"factor": 2, "filter": "bicubic"}},
        {"type": "deepinv", "name": "MRI"},
    ],
    ids=["plugin", "deepinv", "complex"],
)
def test_a_small_operator_is_proved_by_its_matrix(operator):
    result, found = lam(operator)
    assert found.lower <= found.upper == pytest.approx(exact(operator), rel=1e-5)
    assert "pnpkit:dense_matrix, assuming that the operator is linear" in result.summary


def test_an_operator_in_float32_gets_a_margin_for_its_rounding():
    upper = lam(planted.Shear(forward=lambda y: y.float().to(y.dtype)))[1].upper
    assert exact(planted.Shear()) * (1 + 1e-6) < upper < exact(planted.Shear()) * 1.001


@pytest.mark.parametrize(
    "forward", [torch.relu, lambda y: y + 1e-3, lambda y: y.clamp(-50, 50), lambda y: y / len(y), lambda y: y * y.abs()]
)
def test_a_map_that_is_not_linear_has_no_matrix(forward):
    assert lam(planted.Shear(forward=forward))[1].upper is None


def test_a_large_operator_needs_a_rule_which_covers_its_class_alone():
    class Louder(planted.Shear):
        pass

    rule = plugin(planted.Shear, pnpkit.Spectrum(4.0))
    assert lam(planted.Shear(), LARGE)[1].upper is None and lam(Louder(), LARGE, plugins=rule)[1].upper is None
    result, found = lam(planted.Shear(), LARGE, plugins=rule)
    assert found.upper == pytest.approx(4) and "lab:mine, assuming that pigs fly" in result.summary


def test_a_rule_may_name_a_deepinv_physics():
    rule = plugin(deepinv.physics.Denoising, pnpkit.Spectrum(1.0, 1.0))
    assert lam({"type": "deepinv", "name": "Denoising"}, LARGE, plugins=rule)[1].upper == pytest.approx(1)


@pytest.mark.parametrize("spectrum", [(3.0,), (4.0, 3.0)])
def test_a_rule_that_an_image_contradicts_is_an_error_even_unasked(spectrum):
    parts = {"data": picture(8), "operator": planted.Shear(), "prior": "wavelet", "budget": 0.1}
    report = pnpkit.check(**parts, checks=["adjoint"], plugins=plugin(planted.Shear, pnpkit.Spectrum(*spectrum)))
    assert not report.ok and not any(found.applies for found in report.guarantees)
    assert any("contradicts the certificate" in found.summary for found in report.guarantees)


BLUR, HOLES = {"type": "blur", "padding": "circular"}, {"type": "inpainting", "ratio": 0.5}


@pytest.mark.parametrize("kind", ["chain", "stack"])
def test_a_composition_is_proved_from_its_parts(kind):
    operator = {"type": kind, "operators": [BLUR, HOLES]}
    result, found = lam(operator)
    assert exact(operator) <= found.upper == pytest.approx({"chain": 1, "stack": 2}[kind])
    assert "pnpkit:composition, pnpkit:operators" in result.summary and "assuming" not in result.summary


def test_a_composition_takes_a_plugins_proof_and_its_assumptions():
    rule = plugin(planted.Shear, pnpkit.Spectrum(4.0))
    twice = Chain([planted.Shear(), Stack([planted.Shear(), planted.Shear()], picture(LARGE)[None])])
    assert lam(twice, LARGE)[1].upper is None
    result, found = lam(twice, LARGE, plugins=rule)
    assert found.lower <= found.upper == pytest.approx(32) and "pigs fly" in result.summary


def test_a_subclass_or_a_patched_object_inherits_no_proof_and_no_step():
    class Doubled(Inpainting):
        def A(self, x):
            return 2 * super().A(x)

        A_adjoint = A

    doubled = Doubled.__new__(Doubled)
    vars(doubled).update(vars(problem_of(picture(LARGE)).operator))
    assert lam(doubled, LARGE)[1].upper is None
    assert problem_of(picture(LARGE), doubled).smoothness() == pytest.approx(4, rel=1e-4)
    patched = WaveletShrinkage("haar", 2, 0.1, 256)
    patched.denoise = lambda x: x / 2
    assert check_one("nonexpansive", prior=patched, budget=0.1).verdict == "passed"


class Half(pnpkit.Prior):
    def denoise(self, x):
        return x / 2


@pytest.mark.parametrize(("bound", "verdict"), [(0.5, "certified"), (0.4, "error")])
def test_a_rule_may_prove_a_priors_bounds_through_wrappers_unless_a_pair_refutes_them(bound, verdict):
    parts = {"prior": {"type": "relaxed", "weight": 0.5, "prior": Half()}, "budget": 0.1}
    result = check_one("nonexpansive", **parts, plugins=plugin(Half, pnpkit.Bounds(lipschitz=bound)))
    assert result.verdict == verdict
    assert ("pnpkit:priors, lab:mine" if verdict == "certified" else "contradicts the certificate") in result.summary


def test_the_rule_in_the_docs_certifies_its_operator(cli):
    page = (ROOT / "docs/certificates.md").read_text(encoding="utf-8")
    Path("flat_field.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    Path("spec.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    status, output = cli("verify", "spec.yaml", "--plugin", "flat_field.py")
    assert status == 0 and "flat_field:vignette_norm" in output


def test_no_guarantee_rests_on_a_priors_rule_that_a_pair_refutes():
    class Gain(pnpkit.Prior):
        def __init__(self, gain):
            self.gain = gain

        def denoise(self, x):
            return self.gain * x

    parts = {"data": picture(8), "operator": "mri", "checks": ["adjoint"], "budget": 0.1}
    parts["plugins"] = plugin(Gain, pnpkit.Bounds(averaged=0.5))
    true, false = (pnpkit.check(prior=Gain(gain), **parts) for gain in (0.9, -0.5))
    assert true.ok and true.shown[0].basis == "certified"
    assert not false.ok and "contradicts the certificate" in false.shown[0].summary


@pytest.mark.parametrize("check", ["step_size", "contraction"])
def test_a_proved_spectrum_certifies_no_step_that_takes_a_wrong_adjoint(check):
    class Gains(pnpkit.Operator):
        def __init__(self, back):
            self.back = back

        def A(self, x):
            return x

        def A_adjoint(self, y):
            return self.back * y

    parts = {"data": picture(8), "prior": "wavelet", "solver": {"step": 0.5}, "budget": 0.1}
    assert [check_one(check, operator=Gains(back), **parts).verdict for back in (1, 1.1)] == ["certified", "passed"]


def test_an_operator_that_returns_float32_whatever_it_is_given_is_checked_like_any_other():
    class Single(pnpkit.Operator):
        def A(self, x):
            return 2 * x.float()

        A_adjoint = A

    assert pnpkit.check(data=picture(8), operator=Single(), prior="wavelet", budget=0.1).ok
    assert lam(Single())[1].upper == pytest.approx(4, rel=1e-3)
