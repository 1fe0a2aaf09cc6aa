import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d

import pnpkit
from pnpkit.core.blind import BlindOperator
from pnpkit.core.tensors import noise_like
from pnpkit.plugins.operators import coils
from pnpkit.plugins.operators.kernels import elliptical, spread_of
from pnpkit.plugins.priors.operator_priors import onto_simplex
from pnpkit.solvers.bc_pnp import BcPnp
from tests.helpers import dense, distance, picture

BEND = torch.zeros(11, 11)
BEND[2:9, 3], BEND[8, 3:9] = 1, 1
BEND = conv2d(BEND[None, None], elliptical(0.5 * torch.eye(2), 3)[None, None], padding=1)[0, 0] / 12


def build(operator, side=14, **parts):
    return pnpkit.build(data=picture(side, side + 3, torch.float64), operator=operator, **parts)


@pytest.mark.parametrize("padding", [None, "circular", "replicate", "constant"])
def test_blind_blur_simulates_what_blur_does(padding):
    options = {"kernel": torch.rand(4, 5)} | ({"padding": padding} if padding else {})
    data = {"images": picture(20, 23, torch.float64), "noise": 0.01}
    blind, known = (pnpkit.build(data=data, operator={"type": name, **options}) for name in ("blind_blur", "blur"))
    assert distance(blind.problem.y, known.problem.y) < 1e-12


@pytest.mark.parametrize(
    "operator",
    [
        {"type": "blind_blur", "size": 3},
        {"type": "blind_blur", "padding": "circular"},
        {"type": "blind_mri", "coils": 2, "ratio": 0.9},
    ],
    ids=str,
)
def test_the_pullback_is_autograds_and_the_step_is_safe(operator):
    setup = build(operator)
    model, residual = setup.problem.operator, noise_like(setup.problem.y, 0)
    blocks = {name: block + 0.05 * noise_like(block, 1) for name, block in setup.start.items()}
    for name, block in blocks.items():
        assert (
            distance(model.pullback(blocks, name, residual), BlindOperator.pullback(model, blocks, name, residual))
            < 1e-12
        )
        matrix = dense(lambda v, name=name: torch.cat([model.forward(blocks | {name: u}) for u in v.split(1)]), block)
        largest = float(torch.linalg.matrix_norm(matrix, 2)) ** 2
        assert largest <= model.curvature(blocks, name) * (1 + 1e-9) < 3 * largest
        assert BlindOperator.curvature(model, blocks, name) == pytest.approx(largest, rel=0.05)
    assert distance(model.forward(model.normalised(blocks)), model.forward(blocks)) < 1e-12


@pytest.mark.parametrize("name", ["blind_blur", "blind_mri"])
def test_the_true_operator_plays_no_part_in_the_estimate(name):
    parts = {
        "operator": {"type": name} | ({"padding": "reflect"} if name == "blind_blur" else {}),
        "solver": {"max_iter": 3},
    }
    (simulated,) = pnpkit.solve(data=picture(48), **parts)
    y = pnpkit.build(data=picture(48), **parts).problem.y[0]
    (real,) = pnpkit.solve(data={"measurements": y, "noise": 0, "scale": 1}, **parts)
    assert distance(real.image, simulated.image) < 1e-5 and not real.true_blocks


def test_a_gaussian_blur_is_recovered():
    kernel, data = (
        elliptical(torch.tensor([[2.0, 0.5], [0.5, 1.4]]), 15),
        {"images": picture(128, top=60, left=120), "noise": 0.01},
    )
    (item,) = pnpkit.solve(data=data, operator={"type": "blind_blur", "kernel": kernel}, solver={"max_iter": 25})
    assert (spread_of(item.blocks["kernel"][0]) - spread_of(kernel)).abs().max() < 0.4
    assert float(item.blocks["kernel"].sum()) == pytest.approx(1) and item.blocks["kernel"].min() >= 0
    blurred = pnpkit.solve(
        data=data, operator={"type": "blur", "kernel": kernel}, prior="identity", solver={"max_iter": 0}
    )
    assert item.psnr > blurred[0].psnr + 3


def test_a_shaken_photograph_is_sharpened_up_to_its_border():
    scene = picture(138, top=60, left=120)
    y = conv2d(scene[None], BEND.flip(0, 1)[None, None])[0] + 0.003 * torch.randn(1, 128, 128)
    (item,) = pnpkit.solve(
        data={"measurements": y}, operator={"type": "blind_blur", "size": 15}, solver={"max_iter": 25}
    )
    assert item.image.shape == y.shape
    views = [scene[:, top : top + 128, left : left + 128] for top in range(11) for left in range(11)]
    border = torch.ones(128, 128, dtype=torch.bool)
    border[6:-6, 6:-6] = False
    before, after = (min(views, key=lambda view, x=x: distance(x, view)) - x for x in (y, item.image))
    assert after.norm() < 0.7 * before.norm() and after[0, border].norm() < before[0, border].norm()


def test_run_writes_the_maps_with_unit_sum_of_squares(cli):
    np.save("a.npy", picture(32).numpy())
    Path("run.yaml").write_text(
        "data: a.npy\noperator: {type: blind_mri, coils: 3, ratio: 0.6}\nsolver: {max_iter: 10}"
    )
    assert cli("run", "run.yaml")[0] == 0
    (item,) = json.loads(Path("out/result.json").read_text())["items"]
    maps = np.load(Path("out", item["blocks"]["coils"]["file"]))
    assert maps.shape == (3, 32, 32) and np.allclose(np.linalg.norm(maps, axis=0), 1, atol=1e-5)
    assert item["blocks"]["coils"]["rmse"] < 0.15 and item["rmse"] < 0.15 and Path("out/figures/a.png").exists()


class Gains(pnpkit.BlindOperator):
    """Three unknowns, by the forward map alone."""

    def forward(self, blocks):
        return blocks["x"] * blocks["rows"] + blocks["offset"]


def gains():
    guess = {"rows": torch.ones(1, 1, 8, 1), "offset": torch.zeros(1, 1, 1, 1)}
    return Gains((1, 8, 8), guess, {"rows": 1 + 0.2 * torch.rand(1, 1, 8, 1), "offset": torch.full((1, 1, 1, 1), 0.1)})


@pytest.mark.parametrize("order", ["sequential", "random"])
def test_a_forward_map_is_enough_for_any_number_of_blocks(order):
    truth, model = picture(8, dtype=torch.float64), gains()
    solver = {"order": order, "tol": 1e-5, "max_iter": 3000}
    (item,) = pnpkit.solve(data=truth, operator=model, prior={"x": lambda x: truth[None]}, solver=solver)
    assert item.stop == "converged" and max(item.block_rmse(name) for name in ("rows", "offset")) < 1e-2


def test_the_random_order_is_seeded_uniform_and_reaches_every_block():
    def orders(seed):
        return ["".join(BcPnp("auto", True, [], seed).at(k)._order(list("abc"))) for k in range(300)]

    assert orders(0) == orders(0) != orders(1) and all(set(order) == set("abc") for order in orders(0))
    draws = "".join(orders(0))
    assert all(draws.count(name) / len(draws) == pytest.approx(1 / 3, abs=0.04) for name in "abc")


def test_a_small_block_that_still_moves_keeps_the_run_going():
    prior = {"x": lambda x: torch.full_like(x, 1e6), "rows": lambda rows: torch.ones_like(rows), "offset": lambda o: -o}
    solver = {"max_iter": 20, "acceleration": "none", "step": {"offset": 1e-12}}
    assert (
        pnpkit.solve(data=picture(8, dtype=torch.float64), operator=gains(), prior=prior, solver=solver)[0].stop
        == "max_iter"
    )


def test_a_tiny_step_in_one_block_cannot_pass_for_convergence():
    parts = {"data": picture(8, dtype=torch.float64), "operator": gains(), "prior": lambda x: torch.ones_like(x)}
    stops = [pnpkit.solve(**parts, solver={"step": {"rows": step}, "max_iter": 30})[0].stop for step in ("auto", 1e-12)]
    assert stops == ["converged", "max_iter"]


def test_a_held_block_stays_at_its_start():
    parts = {"data": picture(16), "operator": "blind_blur", "solver": {"hold": ["kernel"], "max_iter": 4}}
    assert torch.equal(pnpkit.solve(**parts)[0].blocks["kernel"], pnpkit.build(**parts).start["kernel"][0])


def test_the_simplex_projection_is_the_nearest_point():
    z = torch.randn(1, 1, 3, 3, dtype=torch.float64)
    x = onto_simplex(z)
    assert float(x.sum()) == pytest.approx(1) and x.min() == 0
    assert (((z - x).flatten() @ (torch.eye(9) - x.flatten()).T) <= 1e-12).all()


def test_priors_are_given_by_block_and_the_resolved_spec_loads_again():
    spec = pnpkit.load(data={"sample": "camera"}, operator="blind_blur", set={"prior.kernel": "identity"})
    again = pnpkit.load(spec.resolved())
    assert {name: prior.type for name, prior in again.priors.items()} == {"x": "learned", "kernel": "identity"}
    assert again.solver.type == "bc_pnp"
    assert (
        pnpkit.load(data={"sample": "camera"}, operator="blind_mri", prior="tv").priors["coils"].type == "learned_coils"
    )


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"solver": "pnp_pgm"}, "cannot estimate an operator; use bc_pnp"),
        ({"prior": {"x": "tv", "kernl": "identity"}}, 'no block "kernl"; did you mean "kernel"'),
        ({"prior": {"x": {"type": "tv", "wieght": 1}}}, "prior.x.wieght: unknown key"),
        ({"solver": {"hold": ["coils"]}}, 'names a block "coils"'),
        ({"solver": {"step": {"x": -1}}}, "one of those for each block"),
        ({"fidelity": "poisson"}, "only least_squares"),
        ({"operator": {"type": "blind_blur", "size": 31}}, "does not fit"),
        ({"operator": "blur", "prior": {"x": "tv", "kernel": "identity"}}, 'no block "kernel"'),
        ({"data": {"measurements": picture()}, "operator": {"type": "blind_blur", "sigma": 1}}, "for simulation"),
    ],
)
def test_bad_input_is_explained(parts, message):
    with pytest.raises(pnpkit.InputError, match=message):
        pnpkit.solve(**{"data": picture(), "operator": "blind_blur"} | parts)


def test_what_estimated_maps_cannot_explain_counts_as_noise():
    operator = {"type": "blind_mri", "pattern": "cartesian", "ratio": 0.25}
    data, solver = {"images": picture(64), "noise": 1e-4}, {"type": "bc_pnp", "form": "plain"}
    rough = {"type": "blind_mri", "guess": coils.simulated(8, (64, 64)).roll(4, 1)}
    blind, known = (
        pnpkit.build(data=data, operator=operator | own, solver=solver) for own in (rough, {"type": "parallel_mri"})
    )
    assert blind.schedule.level > 1.5 * known.schedule.level
