import inspect

import pytest
import torch

import pnpkit
from pnpkit.core.fidelity import Fidelity
from pnpkit.core.operator import OperatorWrapper
from pnpkit.core.schedule import Schedule
from pnpkit.core.space import ImageSpace
from pnpkit.defaults.conditions import measure
from pnpkit.defaults.start import smooth_start
from pnpkit.plugins.complex_images import ComplexOperator, ComplexPrior
from pnpkit.plugins.fidelities.least_squares import LeastSquares
from pnpkit.plugins.priors.wrappers import Relaxed, Scaled
from pnpkit.solvers.driver import iterate
from tests.helpers import dense, distance, picture, prior_of, problem_of

X = picture(8, 12, dtype=torch.float64)
BLUR, MRI = {"type": "blur", "sigma": 0.8}, {"type": "mri", "ratio": 0.5}


def matrix(operator, x=X):
    return dense(problem_of(x, operator).operator.A, x[None])


def test_a_chain_is_the_product_of_its_parts():
    chain = {"type": "chain", "operators": [BLUR, "downsample", MRI]}
    expected = matrix(MRI, X[:, :4, :6]) @ matrix("downsample") @ matrix(BLUR)
    problem = problem_of(X, chain)
    assert distance(matrix(chain), expected) < 1e-12
    assert distance(dense(problem.operator.A_adjoint, problem.y), expected.T) < 1e-12


def test_a_stack_is_its_parts_one_above_the_other():
    stack = {"type": "stack", "operators": [BLUR, MRI, "downsample"]}
    problem, whole = problem_of(X, stack), matrix(stack)
    assert distance(whole.T @ whole, sum(matrix(part).T @ matrix(part) for part in stack["operators"])) < 1e-12
    assert distance(dense(problem.operator.A_adjoint, problem.y), whole.T) < 1e-12


@pytest.mark.parametrize("kind", ["chain", "stack"])
def test_a_part_for_complex_images_makes_them_all_complex(kind):
    operator = {"type": kind, "operators": [BLUR, {"type": "parallel_mri", "coils": 2, "ratio": 0.9}]}
    report = pnpkit.check(data=X, operator=operator, prior="wavelet", checks=["adjoint", "linear"], budget=0.1)
    assert report.ok and problem_of(X, operator).operator.complex_images


@pytest.mark.parametrize(("kind", "shape"), [("chain", None), ("stack", [8, 12])])
def test_real_measurements_go_through_a_composition(kind, shape):
    parts = {"operator": {"type": kind, "operators": [BLUR, "downsample"]}, "prior": "wavelet"}
    data = {"measurements": problem_of(X, parts["operator"]).y[0].cpu(), "shape": shape, "scale": 1}
    assert distance(pnpkit.solve(data=data, **parts)[0].image, pnpkit.solve(data=X, **parts)[0].image) < 1e-9
    with pytest.raises(pnpkit.InputError, match="add kernel"):
        pnpkit.solve(data=data, operator={"type": kind, "operators": ["blur", "downsample"]})


def test_parts_that_do_not_compose_are_refused():
    with pytest.raises(pnpkit.InputError, match=r"block_cs gives .* put it last"):
        problem_of(X, {"type": "chain", "operators": [{"type": "block_cs", "block": 4}, BLUR]})
    with pytest.raises(pnpkit.InputError, match="blind operator cannot be a part"):
        problem_of(X, {"type": "stack", "operators": ["blind_blur"]})


def test_no_operator_holds_the_truth():
    setup = pnpkit.build(data=picture(), operator={"type": "blind_blur", "sigma": 0.7, "size": 3}, prior="tv")
    assert setup.problem.operator.truth is None and setup.operator_truth["kernel"].shape == (1, 1, 7, 7)


def test_wrappers_pass_on_every_attribute_of_the_protocols():
    operator, prior = problem_of(X).operator, prior_of("wavelet")
    for inner, wrappers, own in (
        (operator, [ComplexOperator], {"complex_images"}),
        (
            prior,
            [ComplexPrior, lambda p: Relaxed(p, 0.5), lambda p: Scaled(p, 2)],
            {"bounds", "regulariser", "energy", "relaxation"},
        ),
    ):
        protocol = pnpkit.Operator if inner is operator else pnpkit.Prior
        marks = {name: object() for name in set(protocol.__annotations__) - own}
        vars(inner).update(marks)
        assert all(getattr(wrap(inner), name) is mark for wrap in wrappers for name, mark in marks.items())
    methods = {name for name, value in vars(pnpkit.Operator).items() if inspect.isfunction(value)}
    assert methods - set(vars(OperatorWrapper)) == {"structure", "normalised"}


@pytest.mark.parametrize("sides", [(30,), (5, 6, 7), (3, 4, 5, 2)], ids=str)
def test_one_driver_serves_any_number_of_axes(sides):
    class Masked(pnpkit.Operator):
        def A(self, x):
            return mask * x

        A_adjoint = measured = A

    class Smoothing(pnpkit.Prior):
        def denoise(self, x):
            return x / 2 + sum(x.roll(s, d) for s in (1, -1) for d in space.dims) / (4 * len(sides))

    space = ImageSpace((1, *sides), torch.float64)
    mask, truth = torch.rand(space.shape) < 0.6, Smoothing()(torch.rand_like(space.zeros()))
    fidelity: Fidelity = LeastSquares(Masked(), mask * truth)
    conditions = measure(fidelity, 0.0, None)
    assert conditions.coverage == pytest.approx(float(mask.double().mean()))
    solver = pnpkit.build(data=X, operator="mri", prior="tv").solver
    problem, start = pnpkit.Problem(fidelity, {"x": Smoothing()}), {"x": smooth_start(fidelity, conditions)}
    (solution,) = iterate(problem, solver, start, Schedule(tol=1e-11))
    offset = problem.T(space.zeros(), 1.0)
    linear = dense(lambda v: problem.T(v, 1.0) - offset, space.zeros())
    expected = torch.linalg.solve(torch.eye(space.dimension) - linear, offset.flatten())
    assert distance(solution.state["x"].flatten(), expected) < 1e-6


@pytest.mark.parametrize("kind", ["chain", "stack"])
def test_norms_compose_with_a_scanner_among_the_parts(kind):
    operator = {"type": kind, "operators": [BLUR, {"type": "tomography", "angles": 6}]}
    whole, problem = matrix(operator), problem_of(X, operator)
    assert distance(dense(problem.operator.gram, X[None]), whole.T @ whole) < 1e-12 and problem.fidelity.conditioning
    (check,) = pnpkit.check(data=X, operator=operator, prior="wavelet", checks=["operator_norm"], budget=0.1).checks
    assert check.verdict == "certified" and "pnpkit:composition" in check.summary
    assert 1 <= check.constants["lambda"].upper / float(torch.linalg.matrix_norm(whole, 2)) ** 2 < 2


def test_the_last_part_of_a_chain_reads_its_scan():
    scanner = {"type": "tomography", "angles": 20, "centre": 10, "bins": 21, "footprint": "bilinear"}
    operator = {"type": "chain", "operators": ["downsample", scanner]}
    simulated = problem_of(picture(16, dtype=torch.float64), operator)
    real = problem_of({"measurements": simulated.y[0, 0].T, "shape": [16, 16], "scale": 1}, operator)
    x = torch.rand(1, 1, 16, 16, dtype=torch.float64)
    assert distance(real.y, simulated.y) < 1e-12 and torch.equal(real.operator.A(x), simulated.operator.A(x))


@pytest.mark.parametrize(
    ("part", "message"),
    [("mri", "add mask"), ("parallel_mri", "add maps"), ("tomography", "add angles"), ("noncartesian_mri", "add them")],
)
def test_no_part_of_a_stack_is_made_up_for_real_measurements(part, message):
    with pytest.raises(pnpkit.InputError, match=message):
        problem_of({"measurements": X.flatten(), "shape": [8, 12]}, {"type": "stack", "operators": [BLUR, part]})
