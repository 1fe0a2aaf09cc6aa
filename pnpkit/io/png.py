"""PNG: by Pillow, and by libpng where Pillow would cut 16 bits to 8."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.image import Image
from .pictures import encoded, exif_of, from_pillow, opened, resolution_of
from .quantising import Quantiser

_SIGNATURE, _HEADER_END, _DEPTH_BYTE = 8, 33, 24
_COLOUR_SPACE = (b"cHRM", b"cICP", b"gAMA", b"sRGB")
_METRES_PER_INCH = 0.0254


def read(file: Path) -> Image:
    import imagecodecs

    with opened(file) as picture:
        if picture.format != "PNG":  # misnamed, as pictures from the web often are
            return from_pillow(picture)
        if (frames := getattr(picture, "n_frames", 1)) > 1:
            raise InputError(f"{file} is an animation of {frames} frames; save them as files, or as a TIFF stack")
        data = file.read_bytes()
        is_deep = data[_DEPTH_BYTE] == 16
        image = from_pillow(picture, np.atleast_3d(imagecodecs.png_decode(data)) if is_deep else None)
    chunks = {kind: body for kind, body in _chunks(data) if kind in (*_COLOUR_SPACE, b"sBIT")}
    bits = max(chunks.pop(b"sBIT", b"")[: 1 if image.colour == "grey" else 3], default=0)
    if is_deep and 0 < bits <= 16:
        return replace(image, white=_white(image.values, bits), header=chunks | {b"sBIT": bytes([bits])})
    return replace(image, header=chunks)


def _white(values: np.ndarray, bits: int) -> int:
    """The standard has samples stretched to 16 bits. Some cameras leave theirs at the bottom, using every bit."""
    top = 2**bits - 1
    return top if values.max() <= top and (values % 2 ** (16 - bits) > values / top + 1).any() else 65535


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    import imagecodecs

    image = replace(image, colour="grey" if image.colour == "grey" else "rgb")
    dtype = np.uint16 if image.levels == 65535 else np.uint8
    pixels = encoded(image, quantise(image.values, dtype, image.bits), "yxc")
    chunks = dict(image.header or {})
    if b"sBIT" in chunks:
        chunks[b"sBIT"] *= pixels.shape[2]
    if image.profile:
        chunks[b"iCCP"] = b"ICC profile\0\0" + zlib.compress(image.profile)
    if dpi := resolution_of(image):
        chunks[b"pHYs"] = struct.pack(">IIB", *(round(side / _METRES_PER_INCH) for side in dpi), 1)
    if image.orientation != 1:
        chunks[b"eXIf"] = exif_of(image).tobytes().removeprefix(b"Exif\0\0")
    data = bytes(imagecodecs.png_encode(pixels, level=3))
    described = b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )
    return [data[:_HEADER_END] + described + data[_HEADER_END:]]


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Those before the pixels. Pillow gives no access to them as they are."""
    position = _SIGNATURE
    while (kind := data[position + 4 : position + 8]) not in (b"IDAT", b""):
        length = int.from_bytes(data[position : position + 4])
        yield kind, data[position + 8 : position + 8 + length]
        position += length + 12
