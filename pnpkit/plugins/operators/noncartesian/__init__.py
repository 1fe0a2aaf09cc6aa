"""The config of MRI along any two-dimensional trajectory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ....registry import BuildContext, ScanContext
from ..options import ESTIMATED_MAPS
from .options import NoncartesianOptions

if TYPE_CHECKING:
    from ....core.image import Image
    from ....core.operator import Operator
    from ....core.scan import Scan


class NoncartesianMriConfig(NoncartesianOptions):
    """Multi-coil MRI of complex images along spokes, spirals or any other trajectory. k-space is (coil, ...)."""

    type: Literal["noncartesian_mri"] = "noncartesian_mri"

    def wants_proximal_steps(self, has_schedule: bool) -> bool:
        return True

    def unstated_as_a_part(self) -> str | None:
        if self.trajectory and (self.maps or self.coils == 1):
            return None
        return "the trajectory and the coils' maps for noncartesian_mri in this place; add them, or coils: 1"

    def estimated_part(self) -> str | None:
        return None if self.maps else ESTIMATED_MAPS

    def read_scan(self, image: Image, ctx: ScanContext) -> Scan:
        from .reading import read_kspace

        return read_kspace(self, image, ctx)

    def build(self, ctx: BuildContext) -> Operator:
        from .encoding import noncartesian_mri

        return noncartesian_mri(self, ctx)
