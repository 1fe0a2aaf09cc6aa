"""Reads a DnCNN from the names and shapes in its checkpoint."""

import functools
import hashlib
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from ...accel.chain import ConvChain
from ...accel.layer import Activation, batch_norm_map, then_affine
from ...core.errors import InputError, times
from ...core.tensors import norm
from ...registry import BuildContext
from ..networks.dncnn import dncnn_chain
from .convolutional import ConvPrior
from .layer_order import Ambiguous, convolution_before, ordered

Module = dict[str, Tensor]
USUAL_EPS = 1e-5
_BATCH_NORM = {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"}
_BOOKKEEPING = re.compile(r"(\w+_)?(epoch|step|iter|iteration|loss|psnr|ssim|lr|rng_state)s?", re.IGNORECASE)
_NEW_NAMES = {
    "original": "weight_orig",
    "0._u": "weight_u",
    "0._v": "weight_v",
    "original0": "weight_g",
    "original1": "weight_v",
}
"""What torch's parametrisations store, under the names of its older hooks."""


def load_dncnn(
    ctx: BuildContext, file: Path, output: str | None, activation: Activation | None, eps: float | None
) -> ConvPrior:
    """What is None was not stated."""
    layers = StoredLayers(ctx, file)
    chain = layers.chain(activation or Activation("relu"), eps or USUAL_EPS)
    name = f"{activation.name}({activation.parameter:g})" if activation and activation.parameter else None
    assumed = {"activation": f"the activation is {name or (activation.name if activation else 'ReLU')}"}
    if layers.norms:
        assumed["eps"] = f"batch norm's eps is {eps or USUAL_EPS:g}"
    for key, stated in (("activation", activation), ("eps", eps)):
        if key in assumed and stated is None:
            ctx.infer(f"{file.name} does not say, so it is assumed that {assumed[key]}; {key} states another.")
    clauses = [*assumed.values(), "the layers form a plain chain, with zero padding and no dilation"]
    if output == "image":
        return ConvPrior(chain, 0.0, 1.0, clauses)
    if output is None and _returns_its_input(chain):
        raise InputError(
            f"the network in {file} returns a smooth picture nearly unchanged, so it seems to output the "
            "image, not the noise; set output: image, or output: noise to insist"
        )
    if layers.are_deepinvs:
        ctx.infer(f"{file.name} has the names of deepinv's DnCNN, so its output is added to its input.")
    elif output is None:
        ctx.infer(f"The network in {file.name} is taken to output the noise; output: image states otherwise.")
    return ConvPrior(chain, 1.0, 1.0 if layers.are_deepinvs else -1.0, clauses)


class StoredLayers:
    """The convolutions of a checkpoint in their order, and the batch norm after each that has one."""

    def __init__(self, ctx: BuildContext, file: Path) -> None:
        self._file, self._channels = file, ctx.shape[0]
        modules = _modules(ctx.weights(file))
        norms = [name for name, part in modules.items() if {"running_mean", "running_var"} <= set(part) <= _BATCH_NORM]
        found = {name: self._convolution(name, part) for name, part in modules.items() if name not in norms}
        if not found:
            raise self._refusal("it has no convolution")
        widths = {name: (len(weight), weight.shape[1]) for name, (weight, _) in found.items()}
        of_image = ctx.shape[0] if any(inputs == ctx.shape[0] for _, inputs in widths.values()) else 1
        keeps_order = file.suffix.lower() != ".safetensors"
        previous = {name: before for before, name in itertools.pairwise(["", *modules])}
        as_stored = list(found), [previous[name] for name in norms]
        try:
            names = ordered(widths, of_image)
            before = [convolution_before(name, names, norms) for name in norms]
            # Norms that are stored between the convolutions say more than their numbers do.
            is_overruled = keeps_order and names == list(found) and set(as_stored[1]) <= set(names[:-1])
            by_storage = is_overruled and before != as_stored[1]
        except Ambiguous as open_question:
            if not keeps_order:
                raise InputError(
                    f"{file} keeps no order, and its names do not say {open_question}; number the layers, as "
                    "nn.Sequential does, or save them with torch.save"
                ) from None
            by_storage = True
        if by_storage:
            self._require_one_network(widths, of_image)
            ctx.infer(f"The layers in {file.name} are taken to run in the order in which they are stored.")
            names, before = as_stored
        self.convolutions, self.norms = {name: found[name] for name in names}, dict[str, Module]()
        for name, convolution in zip(norms, before, strict=True):
            if convolution not in found or convolution in self.norms:
                raise self._refusal(f'the batch norm "{name}" follows no convolution')
            if modules[name]["running_mean"].shape != found[convolution][0].shape[:1]:
                raise self._refusal(f'"{name}" does not fit the convolution before it')
            self.norms[convolution] = modules[name]

    @property
    def are_deepinvs(self) -> bool:
        """Its DnCNN adds its output to the input, where the others subtract it."""
        return all(re.search(r"(^|\.)(in_conv|conv_list\.\d+|out_conv)$", name) for name in self.convolutions)

    def chain(self, activation: Activation, eps: float = USUAL_EPS) -> ConvChain:
        layers = []
        for name, (weight, bias) in self.convolutions.items():
            if after := self.norms.get(name):
                statistics = after["running_mean"], after["running_var"], after.get("weight"), after.get("bias")
                weight, bias = then_affine(weight, bias, *batch_norm_map(*statistics, eps))
            if not weight.isfinite().all():
                raise self._refusal(f'the weight of "{name}" comes out as NaN or infinity')
            layers.append((weight, bias))
        for (before, _), (following, _) in itertools.pairwise([*layers, layers[0]]):
            if len(before) != following.shape[1]:
                raise self._refusal(f"a layer gives {len(before)} channels where {following.shape[1]} are needed")
        chain = _kept_chain(_Layers(_digest(layers), layers), activation)
        if chain.channels not in (1, self._channels):
            raise InputError(
                f"{self._file} is for images with {chain.channels} channels, and these have {self._channels}; "
                "use weights for grey images"
            )
        return chain

    def _require_one_network(self, widths: Mapping[str, tuple[int, int]], of_image: int) -> None:
        """A model and its running average, saved under two prefixes, would chain into one of twice the depth."""
        firsts = [name for name, (outputs, inputs) in widths.items() if inputs == of_image != outputs]
        if len(firsts) > 1:
            raise InputError(
                f'{self._file} seems to hold several networks, which begin at "{firsts[0]}" and "{firsts[1]}"; '
                "save the one that you mean on its own"
            )

    def _convolution(self, name: str, module: Module) -> tuple[Tensor, Tensor | None]:
        weight, bias = _weight(module), module.get("bias")
        if weight is None or weight.ndim != 4:
            raise self._refusal(
                f'"{name or next(iter(module))}" is neither a batch norm nor a convolution, whether plain or under '
                "spectral_norm or weight_norm"
            )
        if weight.shape[2] % 2 == 0 or weight.shape[3] % 2 == 0:
            raise self._refusal(f'"{name}" has a {times(weight.shape[2:])} kernel, which has no centre')
        if bias is not None and bias.shape != weight.shape[:1]:
            raise self._refusal(f'the bias of "{name}" does not fit its weight')
        return weight, bias

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"{self._file} is not a DnCNN: {cause}. For another architecture, pass your nn.Module from Python "
            "or write a plugin"
        )


@dataclass(frozen=True)
class _Layers:
    digest: bytes
    values: list[tuple[Tensor, Tensor | None]] = field(compare=False)


def _digest(layers: list[tuple[Tensor, Tensor | None]]) -> bytes:
    digest = hashlib.sha256()
    for part in itertools.chain(*layers):
        digest.update(b"none" if part is None else repr(part.shape).encode() + part.numpy(force=True).tobytes())
    return digest.digest()


@functools.lru_cache(maxsize=2)
def _kept_chain(layers: _Layers, activation: Activation) -> ConvChain:
    """Laying out a chain's kernels takes as long as several calls on a small image, so later solves reuse them."""
    return dncnn_chain(layers.values, activation)


def _modules(tensors: Mapping[str, Tensor]) -> dict[str, Module]:
    modules: dict[str, Module] = {}
    for key, tensor in tensors.items():
        if _BOOKKEEPING.fullmatch(key):
            continue
        name, mark, part = f".{key}".partition(".parametrizations.weight.")
        name, _, part = (name[1:], "", _NEW_NAMES.get(part, mark + part)) if mark else key.rpartition(".")
        modules.setdefault(name, {})[part] = tensor.double()
    return modules


def _weight(module: Module) -> Tensor | None:
    """The weight in use. A normalised layer stores only what that is computed from."""
    parts = set(module) - {"bias"}
    if parts == {"weight_orig", "weight_u", "weight_v"}:
        original = module["weight_orig"]
        return original / (module["weight_u"] @ original.flatten(1) @ module["weight_v"])
    if parts == {"weight_g", "weight_v"}:
        length, direction = module["weight_g"], module["weight_v"]
        return length * direction / direction.square().sum_to_size(length.shape).sqrt()
    # The spectral norm of Ryu et al. 2019 stores the weight beside its sources.
    return module.get("weight") if parts <= {"weight", "weight_orig", "weight_u", "weight_v"} else None


@functools.lru_cache(maxsize=2)
def _returns_its_input(chain: ConvChain) -> bool:
    """Slow waves, which no constant or shifted output matches. The border, which padding dims, is left out."""
    wave = torch.sin(torch.arange(28) * torch.pi / 6)
    waves = (0.5 + 0.25 * (wave + wave[:, None])).repeat(1, chain.channels, 1, 1)
    return bool(norm((chain(waves) - waves)[..., 2:-2, 2:-2]) < 0.13 * norm(waves[..., 2:-2, 2:-2]))
