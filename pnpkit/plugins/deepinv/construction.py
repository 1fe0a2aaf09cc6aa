"""Building a deepinv object from a name and arguments, which deepinv itself does not check."""

import contextlib
import inspect
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import deepinv
import torch
from torch import Tensor, nn

from ...core.errors import InputError, one_line, suggest
from ...core.tensors import cast
from ...registry import ArraySource, BuildContext
from ..operators import kernels
from .call import Call

_BASES = {"physics": deepinv.physics.LinearPhysics, "models": deepinv.models.Denoiser}
_CHANNELS = ("in_channels", "out_channels", "in_nc", "in_chans", "img_channels", "channels")


def catalogue(family: str) -> dict[str, Any]:
    """The linear physics, or the denoisers, by name. `Client` is left out, as it sends images to a server."""
    members = vars(getattr(deepinv, family)).items()
    found = {name: kind for name, kind in members if inspect.isclass(kind) and issubclass(kind, _BASES[family])}
    found.pop("Client", None)
    return found | ({"GSDRUNet": deepinv.models.GSDRUNet} if family == "models" else {})


def construct(call: Call, family: str, ctx: BuildContext, nested: bool = False) -> nn.Module:
    kinds = catalogue(family)
    if nested:
        transforms = vars(deepinv.transform).items()
        kinds |= {name: kind for name, kind in transforms if inspect.isclass(kind) and issubclass(kind, nn.Module)}
    if call.name not in kinds:
        what = "a linear physics" if family == "physics" else "a denoiser"
        raise InputError(f'"{call.name}" is not {what} of deepinv; {suggest(call.name, kinds)}')
    own, inherited = _parameters(kinds[call.name])
    spread = inspect.getfullargspec(kinds[call.name]).varargs
    for key in call.args:
        if key not in own and key not in inherited and key != spread:
            raise InputError(f'{call.name} has no argument "{key}"; {suggest(key, own)}')
    if call.name.startswith(("Downsampling", "Upsampling")) and call.args.get("factor", 1) not in range(1, 1000):
        raise InputError(f"{call.name} would round factor down without saying so; give a whole number")
    given = {key: _value(key, value, family, ctx) for key, value in call.args.items()}
    taken = {*own, *(inherited & {"device"} if call.name.endswith("MultiScaler") else ())}
    arguments = {key: value for key, value in _defaults(ctx, call).items() if key in taken} | given
    if absent := [
        key for key, parameter in own.items() if parameter.default is parameter.empty and key not in arguments
    ]:
        raise InputError(f"{call.name} needs {', '.join(absent)}; add that to args")
    try:
        with _building(ctx.dtype):
            built = kinds[call.name](*arguments.pop(spread or "", ()), **arguments)
    except InputError:
        raise
    except Exception as error:
        downloads = "pretrained" in own and arguments.get("pretrained", own["pretrained"].default)
        remedy = (
            "if the download failed, give the file as weights" if downloads else "check args against its documentation"
        )
        raise InputError(f"deepinv could not build {call.name} ({one_line(error)}); {remedy}") from error
    if call.weights:
        try:
            built.load_state_dict(ctx.weights(call.weights))
        except RuntimeError as error:
            cause = " ".join(str(error).split()[5:25])
            raise InputError(f"{call.weights} does not fit {call.name} ({cause}); match args to the file") from error
    return built.eval()


def _parameters(kind: Any) -> tuple[dict[str, inspect.Parameter], set[str]]:
    """The named parameters, and those of base classes that **kwargs leads on to."""
    chain = (
        [vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base)]
        if inspect.isclass(kind)
        else [kind]
    )
    levels = []
    for function in chain:
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
        levels.append({p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)})
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    inherited = {name for level in levels[1:] for name in level}
    if kind is deepinv.models.BM3D:  # its keywords go to the torch implementation
        inherited |= set(re.findall(r'kwargs.get\("(\w+)"', inspect.getsource(kind.__init__)))
    return levels[0], inherited


def _defaults(ctx: BuildContext, call: Call) -> dict[str, Any]:
    defaults: dict[str, Any] = dict.fromkeys(_CHANNELS, ctx.shape[0])
    defaults |= {"img_size": ctx.shape, "img_width": ctx.shape[-1], "device": ctx.device}
    defaults["dtype"] = ctx.dtype.to_complex() if ctx.complex_images and call.name == "CompressedSensing" else ctx.dtype
    defaults["rng"] = torch.Generator(ctx.device).manual_seed(ctx.seed)
    if call.name == "UltrasoundPlaneWave":
        defaults["img_size"] = ctx.shape[1:]
    if call.name == "Upsampling":  # there, the size of its output
        defaults["img_size"] = (ctx.shape[0], *(side * call.args.get("factor", 2) for side in ctx.shape[1:]))
    if call.name == "SwinIR":  # there, the size that it was trained at
        del defaults["img_size"]
    return defaults | ({"pretrained": None} if call.weights else {})


def _value(key: str, value: Any, family: str, ctx: BuildContext) -> Any:
    if isinstance(value, Call):
        return construct(value, family, ctx, nested=True)
    if isinstance(value, list) and key in ("filter", "mask", "angles"):
        value = ArraySource(values=value)
    if isinstance(value, ArraySource):
        return _tensor(key, value, ctx)
    if isinstance(value, dict):
        return {name: torch.tensor(entry) if key == "g_params" else entry for name, entry in value.items()}
    if isinstance(value, list):
        entries = [_value(key, entry, family, ctx) for entry in value]
        return entries if any(isinstance(entry, nn.Module) for entry in entries) else tuple(entries)
    return value


def _tensor(key: str, source: ArraySource, ctx: BuildContext) -> Tensor:
    array = cast(ctx.array(source), ctx.dtype, ctx.device)
    if key == "filter" and not array.is_complex() and array.squeeze().ndim <= 2:
        array = kernels.scaled(array, ctx, source)
    # deepinv wants a batch and a channel dimension on these, which files do not have.
    return array.reshape((1,) * (4 - array.ndim) + array.shape) if key in ("filter", "mask", "coil_maps") else array


@contextlib.contextmanager
def _building(dtype: torch.dtype) -> Iterator[None]:
    """Build in the target precision, since casting afterwards breaks several physics."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        torch.set_default_dtype(before)
