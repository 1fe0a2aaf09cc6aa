"""How a denoiser is called: the form of its noise level, its channels, its precision and its range."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from .sizes import Denoiser, Padded

UNIT = (0.0, 1.0)
LEVEL_MAP = "a (B, 1, H, W) tensor"
LEVEL_FORMS: Mapping[str, Callable[[Tensor, float], Any]] = {
    "a number": lambda x, sigma: sigma,
    "a (B,) tensor": lambda x, sigma: x.new_full((len(x),), sigma),
    "a (B, 1, 1, 1) tensor": lambda x, sigma: x.new_full((len(x), 1, 1, 1), sigma),
    "a (B, 1) tensor": lambda x, sigma: x.new_full((len(x), 1), sigma),
    LEVEL_MAP: lambda x, sigma: x.new_full((len(x), 1, *x.shape[2:]), sigma),
}


@dataclass(frozen=True)
class Recipe:
    output: str = "image"
    """With "noise", D(x) = x - model(x)."""
    level_form: str = "a number"
    channels: int = 1
    """Of the images that the bound denoiser is given."""
    needs_colour: bool = False
    """Whether the model gets three copies of each grey image."""
    needs_float32: bool = False
    value_range: tuple[float, float] = UNIT
    """The values that the model sees as 0 and 1."""
    max_sigma: float = math.inf

    def bind(self, model: Any, pads: bool = True) -> Denoiser:
        """The map from an image and a level, which is None for a model of the image alone, to the denoised image."""
        denoiser = self._called(model)
        denoiser = Padded(denoiser) if pads else denoiser
        if (self.value_range, self.max_sigma) != (UNIT, math.inf):
            denoiser = _rescaled(denoiser, self.value_range, self.max_sigma)
        return _through_colour(denoiser) if self.needs_colour else denoiser

    def _called(self, model: Any) -> Denoiser:
        parameter = _parameters(model).get("sigma")
        by_keyword = parameter is not None and parameter.kind in (
            parameter.KEYWORD_ONLY,
            parameter.POSITIONAL_OR_KEYWORD,
        )

        def call(x: Tensor, sigma: float | None) -> Tensor:
            if sigma is None:
                return model(x)
            level = LEVEL_FORMS[self.level_form](x, sigma)
            with _in_eval_mode(model):
                return model(x, sigma=level) if by_keyword else model(x, level)

        def denoise(x: Tensor, sigma: float | None) -> Tensor:
            seen = x.float() if self.needs_float32 else x
            output = x - call(seen.clone(), sigma) if self.output == "noise" else call(seen, sigma)
            return output.to(x.dtype) if self.needs_float32 else output

        return denoise


def _rescaled(denoiser: Denoiser, value_range: tuple[float, float], max_sigma: float) -> Denoiser:
    """At a lower contrast the noise is lower too, by the same factor: denoiser scaling, Xu et al. 2020."""
    low, high = value_range

    def denoise(x: Tensor, sigma: float | None) -> Tensor:
        assert sigma is not None
        gain, middle = min(1 / (high - low), max_sigma / sigma if sigma else 1.0), (low + high) / 2
        if gain == 1 and value_range == UNIT:
            return denoiser(x, sigma)
        return (denoiser(gain * (x - middle) + 0.5, min(gain * sigma, max_sigma)) - 0.5) / gain + middle

    return denoise


def _through_colour(denoiser: Denoiser) -> Denoiser:
    """The three copies share their noise, so along the grey axis it is as strong as white noise of sqrt(3) sigma."""
    return lambda x, sigma: denoiser(x.repeat(1, 3, 1, 1), sigma and math.sqrt(3) * sigma).mean(1, keepdim=True)


@contextmanager
def _in_eval_mode(model: Any) -> Iterator[None]:
    """For the modules that a function calls, which cannot be copied. Each gets its mode back."""
    if isinstance(model, nn.Module):
        yield
        return
    training: list[nn.Module] = []

    def evaluate(module: object, _: object = None) -> None:
        if isinstance(module, nn.Module) and module.training:
            training.append(module)
            module.training = False

    evaluate(getattr(model, "__self__", None))
    try:
        with nn.modules.module.register_module_forward_pre_hook(evaluate):
            yield
    finally:
        for module in training:
            module.training = True


def _signature(model: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(model.forward if isinstance(model, nn.Module) else model)
    except (TypeError, ValueError):  # built-ins and TorchScript have none
        return None


def _parameters(model: Any) -> Mapping[str, inspect.Parameter]:
    return signature.parameters if (signature := _signature(model)) else {}


def accepts(model: Any, *arguments: object, **keywords: object) -> bool | None:
    """Whether its signature allows this call. None if it has no signature."""
    if (signature := _signature(model)) is None:
        return None
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        return False
    return True
