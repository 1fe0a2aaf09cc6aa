"""Each scheme's rates against dense matrices, and the guarantees that the four solvers get from them."""

import numpy as np
import pytest
import torch

import pnpkit
from pnpkit.core.schemes import DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent
from pnpkit.registry import TheoremConfig, hookimpl
from pnpkit.verify import Conclusion, Theorem, premises
from tests import planted
from tests.helpers import Residual, chain, picture, smooth

SOLVERS = ["pnp_pgm", "sd_red", "pnp_admm", "pnp_hqs"]
GATE = {"type": "guarantee", "expect": "certified"}


def report_of(checks=("step_size",), **parts):
    return pnpkit.check(**{"data": picture(12), "operator": "mri", "budget": 0.1, "checks": list(checks), **parts})


def answers(**parts):
    return {guarantee.result: guarantee for guarantee in report_of(**parts).guarantees}


def dense_maps(A, D, gamma, tau):
    eye, gram = np.eye(len(D)), A.T @ A
    J = np.linalg.inv(eye + gamma * gram)
    return {
        ProximalGradient(): D @ (eye - gamma * gram),
        HalfQuadratic(): D @ J,
        DouglasRachford(): eye + J @ (2 * D - eye) - D,
        RedDescent(tau): eye - gamma * (gram + tau * (eye - D)),
    }


def test_no_dense_map_beats_the_rates_of_its_scheme():
    random, closest = np.random.default_rng(0), {}
    for _ in range(400):
        A, gamma = random.normal(size=(random.integers(1, 5), 3)), 10 ** random.uniform(-2, 1.5)
        D = random.uniform(0, 1) * np.eye(3) + random.uniform(0, 0.4) * random.normal(size=(3, 3))
        U = np.linalg.qr(random.normal(size=(3, 2)))[0]
        (least, *_, most), on_span = (np.linalg.eigvalsh(B.T @ B).clip(0) for B in (A, A @ U))
        bounds = {shift: np.linalg.norm(D - shift * np.eye(3), 2) for shift in (0, 0.5, 1)}
        for scheme, matrix in dense_maps(A, D, gamma, 0.7).items():
            rate = min(scheme.rates(None, gamma, least, most, bounds.get))
            on_pairs = scheme.prior_factor(bounds[scheme.shift]) * scheme.data_factor(None, gamma, least, most)
            closest[scheme.name] = max(closest.get(scheme.name, 0), np.linalg.norm(matrix, 2) / min(rate, on_pairs))
        for scheme, matrix in dense_maps(A, U @ U.T, gamma, 0.7).items():
            if rate := scheme.rate_on_model(gamma, *on_span, most, subspace=True):
                domain = np.eye(3) if isinstance(scheme, DouglasRachford) else U
                assert np.linalg.norm(matrix @ domain, 2) <= rate * (1 + 1e-9)
    assert all(0.9 < share <= 1 + 1e-9 for share in closest.values()), closest


def test_each_scheme_applies_its_dense_map():
    random = np.random.default_rng(1)
    A, D, h = random.normal(size=(2, 3)), random.normal(size=(3, 3)), random.normal(size=3)
    parts = {"operator": {"type": "matrix", "file": A}, "prior": {"type": "linear", "matrix": D}}
    problem = pnpkit.build(data=np.zeros((1, 3)), **parts).problem
    for scheme, matrix in dense_maps(A, D, 0.3, 0.7).items():
        state = scheme.step(problem, scheme.state_at(problem, torch.tensor(h).view(1, 1, 1, 3).to(problem.y)), 0.3)
        assert scheme.point(state).flatten().tolist() == pytest.approx(matrix @ h)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_is_proved_to_converge_with_a_proved_prior_and_not_with_an_expansive_one(solver):
    for prior, operator in (("wavelet", "mri"), ("certified", "blur")):
        report = report_of([GATE], prior=prior, operator=operator, solver=solver)
        assert report.ok and "is proved to converge" in report.convergence, str(report)
    report = report_of([GATE], prior=Residual(chain(1, 4, 1), -5.0), solver=solver)
    assert report.checks[0].verdict == "not_applicable" and not any(g.applies for g in report.guarantees)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_certified_radius_holds_for_every_solver(solver):
    parts = {"data": {"images": picture(12), "noise": 0.02}, "prior": "wavelet", "solver": solver}
    parts["operator"] = {"type": "blur", "kernel": [[0.1, 0.8, 0.1]], "padding": "circular"}
    bound, (item,) = answers(**parts)["P1-T2"], pnpkit.solve(**parts)
    assert bound.basis == "certified" and item.stop == "converged"
    assert torch.dist(item.image, item.truth) <= bound.radius < 10 * torch.dist(item.image, item.truth)


def test_the_rate_of_ryu_et_al_covers_a_prior_that_is_expansive():
    parts = {"data": picture(2), "operator": {"type": "inpainting", "ratio": 1}}
    parts["prior"] = {"type": "linear", "matrix": np.diag([1.4, 0.6, 1, 1])}
    found = answers(**parts, solver={"type": "pnp_admm", "step": 4})
    assert not found["DRS-AVG"].applies and found["DRS-RATE"].basis == "certified"
    assert found["DRS-RATE"].rate == pytest.approx((1.4 + 1.6 + 1.28) / (5 + 3.2))
    assert found["DRS-RATE"].step_range == pytest.approx((0.4 / 1.4, np.inf))  # the reflections reach below Ryu's 0.37
    assert "steps above 0.2857" in answers(**parts, solver={"type": "pnp_admm", "step": 0.01})["DRS-RATE"].remedy


@pytest.mark.parametrize(("solver", "largest"), [("pnp_pgm", 2 / 3), ("sd_red", 2 / 3), ("pnp_admm", 1 / 3)])
def test_the_largest_weight_is_given_and_is_the_largest(solver, largest):
    def converges(weight):
        prior = {"type": "relaxed", "weight": weight, "prior": {"type": "linear", "matrix": np.diag([-2, -1, 0, 0.5])}}
        return report_of(data=picture(2), operator="inpainting", prior=prior, solver=solver).shown[0]

    assert converges(0.9).largest_weight == pytest.approx(largest, rel=1e-3)
    assert converges(0.99 * largest).basis == "certified" and not converges(1.01 * largest).applies


def test_a_prox_that_is_not_exact_is_not_covered():
    parts = {"data": picture(4), "prior": "wavelet", "operator": {"type": "blur", "kernel": [[0.1, 0.8, 0.1]]}}
    long = answers(**parts, solver={"type": "pnp_admm", "step": 1e6, "max_iter": 1})["DRS-AVG"]
    assert "conjugate gradients" in long.premise and 100 < long.largest_step < 1e6
    assert "not exact" in answers(**parts, fidelity="poisson", solver={"type": "pnp_hqs", "max_iter": 1})["AVG"].premise


class Declared(pnpkit.Solver):
    scheme = pnpkit.DouglasRachford()


class Lying(pnpkit.ProximalGradient):
    def step(self, problem, state, gamma):
        return super().step(problem, state, 1.5 * gamma)


class Changing(Declared):
    def at(self, iteration):
        return self.with_step(1 + iteration % 2)


@pytest.mark.parametrize(
    ("solver", "verdict"),
    [
        (Declared(), "certified"),
        (planted.Admm(), "passed"),
        (planted.Red(), "passed"),
        (Changing(), "not_applicable"),
        (type("OfASubclass", (pnpkit.Solver,), {"scheme": Lying()})(), "not_applicable"),
    ],
)
def test_a_plugins_solver_is_proved_only_if_its_step_is_the_schemes(solver, verdict):
    assert report_of(["guarantee"], prior="wavelet", solver=solver).checks[0].verdict == verdict


def test_no_answer_depends_on_the_checks():
    choices = (["adjoint"], ["error_bound", "residual_lipschitz", "fixed_points"], ["fixed_points", "nonexpansive"])
    first, *others = (report_of(checks, prior=smooth, solver=planted.Pgm()).guarantees for checks in choices)
    assert others == [first, first] and first[0].basis == first[2].basis == "sampled"


def test_a_sampled_rate_says_that_it_bounds_the_error_and_not_the_residual():
    bound = answers(prior="wavelet", operator={"type": "mri", "ratio": 0.9})["P1-T2"]
    assert (
        bound.distance.startswith("the distance to the truth") and "Residuals may shrink more slowly" in bound.summary
    )


def test_a_prior_that_moves_every_image_a_little_has_no_certified_common_zero():
    found = answers(prior={"type": "wavelet", "threshold": 1e-7}, operator="inpainting")["P1-T3"]
    assert found.basis == "sampled" and found.premises["grad g and R have a common zero"] == "sampled"


def lab(conclude):
    class Mine(Theorem):
        citation, schemes = "our notes", (pnpkit.ProximalGradient,)

        def premises(self, study):
            yield premises.averaged(study, 0.5)

        def conclusion(self, study):
            return conclude()

    class MineConfig(TheoremConfig):
        type: str = "mine"

        def build(self):
            return Mine()

    class Lab:
        @hookimpl
        def pnpkit_components(self):
            return [MineConfig]

    return [Lab()]


def test_a_plugins_theorem_is_applied_and_named():
    gate = GATE | {"theorem": "mine"}
    report = report_of([gate], prior="wavelet", plugins=lab(lambda: Conclusion("all is well")))
    mine = report.guarantees[-1]
    assert report.ok and (mine.result, mine.basis, mine.theorem) == ("mine", "certified", "Lab:mine")
    assert (
        "Theorem from Lab, certificates from pnpkit:" in mine.text and mine.premises["the prior is firmly nonexpansive"]
    )
    with pytest.raises(pnpkit.InputError, match='did you mean "averaged"'):
        report_of([GATE | {"theorem": "average"}], prior="wavelet")


def test_an_exception_in_a_theorem_is_an_error(tmp_path):
    report = report_of(prior="wavelet", plugins=lab(lambda: 1 / 0), out=tmp_path)
    assert not report.ok and report.guarantees[-1].error and "ZeroDivisionError" in report.guarantees[-1].summary
    assert report.guarantees[0].basis == "certified" and 'errors="1"' in (tmp_path / "junit.xml").read_text()
