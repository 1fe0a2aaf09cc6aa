import json

import torch
from safetensors import safe_open
from safetensors.torch import load_file

TINY = {"type": "unet", "widths": [8, 8], "blocks": 1}


def card(folder="out"):
    with safe_open(f"{folder}/weights.safetensors", "pt") as file:
        return json.loads(file.metadata()["pnpkit"])


def same_weights(a, b):
    first, second = (load_file(f"{folder}/weights.safetensors") for folder in (a, b))
    return all(torch.equal(first[name], second[name]) for name in first)
