import deepinv
import numpy as np
import pytest
import torch
from deepinv.optim import ADMM, L2, PnP

import pnpkit
from pnpkit.audit import cases, running
from pnpkit.plugins.deepinv.construction import catalogue
from tests.helpers import ROOT, check_one, distance, picture, prior_of, problem_of

KERNEL = np.random.default_rng(0).random((5, 5)) / 12
BROKEN_BLUR = {"type": "deepinv", "name": "Blur", "args": {"filter": [[0.2] * 5], "padding": "replicate"}}


def component(name, **args):
    return {"type": "deepinv", "name": name, "args": args}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_complex_buffers_stay_complex(tmp_path, dtype):
    np.save(tmp_path / "kernel.npy", KERNEL)
    x = picture(dtype=dtype)
    expected = problem_of(x, {"type": "blur", "kernel": KERNEL, "padding": "circular"}).y
    live = deepinv.physics.BlurFFT((1, 16, 16), torch.tensor(KERNEL).float()[None, None])
    for operator in (component("BlurFFT", filter=str(tmp_path / "kernel.npy")), live):
        assert distance(problem_of(x, operator).y, expected) < 1e-6


def test_mri_takes_native_complex_tensors():
    mask = problem_of(picture(), "mri").operator.sampling.mask.value
    assert distance(problem_of(picture(), component("MRI", mask=mask)).y, problem_of(picture(), "mri").y[0]) < 1e-6


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (component("Blurr"), 'did you mean "Blur"'),
        (component("Blur", paddding="circular"), 'did you mean "padding"'),
        (component("Haze"), "not a linear physics"),
        (component("Tomography"), "needs angles"),
        (component("Downsampling", factor=2.5), "whole number"),
        (component("Inpainting", mask=np.ones((3, 3))), "Inpainting"),
    ],
)
def test_names_and_arguments_are_checked(operator, message):
    with pytest.raises(pnpkit.InputError, match=message):
        problem_of(picture(), operator)


def test_a_denoiser_that_sends_images_away_cannot_be_named():
    with pytest.raises(pnpkit.InputError, match="not a denoiser"):
        prior_of(component("Client"))


def test_a_warm_denoiser_is_made_stateless():
    model, (x, other) = deepinv.models.TVDenoiser(n_it_max=20), torch.rand(2, 1, 1, 16, 16)
    cold = model(x, 0.1)
    model(other, 0.1)
    prior = prior_of(pnpkit.denoiser(model, sigma=0.1), dtype=torch.float32)
    assert torch.equal(prior(torch.cat([other, x]))[1:], cold)
    assert torch.equal(prior(x), cold) and not torch.equal(model(x, 0.1), cold)


def test_weights_load_from_a_file_under_either_name(tmp_path):
    arguments = {"nc": [8, 8, 8, 8], "nb": 1}
    model, x = deepinv.models.DRUNet(1, 1, pretrained=None, **arguments).eval(), torch.rand(1, 1, 32, 32)
    torch.save(model.state_dict(), file := tmp_path / "drunet.pth")
    for config in (
        component("DRUNet", **arguments) | {"weights": file},
        component("DRUNet", pretrained=str(file), **arguments),
    ):
        assert distance(prior_of(config | {"sigma": 0.1}, dtype=torch.float32)(x), model(x, 0.1)) < 1e-6
    with pytest.raises(pnpkit.InputError, match="does not fit DRUNet"):
        prior_of(component("DRUNet", nb=2, nc=[8, 8, 8, 8]) | {"weights": file})


def test_pretrained_models_load_by_name(monkeypatch):
    model, asked = deepinv.models.DnCNN(1, 1, pretrained=None), []
    monkeypatch.setattr(
        "deepinv.models.dncnn.load_state_dict_from_url", lambda url, **_: asked.append(url) or model.state_dict()
    )
    x = torch.rand(1, 1, 8, 8)
    assert distance(prior_of(component("DnCNN", pretrained="download_lipschitz"))(x), model(x)) < 1e-5
    assert "dncnn_sigma2_lipschitz_gray.pth" in asked[0]


def test_run_refuses_a_wrong_adjoint_and_autograd_mends_it():
    with pytest.raises(pnpkit.InputError, match="not the adjoint"):
        pnpkit.solve(data=picture(), operator=BROKEN_BLUR)
    assert check_one("adjoint", operator=BROKEN_BLUR).verdict == "failed"
    ours = {"type": "blur", "kernel": [[0.2] * 5], "padding": "replicate"}
    mended, expected = (
        pnpkit.solve(data=picture(), operator=o)[0].image for o in (BROKEN_BLUR | {"adjoint": "autograd"}, ours)
    )
    assert distance(mended, expected) < 1e-3


def test_run_does_not_use_a_wrong_prox():
    parts = {
        "data": torch.rand(3, 8, 8).double(),
        "operator": component("Decolorize"),
        "prior": lambda x: 0.9 * x + 0.05,
    }
    with pytest.warns(UserWarning, match="prox is wrong"):
        admm = pnpkit.solve(**parts, solver="pnp_admm")[0].image
    assert distance(admm, pnpkit.solve(**parts, solver="pnp_pgm")[0].image) < 1e-3


@pytest.mark.parametrize("operator", ["blur", "mri"])
def test_our_components_run_in_deepinvs_solvers(operator):
    parts = {"data": picture(), "operator": operator, "prior": "wavelet"}
    problem = pnpkit.build(**parts).problem
    solver = ADMM(data_fidelity=L2(), prior=PnP(pnpkit.to_deepinv(problem.prior)), stepsize=0.7, max_iter=600)
    start = problem.operator.A_adjoint(problem.y)
    theirs = solver(problem.y, pnpkit.to_deepinv(problem.operator), init=(start, start))
    assert distance(theirs, pnpkit.solve(**parts, solver={"step": 0.7, "tol": 1e-6})[0].image) < 5e-3


def test_the_audit_accounts_for_every_component():
    listed = {case.name for case in cases.PHYSICS + cases.DENOISERS}.union(*cases.LEFT_OUT.values())
    assert listed == set(catalogue("physics")) | set(catalogue("models"))


FAULTS = {
    "Blur(filter=1x5, padding=replicate)": ["adjoint"],
    "Blur(filter=5x1, padding=replicate)": ["adjoint"],
    "Blur(filter=1x3, padding=replicate)": ["adjoint"],
    "CompressiveSpectralImaging(mask=0.5, mode=ss)": ["adjoint"],
    "CompressiveSpectralImaging(mask=0.5, mode=sd)": ["adjoint"],
    "Decolorize()": ["prox"],
    "SequentialMRI(mask=1x2x3x16x16)": ["adjoint"],
    "SinglePixelCamera(m=20, fast=False)": ["prox"],
    "StackedLinearPhysics(physics_list=[Blur(filter=5x5, padding=circular), Inpainting(mask=0.5)], reduction=mean)": [
        "adjoint"
    ],
    "Tomography(angles=8, normalize=False, adjoint_via_backprop=False)": ["adjoint"],
    "EquivariantDenoiser(denoiser=DnCNN(depth=4, nf=8))": ["repeatable"],
    "MedianFilter(kernel_size=3)": ["nonexpansive"],
    "WaveletDenoiser(wv=bior2.2)": ["nonexpansive"],
    "WaveletDenoiser(wv=db4, level=2, mode=reflect)": ["nonexpansive"],
    "WaveletDenoiser()": ["nonexpansive"],
}


def test_the_audit_finds_the_known_faults_and_no_others():
    denoisers = ["DnCNN", "EquivariantDenoiser", "GSDRUNet", "MedianFilter", "TGVDenoiser", "TVDenoiser"]
    rows = list(
        running.audit([case.name for case in cases.PHYSICS] + denoisers + ["WaveletDenoiser", "WaveletDictDenoiser"])
    )
    assert [row.refusal for row in rows if row.refusal] == []
    assert [r.summary for row in rows for r in row.results.values() if r.verdict == "error"] == []
    assert {str(row.case): row.faults for row in rows if row.faults} == FAULTS
    page = (ROOT / "docs/deepinv.md").read_text()
    assert all(line in page for line in running.markdown(rows).splitlines() if "failed" not in line)
