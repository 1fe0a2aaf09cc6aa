import subprocess
import sys

import pytest
import torch

import pnpkit
from pnpkit.core.derivatives import pulled_back
from pnpkit.verify import memory
from pnpkit.verify.search.gradients import Adam
from tests.helpers import picture


class Step(pnpkit.Prior):
    """Its Lipschitz constant is `slope`, at the grey level 0.5 alone."""

    local = per_image = True

    def __init__(self, slope):
        self.slope, self.calls = slope, 0

    def denoise(self, x):
        self.calls += 1
        return self.slope / 20 * torch.tanh(20 * (x - 0.5))


def checked(prior, *checks):
    data = torch.linspace(0, 1, 40 * 40).view(40, 40).numpy()
    return pnpkit.check(data=data, operator="denoising", prior=prior, checks=list(checks), budget=0.5)


def test_a_climb_finds_a_steep_constant_with_a_witness_of_the_whole_size():
    (found,) = checked(Step(5), "nonexpansive").checks[:1]
    assert found.verdict == "failed" and 4.95 < found.constants["lipschitz"].lower <= 5
    x, z = (found.witness.arrays[name][None] for name in "xz")
    assert x.shape == (1, 1, 40, 40) and x.dtype == torch.float64
    assert (Step(5)(x) - Step(5)(z)).norm() >= found.constants["lipschitz"].lower * (x - z).norm()


@pytest.mark.parametrize(("slope", "limit"), [(5, 4.01), (1.5, 1.01)])
def test_a_claim_that_no_climb_refutes_gets_the_whole_search(slope, limit):
    found = checked(Step(slope), {"type": "residual_lipschitz", "max": limit}).checks[0]
    assert found.verdict == "passed" and "Lanczos and ascent" in found.summary and "24 draws" in found.summary
    assert found.constants["alpha"].lower == pytest.approx(limit - 0.01, rel=0.01)


def test_a_measurement_says_what_it_refutes():
    report = pnpkit.check(data=picture(), operator="denoising", prior=Step(1.5), budget=0.1)
    assert report["nonexpansive"].verdict == "measured"
    assert report["nonexpansive"].summary.endswith("so the prior is not nonexpansive")


def test_the_memory_tells_inputs_apart_and_forgets_the_oldest(monkeypatch):
    x, prior, remembered = torch.rand(1, 1, 4, 4, generator=torch.Generator().manual_seed(0)), Step(5), memory.Memory()
    monkeypatch.setattr(memory, "MAX_BYTES", 2 * x.nbytes)
    remembered.denoised(prior, x).zero_()
    assert torch.equal(remembered.denoised(prior, x.clone()), Step(5)(x)) and prior.calls == 1
    for other in (x.mT, x.view(1, 1, 2, 8), x):
        assert torch.equal(remembered.denoised(prior, other), Step(5)(other))
    assert prior.calls == 4
    assert torch.equal(remembered.denoised(gentle := Step(1), x), gentle(x))


def test_adam_takes_the_steps_of_torchs_own():
    gradients = torch.randn(5, 2, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    ours, theirs = torch.zeros_like(gradients[0]), torch.zeros_like(gradients[0])
    adam = Adam.at_rest(ours, (0.8, 0.9))
    optimiser = torch.optim.Adam([theirs], lr=1, betas=(0.8, 0.9), eps=1e-18, maximize=True)
    for gradient in gradients:
        adam, theirs.grad = adam.after(gradient), gradient
        ours += adam.direction
        optimiser.step()
    assert torch.allclose(ours, theirs)


def test_a_complex_cotangent_is_pulled_back_by_the_adjoint():
    matrix, x, y = torch.randn(3, 3, 3, generator=torch.Generator().manual_seed(0), dtype=torch.complex128)
    assert torch.allclose(pulled_back(matrix @ x.requires_grad_(), x, y), matrix.mH @ y)


def test_verify_imports_nothing_slow_that_it_does_not_need(tmp_path):
    program = (
        "import sys, pnpkit; pnpkit.check(data={'sample': 'camera', 'crop': 16}, operator='mri', budget=0.1, "
        "out='out'); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {"torch._dynamo", "sympy", "scipy.stats", "matplotlib", "deepinv"} & set(done.stdout.split())
