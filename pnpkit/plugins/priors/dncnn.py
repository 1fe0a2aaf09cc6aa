"""Reads a DnCNN's layer chain from the names and shapes in its checkpoint."""

import itertools
import re
from pathlib import Path

import torch
from torch import Tensor

from ...accel.chain import ConvChain
from ...accel.layer import Activation, Layer
from ...core.errors import InputError, times
from ...core.structure import Convolutional
from ...core.tensors import norm
from ...registry import BuildContext
from .convolutional import ConvPrior

Module = dict[str, Tensor]
_DEEPINV_ORDER = ["in_conv", "conv_list", "out_conv"]
_CONVOLUTION = {"weight", "bias", "weight_orig", "weight_u", "weight_v"}
_BATCH_NORM = {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"}


def load_dncnn(ctx: BuildContext, file: Path, output: str, stated: bool) -> ConvPrior:
    modules: dict[str, Module] = {}
    for key, tensor in ctx.weights(file).items():
        name, _, part = key.rpartition(".")
        modules.setdefault(name, {})[part] = tensor.double()
    # deepinv's DnCNN adds its output to the input, where the others subtract it.
    from_deepinv = all(any(part in name for name in modules) for part in ("in_conv", "out_conv"))
    chain = ConvChain(_layers(file, {name: modules[name] for name in _in_order(list(modules), from_deepinv)}))
    if chain.channels not in (1, ctx.shape[0]):
        raise InputError(
            f"{file} is for images with {chain.channels} channels, and these have {ctx.shape[0]}; "
            "use weights for grey images"
        )
    if output == "image":
        return ConvPrior(Convolutional(chain, skip=0.0, gain=1.0))
    if not stated and _returns_its_input(chain):
        raise InputError(
            f"the network in {file} returns a smooth picture nearly unchanged, so it seems to output the "
            "image, not the noise; set output: image, or output: noise to insist"
        )
    return ConvPrior(Convolutional(chain, skip=1.0, gain=1.0 if from_deepinv else -1.0))


def _in_order(names: list[str], from_deepinv: bool) -> list[str]:
    """By number where the names allow it, since safetensors files keep no order."""

    def numbers(name: str) -> list[int]:
        return [int(digits) for digits in re.findall(r"\d+", name)]

    if from_deepinv:
        return sorted(names, key=lambda name: ([part in name for part in _DEEPINV_ORDER[::-1]], numbers(name)))
    return sorted(names, key=numbers) if len({re.sub(r"\d+", "", name) for name in names}) == 1 else names


def _layers(file: Path, modules: dict[str, Module]) -> list[Layer]:
    def refuse(cause: str) -> InputError:
        return InputError(
            f"{file} is not a DnCNN: {cause}. For another architecture, pass your nn.Module from Python "
            "or write a plugin"
        )

    layers: list[Layer] = []
    after_convolution = False
    for name, module in modules.items():
        weight = _weight(module)
        if weight is not None and weight.ndim == 4 and set(module) <= _CONVOLUTION:
            if weight.shape[2] % 2 == 0 or weight.shape[3] % 2 == 0:
                raise refuse(f'"{name}" has a {times(weight.shape[2:])} kernel, which has no centre')
            if "bias" in module and module["bias"].shape != weight.shape[:1]:
                raise refuse(f'the bias of "{name}" does not fit its weight')
            layers.append(Layer(weight, module.get("bias")))
            after_convolution = True
        elif after_convolution and {"running_mean", "running_var"} <= set(module) <= _BATCH_NORM:
            mean, variance = module["running_mean"], module["running_var"]
            if mean.shape != layers[-1].weight.shape[:1]:
                raise refuse(f'"{name}" does not fit the convolution before it')
            layers[-1] = layers[-1].then_batch_norm(mean, variance, weight, module.get("bias"), eps=1e-5)
            after_convolution = False
        else:
            raise refuse(f'"{name or next(iter(module))}" is neither a convolution nor a batch norm after one')
    for before, after in itertools.pairwise([*layers, layers[0]]):
        if len(before.weight) != after.weight.shape[1]:
            raise refuse(f"a layer gives {len(before.weight)} channels where {after.weight.shape[1]} are needed")
    return [layer.then(Activation("relu")) for layer in layers[:-1]] + layers[-1:]


def _weight(module: Module) -> Tensor | None:
    """The weight in use. torch's spectral_norm stores only what it is computed from."""
    if "weight" in module or not {"weight_orig", "weight_u", "weight_v"} <= set(module):
        return module.get("weight")
    original = module["weight_orig"]
    return original / (module["weight_u"] @ original.flatten(1) @ module["weight_v"])


def _returns_its_input(chain: ConvChain) -> bool:
    ramp = torch.linspace(0.3, 0.7, 16).expand(1, chain.channels, 16, 16)
    return bool(norm(chain(ramp) - ramp) < 0.25 * norm(ramp))
