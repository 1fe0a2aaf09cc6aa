"""The default run, on its own and beside deepinv's DPIR."""

import deepinv
import numpy as np
import torch
from PIL import Image

import pnpkit

from .harness import duration, measure, table

NOISE, WIDTH = 0.01, 1.6
PICTURES = {
    "Grey photograph, 256x256": ("set11/boats.tif", "L", 256),
    "Brain slice, 256x256": ("brain25", "L", 256),
    "Colour photograph, 288x288": ("colour", "RGB", 288),
    "Colour photograph, 512x512": ("colour", "RGB", 512),
}
TUNINGS = ("float32", "bfloat16", "compiled")


def _picture(settings, name, mode, side):
    file = settings.data / "images" / name
    pixels = np.atleast_3d(Image.open(min(file.iterdir()) if file.is_dir() else file).convert(mode)) / np.float32(255)
    pixels = np.pad(pixels, [(0, max(0, side - length)) for length in pixels.shape[:2]] + [(0, 0)], mode="symmetric")
    return torch.tensor(pixels[:side, :side], device=settings.device).permute(2, 0, 1).contiguous()


def _tuned(network, tuning):
    dtype = torch.float32 if tuning == "float32" else torch.bfloat16
    layers = network.to(dtype, memory_format=torch.channels_last).forward_unet
    layers = torch.compile(layers, options={"freezing": True}) if tuning == "compiled" else layers
    network.forward_unet = lambda x: layers(x.to(dtype, memory_format=torch.channels_last)).float()
    return network


def dpir(settings, picture, tuning):
    """With random weights, which cost the same time, and the circular blur that has a closed-form prox."""
    torch.set_grad_enabled(False)
    x = _picture(settings, *picture)[None]
    kernel = deepinv.physics.functional.gaussian_blur(sigma=(WIDTH, WIDTH))
    physics = deepinv.physics.BlurFFT(x.shape[1:], filter=kernel, device=settings.device)
    network = deepinv.models.DRUNet(x.shape[1], x.shape[1], pretrained=None, device=settings.device).eval()
    method, y = deepinv.optim.DPIR(NOISE, _tuned(network, tuning), settings.device), physics.A(x)
    return lambda: float(method(y + NOISE * torch.randn_like(y), physics).sum())


def default_run(settings, picture, operator, prior="learned"):
    x = _picture(settings, *picture)
    data = {"images": x, "noise": NOISE, "rgb": len(x) == 3}
    return lambda: pnpkit.solve(data=data, operator=operator, prior=prior, device=settings.device)[0].prior_calls


def against_dpir(settings):
    def rows():
        for name, picture in PICTURES.items():
            ours = measure(default_run, settings, picture, {"type": "blur", "sigma": WIDTH}, repeats=5)
            theirs = [measure(dpir, settings, picture, tuning, repeats=2).seconds for tuning in TUNINGS]
            ratios = f"{theirs[0] / ours.seconds:.1f}x", f"**{min(theirs) / ours.seconds:.1f}x**"
            yield name, *map(duration, [*theirs, ours.seconds]), *ratios

    headers = ["DPIR, float32", "In bfloat16", "And compiled", "pnpkit", "Against float32", "Against the best"]
    table("The defaults against DPIR", ["Picture", *headers], rows())


def by_operator(settings):
    def rows():
        operators = ("denoising", "mri", "block_cs", "blur", "downsample", "parallel_mri", "blind_mri", "blind_blur")
        proved = [(operator, prior) for prior in ("energy", "certified") for operator in ("mri", "blur")]
        for parts in [*((operator, "learned") for operator in operators), *proved]:
            run = measure(default_run, settings, PICTURES["Grey photograph, 256x256"], *parts)
            yield *(f"`{name}`" for name in parts), duration(run.seconds), run.value, f"{run.megabytes:.0f}"

    table("The defaults, at 256x256", ["Operator", "Prior", "Time", "Prior calls", "Peak MB"], rows())
