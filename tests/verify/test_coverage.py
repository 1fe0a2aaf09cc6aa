"""A verdict concerns every input, size and slice, in the units of the result."""

import numpy as np
import pytest
import torch

import pnpkit
from pnpkit.registry import OperatorConfig, PriorConfig
from tests import planted
from tests.helpers import check_one, picture, smooth

FIRMLY = {"type": "nonexpansive", "firmly": True}


def sizes(count):
    return [picture(4 + k, 4) for k in range(count)]


class GainOfSlice(OperatorConfig):
    """The identity, but twice as strong on the last of five slices."""

    type: str = "gain_of_slice"
    slice_dims = 2

    def image_shape(self, measured):
        return (1, *measured[-2:])

    def build(self, ctx):
        class Gain(pnpkit.Operator):
            def A(self, x):
                return (2 if ctx.slice == 4 else 1) * x

            A_adjoint = A

        return Gain()


class Fitted(PriorConfig):
    """Built for each image, and expansive only for one without contrast."""

    type: str = "fitted"

    def build(self, ctx):
        gain = 0.9 if ctx.conditions().contrast > 0.02 else 1.1
        return lambda x: gain * smooth(x)


def caught_and_replayed(check, out, **parts):
    spec = pnpkit.load(checks=[check], budget=0.1, **parts)
    report = pnpkit.check(spec, out=out)
    assert report.checks[0].verdict == "failed" and not report.guarantees[0].applies
    assert pnpkit.replay(next((out / "witnesses").iterdir()), spec).violated
    return report


def test_a_step_that_is_too_long_for_one_slice(tmp_path):
    data = {"measurements": np.stack([picture(6)[0].numpy()] * 5), "scale": 1}
    report = caught_and_replayed(
        "step_size", tmp_path, data=data, operator=GainOfSlice(), prior="wavelet", solver={"step": 1}
    )
    assert "slice 4" in report.checks[0].summary and report.guarantees[0].largest_step == pytest.approx(0.5)
    assert check_one("guarantee", data, GainOfSlice(), "wavelet", solver={"step": 1}).verdict == "not_applicable"


def test_a_prior_that_is_expansive_for_one_image(tmp_path):
    data = [*(picture(12, top=60 + 20 * k) for k in range(5)), 0.5 + 1e-3 * picture(12)]
    caught_and_replayed("nonexpansive", tmp_path, data=data, operator="mri", prior=Fitted())


def test_a_prior_that_is_expansive_at_the_smallest_of_ten_sizes(tmp_path):
    def prior(x):
        return x * (1.1 if x.shape[2] == 4 else 0.9)

    caught_and_replayed("nonexpansive", tmp_path, data=sizes(10), operator="inpainting", prior=prior)


def test_a_proof_reaches_every_size_and_a_search_that_does_not_gives_no_verdict():
    assert check_one(FIRMLY, sizes(18), prior="wavelet", budget=0.1).verdict == "certified"
    searched = check_one("nonexpansive", sizes(18), prior=lambda x: 0.9 * x, budget=0.02)
    assert (searched.verdict, searched.informative) == ("measured", False) and "not examined" in searched.summary


def test_a_certificate_for_some_sizes_is_none_for_the_spec():
    result = check_one("step_size", [picture(8), picture(8, top=9), picture(48)], planted.Shear(), budget=0.1)
    assert result.verdict == "passed" and result.constants["lambda"].upper is None


def test_delta_is_in_the_units_of_the_result(tmp_path):
    data, prior = {"images": 200 * picture(), "scale": 200}, {"type": "wavelet", "threshold": 0.02}
    delta = check_one("bounded_residual", data, prior=prior, budget=0.1).constants["delta"]
    assert 0.95 * delta.upper < delta.lower <= delta.upper == pytest.approx(200 * 0.02 * 16)
    claim = {"type": "bounded_residual", "max": 1}
    pnpkit.check(data=data, operator="mri", prior=prior, checks=[claim], budget=0.1, out=tmp_path)
    assert pnpkit.replay(next((tmp_path / "witnesses").iterdir()), data=data).value > 60


@pytest.mark.parametrize("tol", [1e-5, 1e-2])
def test_the_radius_bounds_a_whole_volume_in_its_own_units(tol):
    volume = 900 * np.stack([picture(top=100 + 9 * k)[0].numpy() for k in range(6)])
    parts = {"data": {"images": [np.full((12, 12), 9, "f4"), volume], "scale": 900}, "solver": {"tol": tol}}
    parts |= {"operator": {"type": "inpainting", "ratio": 0.9}, "prior": {"type": "subspace", "frequencies": 3}}
    bound = pnpkit.check(**parts, checks=["step_size"], budget=0.1).guarantees[2]
    error = max(float(torch.dist(item.image, item.truth)) for item in pnpkit.solve(**parts))
    assert bound.basis == "certified" and error <= bound.radius < 3 * error
