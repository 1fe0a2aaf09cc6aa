"""DICOM, by pydicom: single images, multi-frame files, and series of one file to a slice."""

import copy
import hashlib
import io
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError, one_line
from ..core.image import Grid, Image
from ..core.limits import require_entries
from .containers import medical_library
from .quantising import Quantiser

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_DECODERS = {"JPEG-LS": "pyjpegls", "2000": "pylibjpeg pylibjpeg-openjpeg", "JPEG": "pylibjpeg pylibjpeg-libjpeg"}
_OUTDATED = re.compile(
    "PaletteColor|(Smallest|Largest)(Image)?PixelValue|IconImage|ExtendedOffsetTable|DigitalSignatures|MACParameters"
    "|ModalityLUTSequence|PlanarConfiguration"
)
"""The keywords that describe the input's own pixels."""


def _opened(file: Path, pixels: bool) -> Any:
    pydicom = medical_library("pydicom", file)
    dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # an old file, without a preamble
        implicit, little = dataset.original_encoding
        explicit = pydicom.uid.ExplicitVRLittleEndian if little else pydicom.uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _frame_count(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def _holder(dataset: Any, frame: int, sequence: str) -> Any:
    """Where a frame's attributes are: with the frame, shared, or at the top. PS3.3, section C.7.6.16."""
    groups = [*dataset.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]]
    groups += dataset.get("SharedFunctionalGroupsSequence", [])
    return next((group.get(sequence)[0] for group in groups if group.get(sequence)), dataset)


def _rescale(dataset: Any, frame: int) -> tuple[float, float]:
    holder = _holder(dataset, frame, "PixelValueTransformationSequence")
    slope = holder.get("RescaleSlope") or dataset.get("DoseGridScaling") or 1
    return float(slope), float(holder.get("RescaleIntercept") or 0)


def _mirrored(samples: np.ndarray, dataset: Any) -> np.ndarray:
    """MONOCHROME1 has white at the bottom of its range. This is its own inverse."""
    if dataset.PhotometricInterpretation != "MONOCHROME1":
        return samples
    return (-1.0 if dataset.get("PixelRepresentation", 1) else 2.0**dataset.BitsStored - 1) - samples


def read(file: Path) -> Image:
    pydicom, dataset = medical_library("pydicom", file), _opened(file, True)
    if not any(name in dataset for name in _PIXELS):
        raise InputError(f"{file} holds no DICOM image; it may be a report or a directory, or not what its name says")
    size = (dataset.Rows, dataset.Columns)
    require_entries((_frame_count(dataset), *size), file)
    samples = _decoded(dataset, file)
    is_palette = dataset.PhotometricInterpretation == "PALETTE COLOR"
    if is_palette:
        samples = pydicom.pixels.apply_color_lut(samples, dataset)[..., :3]
        dataset.BitsAllocated = dataset.BitsStored = 8 * samples.itemsize
        dataset.PixelRepresentation = 0
    channels = 3 if is_palette else dataset.SamplesPerPixel
    frames = _mirrored(samples.reshape(-1, *size, channels).transpose(0, 3, 1, 2), dataset)
    scales = np.array([_rescale(dataset, frame) for frame in range(len(frames))])
    if dataset.get("ModalityLUTSequence"):
        frames = pydicom.pixels.apply_modality_lut(frames.astype(int), dataset)
        dataset.BitsAllocated, dataset.BitsStored, dataset.PixelRepresentation = 16, 16, 0
        dataset.PhotometricInterpretation = "MONOCHROME2"
    values = frames * scales[:, 0, None, None, None] + scales[:, 1, None, None, None]
    # A scanner's range is far wider than its images, so only a picture's has a white.
    is_picture = (channels == 3 or dataset.get("BitsStored") == 8) and not dataset.get("PixelRepresentation")
    white = 2**dataset.BitsStored - 1 if is_picture and (scales == (1, 0)).all() else None
    for name in _PIXELS:
        if name in dataset:
            setattr(dataset, name, b"")
    header = [dataset[:]]  # a slice has the elements, without the decoded pixels
    return Image(values.astype(np.float32), "zcyx", white=white, header=header)


def _decoded(dataset: Any, file: Path) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        return dataset.pixel_array
    except (RuntimeError, NotImplementedError) as error:
        if not (packages := next((names for sign, names in _DECODERS.items() if sign in syntax.name), None)):
            raise InputError(f"{file} cannot be decoded ({one_line(error)}); export it uncompressed") from error
        raise InputError(
            f"{file} is compressed as {syntax.name}, and no installed decoder reads it; pip install {packages}"
        ) from error


class Place(NamedTuple):
    series: Hashable
    """Equal for the images of one series that have one size and direction."""
    position: float
    """Along the normal of the slice."""
    instance: int


def place_of(file: Path) -> Place | None:
    """None for a report or a directory."""
    dataset = _opened(file, False)
    if "Rows" not in dataset and ("SOPClassUID" in dataset or "DirectoryRecordSequence" in dataset):
        return None
    directions = np.array(dataset.get("ImageOrientationPatient") or [1, 0, 0, 0, 1, 0], dtype=float)
    corner = np.array(dataset.get("ImagePositionPatient") or [0, 0, 0], dtype=float)
    names = ("SeriesInstanceUID", "Rows", "Columns", "PhotometricInterpretation")
    is_alone = _frame_count(dataset) > 1 or not dataset.get("SeriesInstanceUID")
    series = file if is_alone else (*map(dataset.get, names), *directions.round(2))
    position = round(float(np.cross(directions[:3], directions[3:]) @ corner), 3)
    return Place(series, position, int(dataset.get("InstanceNumber") or 0))


def in_series(places: Mapping[Path, Place | None]) -> list[list[Path]]:
    """The files of each series, in the order of their slices."""
    series: dict[Hashable, list[Path]] = {}
    for *_, file, place in sorted((*place[1:], file, place) for file, place in places.items() if place):
        series.setdefault(place.series, []).append(file)
    return list(series.values())


def joined(slices: Sequence[Image], files: Sequence[Path]) -> Image:
    image = replace(
        slices[0],
        values=np.concatenate([part.values for part in slices]),
        header=[part.header[0] for part in slices],
        white=slices[0].white if len({part.white for part in slices}) == 1 else None,
        parts=tuple(file.name for file in files),
    )
    positions = {tuple(dataset.get("ImagePositionPatient") or ()) for dataset in image.header}
    if len(positions) < len(slices):
        return image.noting("Slices without a position of their own were put in the order of their instance numbers.")
    return image


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    """A derived image for each of the input's files, in one new series."""
    slices, datasets = image.slices(), image.header
    frames = [(dataset, frame) for dataset in datasets for frame in range(_frame_count(dataset))]
    content = hashlib.sha256(slices.tobytes()).hexdigest()
    if image.index is not None:
        dataset, frame = frames[image.index]
        return [_derived(dataset, [frame], slices, image.grid, content, quantise)]
    return [
        _derived(dataset, range(len(part)), part, image.grid, content, quantise)
        for dataset, part in zip(datasets, np.split(slices, len(datasets)), strict=True)
    ]


def _derived(
    source: Any, frames: Sequence[int], values: np.ndarray, grid: Grid, content: str, quantise: Quantiser
) -> bytes:
    pydicom = medical_library("pydicom", "DICOM")
    dataset = pydicom.Dataset()
    is_moved = grid != Grid() or values.shape[2:] != (source.Rows, source.Columns)
    for element in source:
        is_drawn_on = element.tag.group >> 8 == 0x60 or element.keyword == "SequenceOfUltrasoundRegions"
        is_outdated = _OUTDATED.search(element.keyword) or (is_moved and is_drawn_on)
        if not (is_outdated or element.is_private or element.tag.element == 0 or element.tag.group <= 2):
            dataset.add(copy.deepcopy(element))
    dataset.remove_private_tags()
    if "PerFrameFunctionalGroupsSequence" in dataset:
        dataset.PerFrameFunctionalGroupsSequence = [dataset.PerFrameFunctionalGroupsSequence[at] for at in frames]
    if "NumberOfFrames" in dataset:
        dataset.NumberOfFrames = len(values)
    _store(dataset, values, quantise)
    if grid != Grid():
        _move(dataset, grid)
    for holder in (dataset, *(item for element in dataset.iterall() if element.VR == "SQ" for item in element)):
        for name in ("ImageType", "FrameType"):
            if name in holder or (holder is dataset and name == "ImageType"):
                kinds = np.atleast_1d(holder.get(name) or []).tolist()
                is_enhanced = "SharedFunctionalGroupsSequence" in dataset  # these must stay PRIMARY
                setattr(holder, name, ["DERIVED", "PRIMARY" if is_enhanced else "SECONDARY", *kinds[2:]])
    dataset.DerivationDescription = "Reconstructed by pnpkit"
    dataset.SOPClassUID = source.get("SOPClassUID") or pydicom.uid.SecondaryCaptureImageStorage
    if source.get("SOPInstanceUID"):
        origin = pydicom.Dataset()
        origin.ReferencedSOPClassUID, origin.ReferencedSOPInstanceUID = dataset.SOPClassUID, source.SOPInstanceUID
        dataset.SourceImageSequence = [origin]
    own = hashlib.sha256(values.tobytes()).hexdigest() + str(source.get("InstanceNumber"))
    for name, salt in (("SeriesInstanceUID", ""), ("SOPInstanceUID", own)):
        setattr(dataset, name, pydicom.uid.generate_uid(entropy_srcs=[name, str(source.get(name)), content, salt]))
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def _store(dataset: Any, values: np.ndarray, quantise: Quantiser) -> None:
    """With the input's own rescaling and bits, uncompressed."""
    scales = np.array([_rescale(dataset, frame) for frame in range(len(values))])[..., None, None, None]
    samples = _mirrored((values - scales[:, 1]) / scales[:, 0], dataset).transpose(0, 2, 3, 1)
    name = next(name for name in _PIXELS if name in dataset)
    dataset.Rows, dataset.Columns, dataset.SamplesPerPixel = samples.shape[1:]
    if dataset.SamplesPerPixel == 3:
        dataset.PhotometricInterpretation, dataset.PlanarConfiguration = "RGB", 0
    elif not dataset.PhotometricInterpretation.startswith("MONOCHROME"):
        dataset.PhotometricInterpretation = "MONOCHROME2"
        dataset.pop("ICCProfile", None)
    if name != "PixelData":
        setattr(dataset, name, quantise(samples, f"<f{dataset.BitsAllocated // 8}").tobytes())
        return
    dataset.BitsAllocated, dataset.HighBit = max(8, dataset.BitsAllocated), dataset.BitsStored - 1
    dtype = f"<{'i' if dataset.PixelRepresentation else 'u'}{dataset.BitsAllocated // 8}"
    data = quantise(samples, dtype, dataset.BitsStored).tobytes()
    del dataset.PixelData
    dataset.add_new("PixelData", "OB" if dataset.BitsAllocated == 8 else "OW", data + bytes(len(data) % 2))


def _move(dataset: Any, grid: Grid) -> None:
    """PS3.3, equation C.7.6.2.1-1: a position is that of the first pixel's centre."""
    decimal = medical_library("pydicom", "DICOM").valuerep.format_number_as_ds
    positions = []
    for frame in range(_frame_count(dataset)):
        holder = _holder(dataset, frame, "PlanePositionSequence")
        spacing = _holder(dataset, frame, "PixelMeasuresSequence").get("PixelSpacing")
        directions = _holder(dataset, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
        if holder.get("ImagePositionPatient") and spacing and directions:
            down, across = np.array(grid.start) * np.array(spacing, dtype=float)
            shift = np.array([across, down]) @ np.array(directions, dtype=float).reshape(2, 3)
            positions.append((holder, np.array(holder.ImagePositionPatient, dtype=float) + shift))
    for holder, position in positions:
        holder.ImagePositionPatient = [decimal(float(number)) for number in position]
    for element in dataset.iterall():
        if element.keyword.endswith("PixelSpacing") and element.VM == 2:
            element.value = [decimal(float(side) * grid.step) for side in element.value]
