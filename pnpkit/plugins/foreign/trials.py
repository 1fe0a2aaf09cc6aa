"""Finding a denoiser's recipe, by calling it on a small picture of our own."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ...core.errors import InputError, one_line, times
from ...core.problem import require_image_like
from ...core.tensors import noise_like
from ...registry import BuildContext
from .recipe import LEVEL_FORMS, LEVEL_MAP, UNIT, Recipe
from .sizes import Size

SIDE, MAP_SIDE = 48, 64
USUAL_MAX_SIGMA = 0.2
"""Most networks are trained up to 50/255. One that goes further loses under 0.1 dB by being scaled from there."""
LEAST_MAX_SIGMA, LEAST_NOISE = 0.005, 0.05
SOUND, USELESS = 0.25, 0.9
"""Shares of the noise that are left in the picture, by a denoiser within its range and by none at all."""
AS_GOOD, FAR_WORSE = 1.2, 3.0
"""Ratios of two errors."""


def trial_level(sigma: float, max_sigma: float | None = None) -> float:
    """Fainter noise is hard to tell from the picture, even for a sound denoiser."""
    return min(max(sigma, LEAST_NOISE), max_sigma or USUAL_MAX_SIGMA)


class Trials:
    def __init__(self, model: Any, ctx: BuildContext, side: int = SIDE) -> None:
        self.model, self.ctx, self.size = model, ctx, (side, side)

    def recipe(self, output: str, *sigmas: float | None) -> Recipe:
        """The first way of calling the model that gives an image back, at one of these levels."""
        failures: dict[str, str] = {}
        sizes = [self.size, (self.ctx.shape[-2], self.ctx.shape[-1])]
        for size, sigma in dict.fromkeys(itertools.product(sizes, sigmas)):
            for recipe in self._recipes(output, sigma):
                if (failure := self._failure(recipe, size, sigma)) is None:
                    self.size = size  # which is the image's own for a model that takes no other
                    return recipe
                failures.setdefault(recipe.level_form, failure)
        forms = {cause: form for form, cause in reversed(failures.items())}
        causes = list(dict.fromkeys(failures.values()))[:3]
        why = "; ".join(cause if len(causes) == 1 else f"with sigma as {forms[cause]}, {cause}" for cause in causes)
        raise InputError(
            f"the denoiser does not take {times(self.ctx.shape)} images, nor padded, grey or colour ones ({why}). "
            "It must map a (batch, channel, height, width) tensor to one of the same shape"
        )

    def _recipes(self, output: str, sigma: float | None) -> Iterator[Recipe]:
        count = self.ctx.shape[0]
        layouts = dict.fromkeys([(count, False), (1, False), (1, count != 3)])
        precisions = dict.fromkeys([False, self.ctx.dtype == torch.float64])
        forms = list(LEVEL_FORMS)[: 1 if sigma is None else None]
        for needs_float32, (channels, needs_colour), form in itertools.product(precisions, layouts, forms):
            yield Recipe(output, form, channels, needs_colour, needs_float32)

    @torch.no_grad()
    def _failure(self, recipe: Recipe, size: Size, sigma: float | None) -> str | None:
        # A model that tiles its level over the image would make a map grow with the square of the pixels.
        pads = recipe.level_form != LEVEL_MAP
        x = self._picture(recipe, size if pads else (MAP_SIDE, MAP_SIDE))
        if getattr(self.model, "per_image", False) is True and sigma is not None:
            x = torch.cat([x, x])  # a level of the wrong shape may pass with one image
        try:
            require_image_like(recipe.bind(self.model, pads)(x.clone(), sigma), x)
        except Exception as error:
            return one_line(error)
        return None

    @torch.no_grad()
    def max_sigma(self, recipe: Recipe, sigma: float) -> float:
        """The highest level, up to `sigma`, from which scaling does about as well as from any lower one."""
        noise = trial_level(sigma)
        errors = {USUAL_MAX_SIGMA: self._error(replace(recipe, max_sigma=USUAL_MAX_SIGMA), noise, noise)}
        limit = min(USUAL_MAX_SIGMA, noise * math.sqrt(3 if recipe.needs_colour else 1))
        while min(errors.values()) > SOUND * noise and (limit := limit / 1.5) > LEAST_MAX_SIGMA:
            errors[limit] = self._error(replace(recipe, max_sigma=limit), noise, noise)
        if (best := min(errors.values())) > USELESS * noise:
            self._report_no_denoising(recipe, noise)
            return USUAL_MAX_SIGMA
        limit = next(limit for limit, error in errors.items() if error <= AS_GOOD * best)
        if limit < USUAL_MAX_SIGMA:
            self.ctx.infer(
                f"On a test picture the denoiser did worse above a sigma of {limit:.2g}, so heavier noise is scaled "
                "down to that; max_sigma states another."
            )
        return limit

    def _report_no_denoising(self, recipe: Recipe, noise: float) -> None:
        other = "image" if recipe.output == "noise" else "noise"
        if self._error(replace(recipe, output=other, max_sigma=USUAL_MAX_SIGMA), noise, noise) < USELESS * noise:
            raise InputError(f'the model gives the {other}, and not the {recipe.output}; set output to "{other}"')
        self.ctx.warn(
            "The denoiser did not lower the noise in a test picture. Check its weights, and that it takes both the "
            "image and sigma in units in which white is 1."
        )

    @torch.no_grad()
    def value_range(self, recipe: Recipe, sigma: float) -> tuple[float, float]:
        """That of the image, if it reaches beyond [0, 1] and the denoiser fails there."""
        low, high = self.ctx.value_range()
        if (low, high) == UNIT:
            return UNIT
        inside, *beyond = (
            self._error(recipe, sigma, min(sigma, LEAST_NOISE), offset) for offset in dict.fromkeys((0, low, high - 1))
        )
        if max(beyond) <= FAR_WORSE * inside:
            return UNIT
        self.ctx.infer(f"The denoiser fails outside [0, 1], so it sees {low:g} as black and {high:g} as white.")
        return low, high

    def _error(self, recipe: Recipe, sigma: float, noise: float, offset: float = 0.0) -> float:
        clean = self._picture(recipe, self.size) + offset
        try:
            output = recipe.bind(self.model)(clean + noise * noise_like(clean, seed=0), sigma)
        except Exception:  # it may refuse a level or a value that it was not trained for
            return math.inf
        return float((output - clean).square().mean().sqrt().nan_to_num(math.inf))

    def _picture(self, recipe: Recipe, size: Size) -> Tensor:
        """A disc on a slope, from which any denoiser can take most of the noise."""
        rows, columns = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in size), indexing="ij")
        picture = 0.4 + 0.1 * columns + 0.25 * (rows**2 + columns**2 < 0.3)
        return picture.repeat(1, recipe.channels, *self.ctx.shape[1:-2], 1, 1).to(self.ctx.device, self.ctx.dtype)
