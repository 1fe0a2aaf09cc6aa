"""From a network of your own to a paper's table: python own_denoiser.py

It trains a small network for a moment, so that it needs no download. Load yours in place of `trained`.
"""

import skimage.data
import torch
from torch import nn
from torch.nn import functional

import pnpkit


class SmallNet(nn.Module):
    """Like FFDNet, it needs even sizes and a (batch, 1, 1, 1) tensor as its level. pnpkit finds that out."""

    def __init__(self, width=32):
        super().__init__()
        middle = [layer for _ in range(3) for layer in (nn.Conv2d(width, width, 3, padding=1), nn.ReLU())]
        self.body = nn.Sequential(nn.Conv2d(5, width, 3, padding=1), nn.ReLU(), *middle, nn.Conv2d(width, 4, 1))

    def forward(self, x, sigma):
        cells = functional.pixel_unshuffle(x - 0.5, 2)
        noise = self.body(4 * torch.cat([cells, sigma.repeat(1, 1, *cells.shape[2:])], dim=1)) / 4
        return x - functional.pixel_shuffle(noise, 2)


def picture(name):
    values = torch.tensor(getattr(skimage.data, name)() / 255, dtype=torch.float32)
    return functional.avg_pool2d((values.mean(2) if values.ndim == 3 else values)[None], 2)


def trained(steps):
    torch.manual_seed(0)
    net = SmallNet()
    patches = torch.cat([picture(n).unfold(1, 24, 6).unfold(2, 24, 6).reshape(-1, 1, 24, 24) for n in TRAINING])
    optimiser = torch.optim.Adam(net.parameters())
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in range(steps):
        clean, sigma = patches[torch.randint(len(patches), (16,))], 0.15 * torch.rand(16, 1, 1, 1)
        optimiser.zero_grad()
        functional.l1_loss(net(clean + sigma * torch.randn_like(clean), sigma), clean).backward()
        optimiser.step()
        rate.step()
    return net


TRAINING, VALIDATION, TEST = ("rocket", "brick", "page"), ("coins", "chelsea"), ("camera", "astronaut")


def main(steps=1000, crop=63, iterations=200):
    net = trained(steps)
    table = pnpkit.tune(
        validation=[picture(name) for name in VALIDATION],
        test=[picture(name) for name in TEST],
        data={"crop": crop, "noise": 0.01},
        budget=0.2,
        out="out/tuned",
        sweep={
            "problem": [
                {"name": "Deblurring", "operator": "blur"},
                {"name": "MRI, 30%", "operator": {"type": "mri", "ratio": 0.3}},
            ],
            "method": [
                {
                    "name": "Wavelets",
                    "prior": "wavelet",
                    "solver": {"max_iter": iterations, "tol": 1e-4},
                    "sweep": {"prior.threshold": [0.0001, 0.0003, 0.001, 0.003]},
                },
                {
                    "name": "Mine, fixed level",
                    "prior": net,
                    "solver": {"max_iter": iterations, "tol": 1e-4},
                    "sweep": {"prior.sigma": [0.005, 0.01, 0.02, 0.04]},
                },
                {"name": "Mine, untuned", "prior": pnpkit.denoiser(net, sigma="auto")},
            ],
        },
    )
    print(table)
    return table


if __name__ == "__main__":
    main()
