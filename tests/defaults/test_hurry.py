import numpy as np
import pytest
import torch

import pnpkit
from pnpkit.core.problem import Pace, Problem
from pnpkit.defaults.conditions import Conditions
from pnpkit.defaults.schedule import plan
from pnpkit.plugins.fidelities.least_squares import LeastSquares
from pnpkit.plugins.priors.chroma import guided_chroma
from pnpkit.solvers.pnp_admm import PnpAdmm
from tests.helpers import picture, prior_of

BLUR = {"type": "blur", "sigma": 1.5}


def test_over_relaxed_admm_keeps_the_fixed_point_and_reaches_it_sooner():
    operator = pnpkit.build(data=picture(), operator=BLUR | {"padding": "circular"}).problem.operator
    fidelity, solver = LeastSquares(operator, operator.A(picture()[None])), PnpAdmm(0.2)

    def after(count, pace):
        problem = Problem(fidelity, {"x": prior_of({"type": "wavelet", "threshold": 0.002})}, pace=pace)
        state = solver.init(problem, fidelity.start())
        for _ in range(count):
            state = solver.step(problem, state)
        return state["x"]

    limit, hurried = after(1500, None), Pace(relaxation=1.65, dual_gain=1.0)
    assert (after(900, hurried) - limit).norm() < 0.02 * (after(0, None) - limit).norm()
    assert (after(60, hurried) - limit).norm() < 0.9 * (after(60, None) - limit).norm()


@pytest.mark.parametrize(
    ("changes", "is_hurried"),
    [({}, True), ({"noise": 0.3}, False), ({"photons": 1.0}, False), ({"data_weight": 1.0}, False)],
)
def test_only_the_problems_that_the_network_was_trained_on_are_hurried(changes, is_hurried):
    conditions = Conditions(**{"noise": 0.01, "contrast": 0.2, "coverage": 0.3, "data_weight": None} | changes)
    assert (plan(conditions, is_averaged=False).pace is not None) == is_hurried


def test_the_network_of_the_run_beats_the_plain_denoiser_behind_a_blur():
    parts = {"data": {"images": picture(48), "noise": 0.01}, "operator": BLUR}
    plain = pnpkit.denoiser(prior_of({"type": "learned", "sigma": 1.0}).denoiser, sigma="auto")
    (default,), (denoised,) = pnpkit.solve(**parts), pnpkit.solve(**parts, prior=plain)
    assert default.prior_calls == denoised.prior_calls < 30 and default.psnr > denoised.psnr + 0.2


@pytest.mark.parametrize("offset", [0, 1000])
def test_guided_chroma_keeps_the_edges_of_the_luminance_and_removes_noise(offset):
    luminance, level = picture(40)[None], 0.02
    clean = torch.cat([0.5 * luminance, 0.1 - 0.3 * luminance], 1)
    noise = level * torch.from_numpy(np.random.default_rng(0).normal(size=clean.shape)).to(clean)
    found = guided_chroma(luminance + offset, clean + noise + offset, level) - offset
    unguided = guided_chroma(0 * luminance, clean + noise, level)
    assert (found - clean).norm() < 0.5 * min(noise.norm(), 1.2 * (unguided - clean).norm())


def test_guided_chroma_keeps_a_strong_edge_that_the_luminance_lacks():
    chroma = (torch.arange(24) > 11).float().expand(1, 2, 24, 24)
    assert (guided_chroma(torch.zeros(1, 1, 24, 24), chroma, 0.001) - chroma).abs().max() < 0.02


def test_a_small_scratch_is_filled_along_the_edges_that_cross_it():
    rows, columns = torch.meshgrid(torch.arange(96.0), torch.arange(96.0), indexing="ij")
    truth, mask = 0.5 + 0.3 * torch.tanh(3 * torch.sin((columns + 0.6 * rows) / 3))[None], torch.ones(96, 96)
    mask[40:43, 30:55] = 0
    (item,) = pnpkit.solve(data=truth, operator={"type": "inpainting", "mask": mask})
    assert (item.image - truth)[:, mask == 0].norm() < 0.5 * (item.start - truth)[:, mask == 0].norm()
    assert (item.image - truth)[:, mask == 1].abs().max() < 0.5 / 255


@pytest.mark.parametrize(("ground", "is_guided"), [((0.8, 0.15, 0.15), False), ((1, 1, 1), True), ((0, 0, 0), True)])
def test_the_luminance_guides_the_chroma_only_where_it_has_the_edges(ground, is_guided):
    is_ink = picture(32) > picture(32).median()
    drawing = torch.where(is_ink, *(torch.tensor(colour).view(3, 1, 1) for colour in ((0.15, 0.8, 0.15), ground)))
    setup = pnpkit.build(data={"images": [drawing], "rgb": True, "noise": 0.01}, operator=BLUR)
    assert setup.schedule.guides_chroma == is_guided


def test_a_kernel_that_sums_to_zero_leaves_the_mean_alone_and_finds_the_rest():
    laplacian = torch.tensor([[0.0, -1, 0], [-1, 4, -1], [0, -1, 0]])
    (item,) = pnpkit.solve(data={"images": picture(24), "noise": 0.001}, operator={"type": "blur", "kernel": laplacian})
    assert item.image.abs().max() < 1 and (item.image - item.truth).std() < 0.7 * item.truth.std()


def test_a_report_says_that_its_checks_leave_out_the_network_of_the_run():
    def scope(prior):
        return pnpkit.check(data=picture(), operator="mri", prior=prior, checks=["adjoint"], budget=0.1).scope

    assert "another network" in scope("learned") and "another network" not in scope("wavelet")
