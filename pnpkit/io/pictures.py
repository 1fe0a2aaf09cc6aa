"""Picture files, as arrays in [0, 1]: (height, width) if grey, else (3, height, width)."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..core.errors import InputError

_TIFF_BITS, _PNG_DEPTH_BYTE = 258, 24


def read_picture(file: Path) -> np.ndarray:
    with Image.open(file) as picture:
        if picture.format == "TIFF" and (pages := getattr(picture, "n_frames", 1)) > 1:
            raise InputError(f"{file} holds {pages} pages; save each as a file, or the stack as .npy")
        pixels = _deep_colour(file, picture)
        if pixels is None:
            upright = ImageOps.exif_transpose(picture)
            deep_grey = upright.mode.startswith(("I", "F"))
            pixels = np.asarray(upright if deep_grey else upright.convert("RGBA"))
    pixels = to_unit_range(pixels)
    if pixels.ndim == 2:
        return pixels
    planes = np.moveaxis(pixels[..., : 3 if pixels.shape[2] >= 3 else 1], 2, 0)
    return planes[0] if (planes == planes[0]).all() else planes


def _deep_colour(file: Path, picture: Image.Image) -> np.ndarray | None:
    """16-bit pictures with several channels, which Pillow would cut to 8 bits."""
    if len(picture.getbands()) == 1:
        return None
    if picture.format == "TIFF" and max(picture.tag_v2[_TIFF_BITS]) > 8:  # type: ignore[attr-defined]
        import tifffile

        pixels = tifffile.imread(file)
        return pixels if pixels.shape[:2] == picture.size[::-1] else np.moveaxis(pixels, 0, 2)
    if picture.format == "PNG" and (data := file.read_bytes())[_PNG_DEPTH_BYTE] == 16:
        import png

        width, height, rows, _ = png.Reader(bytes=data).read()
        return np.array(list(rows), dtype=np.uint16).reshape(height, width, -1)
    return None


def to_unit_range(pixels: np.ndarray) -> np.ndarray:
    """8 and 16 bit integers become float32 in [0, 1]. Other numbers keep their values."""
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return (pixels / np.iinfo(pixels.dtype).max).astype(np.float32)
    return pixels if pixels.dtype.kind in "fc" else pixels.astype(np.float32)


def displayable(image: np.ndarray, value_range: tuple[float, float]) -> np.ndarray:
    """A channel-first image, or a volume's middle slice, as (height, width[, 3]) in [0, 1]."""
    image = image[:, image.shape[1] // 2] if image.ndim == 4 else image
    image = np.abs(image) if np.iscomplexobj(image) else image
    low, high = value_range
    shown = np.moveaxis(image, 0, 2) if len(image) == 3 else image.mean(0)
    return np.clip((shown - low) / ((high - low) or 1), 0, 1)


def png_bytes(shown: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(np.round(255 * shown).astype(np.uint8)).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
