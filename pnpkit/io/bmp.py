"""BMP, by Pillow."""

from dataclasses import replace

import numpy as np

from ..core.image import Image
from .pictures import read, saved_by_pillow
from .quantising import Quantiser

__all__ = ["read", "write"]


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    samples = quantise(image.values * 255 / (image.levels or 255), np.uint8)
    plain = replace(image, alpha=None, orientation=1, colour="grey" if image.colour == "grey" else "rgb")
    return [saved_by_pillow(plain, samples, "BMP")]
