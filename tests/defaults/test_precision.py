import pytest
import torch

import pnpkit
from pnpkit.accel import precision
from pnpkit.plugins.priors import learned

PROBLEM = {"data": {"sample": "camera", "crop": 32, "noise": 0.01}, "operator": "blur"}


def solved(monkeypatch, has_bfloat16, **keys):
    monkeypatch.setattr(learned, "bfloat16_pays_off", lambda device: has_bfloat16)
    (item,) = pnpkit.solve(pnpkit.load(**PROBLEM | keys), device="cpu")
    return item


def test_a_dithered_run_in_bfloat16_gives_the_same_picture_and_says_so(monkeypatch):
    rough, full = solved(monkeypatch, True), solved(monkeypatch, False)
    assert (rough.precision, full.precision) == ("bfloat16", "float32")
    assert rough.image.dtype == torch.float32 and not torch.equal(rough.image, full.image)
    assert rough.psnr == pytest.approx(full.psnr, abs=0.02)


@pytest.mark.parametrize(
    "keys",
    [
        {"dtype": "float64"},
        {"solver": {"type": "pnp_pgm", "max_iter": 20}},
        {"prior": {"type": "learned", "sigma": 0.05}, "solver": {"type": "pnp_admm", "max_iter": 5}},
    ],
)
def test_a_run_without_dither_or_in_float64_keeps_its_precision(monkeypatch, keys):
    item = solved(monkeypatch, True, **keys)
    assert item.precision == keys.get("dtype", "float32")
    assert torch.equal(item.image, solved(monkeypatch, False, **keys).image)


def test_bfloat16_is_left_alone_where_onednn_is_capped_below_it(monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    assert not precision._has_avx512_bf16.__wrapped__()
