"""Whether a test image is among the validation images."""

import itertools
from collections.abc import Sequence

from ...core.errors import InputError
from ...experiment.copies import Likeness, Picture, uncropped
from ...experiment.inputs import Input
from ...spec.model import Spec

Crop = tuple[int, int] | None


def require_apart(validation: Spec, test: Spec, crops: Sequence[Crop]) -> tuple[tuple[int, int], list[str]]:
    """Compares them whole and as they are cropped. Gives how many each has, and a warning if some are only alike."""
    seen, held_out = uncropped(validation, "validation"), uncropped(test, "test")
    found: dict[str, Likeness] = {}
    for crop in dict.fromkeys([None, *crops]):
        for (name, one), (twin, other) in itertools.product(_pictures(held_out, crop), _pictures(seen, crop)):
            pair = f"{name} in test and {twin} in validation"
            found[pair] = max(one.likeness(other), found.get(pair, Likeness.NONE))
    if copies := [pair for pair, likeness in found.items() if likeness is Likeness.COPY]:
        raise InputError(
            f"the validation and the test images overlap: {_some(copies)}. A score on an image that chose the "
            "settings is too high, so take each out of one of the two sets"
        )
    alike = [pair for pair, likeness in found.items() if likeness]
    warning = f"Some test images look much like validation images, so the scores may be too high: {_some(alike)}."
    return (len(seen), len(held_out)), [warning] if alike else []


def _some(pairs: list[str]) -> str:
    return "; ".join(pairs[:3]) + f"; and {len(pairs) - 3} more" * (len(pairs) > 3)


def _pictures(inputs: list[Input], crop: Crop) -> list[tuple[str, Picture]]:
    pictures = []
    for number, entry in enumerate(inputs):
        slices = entry.truth
        assert slices is not None
        for axis, wanted in enumerate(crop or (), start=2):
            slices = slices.narrow(axis, max(0, slices.shape[axis] - wanted) // 2, min(wanted, slices.shape[axis]))
        pictures.append((entry.source.file.name if entry.source.file else f"image {number}", Picture(slices)))
    return pictures
