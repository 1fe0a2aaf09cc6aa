"""What the picture formats share: colour models, alpha, orientation, and Pillow."""

import io
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageChops
import PIL.ImageStat
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from ..core.errors import InputError
from ..core.image import Image, arranged
from ..core.limits import MAX_PIXELS, require_pixels

ORIENTATION_TAG = 274
OFF_GRID = 3
"""In pixels. It is odd, so that the cells of subsampled chroma move too."""
FIRST_LOSS = 1.4
"""What the first compression took, over what a second one takes. It is 1.1 to 1.6 on scikit-image's pictures."""
_TURNS = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
"""For each orientation of TIFF 6.0 and EXIF: whether to transpose, then the direction of rows and of columns."""


def upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    transpose, down, across = _TURNS.get(orientation, (0, 1, 1))
    return (planes.swapaxes(-1, -2) if transpose else planes)[..., ::down, ::across]


def as_stored(planes: np.ndarray, orientation: int) -> np.ndarray:
    return upright(planes, {6: 8, 8: 6}.get(orientation, orientation))


def full_scale(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def decoded(stored: Image) -> Image:
    """The picture that a file's samples stand for. They come with axes that end in "cyx"."""
    assert stored.axes is not None
    image, values = stored, upright(stored.values, stored.orientation)
    if image.colour == "cmyk":
        inks = values / full_scale(values.dtype)
        rgb = (1 - inks[..., :3, :, :]) * (1 - inks[..., 3:, :, :])
        share = float(inks[..., 3, :, :].sum() / ((1 - rgb.max(-3)).sum() or 1))
        image = replace(image, black_share=share).noting("CMYK was turned into RGB without a colour profile.")
        rgb *= full_scale(values.dtype)
        values = (rgb if values.dtype.kind == "f" else np.rint(rgb)).astype(values.dtype)
    alpha = None if image.alpha is None else upright(image.alpha, image.orientation)
    axes = stored.axes
    if values.shape[-3] == 1 or (image.colour != "grey" and (values == values[..., :1, :, :]).all()):
        values, alpha, axes = values[..., 0, :, :], None if alpha is None else alpha[..., 0, :, :], axes[:-3] + "yx"
    return replace(image, values=values, alpha=alpha, axes=axes).in_unit_range()


def encoded(image: Image, samples: np.ndarray, axes: str) -> np.ndarray:
    """The inverse of `decoded`, for `samples` that are `image.values` in their stored type. Alpha comes last."""
    assert image.axes is not None
    full = "".join(letter for letter in image.axes if letter in "tz") + "cyx"
    dtype, top, samples = samples.dtype, full_scale(samples.dtype), arranged(samples, image.axes, full)

    def stored(shares: np.ndarray) -> np.ndarray:
        return (shares if dtype.kind in "fc" else np.rint(top * shares)).astype(dtype)

    if image.colour != "grey" and samples.shape[-3] == 1:
        samples = samples.repeat(3, -3)
    if image.colour == "cmyk":
        black = image.black_share * (1 - samples.max(-3, keepdims=True) / top)
        inks = 1 - samples / top / np.maximum(1 - black, 1e-12)
        samples = stored(np.concatenate([inks, black], -3).clip(0, 1))
    if image.alpha is not None:
        samples = np.concatenate([samples, stored(arranged(image.alpha, image.axes, full))], -3)
    return np.ascontiguousarray(arranged(as_stored(samples, image.orientation), full, axes))


def opened(file: Path | io.BytesIO) -> PIL.Image.Image:
    """Pillow has a limit of its own, at about twice ours, and warns from half of that."""
    try:
        with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
            picture = PIL.Image.open(file)
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{file} is over the limit of {MAX_PIXELS:,} pixels; crop it, or work in tiles") from None
    try:
        require_pixels(picture.size[::-1], file)
    except InputError:
        picture.close()
        raise
    return picture


def from_pillow(picture: PIL.Image.Image, samples: np.ndarray | None = None) -> Image:
    """`samples`, (height, width, band), stand in for those that Pillow would cut to 8 bits."""
    if samples is None:
        if picture.mode.startswith(("I", "F", "CMYK")):
            samples = np.atleast_3d(np.asarray(picture))
        else:
            bands = "L" if picture.mode in ("1", "L", "LA") else "RGB"
            samples = np.atleast_3d(np.asarray(picture.convert(bands + "A" * picture.has_transparency_data)))
    planes, alpha = np.moveaxis(samples, 2, 0), None
    if len(planes) in (2, 4) and picture.mode != "CMYK":
        planes, alpha = planes[:-1], (planes[-1:] / full_scale(planes.dtype)).astype(np.float32)
    dpi, profile = picture.info.get("dpi", (0, 0)), picture.info.get("icc_profile")
    is_grey_palette = picture.mode == "P" and not profile and (planes == planes[:1]).all()
    stored = Image(
        planes[:1] if is_grey_palette else planes,
        "cyx",
        colour="cmyk" if len(planes) == 4 else "grey" if len(planes) == 1 or is_grey_palette else "rgb",
        alpha=alpha,
        profile=profile,
        orientation=picture.getexif().get(ORIENTATION_TAG, 1),
        coding_error=_coding_error(picture),
        resolution=(float(dpi[0]), float(dpi[1])) if all(side > 0 for side in dpi) else None,
    )
    return decoded(stored)


def _coding_error(picture: PIL.Image.Image) -> float:
    """What a JPEG's own tables take from it once it is moved off its grid of blocks."""
    if not isinstance(picture, JpegImageFile) or min(picture.size) <= OFF_GRID:
        return 0.0
    moved, buffer = picture.crop((OFF_GRID, OFF_GRID, *picture.size)), io.BytesIO()
    moved.save(buffer, "JPEG", qtables=picture.quantization, subsampling=get_sampling(picture))
    with opened(buffer) as again:
        of_bands = PIL.ImageStat.Stat(PIL.ImageChops.difference(moved, again)).rms
    return FIRST_LOSS * float(np.sqrt(np.mean(np.square(of_bands))))


def read(file: Path) -> Image:
    with opened(file) as picture:
        return from_pillow(picture)


def exif_of(image: Image) -> PIL.Image.Exif:
    """The orientation alone: a camera's other records, such as its place, are not passed on."""
    exif = PIL.Image.Exif()
    exif[ORIENTATION_TAG] = image.orientation
    return exif


def resolution_of(image: Image) -> tuple[float, float] | None:
    if image.resolution is None:
        return None
    return image.resolution[0] / image.grid.step, image.resolution[1] / image.grid.step


def saved_by_pillow(image: Image, samples: np.ndarray, kind: str, **options: Any) -> bytes:
    pixels, buffer = encoded(image, samples, "yxc"), io.BytesIO()
    mode = "CMYK" if image.colour == "cmyk" else ("L", "LA", "RGB", "RGBA")[pixels.shape[2] - 1]
    options |= {"dpi": resolution_of(image), "icc_profile": image.profile}
    picture = PIL.Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    picture.save(buffer, kind, **{name: value for name, value in options.items() if value is not None})
    return buffer.getvalue()


def displayable(image: np.ndarray, value_range: tuple[float, float]) -> np.ndarray:
    """A channel-first image, or a volume's middle slice, as (height, width[, 3]) in [0, 1]."""
    image = image[:, image.shape[1] // 2] if image.ndim == 4 else image
    image = np.abs(image) if np.iscomplexobj(image) else image
    low, high = value_range
    shown = np.moveaxis(image, 0, 2) if len(image) == 3 else image.mean(0)
    return np.clip((shown - low) / ((high - low) or 1), 0, 1)


def png_bytes(shown: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    PIL.Image.fromarray(np.round(255 * shown).astype(np.uint8)).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
