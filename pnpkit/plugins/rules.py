"""Rules for the components that cannot just describe themselves: networks, and operators from elsewhere."""

import math
import sys
from typing import Any

import torch
from torch import Tensor

from ..core.composition import Chain, Stack, Weighted
from ..core.operator import Operator
from ..core.rules import ProofContext, Rule
from ..core.structure import Convolutional, Spectrum, Structure
from ..core.tensors import flat, noise_like, unflat
from .adapters import ForeignOperator, ModulePrior
from .operators.noncartesian.encoding import NonuniformFourier
from .priors.convolutional import ConvPrior

MAX_COLUMNS, MAX_RANK, MAX_ENTRIES = 4096, 2048, 1 << 24
"""Of a dense matrix, in real numbers. At these limits the proof takes a few seconds."""
PROBE_SIZES = (1e-3, 1.0, 1e3)


class Chains(Rule):
    classes, vouches_for_code = (ConvPrior,), True

    def prove(self, component: ConvPrior, ctx: ProofContext) -> Convolutional | None:
        for clause in component.assumed:
            ctx.assume(clause)
        return Convolutional(component.graph(ctx.shape[1:])) if len(ctx.shape) == 3 else None


class TracedNetworks(Rule):
    classes = (ModulePrior,)

    def prove(self, component: ModulePrior, ctx: ProofContext) -> Convolutional | None:
        graph = component.graph(ctx.shape[1:]) if len(ctx.shape) == 3 else None
        return Convolutional(graph) if graph else None


class Composition(Rule):
    classes, vouches_for_code = (Chain, Stack), True

    def prove(self, component: Chain | Stack, ctx: ProofContext) -> Spectrum | None:
        in_turn, image, spectra = isinstance(component, Chain), ctx.image, []
        for part in component.parts:
            if not isinstance(spectrum := ctx.of(part, image), Spectrum):
                return None
            spectra.append(spectrum)
            if in_turn and image is not None:
                image = part.A(image.clone())
        # |BAx| lies between the products of the extreme gains, and |Ax|^2 + |Bx|^2 between the sums of their squares.
        combine = math.prod if in_turn else sum
        return Spectrum(combine(s.largest for s in spectra), combine(s.smallest for s in spectra))


class Weighting(Rule):
    classes, vouches_for_code = (Weighted,), True

    def prove(self, component: Weighted, ctx: ProofContext) -> Spectrum | None:
        if not isinstance(spectrum := ctx.of(component.inner, ctx.image), Spectrum):
            return None
        weights = component.root.value**2
        return Spectrum(float(weights.max()) * spectrum.largest, float(weights.min()) * spectrum.smallest)


class ToeplitzKernel(Rule):
    classes, vouches_for_code = (NonuniformFourier,), True

    def prove(self, component: NonuniformFourier, ctx: ProofContext) -> Spectrum:
        ctx.assume("FINUFFT keeps its tolerance")
        return Spectrum(component.norm_bound)


class Adapted(Rule):
    """The adapters only rearrange entries, so the spectrum is that of the object inside."""

    def covers(self, component: object) -> bool:
        # Importing deepinv takes seconds, and until that has happened no physics can exist.
        physics = sys.modules.get(f"{__package__}.deepinv.physics")
        return type(component) in (ForeignOperator, getattr(physics, "PhysicsOperator", None))

    def prove(self, component: Any, ctx: ProofContext) -> Structure | None:
        return ctx.of(component.operator if isinstance(component, ForeignOperator) else component.physics)


class DenseMatrix(Rule):
    """The images of the unit vectors determine a linear map, and say nothing of any other."""

    def covers(self, component: object) -> bool:
        return isinstance(component, Operator) and not component.is_blind

    def prove(self, component: Operator, ctx: ProofContext) -> Spectrum | None:
        if (image := ctx.image) is None:
            return None
        columns, rows = flat(image).shape[1], flat(component.A(image.clone())).shape[1]
        if columns > MAX_COLUMNS or min(rows, columns) > MAX_RANK or rows * columns > MAX_ENTRIES:
            return None
        units = torch.eye(columns, dtype=torch.float64, device=image.device)
        transposed = torch.cat([flat(component.A(unflat(part, image))).double() for part in units.split(64)])
        # Each column is off by at most `rounding` of its length, and the Frobenius norm bounds the effect of that.
        error = ctx.rounding * float(transposed.norm())
        if not math.isfinite(error) or not _acts_as(component, transposed, image, 10 * error):
            return None
        gram = transposed @ transposed.T if columns <= rows else transposed.T @ transposed
        squares = torch.linalg.eigvalsh(gram.cpu())
        largest = float(squares[-1])
        least = max(0.0, float(squares[0]) - 1e-11 * largest) if columns <= rows else 0.0
        ctx.assume("the operator is linear, as it was on the images tried")
        return Spectrum((math.sqrt(largest) + error) ** 2, max(0.0, math.sqrt(least) - error) ** 2)


def _acts_as(operator: Operator, transposed: Tensor, image: Tensor, error: float) -> bool:
    """Whether the matrix gives Ax for single images, with and without signs, over a wide range of sizes."""
    noise = noise_like(image, seed=0)
    for x in (size * x for size in PROBE_SIZES for x in (noise, image, image + 0.1 * noise, 1 + 0 * noise)):
        if not (flat(operator.A(x.clone())) - flat(x) @ transposed).norm() <= error * flat(x).norm():
            return False
    return True
