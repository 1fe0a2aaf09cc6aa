"""Pictures, dense matrices and small networks that many tests use."""

import functools
import itertools
from pathlib import Path

import skimage.data
import torch
from torch import nn

import pnpkit
from pnpkit.core.tensors import flat, unflat
from pnpkit.experiment.verification import Verification

ROOT = Path(__file__).parent.parent
_camera = functools.cache(skimage.data.camera)


def picture(height=16, width=None, dtype=torch.float32, top=100, left=180):
    """A (1, height, width) part of a photograph."""
    part = _camera()[top::2, left::2][:height, : width or height]
    return torch.tensor(part / 255, dtype=dtype)[None]


def tiles(count, side=16, first=0):
    """(count, 1, side, side): parts of the photograph that do not overlap, in one shuffled order."""
    whole = torch.tensor(_camera()[::2, ::2] / 255, dtype=torch.float32)
    parts = whole.unfold(0, side, side).unfold(1, side, side).reshape(-1, 1, side, side)
    return parts[torch.randperm(len(parts), generator=torch.Generator().manual_seed(0))][first : first + count]


def problem_of(data, operator="inpainting", prior="tv", **parts):
    return pnpkit.build(data=data, operator=operator, prior=prior, **parts).problem


def prior_of(config, shape=(1, 16, 16), dtype=torch.float64):
    return problem_of(torch.zeros(1, *shape, dtype=dtype), prior=config).prior


def dense(function, like):
    """The real matrix of a linear map on tensors such as `like`."""
    entries = flat(like).shape[1]
    return flat(function(unflat(torch.eye(entries, dtype=like.real.dtype), like))).T


def distance(a, b):
    return float(((a.to(b.device) - b).norm() / b.norm()).detach())


def chain(*channels, activation=nn.ReLU, bias=True, kernel=3):
    layers = []
    for before, after in itertools.pairwise(channels):
        layers += [nn.Conv2d(before, after, kernel, padding="same", bias=bias), activation()]
    return nn.Sequential(*layers[:-1])


class Residual(nn.Module):
    def __init__(self, network, gain=1.0):
        super().__init__()
        self.network, self.gain = network, gain

    def forward(self, x):
        return x - self.gain * self.network(x)


def smooth(x):
    """A firmly nonexpansive linear filter."""
    return x / 2 + sum(x.roll(shift, axis) for shift in (1, -1) for axis in (2, 3)) / 8


def differences(x):
    return torch.cat([x.diff(dim=2).flatten(1), x.diff(dim=3).flatten(1)], dim=1)


def quadratic(x):
    return 0.05 * differences(x).square().sum(1)


def edge_keeping(x, sigma=0.05):
    """A smooth energy that is not convex."""
    return 0.05 * sigma**2 * torch.log1p((differences(x) / sigma).square()).sum(1)


def check_one(check, data=None, operator="inpainting", prior="tv", **parts):
    data = picture() if data is None else data
    return Verification(pnpkit.load(data=data, operator=operator, prior=prior, checks=[check], **parts)).run_one(0)
