"""Meta tensors hold no values, so reading one, which on a GPU is a synchronisation, raises."""

import types
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pnpkit
from pnpkit.accel.cuda_graphs import CudaGraphed
from pnpkit.accel.precision import full_precision
from pnpkit.core.tensors import flat, unflat
from pnpkit.solvers.acceleration import accelerator
from pnpkit.solvers.batch import Batch
from tests import planted
from tests.helpers import Residual, chain, distance, picture

OPERATORS = [
    "block_cs",
    "mri",
    "parallel_mri",
    "blur",
    {"type": "blur", "padding": "circular"},
    "inpainting",
    "downsample",
    "tomography",
    "noncartesian_mri",
]
PRIORS = {
    "wavelet": "wavelet",
    "tv": {"type": "tv", "iterations": 5},
    "subspace": "subspace",
    "sparse": "hard_threshold",
    "learned": {"type": "learned", "sigma": 0.05},
    "certified": {"type": "certified", "sigma": 0.05},
    "gmm": "gmm",
    "network": {"type": "relaxed", "weight": 0.3, "prior": Residual(chain(1, 32, 32, 1))},
}


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor) and leaf.ndim]
        assert {tensor.device.type for tensor in tensors} <= {"meta"}, f"{func} met a tensor on the host"
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("operator", "prior", "solver"),
    [
        *((operator, "wavelet", "pnp_pgm") for operator in OPERATORS),
        *(("mri", prior, "sd_red") for prior in PRIORS),
        *((operator, "network", "pnp_admm") for operator in ("mri", "block_cs", "inpainting")),
    ],
    ids=str,
)
@pytest.mark.parametrize("acceleration", ["nesterov", "auto"])
def test_an_iteration_stays_on_the_device_and_never_waits_for_it(operator, prior, solver, acceleration):
    setup = pnpkit.build(data=torch.stack([picture(36)] * 2), operator=operator, prior=PRIORS[prior], solver=solver)
    state = setup.solver.init(setup.problem, setup.start)
    setup.solver.step(setup.problem, state)
    problem = pnpkit.Problem(setup.problem.fidelity.with_data(setup.problem.y.to("meta")), setup.problem.priors)
    state = {name: part.to("meta") for name, part in state.items()}
    setup.solver.step(problem, state)  # constants move over once
    with OneDevice():
        point = flat(state["x"])
        batch = Batch(point, accelerator(acceleration, point), [point.shape[1]], [0.5])
        for _ in range(3):
            image = flat(setup.solver.step(problem, state | {"x": unflat(point, state["x"])})["x"])
            point = batch.advance(point, image)
    assert batch.answer.is_meta


STACK = {"measurements": picture(12).expand(6, 12, 12) * torch.arange(1, 7).view(6, 1, 1)}
VOLUMES = {
    "open": {"data": STACK, "operator": {"type": "blur", "sigma": [3, 1, 1]}},
    "counts": {
        "data": STACK,
        "operator": {"type": "blur", "sigma": [1, 1, 1], "padding": "reflect"},
        "fidelity": "poisson",
    },
    "colour": {"data": {"images": picture(12).expand(3, 12, 12), "rgb": True}, "operator": "mri"},
}


@pytest.mark.parametrize("name", VOLUMES)
def test_a_stage_of_a_volume_or_of_colour_stays_on_the_device(name):
    setup = pnpkit.build(**VOLUMES[name], dtype="float64", device="cpu")  # meta tensors have no bfloat16 autocast
    fidelity = setup.problem.fidelity.with_data(setup.problem.y)
    for term in (fidelity, getattr(fidelity, "inner", fidelity)):
        vars(term).update({key: part.to("meta") for key, part in vars(term).items() if torch.is_tensor(part)})
    problem = replace(setup.problem, fidelity=fidelity, priors={"x": setup.schedule.warm_up["x"][1]})
    state = {key: part.to("meta") for key, part in setup.solver.init(setup.problem, setup.start).items()}
    setup.solver.step(setup.problem, setup.solver.init(setup.problem, setup.start))
    assert setup.solver.step(problem, state)["x"].is_meta


@pytest.mark.cuda
@pytest.mark.parametrize("name", VOLUMES)
def test_the_gpu_gives_the_cpus_volume_and_colours(name):
    parts = {**VOLUMES[name], "solver": {"max_iter": 6}, "dtype": "float64"}
    on_cpu, on_gpu = (pnpkit.solve(**parts, device=device)[0] for device in ("cpu", "cuda"))
    assert on_gpu.image.is_cuda and distance(on_gpu.image.cpu(), on_cpu.image) < 1e-4


@pytest.fixture
def tf32():
    before, torch.backends.cuda.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision, "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = before


def test_tf32_is_off_inside_and_restored_after(tf32):
    with full_precision():
        assert torch.backends.cuda.matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@pytest.mark.cuda
@pytest.mark.parametrize("operator", OPERATORS, ids=str)
@pytest.mark.parametrize("prior", ["wavelet", "tv", "network"])
def test_the_gpu_gives_the_cpus_picture(operator, prior):
    parts = {"data": {"images": picture(48), "noise": 0.01}, "operator": operator, "prior": PRIORS[prior]}
    solver = {"acceleration": "none", "max_iter": 20}
    on_cpu, on_gpu = (pnpkit.solve(**parts, solver=solver, device=device)[0] for device in ("cpu", "cuda"))
    assert on_gpu.image.is_cuda and on_gpu.iterations == on_cpu.iterations
    assert distance(on_gpu.image.cpu(), on_cpu.image) < 1e-4


@pytest.mark.cuda
@pytest.mark.parametrize("operator", ["tomography", "noncartesian_mri"])
def test_the_gpu_gives_the_cpus_picture_of_a_scan_with_weights(operator):
    data = {"images": picture(32, dtype=torch.float64), "noise": 0.01}
    views = pnpkit.build(data=data, operator=operator, prior="identity").problem.y.shape[-2]
    fidelity = {"type": "least_squares", "weights": torch.linspace(0.5, 1, views)[:, None]}
    parts = {"data": data, "operator": operator, "fidelity": fidelity, "solver": {"max_iter": 10}}
    on_cpu, on_gpu = (pnpkit.solve(**parts, device=device)[0] for device in ("cpu", "cuda"))
    assert on_gpu.image.is_cuda and distance(on_gpu.image.cpu(), on_cpu.image) < 1e-4


@pytest.mark.cuda
@pytest.mark.parametrize(
    "parts", [*({"prior": prior} for prior in PRIORS.values()), {"operator": planted.Shear(adjoint=planted.border)}]
)
def test_the_gpu_gives_the_cpus_verdicts_even_with_tf32_on(parts, tf32):
    parts = {"data": picture(24), "operator": "mri", "budget": 0.5, **parts}
    on_cpu, on_gpu = (pnpkit.check(**parts, device=device) for device in ("cpu", "cuda"))
    assert [check.verdict for check in on_gpu.checks] == [check.verdict for check in on_cpu.checks]


@pytest.mark.cuda
@pytest.mark.parametrize("prior", ["network", "learned", "wavelet"])
def test_graphs_change_no_bit_while_images_leave_the_batch(monkeypatch, prior):
    images = torch.stack([picture(40, top=top) for top in (0, 100, 300)])
    parts = {"data": images, "operator": "mri", "prior": PRIORS[prior], "solver": {"max_iter": 60, "tol": 1e-3}}
    replayed = pnpkit.solve(**parts, device="cuda")
    monkeypatch.setattr("pnpkit.accel.cuda_graphs.MAX_ENTRIES", 0)
    for ours, plain in zip(replayed, pnpkit.solve(**parts, device="cuda"), strict=True):
        assert torch.equal(ours.image, plain.image) and ours.history == plain.history


@pytest.mark.cuda
def test_a_graph_replays_the_changes_to_its_holder_and_keeps_each_result():
    state = types.SimpleNamespace(a=torch.zeros(3, device="cuda"), b=torch.ones(3, device="cuda"))
    calls = []

    def fibonacci(scale):
        calls.append(None)
        state.a, state.b = state.b, state.a + state.b
        return scale * state.a

    step = CudaGraphed(fibonacci, state)
    results = [step(torch.full((3,), float(scale), device="cuda")) for scale in range(1, 8)]
    assert [float(result[0]) for result in results] == [1, 2, 6, 12, 25, 48, 91] and len(calls) == 3


@pytest.mark.cuda
@pytest.mark.parametrize("prior", ["network", "learned", "certified", "wavelet"])
def test_a_search_on_the_gpu_repeats_to_the_last_digit(prior):
    parts = {"data": picture(24), "operator": "mri", "prior": PRIORS[prior], "budget": 0.2, "device": "cuda"}
    first, second = (pnpkit.check(**parts, checks=["residual_lipschitz", "s_rec_range"]) for _ in range(2))
    assert [check.constants for check in first.checks] == [check.constants for check in second.checks]
