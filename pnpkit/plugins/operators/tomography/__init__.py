"""The config of parallel-beam tomography."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ....registry import BuildContext, ScanContext
from .options import TomographyOptions

if TYPE_CHECKING:
    from ....core.image import Image
    from ....core.operator import Operator
    from ....core.scan import Scan


class TomographyConfig(TomographyOptions):
    """Parallel-beam CT. A sinogram is (angle, bin), in line integrals over pixels."""

    type: Literal["tomography"] = "tomography"

    def wants_proximal_steps(self, has_schedule: bool) -> bool:
        return True

    def unstated_as_a_part(self) -> str | None:
        if self.flat is not None or self.dark is not None:
            return "line integrals for tomography in this place; remove flat and dark, and take the logarithm first"
        return None if self.angles else "the angles that they were taken at; add angles"

    def estimated_part(self) -> str | None:
        return "the axis of rotation, which was estimated and not given as centre" if self.centre is None else None

    def files_in_a_scan(self, ctx: ScanContext) -> int | None:
        from .angles import stated_angles

        return None if self.angles is None else len(stated_angles(self, ctx))

    def read_scan(self, image: Image, ctx: ScanContext) -> Scan:
        from .reading import read_sinograms

        return read_sinograms(self, image, ctx)

    def build(self, ctx: BuildContext) -> Operator:
        from .parallel_beam import parallel_beam

        return parallel_beam(self, ctx)
