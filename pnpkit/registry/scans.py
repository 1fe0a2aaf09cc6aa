"""What an operator is told while it reads a scanner's file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from .fields import ArraySource

if TYPE_CHECKING:
    from ..core.image import Image


class ScanContext(Protocol):
    """What `read_scan` is told. `image`, `infer` and `warn` are those of a `BuildContext`."""

    @property
    def source(self) -> ArraySource: ...

    @property
    def axes(self) -> str | None:
        """`data.axes`."""

    @property
    def shape(self) -> tuple[int, ...] | None:
        """`data.shape`."""

    def for_shape(self, shape: tuple[int, ...] | None) -> ScanContext:
        """The context of a part that sees an image of another size."""

    def image(self, source: ArraySource) -> Image: ...

    def infer(self, sentence: str) -> None: ...

    def warn(self, sentence: str) -> None: ...
