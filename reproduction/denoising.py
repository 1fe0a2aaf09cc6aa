"""One call of each prior on BSD68."""

import time
from statistics import fmean

import torch

import pnpkit
from benchmarks import harness
from pnpkit.experiment.experiment import Experiment
from pnpkit.experiment.metrics import psnr

from .sweeps import DATA


def table(folder):
    def tv(sigma):
        return [{"type": "tv", "weight": round(share * sigma, 4)} for share in (0.65, 0.725, 0.8)]

    cases = [
        (15, {"type": "dncnn", "weights": DATA / "weights/DnCNN_noise15.pth"}),
        *((level, {"type": "learned", "sigma": level / 255}) for level in (1, 5, 15, 25, 50)),
        (25, {"type": "certified", "sigma": 25 / 255}),
        *((25, prior) for prior in tv(25 / 255)),
    ]
    spec = pnpkit.load(data=DATA / "images/bsd68", operator="inpainting", prior="identity")
    images = [entry.truth for entry in Experiment(spec, "cpu").inputs]

    def rows():
        for level, config in cases:
            prior, scores, seconds = (
                pnpkit.build(data=images[0], operator="inpainting", prior=config).problem.prior,
                [],
                0,
            )
            generator = torch.Generator().manual_seed(0)
            for image in images:
                noisy, began = image + level / 255 * torch.randn(image.shape, generator=generator), time.perf_counter()
                denoised = prior(noisy)
                seconds += time.perf_counter() - began
                scores.append(psnr(denoised.numpy(), image.numpy()))
            name = f"tv, weight {config['weight']}" if "weight" in config else config["type"]
            yield name, level, f"{fmean(scores):.2f}", harness.duration(seconds / len(images))

    harness.table("Denoising BSD68", ["Prior", "Noise, of 255", "PSNR", "Time for an image"], rows())
