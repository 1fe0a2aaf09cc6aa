"""Plain functions, modules and foreign operators as components."""

import contextlib
import copy
import math
from collections.abc import Callable
from dataclasses import replace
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
from ..registry import BuildContext, DenoiserConfig, PriorConfig
from .deepinv.denoisers import Stateless
from .foreign.recipe import Recipe, accepts
from .foreign.trials import SIDE, Trials, trial_level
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
        self.costly = getattr(declaring, "costly", False) is True or _has_convolutions(declaring)

    def denoise(self, x: Tensor) -> Tensor:
        return self.function(x)


class ModulePrior(FunctionPrior):
    """A module that runs as it is written. It is traced only when a proof is asked for."""

    def __init__(
        self, original: nn.Module, prepared: nn.Module, recipe: Recipe, sigma: float | None, ctx: BuildContext
    ) -> None:
        super().__init__(_at_level(recipe, prepared, sigma), prepared)
        self._original, self._precision = original, (ctx.device, ctx.dtype)
        self._bind, self.channels = partial(_at_level, recipe, sigma=sigma, pads=False), recipe.channels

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


def prior_of(config: PriorConfig, ctx: BuildContext) -> Prior:
    built = config.build(ctx)
    if not isinstance(config, DenoiserConfig):
        return _as_prior(built, ctx)
    if config.sigma == "auto":
        return _with_schedule(built, ctx, config.output, config.max_sigma)
    return _as_prior(built, ctx, config.sigma, config.output, config.max_sigma)


def _as_prior(
    built: Any, ctx: BuildContext, sigma: float | None = None, output: str = "image", max_sigma: float | None = None
) -> Prior:
    """`sigma` is passed as a second argument. With output="noise", D(x) = x - built(x)."""
    if isinstance(built, PriorConfig):  # as from pnpkit.energy or pnpkit.denoiser
        return ctx.prior(built)
    if isinstance(built, Energy) or (is_gradient_step(built) and sigma is not None and output == "image"):
        return as_gradient_step(built, ctx, sigma)
    if not callable(built):
        raise InputError(f"a {type(built).__name__} is not a prior; give a Prior, a module or a function")
    if sigma is not None:
        _require_a_level_argument(built)
    elif isinstance(built, Prior):
        return built
    elif accepts(built, None) is False:
        raise InputError(
            'the denoiser needs a noise level; pass pnpkit.denoiser(model, sigma="auto"), or in a plugin derive its '
            "config from DenoiserConfig"
        )
    recipe, is_module = Recipe(output, channels=ctx.shape[0]), isinstance(built, nn.Module)
    if is_module and accel.enabled() and not max_sigma and (chain := _as_chain(built, recipe, sigma)):
        return chain
    trials = Trials(model := _prepared(built, ctx), ctx, min(SIDE, *ctx.shape[-2:]))
    if sigma is not None:
        recipe = replace(trials.recipe(output, min(sigma, max_sigma or sigma)), max_sigma=max_sigma or math.inf)
        recipe = replace(recipe, value_range=trials.value_range(recipe, sigma))
    elif _has_convolutions(model):
        recipe = trials.recipe(output, None)
    if is_module:
        return _for_channels(ModulePrior(built, model, recipe, sigma, ctx), recipe, ctx)
    return _for_channels(FunctionPrior(_at_level(recipe, model, sigma), model), recipe, ctx)


def _has_convolutions(model: object) -> bool:
    return isinstance(model, nn.Module) and any(isinstance(part, nn.Conv2d) for part in model.modules())


def _at_level(recipe: Recipe, model: Any, sigma: float | None, pads: bool = True) -> Callable[[Tensor], Tensor]:
    denoiser = recipe.bind(model, pads)
    return lambda x: denoiser(x, sigma)


def _for_channels(prior: Prior, recipe: Recipe, ctx: BuildContext) -> Prior:
    return prior if recipe.channels == ctx.shape[0] else EachChannel(prior, ctx.shape[0])


def _require_a_level_argument(built: Any) -> None:
    if isinstance(built, Prior) or not callable(built) or _takes_a_level(built) is False:
        raise InputError(
            f"this {type(built).__name__} takes no noise level; remove sigma, or give a module or a function of "
            "(x, sigma)"
        )


def _takes_a_level(model: Any) -> bool | None:
    return accepts(model, None, None) or accepts(model, None, sigma=None)


def _as_chain(module: nn.Module, recipe: Recipe, sigma: float | None) -> ConvPrior | None:
    """A plain chain of convolutions runs faster on pnpkit's own code."""
    exact = _exact_copy(module)
    for count in dict.fromkeys([recipe.channels, 1]):
        graph = trace(exact, _at_level(recipe, exact, sigma, pads=False), (count, 9, 11), may_read_size=False)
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


def _with_schedule(built: Any, ctx: BuildContext, output: str, max_sigma: float | None) -> Prior:
    """A denoiser of (x, sigma), at the level that the measurements call for."""
    _require_a_level_argument(built)
    if is_gradient_step(built) and output == "image":
        return as_gradient_step(built, ctx)
    model, schedule = _prepared(built, ctx), ctx.schedule()
    trials, highest = Trials(model, ctx), max([schedule.level or 0.0, *schedule.levels])
    level = trial_level(highest, max_sigma)
    recipe = trials.recipe(output, level, level / 4, level / 16)  # it may refuse a level that it was not trained for
    recipe = replace(recipe, max_sigma=max_sigma or trials.max_sigma(recipe, highest))
    recipe = replace(recipe, value_range=trials.value_range(recipe, level))
    prior, declared = AtLevel(recipe.bind(model), schedule.level or 0.0), FunctionPrior(model, model)
    prior.local, prior.per_image = declared.local, declared.per_image
    return _for_channels(prior, recipe, ctx)


def _prepared(built: Any, ctx: BuildContext) -> Any:
    if not isinstance(built, nn.Module):
        return built
    quick = speed_up(private_copy(built, ctx.dtype, ctx.device))
    return Stateless(quick) if type(built).__module__.startswith("deepinv.") else quick


def as_gradient_step(built: Any, ctx: BuildContext, sigma: float | None = None, views: int = 1) -> Prior:
    """I - grad E, for E = built(x) or built(x, sigma). Where `sigma` is needed and None, the schedule chooses it."""
    if not (isinstance(built, Energy) or callable(built)):
        raise InputError(f"a {type(built).__name__} is not an energy; give a module or a function")
    if sigma is not None and not accepts(built, None, None):
        raise InputError("the energy takes no noise level; remove sigma")
    if isinstance(built, Energy):
        return GradientStep(built, views)
    with torch.inference_mode(False):
        module = private_copy(built, ctx.dtype, ctx.device) if isinstance(built, nn.Module) else built
    function = partial(potential, module) if is_gradient_step(built) else module
    if sigma is None and accepts(built, None) is not False:
        prior: Prior = GradientStep(FunctionEnergy(function), views)
    else:
        level = ctx.schedule().level if sigma is None else sigma
        assert level is not None
        prior = GradientStepAtLevel(partial(FunctionEnergy, function), level, views)
    prior.local = getattr(built, "local", False) is True
    return _fitted(prior, module, ctx) if isinstance(module, nn.Module) else prior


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
    with torch.no_grad():  # or TorchScript copies its weights with a graph
        clone = copy.deepcopy(module, detached).eval().to(device)
    for parameter in clone.parameters():  # TorchScript has no requires_grad_ for the whole module
        parameter.requires_grad_(False)
    return clone.double() if dtype == torch.float64 else clone.float()  # `to` would make complex buffers real
