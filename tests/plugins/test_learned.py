import pytest
import torch
from safetensors.torch import load_file, save_file

import pnpkit
from pnpkit.defaults.conditions import measure
from pnpkit.defaults.noise import estimate_noise
from pnpkit.plugins.networks import BUNDLED, AveragedConfig
from tests.helpers import dense, distance, picture, prior_of, problem_of

DENOISING = {"type": "inpainting", "ratio": 1}


def psnr(x, truth):
    return -10 * float((x - truth).square().mean().log10())


@pytest.mark.parametrize("name", ["learned", "certified"])
@pytest.mark.parametrize("size", [(1, 1), (2, 9), (17, 30)])
def test_the_priors_commute_with_scale_and_offset(name, size):
    x = torch.rand(2, 3, *size, dtype=torch.float64)
    small, large = (prior_of({"type": name, "sigma": sigma}) for sigma in (0.1, 100.0))
    assert distance(large(1000 * x - 300), 1000 * small(x) - 300) < 1e-9


@pytest.mark.parametrize(
    ("name", "sigma", "margin"), [("learned", 0.02, 0.5), ("learned", 0.1, 1), ("certified", 0.1, 0)]
)
def test_the_priors_denoise_better_than_the_best_tv(name, sigma, margin):
    truth = picture(96)[None]
    noisy = truth + sigma * torch.randn_like(truth)
    tv = max(
        psnr(prior_of({"type": "tv", "weight": share * sigma})(noisy), truth) for share in (0.3, 0.45, 0.6, 0.8, 1)
    )
    assert psnr(prior_of({"type": name, "sigma": sigma})(noisy), truth) > tv + margin


@pytest.mark.parametrize("name", ["learned", "certified"])
def test_tiles_give_the_result_of_the_whole_image(name, monkeypatch):
    prior, x = prior_of({"type": name, "sigma": 0.1}), torch.rand(1, 1, 13, 301, dtype=torch.float64)
    whole = prior(x)
    monkeypatch.setattr("pnpkit.accel.tiles.TILE", 70)
    assert distance(prior(x), whole) < 1e-12


@pytest.mark.parametrize("theta", [0.5, 0.9])
@pytest.mark.parametrize("seed", range(4))
def test_the_averaged_network_is_averaged_whatever_its_weights(theta, seed):
    torch.manual_seed(seed)
    network = AveragedConfig(width=2 + 2 * seed, depth=1 + seed % 2, theta=theta).build().double().requires_grad_(False)
    for parameter in network.parameters():
        parameter.copy_(torch.randn_like(parameter) * (0.2 if parameter.ndim == 1 else 10))
    x, denoise = 0.2 * seed * torch.randn(1, 1, 9, 8, dtype=torch.float64), network.denoiser()
    jacobian = dense(lambda v: (denoise(x + 1e-7 * v, torch.ones(len(v))) - denoise(x, torch.ones(1))) / 1e-7, x)
    assert torch.linalg.matrix_norm(jacobian - (1 - theta) * torch.eye(72), 2) <= theta + 1e-6
    assert torch.linalg.matrix_norm(jacobian - torch.eye(72), 2) > 0.1


def test_certified_is_proved_for_a_large_image_and_avg_applies():
    checks = [{"type": "nonexpansive", "firmly": True}, "step_size"]
    report = pnpkit.check(data=picture(12, 150), operator="mri", prior="certified", checks=checks, budget=0.1)
    assert [check.verdict for check in report.checks] == ["certified", "certified"]
    assert (report.guarantees[0].result, report.guarantees[0].basis) == ("AVG", "certified")


@pytest.mark.parametrize("operator", ["blur", "mri", DENOISING, "downsample"], ids=str)
def test_the_noise_is_estimated(operator):
    problem = problem_of({"images": picture(96), "noise": 0.06}, operator, prior="tv")
    assert estimate_noise(problem.operator, problem.y) == pytest.approx(0.06, rel=0.2)
    problem = problem_of(picture(96), operator, prior="tv")
    assert estimate_noise(problem.operator, problem.y) < 0.015


@pytest.mark.parametrize("operator", ["inpainting", {"type": "block_cs", "block": 16}], ids=str)
def test_the_conditions_are_those_of_the_image(operator):
    conditions = measure(problem_of(picture(64), operator, prior="tv").fidelity, 0.0, None)
    assert conditions.coverage == pytest.approx(0.3, abs=0.02)
    assert conditions.contrast == pytest.approx(float(picture(64).std()), rel=0.2)


@pytest.mark.parametrize("operator", ["mri", "blur", "inpainting", {"type": "block_cs", "block": 16}], ids=str)
def test_the_defaults_beat_tuned_tv_within_300_calls(operator):
    problem = {"data": {"images": picture(48), "noise": 0.01}, "operator": operator}
    (item,) = pnpkit.solve(**problem)
    tv = [
        pnpkit.solve(**problem, prior={"type": "tv", "weight": w}, solver={"tol": 1e-4})[0].psnr for w in (1e-3, 6e-3)
    ]
    assert item.psnr > max(tv) + (0 if operator == "blur" else 0.5) and item.prior_calls <= 300


def test_the_defaults_work_in_any_units():
    truth, solver = picture(24, dtype=torch.float64), {"max_iter": 12}
    plain, other = (
        pnpkit.solve(data={"images": a * truth + b, "noise": 0}, operator="inpainting", solver=solver)[0].image
        for a, b in ((1, 0), (4000, -1000))
    )
    assert distance((other + 1000) / 4000, plain) < 1e-6


def test_the_truth_and_the_other_images_play_no_part():
    truths, parts = (
        torch.stack([picture(24), 0.2 * picture(24, top=200)]),
        {"operator": "inpainting", "solver": {"max_iter": 8}, "dtype": "float64"},
    )
    together = pnpkit.solve(data=truths, **parts)
    problem = problem_of(truths[1])
    parts["operator"] = {"type": "inpainting", "mask": problem.operator.A(torch.ones(1, 1, 24, 24))[0, 0]}
    (alone,) = pnpkit.solve(data={"measurements": problem.y[0], "noise": 0, "scale": 1}, **parts)
    assert (alone.image - together[1].image).abs().max() < 1e-9  # a batch rounds differently


def test_a_blank_image_stays_blank():
    for level in (0.0, 0.4):
        (item,) = pnpkit.solve(data=torch.full((1, 16, 16), level), operator="blur")
        assert (item.image - level).abs().max() < 2e-3


def test_weights_that_do_not_fit_are_refused(tmp_path):
    from safetensors import safe_open

    with safe_open(BUNDLED["certified"], "pt") as file:
        text = file.metadata()["pnpkit"]
    tensors = load_file(BUNDLED["certified"])
    for name, held, metadata, message in [
        ("foreign", tensors, None, "does not name its architecture"),
        ("future", tensors, {"pnpkit": text.replace('"version":1', '"version":2', 1)}, "format version 2"),
        ("damaged", tensors, {"pnpkit": text[:40]}, "damaged metadata"),
        ("mixed", load_file(BUNDLED["kernel"]), {"pnpkit": text}, "does not hold the weights of the averaged"),
    ]:
        save_file(held, file := tmp_path / f"{name}.safetensors", metadata)
        with pytest.raises(pnpkit.InputError, match=f"{name}.safetensors.*{message}"):
            prior_of({"type": "learned", "weights": file})
    with pytest.raises(pnpkit.InputError, match="is not a DnCNN"):
        prior_of({"type": "dncnn", "weights": BUNDLED["learned"]})


@pytest.mark.cuda
@pytest.mark.parametrize("parts", [{"operator": "mri"}, {"operator": "blind_blur"}, {"operator": "blind_mri"}], ids=str)
def test_the_defaults_give_the_same_picture_on_the_gpu(parts):
    cpu, gpu = (pnpkit.solve(data=picture(64), device=device, **parts)[0] for device in ("cpu", "cuda"))
    assert gpu.psnr == pytest.approx(cpu.psnr, abs=0.2)


def test_a_copy_of_the_bundled_weights_gets_the_same_solver(tmp_path):
    for name in ("learned", "certified", "ar_block_cs_10", "dncnn_exact"):
        (copy := tmp_path / f"{name}.safetensors").write_bytes(BUNDLED[name].read_bytes())
        priors = ({"type": "learned", "weights": weights} for weights in (name, copy))
        solvers = {pnpkit.load(data=picture(), operator="mri", prior=prior).solver.type for prior in priors}
        assert solvers == {"pnp_admm" if name == "learned" else "pnp_pgm"}


@pytest.mark.parametrize("steps", [15, 20, 30])
def test_the_noise_estimate_does_not_hang_on_where_lanczos_ends(monkeypatch, steps):
    monkeypatch.setattr("pnpkit.defaults.noise.STEPS", range(steps, steps + 1))
    problem = problem_of({"images": picture(96), "noise": 0.02}, "mri")
    assert estimate_noise(problem.operator, problem.y) == pytest.approx(0.02, rel=0.1)
