"""The theory of Gan et al. 2023: its instances X11-X14, and checks that catch planted faults."""

import math
from dataclasses import replace

import pytest
import torch

import pnpkit
from pnpkit.core.blind import BlindLeastSquares
from pnpkit.plugins.priors.gmm import GaussianMixture
from pnpkit.plugins.priors.wrappers import Relaxed
from pnpkit.solvers.bc_pnp import BcPnp
from pnpkit.verify.theory.blocks import Objective, one_step, one_sweep, sequential_rate
from tests.helpers import dense, distance, picture, prior_of, problem_of, smooth

SOLVER = BcPnp("auto", random=False, hold=[], seed=0)


def row(*values):
    return torch.tensor(values, dtype=torch.float64).view(1, 1, 1, -1)


def standard_normal():
    return GaussianMixture(torch.zeros(1), [1.0], [1.0], 1.0, (1, 1, 1))


class Convolution(pnpkit.BlindOperator):
    """The full convolution of two rows, given by its forward map alone."""

    def forward(self, blocks):
        x, kernel = blocks["x"], blocks["kernel"]
        return torch.conv2d(x, kernel.flip(3), padding=(0, kernel.shape[3] - 1))


def blind_problem(y, start, prior):
    operator = Convolution(start["x"].shape[1:], {"kernel": start["kernel"]})
    return pnpkit.Problem(BlindLeastSquares(operator, y, start), dict.fromkeys(start, prior))


def inexact_step(a):
    """g = x^2 / 2, from 0, with a denoiser that is off by 1."""
    fidelity = problem_of(row(0.0)[0], {"type": "inpainting", "ratio": 1}, prior="tv").fidelity
    objective = Objective(pnpkit.Problem(fidelity, {"x": standard_normal()}), SOLVER.update, 1 / a, 1e-12)
    return replace(objective.at({"x": row(0.0)}).move("x", row(1.0)), L=1.0), objective.constants(1.0, 1.0)


def test_x11_lemma_1_is_false_as_published():
    move, c = inexact_step(a=2)
    fall = move.before.f - move.after.f
    assert (c.M, c.Lam, -fall, move.length**2) == pytest.approx((2, 4, 1.5, 1))
    assert fall / c.eta + c.Lam / 2 == pytest.approx(-1)
    (corrected,) = one_sweep([move])
    assert corrected.use == pytest.approx(1) and corrected.use <= 1


def test_x12_theorem_1_needs_the_corrected_b2():
    move, c = inexact_step(a=1.25)
    fall, published = move.before.f - move.after.f, 2 * c.A2**2 + c.Lam * c.A1**2
    assert (move.after.grad_f**2, c.B1, published, c.B2) == pytest.approx((5.0625, 81, 53.15625, 141.75))
    assert (c.B1 * fall + published, c.B1 * fall + c.B2) == pytest.approx((-37.96875, 50.625))
    assert [comparison.use <= 1 for comparison in sequential_rate([move])] == [True, True]


def test_x13_a_fixed_step_can_raise_a_bilinear_objective():
    start = {"x": row(1.0), "kernel": row(4.0)}
    point = Objective(blind_problem(row(0.0), start, standard_normal()), SOLVER.update, 0.5, 1e-12).at(start)
    move = point.move("x", row(0.0))
    assert (float(move.after.blocks["x"]), move.after.f - point.f) == pytest.approx((-3.5, 101.25))
    assert [*one_step(move), *one_sweep([move])] == []


@pytest.mark.parametrize(
    ("rho", "values", "largest", "end"),
    [
        (1.0, (17.434327, 11.263389, 9.357873), 0.272890, (0.973974, 0.933087)),
        (0.5, (8.512341, 6.410376, 4.704321), 0.254603, (0.967195, 0.873968)),
    ],
)
def test_x14_blind_deconvolution(rho, values, largest, end):
    mixture = GaussianMixture(torch.tensor([[1.0, 1.0], [-1.0, -1.0]]), [0.25], [1.0], 0.5, (1, 1, 2))
    states = [{"x": row(0.5, 0.2), "kernel": row(1.0, 0.0)}]
    problem, solver = blind_problem(row(1, 1.5, 0.5), states[0], Relaxed(mixture, rho)), BcPnp(0.1, False, [], 0)
    for _ in range(100):
        states.append(solver.step(problem, states[-1]))
    objective = Objective(problem, solver.update, 0.1, 1e-12)
    assert [objective.at(states[k]).f for k in (0, 1, 100)] == pytest.approx(values, abs=1e-6)
    for block in states[-1].values():
        assert block.flatten().tolist() == pytest.approx(end, abs=1e-6)
    met = max(problem.fidelity.smoothness_at(state, name) for state in states[:20] + states[-1:] for name in state)
    assert 0.1 * met / 1.01 == pytest.approx(largest, abs=2e-3)
    assert pytest.approx(10) == objective.constants(1).M and objective.at(states[-1]).grad_f < (
        1e-9 if rho == 1 else 1e-3
    )
    assert torch.linalg.matrix_norm(
        dense(lambda v: torch.cat([mixture.linearised(row(0, 0))[1](u) for u in v.split(1)]), row(0, 0)), 2
    ) == pytest.approx(2.5)


def test_the_mixture_denoises_as_quadrature_does():
    prior = prior_of({"type": "gmm", "means": [0, 1], "variances": [0.01, 0.2], "weights": [3, 1], "sigma": 0.3})
    t, z = torch.linspace(-5, 6, 20001, dtype=torch.float64)[:, None], row(-1, 0.2, 0.5, 2)
    density = 3 * torch.exp(-(t**2) / 0.02) / 0.1 + torch.exp(-((t - 1) ** 2) / 0.4) / math.sqrt(0.2)
    posterior = density * torch.exp(-((z.flatten() - t) ** 2) / 0.18)
    assert distance(prior(z).flatten(), (t * posterior).sum(0) / posterior.sum(0)) < 1e-9


@pytest.mark.parametrize(
    "wrap",
    [lambda p: p, lambda p: {"type": "relaxed", "prior": {"type": "scaled", "scale": 3, "prior": p}}],
    ids=["bare", "wrapped"],
)
def test_the_mixture_is_the_proximal_map_of_its_regulariser(wrap):
    prior = prior_of(wrap({"type": "gmm", "means": [0.2, 0.8], "variances": 0.002, "sigma": 0.1}))
    z, v = torch.rand(2, 2, 1, 4, 4, dtype=torch.float64)
    x, h = prior(z), prior.regulariser
    assert distance(h.gradient(x), z - x) < 1e-9
    assert distance((h.value(x + 1e-7 * v) - h.value(x - 1e-7 * v)) / 2e-7, ((z - x) * v).sum((1, 2, 3))) < 1e-4


BLOCK_CHECKS = ["gradient", "mmse_jacobian", "block_descent", "block_rate"]
KERNEL = {"type": "gmm", "means": [0.0, 0.2], "variances": 0.01, "sigma": 0.02}
BLUR = {"operator": {"type": "blind_blur", "sigma": 0.7, "size": 3}, "prior": {"x": "gmm", "kernel": KERNEL}}


@pytest.mark.parametrize(
    "parts",
    [
        BLUR,
        {"operator": {"type": "blind_mri", "coils": 2, "ratio": 1}, "prior": {"x": "gmm", "coils": KERNEL}},
        {"operator": Convolution((1, 12, 12), {"kernel": row(0.5, 0.5)}), "prior": {"x": "gmm", "kernel": KERNEL}},
        {"operator": "mri", "prior": {"type": "relaxed", "prior": "gmm"}},
    ],
    ids=["blur", "mri", "forward map", "one block"],
)
def test_sound_problems_pass(parts):
    report = pnpkit.check(data=picture(12), checks=BLOCK_CHECKS, budget=0.4, **parts)
    assert [check.verdict for check in report.checks[:4]] == ["passed"] * 4, str(report)
    assert set(report["block_descent"].details["uses"]) == {"P2-L2", "P2-L1"}
    assert set(report["block_rate"].details["uses"]) == {"P2-T1", "P2-T1, the gradient", "P2-T2"}


class Overshooting(BcPnp):
    def update(self, problem, blocks, block, gamma):
        return problem.T(blocks, 3 * gamma, block)


class Timid(BcPnp):
    def update(self, problem, blocks, block, gamma):
        return blocks[block].lerp(problem.T(blocks, gamma, block), 0.01)


class Quadratic(pnpkit.Regulariser):
    smoothness = 1.0

    def value(self, x):
        return x.square().flatten(1).sum(1) / 2


class Claimed(pnpkit.Prior):
    """A function that claims to be the proximal map of |x|^2 / 2, which x / 2 is."""

    regulariser = Quadratic()

    def __init__(self, function):
        self.function = function

    def denoise(self, x):
        return self.function(x)


class Flat(Convolution):
    def curvature(self, blocks, block):
        return super().curvature(blocks, block) / 100


class Uphill(pnpkit.Solver):
    iterates = "T"

    def step(self, problem, state):
        return {"x": state["x"] + self.step_size(problem) * problem.grad(state)}


class WrongPullback(Convolution):
    def pullback(self, blocks, block, residual):
        return super().pullback(blocks, block, residual) * (1.01 if block == "kernel" else 1)


@pytest.mark.parametrize(
    ("check", "parts"),
    [
        ("block_descent", BLUR | {"solver": Overshooting("auto", False, [], 0)}),
        ("block_rate", BLUR | {"solver": Overshooting("auto", False, [], 0)}),
        ("block_rate", BLUR | {"solver": Timid("auto", False, [], 0)}),
        ("block_descent", {"operator": "mri", "prior": Claimed(lambda x: 1.2 * x)}),
        ("block_descent", {"operator": "mri", "prior": "gmm", "solver": Uphill()}),
        ("block_rate", {"operator": "mri", "prior": "gmm", "solver": Uphill()}),
        ("block_descent", BLUR | {"operator": Flat((1, 12, 12), {"kernel": row(0.5, 0.5)})}),
        ("mmse_jacobian", {"operator": "mri", "prior": Claimed(lambda x: smooth(x) - 0.1 * x)}),
        ("gradient", {"operator": WrongPullback((1, 12, 12), {"kernel": row(0.5, 0.5)}), "prior": "gmm"}),
    ],
)
def test_the_fault_is_caught_with_a_witness_that_replays(check, parts, tmp_path):
    spec = pnpkit.load(data=picture(12), checks=[check], **parts)
    assert pnpkit.check(spec, out=tmp_path).checks[0].verdict == "failed"
    assert pnpkit.replay(next((tmp_path / "witnesses").iterdir()), spec).violated


def test_a_solver_that_bypasses_its_update_is_not_passed():
    class Elsewhere(BcPnp):
        def step(self, problem, state):
            return state

    report = pnpkit.check(data=picture(12), checks=["block_descent"], solver=Elsewhere("auto", False, [], 0), **BLUR)
    assert report.checks[0].verdict == "not_applicable"


def test_a_model_that_is_not_linear_in_its_block_raises_no_alarm():
    class Squared(Convolution):
        def forward(self, blocks):
            return super().forward(blocks | {"kernel": blocks["kernel"] ** 2})

    parts = BLUR | {"operator": Squared((1, 12, 12), {"kernel": row(0.7, 0.7)})}
    assert pnpkit.check(data=picture(12), checks=BLOCK_CHECKS, budget=0.4, **parts).ok


def test_a_plugin_may_supply_its_own_regulariser():
    assert pnpkit.check(data=picture(12), operator="mri", prior=Claimed(lambda x: x / 2), checks=BLOCK_CHECKS).ok


def test_with_networks_only_the_residual_is_reported():
    report = pnpkit.check(data=picture(18), operator="blind_blur", budget=0.1)
    assert report.ok and not any(guarantee.applies for guarantee in report.guarantees)
    for name in ("block_descent", "block_rate"):
        assert report[name].verdict == "not_applicable" and report[name].constants["G"].lower > 0
    assert {report[name].verdict for name in ("error_bound", "fixed_points", "step_size")} == {"not_applicable"}
