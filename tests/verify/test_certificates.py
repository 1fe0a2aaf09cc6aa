import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from torch import nn

import pnpkit
from pnpkit.experiment.verification import Verification
from pnpkit.plugins.priors.wavelet import WaveletShrinkage
from pnpkit.verify.certificates.conv import ChainCertificate, Torus
from tests.helpers import Residual, chain, check_one, dense, picture, prior_of


def alpha(prior, limit=None, data=None, **parts):
    result = check_one({"type": "residual_lipschitz", "max": limit}, data, prior=prior, **parts)
    return result.verdict, result.constants["alpha"]


def layers(module):
    return prior_of(module).chain.layers


@hypothesis.settings(max_examples=20, derandomize=True, deadline=None, database=None)
@hypothesis.given(
    widths=st.lists(st.integers(1, 5), max_size=3),
    kernel=st.sampled_from([1, 3, (1, 3), 5]),
    activation=st.sampled_from([nn.ReLU, nn.Tanh, nn.Sigmoid, nn.ELU, nn.Identity, lambda: nn.LeakyReLU(0.7)]),
    size=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    gain=st.sampled_from([0.3, 1.0, 5.0]),
    seed=st.integers(0, 99),
)
def test_no_search_beats_a_certificate(widths, kernel, activation, size, gain, seed):
    torch.manual_seed(seed)
    module = Residual(chain(1, *widths, 1, activation=activation, kernel=kernel), gain)
    parts = {"data": picture(*size), "operator": "inpainting", "prior": module, "budget": 0.3}
    first = Verification(pnpkit.load(**parts, checks=["residual_lipschitz", "nonexpansive"]))
    of_r, of_d = first.run_one(0), first.run_one(1)
    found = of_r.constants["alpha"]
    tuned = check_one({"type": "residual_lipschitz", "max": 1.001 * found.lower}, **parts)
    for result in (of_r, of_d, tuned):
        (interval,) = result.constants.values()
        assert interval.lower <= interval.upper
    assert tuned.constants["alpha"].upper <= found.upper


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_covers_the_dense_norm_of_a_linear_chain(seed):
    torch.manual_seed(seed)
    module = chain(1, 3, 2, 1, activation=nn.Identity, bias=False).double()
    exact = float(torch.linalg.matrix_norm(dense(module, torch.zeros(1, 1, 12, 12).double()), 2).detach())
    assert exact <= ChainCertificate(layers(module), Torus((12, 12))).bound


def test_a_coarse_grid_still_covers_every_size():
    for seed in range(10):
        torch.manual_seed(seed)
        single = chain(1, 1, kernel=5, bias=False)
        peak = float(torch.fft.fft2(single[0].weight.detach().double(), (512, 512)).abs().max())
        assert peak <= ChainCertificate(layers(single), Torus((10_000, 10_000), density=12)).bound <= 1.08 * peak


def test_tuning_closes_a_claim_that_the_closed_form_leaves_open():
    module = Residual(chain(1, 6, 6, 1))
    _, closed = alpha(module)
    norms = [
        float(torch.linalg.matrix_norm(torch.fft.fft2(layer.weight, (18, 18)).permute(2, 3, 0, 1), 2).max())
        for layer in layers(module)
    ]
    assert closed.upper < np.prod(norms)
    verdict, tuned = alpha(module, 0.9 * closed.upper)
    assert verdict == "certified" and tuned.lower <= tuned.upper <= 0.9 * closed.upper
    assert alpha(module, 0.9 * closed.lower)[0] == "failed"


def test_linear_and_projection_priors_are_exact_through_wrappers():
    matrix = np.random.default_rng(0).normal(size=(16, 16))
    wrapped = {
        "type": "relaxed",
        "weight": 0.3,
        "prior": {"type": "scaled", "scale": 5, "prior": {"type": "linear", "matrix": matrix}},
    }
    report = pnpkit.check(
        data=picture(4), operator="inpainting", prior=wrapped, checks=["residual_lipschitz", "nonexpansive"]
    )
    for result, of in zip(report.checks, (0.3 * (np.eye(16) - matrix), 0.7 * np.eye(16) + 0.3 * matrix), strict=True):
        (interval,) = result.constants.values()
        assert (interval.lower, interval.upper) == pytest.approx((np.linalg.norm(of, 2),) * 2, rel=1e-5)
    relaxed = {"type": "relaxed", "weight": 0.3, "prior": "subspace"}
    assert alpha(relaxed, 0.3)[0] == "certified" and alpha(relaxed, 0.29999)[0] == "failed"


def test_only_a_proof_certifies():
    class Subclass(WaveletShrinkage):
        pass

    def declares(x):
        return x / 2

    declares.bounds = pnpkit.Bounds(lipschitz=0.5)
    assert check_one("nonexpansive", prior="wavelet").verdict == "certified"
    for prior in (declares, Subclass("haar", 2, 0.1, 256), {"type": "relaxed", "prior": declares}):
        result = check_one("nonexpansive", prior=prior)
        assert result.verdict == "passed" and result.constants["lipschitz"].upper is None
    assert check_one("nonexpansive", prior="tv").constants["lipschitz"].upper is None


def test_float32_weights_do_not_fail_a_claim_by_their_rounding():
    module = nn.Conv2d(1, 1, 1, bias=False)
    nn.init.constant_(module.weight, 0.1)
    assert alpha(pnpkit.denoiser(module, output="noise"), 0.1)[0] == "passed"


def test_half_precision_is_not_mistaken_for_expansion():
    assert check_one("nonexpansive", prior=lambda x: (0.5 * x.half()).float()).verdict == "passed"


def test_mu_on_a_subspace_is_the_smallest_eigenvalue():
    generator = np.random.default_rng(0)
    matrix, basis = generator.normal(size=(7, 16)), generator.normal(size=(16, 3))
    mu = np.linalg.svd(matrix @ np.linalg.qr(basis).Q, compute_uv=False)[-1] ** 2
    parts = {"data": picture(4), "operator": {"type": "matrix", "file": matrix}}
    for prior, options in (({"type": "subspace", "basis": basis}, {}), ("tv", {"basis": basis})):
        for factor, verdict in ((0.999, "certified"), (1.001, "failed")):
            result = check_one(
                {"type": "s_rec", "domain": "subspace", "min": factor * mu, **options}, prior=prior, **parts
            )
            assert result.verdict == verdict
            assert (result.constants["mu"].lower, result.constants["mu"].upper) == pytest.approx((mu, mu))


def test_too_many_supports_are_searched_and_never_passed():
    result = check_one(
        {"type": "s_rec_range", "min": 1e-6},
        operator={"type": "block_cs", "block": 16},
        prior={"type": "hard_threshold", "k": 4},
    )
    assert result.verdict == "measured" and result.constants["mu"].lower is None
    assert result.constants["mu"].upper < 0.2
