"""The rules about energies, and about the priors that are made from them."""

from typing import Any

from torch import Tensor

from ...core.energy import Energy, Viewed
from ...core.rules import ProofContext, Rule
from ...core.structure import StepOnEnergy, TracedEnergy
from ...core.tensors import noise_like
from ..priors.energies import GradientStep, GradientStepAtLevel, NetworkEnergy
from .ranges import Kink, NotShown
from .trace import smooth_range

NETWORK_CROP = 12
"""The bundled architecture is the same at every size, and below this one it uses torch's own convolution."""


class TracedEnergies(Rule):
    def covers(self, component: object) -> bool:
        return isinstance(component, Energy | GradientStep | GradientStepAtLevel)

    def prove(self, component: Any, ctx: ProofContext) -> TracedEnergy | StepOnEnergy | None:
        if not isinstance(component, Energy):
            is_ours = type(component) in (GradientStep, GradientStepAtLevel) and "denoise" not in vars(component)
            return StepOnEnergy() if is_ours else None
        if ctx.image is None:
            return None
        try:
            return self._traced(component, ctx.image, ctx)
        except NotShown as reason:
            return TracedEnergy(str(reason), isinstance(reason, Kink))

    def _traced(self, energy: Energy, image: Tensor, ctx: ProofContext) -> TracedEnergy:
        if type(energy) is Viewed:
            for view in energy.views:
                smooth_range(view, image)
            by_shape = {seen.shape: seen for seen in (view(image) for view in energy.views)}
            parts = [self._traced(energy.inner, seen[:1], ctx) for seen in by_shape.values()]
            is_positive = min([energy.factor, *energy.weights]) >= 0
            return TracedEnergy(is_bounded_below=is_positive and all(part.is_bounded_below for part in parts))
        if type(energy) is NetworkEnergy:
            return TracedEnergy(
                is_bounded_below=smooth_range(energy.value, image[:, :1, :NETWORK_CROP, :NETWORK_CROP])[
                    0
                ].is_bounded_below
            )
        if getattr(energy.value_and_gradient, "__func__", None) is not Energy.value_and_gradient:
            raise NotShown("it computes its gradient itself")
        before = energy.value_and_gradient(image)[0]
        (found, operations), (again, others) = (
            smooth_range(energy.value, x) for x in (image, 3 * noise_like(image, 0))
        )
        if (found, operations) != (again, others) or not energy.value_and_gradient(image)[0].allclose(before, 1e-6, 0):
            raise NotShown("it changes from one call to the next")
        ctx.assume("the energy keeps no state, as it kept none in four calls")
        return TracedEnergy(is_bounded_below=found.is_bounded_below)
