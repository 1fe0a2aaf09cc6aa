"""Training, the bundled priors, and sweeps."""

import tempfile
from pathlib import Path

import deepinv
import torch

import pnpkit
from pnpkit.plugins.networks import DncnnNetworkConfig
from pnpkit.sweep.grid import Grid
from pnpkit.sweep.running import run_sweep

from .denoisers import HEADERS
from .harness import against, duration, measure, table
from .interfaces import write_spec
from .peer import image, noisy, our_prior, their_dncnn


def gradient(settings, side):
    x = torch.rand(16, 1, 48, 48, device=settings.device)
    if side == "ours":
        network = DncnnNetworkConfig(spectral_norm="none").build().to(settings.device)
        return lambda: network.denoiser()(x, None).square().sum().backward()
    model = deepinv.models.DnCNN(1, 1, depth=12, pretrained=None, device=settings.device)
    model = model.to(memory_format=torch.channels_last)
    return lambda: model(x).square().sum().backward()


def one_call(settings, name, size):
    torch.set_grad_enabled(False)
    x = noisy(image(settings, size))
    function = our_prior(settings, {"type": name, "sigma": 0.06}) if name else their_dncnn(settings, "DnCNN")
    return lambda: float(function(x).sum())


def learned(settings):
    def rows():
        ours, theirs = (measure(gradient, settings, side, repeats=5) for side in ("ours", "theirs"))
        yield "A gradient of the 12-layer DnCNN, 16 of 48x48", *against(ours, theirs)
        for size in (64, 256, 1024):
            theirs = measure(one_call, settings, None, size, repeats=5 if size < 999 else 1)
            for name in ("learned", "certified"):
                ours = measure(one_call, settings, name, size, repeats=5 if size < 999 else 2)
                yield f"`{name}` against DnCNN, {size}x{size}", *against(ours, theirs)

    table("Training and the bundled priors", ["Work", *HEADERS], rows())


def empty_cells(settings, folder, side):
    axes = {"seed": list(range(side)), "budget": list(range(1, side + 1))}
    spec = {"data": {"images": {"values": [[0, 1], [1, 0]]}}, "operator": "inpainting", "prior": "identity"}
    write_spec(folder, **spec, solver={"max_iter": 0}, sweep=axes)
    pnpkit.solve(**spec)
    return lambda: run_sweep(Grid(Path(folder, "spec.yaml"), {}), Path(folder, "out"), device=settings.device).computed


def sweeps(settings):
    def rows():
        for side in (30, 100):
            with tempfile.TemporaryDirectory() as folder:
                first, again = (measure(empty_cells, settings, folder, side, warm=False) for _ in range(2))
            yield f"{side**2:,}", *(duration(run.seconds / side**2) for run in (first, again)), f"{first.megabytes:.0f}"

    table("Sweeps of cells that do next to nothing", ["Cells", "For each", "For each, on a rerun", "Peak MB"], rows())
