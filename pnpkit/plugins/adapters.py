"""Plain functions, modules and foreign operators as components."""

import contextlib
import copy
import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .. import accel
from ..accel.graph import Graph
from ..accel.modules import speed_up
from ..accel.tracing import reproduces, trace
from ..core.bounds import Bounds
from ..core.energy import Energy, viewed
from ..core.errors import InputError, one_line, times
from ..core.operator import Operator
from ..core.prior import Prior
from ..core.problem import apply_prior
from ..core.tensors import Shape, noise_like
from ..registry import BuildContext, PriorConfig
from .deepinv.denoisers import Stateless
from .priors.convolutional import ConvPrior
from .priors.energies import FunctionEnergy, GradientStep, GradientStepAtLevel, is_gradient_step, potential
from .priors.levelled import AtLevel
from .priors.wrappers import Wrapper


class FunctionPrior(Prior):
    """Nothing is assumed about the function, except what it declares with the attributes of a `Prior`."""

    def __init__(self, function: Callable[[Tensor], Tensor], declaring: object = None) -> None:
        self.function = function
        bounds = getattr(declaring, "bounds", None)
        self.bounds = bounds if isinstance(bounds, Bounds) else Bounds()
        self.local = getattr(declaring, "local", False) is True
        self.per_image = getattr(declaring, "per_image", False) is True

    def denoise(self, x: Tensor) -> Tensor:
        return self.function(x)


Binder = Callable[[Any], Callable[[Tensor], Tensor]]


class ModulePrior(FunctionPrior):
    """A module that runs as it is written. It is traced only when a proof is asked for."""

    def __init__(self, original: nn.Module, bind: Binder, ctx: BuildContext) -> None:
        self.module = _prepared(original, ctx)
        super().__init__(bind(self.module), self.module)
        self._original, self._bind, self._precision = original, bind, (ctx.device, ctx.dtype)
        self.channels = ctx.shape[0]

    def graph(self, size: Shape) -> Graph | None:
        exact = _exact_copy(self._original)
        # The bound of a local prior must also cover crops of the image.
        graph = trace(exact, self._bind(exact), (self.channels, *size), may_read_size=not self.local)
        if graph is None or (self.local and not graph.at_any_size):
            return None
        x = (0.5 + 0.2 * noise_like(torch.empty(1, *graph.input.shape), seed=0)).to(*self._precision)
        with torch.no_grad():
            return graph if reproduces(graph, x, self(x.clone()), 1e-4) else None


class EachChannel(Wrapper):
    """A prior for grey images, on each channel of a colour image."""

    planes = True

    def __init__(self, inner: Prior, channels: int) -> None:
        super().__init__(inner, residual_factor=math.sqrt(channels))
        self.grey = True
        self.energy = viewed(inner, [lambda x: x.reshape(-1, 1, *x.shape[2:])])

    def denoise(self, x: Tensor) -> Tensor:
        return apply_prior(self.inner, x.reshape(-1, 1, *x.shape[2:])).reshape(x.shape)


class ForeignOperator(Operator):
    def __init__(self, operator: Any) -> None:
        self.operator, self.sqnorm = operator, getattr(operator, "sqnorm", None)

    def A(self, x: Tensor) -> Tensor:
        return self.operator.A(x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self.operator.A_adjoint(y)


def as_operator(built: Any, ctx: BuildContext) -> Operator:
    if isinstance(built, Operator):
        return built
    if _is_from_deepinv(built):
        from .deepinv.physics import PhysicsOperator

        return PhysicsOperator(private_copy(built, ctx.dtype, ctx.device), ctx)
    if not (hasattr(built, "A") and hasattr(built, "A_adjoint")):
        raise InputError(f"a {type(built).__name__} is not an operator; it needs methods A and A_adjoint")
    return ForeignOperator(private_copy(built, ctx.dtype, ctx.device) if isinstance(built, nn.Module) else built)


def as_prior(built: Any, ctx: BuildContext, sigma: float | None = None, output: str = "image") -> Prior:
    """`sigma` is passed as a second argument. With output="noise", D(x) = x - built(x)."""
    if isinstance(built, Prior):
        return built
    if isinstance(built, PriorConfig):  # as from pnpkit.energy or pnpkit.denoiser
        return ctx.prior(built)
    if isinstance(built, Energy) or (is_gradient_step(built) and sigma is not None and output == "image"):
        return as_gradient_step(built, ctx, sigma)
    if not callable(built):
        raise InputError(f"a {type(built).__name__} is not a prior; give a Prior, a module or a function")
    if sigma is None and _needs_second_argument(built):
        raise InputError("the denoiser needs a noise level; pass pnpkit.denoiser(model, sigma=...)")

    def bind(model: Any) -> Callable[[Tensor], Tensor]:
        arguments = () if sigma is None else (sigma,)
        if output == "noise":
            return lambda x: x - model(x.clone(), *arguments)
        return lambda x: model(x, *arguments)

    if not isinstance(built, nn.Module):
        return FunctionPrior(bind(built), built)
    if accel.enabled() and (prior := _as_chain(built, bind, ctx.shape[0])):
        return prior
    whole = ModulePrior(built, bind, ctx)
    if (fitted := _fitted(whole, whole.module, ctx)) is not whole:
        whole.channels = 1
    return fitted


def _as_chain(module: nn.Module, bind: Binder, channels: int) -> ConvPrior | None:
    """A plain chain of convolutions runs faster on pnpkit's own code."""
    exact = _exact_copy(module)
    for count in dict.fromkeys([channels, 1]):
        graph = trace(exact, bind(exact), (count, 9, 11), may_read_size=False)
        if graph and (found := graph.as_chain()):
            prior = ConvPrior(*found)
            prior.bounds = FunctionPrior(module, module).bounds
            return prior
    return None


def _exact_copy(module: nn.Module) -> nn.Module:
    exact = private_copy(module, torch.float64, torch.device("cpu"))
    for part in exact.modules():  # in eval mode these hooks set the same weight at every call
        for remove in (nn.utils.remove_spectral_norm, nn.utils.remove_weight_norm):
            with contextlib.suppress(ValueError):
                remove(part)
    return exact


def with_schedule(built: Any, ctx: BuildContext, output: str = "image") -> Prior:
    """A denoiser of (x, sigma), at the level that the measurements call for."""
    if not callable(built) or isinstance(built, Prior):
        raise InputError(f"a {type(built).__name__} takes no noise level; give a module or a function of (x, sigma)")
    if is_gradient_step(built) and output == "image":
        return as_gradient_step(built, ctx)
    model = _prepared(built, ctx) if isinstance(built, nn.Module) else built

    def denoise(x: Tensor, sigma: float) -> Tensor:
        return x - model(x.clone(), sigma) if output == "noise" else model(x, sigma)

    prior, declared = AtLevel(denoise, ctx.schedule().level or 0.0), FunctionPrior(model, model)
    prior.local, prior.per_image = declared.local, declared.per_image
    return _fitted(prior, model, ctx) if isinstance(model, nn.Module) else prior


def _prepared(module: nn.Module, ctx: BuildContext) -> nn.Module:
    quick = speed_up(private_copy(module, ctx.dtype, ctx.device))
    return Stateless(quick) if type(module).__module__.startswith("deepinv.") else quick


def as_gradient_step(built: Any, ctx: BuildContext, sigma: float | None = None, views: int = 1) -> Prior:
    """I - grad E, for E = built(x) or built(x, sigma). Where `sigma` is needed and None, the schedule chooses it."""
    if not (isinstance(built, Energy) or callable(built)):
        raise InputError(f"a {type(built).__name__} is not an energy; give a module or a function")
    if sigma is not None and not _takes_second_argument(built):
        raise InputError("the energy takes no noise level; remove sigma")
    if isinstance(built, Energy):
        return GradientStep(built, views)
    with torch.inference_mode(False):
        module = private_copy(built, ctx.dtype, ctx.device) if isinstance(built, nn.Module) else built
    function = partial(potential, module) if is_gradient_step(built) else module
    if sigma is None and not _needs_second_argument(built):
        prior: Prior = GradientStep(FunctionEnergy(function), views)
    else:
        level = ctx.schedule().level if sigma is None else sigma
        assert level is not None
        prior = GradientStepAtLevel(partial(FunctionEnergy, function), level, views)
    prior.local = getattr(built, "local", False) is True
    return _fitted(prior, module, ctx) if isinstance(module, nn.Module) else prior


def _takes_second_argument(function: Any) -> bool:
    try:
        inspect.signature(function.forward if isinstance(function, nn.Module) else function).bind(None, None)
    except (TypeError, ValueError):
        return False
    return True


def _is_from_deepinv(built: Any) -> bool:
    return any(base.__module__.startswith("deepinv.") for base in type(built).__mro__)


def _fitted(prior: Prior, module: nn.Module, ctx: BuildContext) -> Prior:
    """`prior`, channel by channel if the images have colour and only grey ones go through the module."""
    first = next((part for part in module.modules() if isinstance(part, nn.Conv2d)), None)
    if ctx.shape[0] == 1 or first is None or first.in_channels >= ctx.shape[0]:
        return prior
    probe = torch.rand(1, *ctx.shape, generator=ctx.generator()).to(ctx.device, ctx.dtype)
    failure = None
    for candidate in (prior, EachChannel(prior, ctx.shape[0])):
        try:
            with torch.no_grad():
                apply_prior(candidate, probe)
        except (RuntimeError, ValueError) as error:
            failure = failure or error
        else:
            return candidate
    raise InputError(f"the module does not take {times(ctx.shape)} images: {failure and one_line(failure)}")


def private_copy(module: nn.Module, dtype: torch.dtype, device: torch.device) -> nn.Module:
    """A frozen copy in eval mode, so that the caller's module never changes."""
    # deepcopy refuses a tensor with a graph, which is what spectral_norm leaves behind.
    detached: dict[int, Any] = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in (*vars(part).values(), *part.buffers(recurse=False))
        if isinstance(value, Tensor) and not value.is_leaf
    }
    clone = copy.deepcopy(module, detached).eval().requires_grad_(False).to(device)
    return clone.double() if dtype == torch.float64 else clone.float()  # `to` would make complex buffers real


def _needs_second_argument(function: Any) -> bool:
    try:
        inspect.signature(function.forward if isinstance(function, nn.Module) else function).bind(None)
    except TypeError:
        return True
    except ValueError:  # built-ins have no signature
        pass
    return False
