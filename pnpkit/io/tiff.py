"""TIFF, by tifffile and imagecodecs: pictures, stacks, and the hyperstacks of ImageJ and OME."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ..core.errors import InputError
from ..core.image import Grid, Image, arranged
from ..core.limits import require_entries, require_pixels
from . import pictures
from .containers import require_cell
from .quantising import Quantiser

_MAX_SAMPLE_VALUE = 281
_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION = 33550, 33922, 34264
_GEOTIFF = (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, 34735, 34736, 34737)
_IMAGEJ_GEOMETRY = ("spacing", "unit", "yunit", "zunit", "finterval", "tunit", "fps", "mode")
_OME_GEOMETRY = ("PhysicalSize", "TimeIncrement", "SignificantBits")


@dataclass(frozen=True)
class Header:
    options: dict[str, Any] = field(default_factory=dict)
    """For `tifffile.imwrite`."""
    metadata: dict[str, Any] = field(default_factory=dict)
    geotiff: dict[int, tuple[int, Any]] = field(default_factory=dict)
    has_samples: bool = False
    """Whether the channels are samples of one page, rather than pages."""
    mirror: Any = None
    """For min-is-white: a value and its sample add up to this."""


def read(file: Path, index: int | None = None) -> Image:
    """`index` chooses among images of different kinds, if the file has such; the result's `index` is then set."""
    with file.open("rb") as stream:
        if stream.read(2) not in (b"II", b"MM"):  # another kind of picture under this name
            return replace(pictures.read(file), header=Header({"resolutionunit": "inch"}))
    with _refusing_damage(file), tifffile.TiffFile(file) as tiff:
        series = [one for one in tiff.series if not one.keyframe.is_reduced] or tiff.series[:1]
        chosen = None
        if len({(one.shape, one.dtype) for one in series}) > 1 or (tiff.is_ome and len(series) > 1):
            chosen = require_cell(len(series), index, file, "separate images")
            series = [series[chosen]]
        page, shape = series[0].keyframe, series[0].shape
        require_pixels((page.imagelength, page.imagewidth), file)
        require_entries(shape if len(series) == 1 else (len(series), *shape), file)
        if series[0].is_multifile or (tiff.is_ome and any(plane is None for plane in series[0].pages)):
            raise InputError(f"{file} has only some of its planes, and refers to others; export them as one file")
        if _needs_pillow(page):
            if len(tiff.pages) > 1:
                raise InputError(f"{file} is a stack in the colours {page.photometric.name}; save it as RGB")
            return replace(pictures.read(file), header=Header({"resolutionunit": "inch"}))
        samples, letters = np.stack([one.asarray() for one in series]), "I" + series[0].axes
        return replace(_image(samples, letters, tiff, page, chosen or 0), index=chosen)


def _needs_pillow(page: Any) -> bool:
    """tifffile leaves these colour spaces as they are stored."""
    is_raw_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (6, 7)
    return is_raw_ycbcr or page.photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)


@contextmanager
def _refusing_damage(file: Path) -> Iterator[None]:
    """tifffile only logs that a stack is cut short, and returns the pages that are left."""
    errors: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR and "TiffTag" not in record.getMessage():
            errors.append(record.getMessage())
        return False

    tifffile.logger().addFilter(collect)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(collect)
    if errors:
        raise InputError(f"{file} is damaged or cut short ({errors[0]}); save or copy it again")


def _image(samples: np.ndarray, letters: str, tiff: Any, page: Any, number: int) -> Image:
    # Pages in their order, then samples, rows and columns.
    pages = [(letter, size) for letter, size in zip(letters, samples.shape, strict=True) if letter not in "SYX"]
    pages = [(letter, size) for letter, size in pages if size > 1]
    plane = "".join(letter for letter in letters if letter in "SYX")
    samples = samples.transpose(sorted(range(len(letters)), key=lambda axis: letters[axis] in "SYX"))
    samples = samples.reshape(-1, *samples.shape[-len(plane) :])
    samples = arranged(samples, f"P{plane}", "PSYX")
    metadata = _geometry(tiff, number)
    image = _colours(samples, page, int(metadata.get("SignificantBits", 0)))
    header = Header(
        {
            "byteorder": tiff.byteorder,
            "bigtiff": tiff.is_bigtiff,
            "imagej": tiff.is_imagej and not tiff.is_ome,
            "ome": tiff.is_ome,
            "compression": None if page.compression == 1 else "zlib",  # lossless, whatever the input's was
            "resolutionunit": page.resolutionunit,
        },
        metadata,
        {code: (page.tags[code].dtype, page.tags[code].value) for code in _GEOTIFF if code in page.tags},
        page.samplesperpixel > 1,
        image.header,
    )
    image = pictures.decoded(
        replace(
            image,
            header=header,
            profile=page.iccprofile,
            orientation=int(page.tags.valueof(pictures.ORIENTATION_TAG, 1)),
            resolution=page.resolution if "XResolution" in page.tags and min(page.resolution) > 0 else None,
        )
    )
    return _with_pages(image, pages)


def _with_pages(image: Image, pages: list[tuple[str, int]]) -> Image:
    """The one axis of pages, split into those that the file describes."""
    assert image.axes is not None
    plane, shape = image.axes[1:], [size for _, size in pages]
    letters = "".join(letter.lower() if letter in "TZC" else "?" for letter, _ in pages)
    is_stated = "?" not in letters
    if "c" in plane:  # each channel's page is in colour
        letters = letters.replace("c", "?")
    for free in "zt":
        if free not in letters and (is_stated or letters.count("?") == 1):
            letters = letters.replace("?", free, 1)

    def split(array: np.ndarray) -> np.ndarray:
        return array.reshape(*shape, *array.shape[1:])

    alpha = None if image.alpha is None else split(image.alpha)
    axes = None if "?" in letters else letters + plane
    return replace(image, values=split(image.values), alpha=alpha, axes=axes, axes_are_stated=is_stated)


def _colours(samples: np.ndarray, page: Any, significant: int) -> Image:
    """From (page, sample, height, width). Its `header` is the mirror of min-is-white."""
    kinds = [0] * (samples.shape[1] - len(page.extrasamples)) + list(page.extrasamples)
    alpha = None
    if masks := [at for at, kind in enumerate(kinds) if kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)]:
        opacity = samples[:, masks[:1]] / pictures.full_scale(samples.dtype)
        alpha, samples = opacity.clip(0, 1).astype(np.float32), np.delete(samples, masks[0], 1)
        if kinds[masks[0]] == EXTRASAMPLE.ASSOCALPHA:
            samples = Quantiser(samples.dtype)(samples / np.where(alpha > 0, alpha, 1))
    if page.photometric == PHOTOMETRIC.PALETTE:
        table = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).astype(np.uint8)
        rgb = np.moveaxis(table[:, samples[:, 0].astype(np.uint16)], 0, 1)
        is_grey = (rgb == rgb[:, :1]).all()
        return Image(rgb[:, :1] if is_grey else rgb, "zcyx", alpha=alpha, colour="grey" if is_grey else "rgb")
    bits, white = int(np.max(page.bitspersample)), None
    if samples.dtype.kind in "bu" and bits < 8 and samples.shape[1] == 1:
        samples = np.rint(samples * (255 / (2**bits - 1))).astype(np.uint8)
    elif samples.dtype.kind == "u" and samples.itemsize > 1:
        stated = [2**significant - 1, int(np.max(page.tags.valueof(_MAX_SAMPLE_VALUE, 0))), 2**bits - 1]
        tops = [top for top in stated if top & (top + 1) == 0 and max(samples.max(), 1) <= top]
        white = next((top for top in tops if top < np.iinfo(samples.dtype).max), None)
    image = Image(samples, "zcyx", alpha=alpha, white=white)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        mirror = {"u": white or pictures.full_scale(samples.dtype), "i": -1}.get(samples.dtype.kind)
        mirror = samples.dtype.type(max(samples.max(), 1) if mirror is None else mirror)
        return replace(image, values=mirror - samples, header=mirror)
    if page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[1] >= 4:
        return replace(image, values=samples[:, :4], colour="cmyk")
    if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        is_padding = (samples[:, 3:] == samples[:1, 3:, :1, :1]).all()
        return replace(image, values=samples[:, :3] if is_padding else samples, colour="rgb")
    return image


def _geometry(tiff: Any, number: int) -> dict[str, Any]:
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[number]
        return {name: value for name, value in pixels.attrib.items() if name.startswith(_OME_GEOMETRY)}
    return {name: value for name, value in (tiff.imagej_metadata or {}).items() if name in _IMAGEJ_GEOMETRY}


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    assert image.axes is not None
    header: Header = image.header or Header()
    samples = quantise(image.values, bits=image.bits)
    if header.mirror is not None:
        samples = header.mirror - samples
    colours = {"grey": 1, "rgb": 3, "cmyk": 4}[image.colour]
    has_samples = colours > 1 or image.alpha is not None or (header.has_samples and image.sizes["c"] > 1)
    order = "tzcyx" if header.options.get("imagej") else image.axes
    axes = "".join(letter for letter in order if letter in image.axes and not (has_samples and letter == "c"))
    pixels = pictures.encoded(image, samples, axes + "c" * has_samples)
    extra = [EXTRASAMPLE.UNSPECIFIED] * (pixels.shape[-1] - colours if has_samples else 0)
    if image.alpha is not None:
        extra[-1] = EXTRASAMPLE.UNASSALPHA
    metadata = header.metadata | {"axes": axes.upper() + "S" * has_samples}
    for name in metadata.keys() & {"PhysicalSizeX", "PhysicalSizeY"}:
        metadata[name] = float(metadata[name]) * image.grid.step
    tags = _moved(header.geotiff, image.grid)
    if image.orientation != 1:
        tags[pictures.ORIENTATION_TAG] = (3, (image.orientation,))
    if image.white and image.white < min(pictures.full_scale(pixels.dtype), 65535):
        tags[_MAX_SAMPLE_VALUE] = (3, (int(image.white),) * (pixels.shape[-1] if has_samples else 1))
    grey = "minisblack" if header.mirror is None else "miniswhite"
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        pixels,
        photometric={"grey": grey, "rgb": "rgb", "cmyk": "separated"}[image.colour],
        planarconfig="contig" if has_samples else None,
        extrasamples=extra or None,
        resolution=pictures.resolution_of(image),
        iccprofile=image.profile,
        metadata=metadata,
        extratags=[(code, kind, len(value), value, False) for code, (kind, value) in tags.items()],
        **header.options | ({"imagej": False} if pixels.dtype.kind == "c" else {}),
    )
    return [buffer.getvalue()]


def _moved(geotiff: dict[int, tuple[int, Any]], grid: Grid) -> dict[int, tuple[int, Any]]:
    """GeoTIFF 1.0, section 2.6.1. Its raster coordinates start at the outer corner of the first pixel."""
    corner = np.array([grid.start[1], grid.start[0]]) + (1 - grid.step) / 2
    moved = dict(geotiff)
    for code in geotiff.keys() & {_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION}:
        kind, numbers = geotiff[code][0], np.array(geotiff[code][1], dtype=float)
        if code == _PIXEL_SCALE:
            numbers[:2] *= grid.step
        elif code == _TIE_POINTS:
            numbers = numbers.reshape(-1, 6)
            numbers[:, :2] = (numbers[:, :2] - corner) / grid.step
        else:
            numbers = numbers.reshape(4, 4)
            numbers[:, 3] += numbers[:, :2] @ corner
            numbers[:, :2] *= grid.step
        moved[code] = (kind, tuple(numbers.ravel()))
    return moved
