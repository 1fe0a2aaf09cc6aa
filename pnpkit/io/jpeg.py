"""JPEG, by Pillow."""

from dataclasses import replace

import numpy as np

from ..core.image import Image
from .pictures import exif_of, read, saved_by_pillow
from .quantising import Quantiser

__all__ = ["read", "write"]

QUALITY = 95
"""Whatever the input's was: its own tables would put back the artifacts that were just removed."""


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    samples = quantise(image.values * 255 / (image.levels or 255), np.uint8)
    exif = None if image.orientation == 1 else exif_of(image)
    return [saved_by_pillow(replace(image, alpha=None), samples, "JPEG", quality=QUALITY, subsampling=0, exif=exif)]
