"""Picture files, as the numbers that they store: (height, width) if grey, else (3, height, width)."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..core import formats
from ..core.errors import InputError
from ..core.limits import MAX_PIXELS, require_pixels

_PNG_DEPTH_BYTE = 24


def read_picture(file: Path) -> np.ndarray:
    pixels = _deep_tiff(file) if formats.extension(file).startswith(".tif") else None
    pixels = _with_pillow(file) if pixels is None else pixels
    if pixels.ndim == 2:
        return pixels
    planes = np.moveaxis(pixels[..., : 3 if pixels.shape[2] >= 3 else 1], 2, 0)
    return planes[0] if (planes == planes[0]).all() else planes


def _deep_tiff(file: Path) -> np.ndarray | None:
    """A TIFF with more bits than Pillow keeps; None for any other."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        if (pages := sum(not page.is_reduced for page in tiff.pages)) > 1:
            raise InputError(f"{file} holds {pages} pages; save each as a file, or the stack as .npy")
        page = tiff.pages[0]
        require_pixels((page.imagelength, page.imagewidth), file)
        if page.bitspersample <= (32 if page.samplesperpixel == 1 else 8):
            return None
        return np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()


def _opened(file: Path) -> Image.Image:
    """Pillow has a limit of its own, at about twice ours, and warns from half of that."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(file)
    except Image.DecompressionBombError:
        raise InputError(f"{file} is over the limit of {MAX_PIXELS:,} pixels; crop it, or work in tiles") from None


def _with_pillow(file: Path) -> np.ndarray:
    with _opened(file) as picture:
        require_pixels(picture.size[::-1], file)
        several_bands = picture.format == "PNG" and len(picture.getbands()) > 1
        if several_bands and (data := file.read_bytes())[_PNG_DEPTH_BYTE] == 16:  # Pillow would cut it to 8 bits
            import png

            width, height, rows, _ = png.Reader(bytes=data).read()
            return np.array(list(rows), dtype=np.uint16).reshape(height, width, -1)
        upright = ImageOps.exif_transpose(picture)
        return np.asarray(upright if upright.mode.startswith(("I", "F")) else upright.convert("RGBA"))


def to_unit_range(pixels: np.ndarray) -> np.ndarray:
    """8 and 16 bit integers become float32 in [0, 1]. Other numbers keep their values."""
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return (pixels / np.iinfo(pixels.dtype).max).astype(np.float32)
    return pixels if pixels.dtype.kind in "fc" else pixels.astype(np.float32)


def white_level(pixels: np.ndarray) -> float:
    """After `to_unit_range`: 1, or less where a camera of 14 bits or fewer has filled only part of 16."""
    if pixels.dtype != np.uint16 or not 0 < (peak := int(pixels.max())) < 1 << 14:
        return 1.0
    top = next(top for top in (255, 1023, 4095, 16383) if peak <= top)
    return top / 65535 if (pixels % 257).any() else 1.0  # else it is 8 bits, stretched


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
