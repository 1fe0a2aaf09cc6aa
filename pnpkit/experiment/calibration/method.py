"""What a calibration depends on, as hashes. Names and places of files play no part."""

import functools
from pathlib import Path

from torch import Tensor

from ...core.formats import companions
from ...core.tensors import dot, noise_like
from ...defaults.constants import Constants
from ...spec.model import Spec
from .. import code
from ..fingerprint import Contents, Fingerprint
from ..provenance import versions

WHICH_PIXELS = ("images", "sample", "measurements", "shape", "axes", "crop", "grey")
_code_in_memory = functools.cache(code.of_pnpkit)


class Method:
    """All of a spec but its images and its checks, with the code that carries it out.

    Make it before the first solve and ask it afterwards. A number or a list that the solve itself has changed in a
    Python object is a counter or a log, and would otherwise keep any calibration from being used twice.
    """

    def __init__(self, spec: Spec, constants: Constants) -> None:
        contents, registry = Contents(_of_file), spec.registry
        options = {name: value for name, value in spec.data if name not in WHICH_PIXELS}
        data = (options | {"noise": spec.data.noise is None}, spec.data.measurements is None)
        stated = contents.of((spec.operator, spec.fidelity, spec.prior, spec.solver, data, list(registry.files)))
        self._fixed = Fingerprint(
            (stated, spec.seed, constants, versions(registry), _code_in_memory(), code.of_pnpkit())
        )
        self._objects = [*contents.objects, *contents.classes]
        self._before = list(map(Fingerprint, self._objects))

    @functools.cached_property
    def _fingerprints(self) -> list[Fingerprint]:
        pairs = zip(self._objects, self._before, strict=True)
        return [self._fixed, *(Fingerprint(part, Fingerprint(part).tallies(before)) for part, before in pairs)]

    @property
    def digests(self) -> list[str]:
        return [found.digest for found in self._fingerprints]

    @property
    def opaque(self) -> str | None:
        """Why it will not be known again."""
        return next((found.opaque for found in self._fingerprints if found.opaque), None)

    @functools.cached_property
    def modules(self) -> dict[str, str | None]:
        """Code of the user's may import more of it at any time, so all that is loaded counts."""
        return code.of_own_modules() if any(found.modules for found in self._fingerprints) else {}


def _of_file(file: Path) -> list[str | None] | str:
    return [code.digest(part) for part in companions(file)] if file.is_file() else str(file)


def of_behaviour(outputs: list[Tensor]) -> list[str]:
    """Random projections, with too few digits to show the rounding of one machine."""
    return [f"{float(dot(output, noise_like(output, seed))):.3e}" for output in outputs for seed in range(4)]
