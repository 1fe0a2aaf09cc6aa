import numpy as np
import PIL.Image
import pytest
import skimage.data
import torch

import pnpkit
from pnpkit.experiment.metrics import psnr
from pnpkit.io.files import read_image
from tests.helpers import Residual, chain, distance, problem_of, smooth

EVERY_PIXEL = {"type": "inpainting", "ratio": 1}
BASIS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photograph(side=24):
    return skimage.data.astronaut()[80::2, 160::2][:side, :side]


def saved(pixels, name="photo.png", **options):
    PIL.Image.fromarray(pixels).save(name, **options)
    return name


def is_in_the_basis(item):
    return any("as luminance and chroma" in sentence for sentence in item.inferred)


def test_a_grey_prior_acts_on_luminance_and_chroma():
    x = torch.tensor(photograph() / 255).permute(2, 0, 1)[None]
    ours, plain = (problem_of({"images": x, "rgb": rgb}, prior="wavelet").prior for rgb in (True, None))
    mixed = torch.from_numpy(np.einsum("ij,bjhw->bihw", BASIS, x.numpy()))
    assert distance(ours(x), torch.from_numpy(np.einsum("ji,bjhw->bihw", BASIS, plain(mixed).numpy()))) < 1e-12
    assert distance(ours(x), plain(x)) > 1e-3


def test_the_basis_denoises_better_and_is_listed():
    data = {"images": saved(photograph(48)), "noise": 0.1}
    ours, plain = (pnpkit.solve(data=data | stated, operator=EVERY_PIXEL)[0] for stated in ({}, {"rgb": False}))
    assert ours.psnr > plain.psnr + 1
    assert is_in_the_basis(ours) and not is_in_the_basis(plain)


def test_the_schedule_gains_in_compressive_sensing_of_strong_colours():
    parts = {"operator": {"type": "block_cs", "ratio": 0.15, "block": 16}}
    data = {"images": saved(skimage.data.astronaut()[260:356:2, 40:136:2])}
    ours, plain = (pnpkit.solve(data=data | {"rgb": rgb}, **parts)[0] for rgb in (None, False))
    assert ours.psnr > plain.psnr + 0.3


def test_channels_that_are_not_known_to_be_colours_are_left_alone():
    camera = skimage.data.camera()[::2, ::2]
    stains = np.stack([camera[top : top + 48, 100:148] for top in (40, 110, 180)], axis=2)
    parts = {"operator": EVERY_PIXEL, "prior": "wavelet"}
    unlabelled, merged = (pnpkit.solve(data=data, **parts)[0] for data in (photograph(), saved(stains)))
    assert not is_in_the_basis(unlabelled) and not is_in_the_basis(merged)
    assert any("share little detail" in sentence for sentence in merged.inferred)
    with pytest.raises(pnpkit.InputError, match=r"data\.rgb.*2 channels"):
        pnpkit.solve(data={"images": torch.rand(2, 8, 8), "rgb": True}, **parts)


def test_heavy_noise_does_not_hide_that_a_photograph_is_one():
    noisy = (photograph(96) + np.random.default_rng(0).normal(0, 40, (96, 96, 3))).clip(0, 255).astype(np.uint8)
    assert is_in_the_basis(pnpkit.solve(data={"measurements": saved(noisy)}, operator=EVERY_PIXEL)[0])


class Clipping(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Residual(chain(1, 2, 1), 0.01)

    def forward(self, x):
        return self.inner(x).clamp(0, 1)


@pytest.mark.parametrize(
    ("prior", "is_wrapped"),
    [(Residual(chain(1, 2, 1), 0.01), True), (Residual(chain(3, 2, 3)), False), (Clipping(), False), (smooth, False)],
    ids=["grey", "colour", "clipping", "function"],
)
def test_only_a_grey_network_that_serves_the_wider_range_gets_the_basis(prior, is_wrapped):
    (item,) = pnpkit.solve(data=saved(photograph()), operator=EVERY_PIXEL, prior=prior, solver={"max_iter": 1})
    assert is_in_the_basis(item) == is_wrapped


@pytest.mark.parametrize(("prior", "result"), [("wavelet", "AVG"), ("energy", "DESCENT")])
def test_the_proofs_are_kept(prior, result):
    data = {"images": saved(photograph(12)), "noise": 0.03}
    checks = ["descent"] if prior == "energy" else ["nonexpansive"]
    report = pnpkit.check(data=data, operator="blur", prior=prior, checks=checks, budget=0.1)
    (guarantee,) = (one for one in report.guarantees if one.result == result)
    assert report.ok and guarantee.applies and guarantee.basis == "certified"


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("factor", [2, 3])
def test_the_filters_of_downsample_are_pillows(name, factor):
    x = torch.rand(1, 1, 36, 36, generator=torch.Generator().manual_seed(0))
    ours = problem_of(x, {"type": "downsample", "filter": name, "factor": factor}).y[0, 0]
    theirs = PIL.Image.fromarray(x[0, 0].numpy()).resize(ours.shape, PIL.Image.Resampling[name.upper()])
    assert distance(ours[3:-3, 3:-3], torch.tensor(np.array(theirs))[3:-3, 3:-3]) < 1e-5


@pytest.mark.parametrize("quality", [40, 90])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_the_error_of_a_jpeg_is_estimated(quality, mode, tmp_path):
    pixels = np.array(PIL.Image.fromarray(photograph(96)).convert(mode))
    file = tmp_path / saved(pixels, "photo.jpg", quality=quality)
    actual = np.std(np.array(PIL.Image.open(file)) - pixels.astype(float))
    assert read_image(file).coding_error == pytest.approx(actual, rel=0.45)


def test_an_upscaled_jpeg_is_better_than_by_lanczos():
    truth = photograph(64)
    small = PIL.Image.open(saved(np.array(PIL.Image.fromarray(truth).resize((32, 32))), "small.jpg", quality=70))
    (item,) = pnpkit.solve(data={"measurements": "small.jpg"}, operator="downsample", solver={"max_iter": 24})
    lanczos = np.array(small.resize((64, 64), PIL.Image.Resampling.LANCZOS))
    assert psnr(item.image.permute(1, 2, 0).cpu().numpy(), truth / 255) > psnr(lanczos / 255, truth / 255)
    assert any("JPEG" in sentence for sentence in item.inferred)
