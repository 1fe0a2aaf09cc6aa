"""Someone else's network, untuned, beside the default prior on the colour images."""

from statistics import fmean

import torch
from torch import nn
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

import pnpkit
from benchmarks import harness

from .sweeps import DATA

CROP = 132
LEVIN = {"file": DATA / "operators/Levin09.mat", "key": "kernels", "index": 0}
PROBLEMS = {
    "Levin's first kernel, noise 0.01": ({"type": "blur", "kernel": LEVIN}, 0.01),
    "Block CS at 10%": ({"type": "block_cs", "ratio": 0.1}, 0.0),
    "Upscaling by 2": ({"type": "downsample", "factor": 2}, 0.0),
}


class FFDNet(nn.Module):
    """Zhang, Zuo and Zhang 2018, for colour. It needs even sizes."""

    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(13, 96, 3, padding=1)]
        for width in [96] * 10 + [12]:
            layers += [nn.ReLU(), nn.Conv2d(96, width, 3, padding=1)]
        self.model = nn.Sequential(*layers)
        self.load_state_dict(torch.load(DATA / "weights/kair_ffdnet_color.pth"))

    def forward(self, x, sigma):
        cells = pixel_unshuffle(x, 2)
        return pixel_shuffle(self.model(torch.cat([cells, torch.full_like(cells[:, :1], sigma)], dim=1)), 2)


def rows():
    priors = (pnpkit.denoiser(FFDNet(), sigma="auto"), "learned")
    for problem, (operator, noise) in PROBLEMS.items():
        data = {"images": DATA / "images/colour", "crop": CROP, "noise": noise}
        runs = (pnpkit.solve(data=data, operator=operator, prior=prior) for prior in priors)
        yield problem, *(f"{fmean(item.psnr for item in items):.2f}" for items in runs)


def table(folder):
    harness.table("Mean PSNR in dB on the colour images", ["Problem", "FFDNet", "`learned`"], rows())
