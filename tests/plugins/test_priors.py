import deepinv
import numpy as np
import pytest
import pywt
import scipy.fft
import torch
from safetensors.torch import save_file
from skimage.restoration import denoise_tv_chambolle
from torch import nn

import pnpkit
from tests.helpers import chain, dense, distance, picture, prior_of


def noisy(height=16, width=None):
    x = picture(height, width, torch.float64)[None]
    return x + 0.05 * torch.randn_like(x)


@pytest.mark.parametrize("weight", [0.003, 0.02, 0.1])
def test_tv_reaches_its_tolerance(weight):
    z = noisy(24, 31)
    expected = torch.tensor(denoise_tv_chambolle(z[0, 0].numpy(), weight, eps=0, max_num_iter=20_000))
    assert distance(prior_of({"type": "tv", "weight": weight})(z), expected) < 3e-4
    assert distance(prior_of({"type": "tv", "weight": weight, "iterations": 2000})(z), expected) < 2e-5


def test_tv_ignores_its_batch_mates_and_the_units():
    z, prior = noisy(), prior_of("tv")
    assert distance(prior(torch.cat([z, torch.zeros_like(z), 1e-3 * z]))[:1], prior(z)) < 1e-14
    assert distance(1e6 * prior_of({"type": "tv", "weight": 1e-8})(1e-6 * z), prior(z)) < 1e-12


@pytest.mark.parametrize("name", ["haar", "db4", "sym5"])
def test_wavelet_is_pywavelets_periodic_soft_thresholding(name):
    z = noisy(64, 48)
    approximation, *details = pywt.wavedec2(z[0, 0].numpy(), name, "periodization", level=2)
    shrunk = [[pywt.threshold(band, 0.05) for band in level] for level in details]
    expected = pywt.waverec2([approximation, *shrunk], name, "periodization")
    prior = prior_of({"type": "wavelet", "wavelet": name, "levels": 2, "threshold": 0.05})
    np.testing.assert_allclose(prior(z)[0, 0], expected, atol=1e-10)


@pytest.mark.parametrize("size", [(15, 17), (1, 7), (3, 2)])
def test_wavelet_is_firmly_nonexpansive_at_odd_sizes(size):
    z = noisy(*size)
    jacobian = torch.autograd.functional.jacobian(prior_of("wavelet"), z).reshape(z.numel(), -1)
    assert jacobian.allclose(jacobian.T, atol=1e-12) and (jacobian @ jacobian).allclose(jacobian, atol=1e-12)


def test_subspace_projects_onto_any_spanning_set():
    columns = torch.randn(256, 3, dtype=torch.float64)
    expected = columns @ torch.linalg.pinv(columns)
    for basis in (columns, columns.T.reshape(3, 16, 16), torch.cat([columns, 2 * columns], dim=1)):
        assert distance(dense(prior_of({"type": "subspace", "basis": basis}), noisy()), expected) < 1e-12


def test_the_default_subspace_keeps_the_lowest_cosines():
    z = noisy()
    kept = np.pad(scipy.fft.dctn(z[0, 0].numpy(), norm="ortho")[:8, :8], (0, 8))
    np.testing.assert_allclose(prior_of("subspace")(z)[0, 0], scipy.fft.idctn(kept, norm="ortho"))


def test_hard_threshold():
    z = torch.tensor([[[[1.0, -3, 2, 2]]]])
    assert prior_of({"type": "hard_threshold", "k": 2}, (1, 1, 4))(z).flatten().tolist() == [0, -3, 2, 0]


def test_wrappers():
    z, inner = noisy(), prior_of("wavelet")
    relaxed = prior_of({"type": "relaxed", "weight": 0.3, "prior": "wavelet"})
    assert relaxed(z).allclose(0.7 * z + 0.3 * inner(z))
    assert relaxed.bounds == pnpkit.Bounds(lipschitz=1, alpha=0.3, averaged=0.15)
    scaled = prior_of({"type": "scaled", "scale": 4, "prior": "wavelet"})
    assert scaled(z).allclose(prior_of({"type": "wavelet", "threshold": 0.005})(z))


def deep_network():
    """Twelve entries, so that names sort differently as text and as numbers."""
    layers = [nn.Conv2d(1, 4, 3, padding=1), nn.ReLU()]
    for _ in range(3):
        layers += [nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Conv2d(4, 1, 3, padding=1))
    network(torch.rand(3, 1, 8, 8))
    return network.eval()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("plain.pth", torch.save),
        ("parallel.PTH", lambda state, file: torch.save({f"module.net.{k}": v for k, v in state.items()}, file)),
        ("training.pt", lambda state, file: torch.save({"epoch": 3, "state_dict": state}, file)),
        ("sorted.safetensors", save_file),
    ],
)
def test_dncnn_reads_the_chain_from_the_checkpoint(tmp_path, name, save):
    network, z = deep_network(), noisy().float()
    save(network.state_dict(), tmp_path / name)
    config = {"type": "dncnn", "weights": tmp_path / name}
    assert distance(prior_of(config)(z), z - network(z)) < 1e-6
    assert distance(prior_of({**config, "output": "image"})(z), network(z)) < 1e-5
    colour = torch.rand(1, 3, 8, 8)
    assert distance(prior_of(config, (3, 8, 8))(colour)[0], colour[0] - network(colour.transpose(0, 1))[:, 0]) < 1e-6


def test_dncnn_reads_deepinvs_layout_and_torchs_spectral_norm(tmp_path):
    model, z = deepinv.models.DnCNN(1, 1, depth=13, nf=4, pretrained=None), noisy().float()
    save_file(model.state_dict(), tmp_path / "a.safetensors")
    assert distance(prior_of({"type": "dncnn", "weights": tmp_path / "a.safetensors"})(z), model(z)) < 1e-6
    network = chain(1, 4, 1)
    nn.utils.spectral_norm(network[0])
    torch.save(network.state_dict(), tmp_path / "b.pth")
    assert distance(prior_of({"type": "dncnn", "weights": tmp_path / "b.pth"})(z), z - network.eval()(z)) < 1e-6


class Payload:
    def __init__(self, file):
        self.file = str(file)

    def __reduce__(self):
        return open, (self.file, "w")


def test_pickled_code_is_refused_and_not_run(tmp_path):
    torch.save({"weight": Payload(tmp_path / "ran")}, tmp_path / "w.pth")
    with pytest.raises(pnpkit.InputError, match="pickled code"):
        prior_of({"type": "dncnn", "weights": tmp_path / "w.pth"})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (nn.Linear(2, 2).state_dict(), "not a DnCNN"),
        (chain(1, 4, 1, activation=nn.PReLU).state_dict(), "not a DnCNN"),
        (chain(1, 4, 2).state_dict(), "2 channels where 1"),
        (chain(3, 4, 3).state_dict(), "3 channels"),
        ({"0.weight": torch.ones(1, 1, 1, 1)}, "set output: image"),
        ({"0.weight": torch.full((1, 1, 3, 3), torch.nan)}, "NaN"),
    ],
)
def test_other_checkpoints_are_refused(tmp_path, state, message):
    torch.save(state, tmp_path / "w.pth")
    with pytest.raises(pnpkit.InputError, match=message):
        prior_of({"type": "dncnn", "weights": tmp_path / "w.pth"})


def test_a_grey_module_serves_colour_images():
    module, x = chain(1, 4, 1, activation=nn.GELU), torch.rand(2, 3, 8, 8)
    expected = module(x.reshape(6, 1, 8, 8)).reshape(x.shape)
    assert distance(prior_of(module, (3, 8, 8), torch.float32)(x), expected) < 1e-6


def test_a_model_may_output_the_noise_or_need_a_level():
    x = noisy()
    assert prior_of(pnpkit.denoiser(lambda x, sigma: sigma * x, sigma=0.25, output="noise"))(x).allclose(0.75 * x)
    with pytest.raises(pnpkit.InputError, match="needs a noise level"):
        prior_of(lambda x, sigma: x)
    with pytest.raises(pnpkit.InputError, match="must keep the shape"):
        pnpkit.solve(data=picture(), operator="mri", prior=lambda x: x[..., 1:])
