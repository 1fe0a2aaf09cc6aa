"""Configs of the operators that are made of others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from ...core.errors import InputError, times
from ...registry import ArraySource, BuildContext, OperatorConfig, OperatorRef, ScanContext

if TYPE_CHECKING:
    from ...core.image import Image
    from ...core.operator import Operator
    from ...core.scan import Scan
    from ...core.space import ImageSpace


class ComposedConfig(OperatorConfig):
    operators: list[OperatorRef] = Field(min_length=1, description="The parts, in order.")

    @model_validator(mode="after")
    def _known_parts(self) -> Self:
        if any(part.is_blind for part in self.operators):
            raise ValueError("a blind operator cannot be a part of another; use it alone")
        return self

    def spans_slices(self, read: Callable[[ArraySource], Image]) -> bool:
        return any(part.spans_slices(read) for part in self.operators)

    def wants_proximal_steps(self, has_schedule: bool) -> bool:
        return any(part.wants_proximal_steps(has_schedule) for part in self.operators)

    def unstated(self) -> str | None:
        return self.unstated_as_a_part()

    def unstated_as_a_part(self) -> str | None:
        return next(filter(None, (part.unstated_as_a_part() for part in self.operators)), None)


class ChainConfig(ComposedConfig):
    """One operator after another. All but the last must give images."""

    type: Literal["chain"] = "chain"

    @property
    def slice_dims(self) -> int | None:  # type: ignore[override]
        return self.operators[-1].slice_dims

    @property
    def reads_scans(self) -> bool:  # type: ignore[override]
        return self.operators[-1].reads_scans

    def unstated(self) -> str | None:
        *earlier, last = self.operators
        return next(filter(None, (part.unstated_as_a_part() for part in earlier)), last.unstated())

    def estimated_part(self) -> str | None:
        return self.operators[-1].estimated_part()

    def files_in_a_scan(self, ctx: ScanContext) -> int | None:
        return self.operators[-1].files_in_a_scan(ctx)

    def read_scan(self, image: Image, ctx: ScanContext) -> Scan:
        """The last part reads it, for the image that the others hand to it."""
        *earlier, last = self.operators
        factor = (self.model_copy(update={"operators": earlier}).picture_sampling() or (1, 0))[0]
        scan = last.read_scan(image, ctx.for_shape(ctx.shape and tuple(-(-side // factor) for side in ctx.shape[-2:])))
        sides = (ctx.shape * 2)[-2:] if ctx.shape else tuple(factor * side for side in scan.shape[1:])
        return replace(scan, shape=(scan.shape[0], *sides))

    def image_shape(self, measured: tuple[int, ...]) -> tuple[int, ...] | None:
        shape: tuple[int, ...] | None = measured
        for part in reversed(self.operators):
            shape = shape and part.image_shape(shape)
        return shape

    def picture_sampling(self) -> tuple[int, float] | None:
        spacing, first = 1, 0.0
        for part in self.operators:
            if (sampling := part.picture_sampling()) is None:
                return None
            spacing, first = spacing * sampling[0], first + spacing * sampling[1]
        return spacing, first

    def build(self, ctx: BuildContext) -> Operator:
        return self._on(ctx, ctx.space)

    def _on(self, ctx: BuildContext, image_space: ImageSpace) -> Operator:
        from ...core.composition import Chain
        from ...core.space import ImageSpace

        parts, space = list["Operator"](), image_space
        for position, config in enumerate(self.operators, start=1):
            if len(space.shape) != len(image_space.shape):
                raise InputError(
                    f"{self.operators[position - 2].type} gives {times(space.shape)} measurements, which are no image "
                    f"for {config.type} to take; put it last"
                )
            part = ctx.operator(config, space, sees_measurements=position == len(self.operators))
            if parts and any(part.beyond_border):  # what lies beyond the border is not for it to estimate
                if ctx.scan:
                    raise InputError(
                        f"the object reaches past the image, which {config.type} allows for only on its own; "
                        "give a data.shape that holds all of the object"
                    )
                part = ctx.operator(config, space)
            if part.complex_images and not space.is_complex and not image_space.is_complex:
                return self._on(ctx, replace(image_space, is_complex=True))
            parts.append(part)
            space = ImageSpace.of(part.A(space.widened(part.beyond_border).zeros()))
        return Chain(parts)


class StackConfig(ComposedConfig):
    """Several operators on one image. The measurements are one row: each operator's in turn, flattened."""

    type: Literal["stack"] = "stack"

    def build(self, ctx: BuildContext) -> Operator:
        from ...core.composition import Stack

        space = ctx.space
        parts = [ctx.operator(config, space) for config in self.operators]
        if not space.is_complex and any(part.complex_images for part in parts):
            space = replace(space, is_complex=True)
            parts = [ctx.operator(config, space) for config in self.operators]
        if any(any(part.beyond_border) for part in parts):
            raise InputError("an operator of a stack sees beyond the image's border; give it a padding")
        return Stack(parts, space.zeros())
