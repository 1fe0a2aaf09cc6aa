"""The same networks and pictures, for deepinv."""

import deepinv
import numpy as np
import torch
from PIL import Image

import pnpkit
from pnpkit.plugins.priors.wrappers import core_of


def image(settings, size, name="set11/boats.tif"):
    """A (1, 1, size, size) test picture, mirrored outwards where it is too small."""
    pixels = np.asarray(Image.open(settings.data / "images" / name).convert("L"), dtype=np.float32) / 255
    pixels = np.pad(pixels, [(0, max(0, size - side)) for side in pixels.shape], mode="symmetric")
    top, left = ((side - size) // 2 for side in pixels.shape)
    return torch.tensor(pixels[top : top + size, left : left + size], device=settings.device)[None, None]


def noisy(x, level=15 / 255):
    return x + level * torch.randn(x.shape, generator=torch.Generator().manual_seed(0)).to(x)


def our_prior(settings, config):
    return pnpkit.build(
        data=torch.zeros(8, 8), operator="inpainting", prior=config, device=settings.device
    ).problem.prior


def laid_out(settings, model):
    """In the quicker layout for float32: channels last on a CPU, and first on a GPU."""
    return model.to(memory_format=torch.channels_last) if settings.device == "cpu" else model


def their_dncnn(settings, name, weight=1.0, tuned=True):
    """deepinv's DnCNN with these weights. It has no batch norm and no relaxation, so both are folded in."""
    layers = core_of(our_prior(settings, settings.network(name))).chain.layers
    model = deepinv.models.DnCNN(1, 1, depth=len(layers), bias=name == "DnCNN", pretrained=None)
    for module, layer in zip([model.in_conv, *model.conv_list, model.out_conv], layers, strict=True):
        module.weight.data.copy_(layer.weight * (-weight if module is model.out_conv else 1))
        if module.bias is not None:
            module.bias.data.copy_(torch.zeros(1) if layer.bias is None else layer.bias)
    model = model.eval().requires_grad_(False).to(settings.device)
    return laid_out(settings, model) if tuned else model
