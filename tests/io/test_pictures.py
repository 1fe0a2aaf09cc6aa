"""TIFF, PNG, JPEG and BMP are read as their specifications say, and come back as they came."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps

import pnpkit
from tests.io.support import COLOUR, GREY, STACK, entries, passed_through, slices

pytestmark = pytest.mark.usefixtures("no_figures")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
DEEP, PLANES = GREY.astype(np.uint16) * 256 + 3, COLOUR.transpose(2, 0, 1)
HYPER = np.stack([STACK[:4], 255 - STACK[:4]], 1).reshape(2, 2, 2, 12, 15)
OPACITY = np.where(np.arange(15) < 4, 51, 255).astype(np.uint8) * np.ones((12, 1), np.uint8)
CMYK = np.dstack([255 - COLOUR, 0 * GREY])

TIFFS = {
    **{t: (GREY.astype(t), {"byteorder": ">"}, GREY) for t in ("i2", "i4", "u4", "i8", "f2", "f4", "f8")},
    "signed bytes": ((GREY - 128.0).astype("i1"), {}, GREY - 128.0),
    "complex": (GREY * np.complex64(1 + 1j), {}, GREY * (1 + 1j)),
    "big and packed": (DEEP, {"bigtiff": True, "compression": "lzw", "predictor": True}, DEEP / 65535),
    "tiles": (GREY, {"tile": (16, 16), "compression": "zstd"}, GREY / 255),
    "min is white": (65535 - DEEP, {"photometric": "miniswhite"}, DEEP / 65535),
    "samples": (COLOUR[..., :2], {"photometric": "minisblack", "planarconfig": "contig"}, PLANES[:2] / 255),
    "cmyk": (CMYK, {"photometric": "separated"}, PLANES / 255),
    "alpha": (np.dstack([COLOUR, OPACITY]), {"photometric": "rgb"}, PLANES / 255),
    "grey and alpha": (np.dstack([GREY, OPACITY]), {"extrasamples": [2], "photometric": "minisblack"}, GREY / 255),
    "grey as colour": (np.dstack([GREY] * 3), {}, GREY / 255),
    "pages": (STACK, {"metadata": None}, STACK[:, None] / 255),
    "three pages": (STACK[:3], {"photometric": "minisblack"}, STACK[:3, None] / 255),
    "colour pages": (np.stack([COLOUR, ~COLOUR]), {}, np.stack([PLANES, ~PLANES]) / 255),
    "imagej": (HYPER, {"imagej": True, "metadata": {"axes": "TZCYX"}}, HYPER.reshape(4, 2, 12, 15) / 255),
    "imagej colour": (np.stack([COLOUR] * 2), {"imagej": True, "metadata": {"axes": "TYXS"}}, [PLANES / 255] * 2),
    "ome": (HYPER[0], {"ome": True, "metadata": {"axes": "CZYX"}}, HYPER[0].swapaxes(0, 1) / 255),
    "undescribed": (HYPER[0], {"photometric": "minisblack"}, HYPER[0] / 255),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_is_read_and_comes_back(tmp_path, kind):
    stored, options, expected = TIFFS[kind]
    tifffile.imwrite(file := tmp_path / "a.tif", stored, **options)
    assert_allclose(slices(file), np.array(expected, ndmin=4), atol=1e-6)
    passed_through(file, tmp_path / "out")
    with tifffile.TiffFile(file) as before, tifffile.TiffFile(tmp_path / "out/a.tif") as after:
        assert_allclose(after.asarray(), before.asarray(), rtol=1e-6, strict=True)
        for name in ("byteorder", "is_bigtiff", "is_imagej", "is_ome"):
            assert getattr(after, name) == getattr(before, name)
        assert after.pages[0].photometric == before.pages[0].photometric


def one_by_one(file):
    for page in STACK:
        tifffile.imwrite(file, page, append=True)


def with_thumbnail(file):
    with tifffile.TiffWriter(file) as tiff:
        tiff.write(COLOUR[::3, ::3], subfiletype=1)
        tiff.write(GREY)


def palette(file):
    tifffile.imwrite(file, GREY, colormap=257 * np.arange(256, dtype="u2") // np.array([[1], [257], [257]], "u2"))


def premultiplied(file):
    tifffile.imwrite(
        file, np.float32(np.dstack([COLOUR / 255 / 5, GREY * 0 + 0.2])), photometric="rgb", extrasamples=[1]
    )


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (one_by_one, STACK[:, None] / 255),
        (with_thumbnail, GREY / 255),
        (palette, [GREY / 255, 0 * GREY, 0 * GREY]),
        (premultiplied, PLANES / 255),
        (lambda file: tifffile.imwrite(file, PLANES, photometric="rgb", planarconfig="separate"), PLANES / 255),
        (lambda file: tifffile.imwrite(file, GREY < 99, photometric="miniswhite"), GREY >= 99),
        (lambda file: Image.fromarray(GREY > 99).save(file, compression="group4"), GREY > 99),
        (lambda file: tifffile.imwrite(file, GREY // 16, bitspersample=4), GREY // 16 / 15),
    ],
)
def test_other_tiffs(tmp_path, write, expected):
    write(file := tmp_path / "a.tif")
    passed_through(file, tmp_path / "out")
    for read in (file, tmp_path / "out/a.tif"):
        assert_allclose(slices(read), np.array(expected, float, ndmin=4), atol=1e-6)


@pytest.mark.parametrize("options", [{"imagej": True}, {"metadata": None}])
def test_a_stack_that_is_cut_short_is_refused(tmp_path, options):
    tifffile.imwrite(file := tmp_path / "a.tif", STACK, **options)
    file.write_bytes(file.read_bytes()[:900])
    with pytest.raises(pnpkit.InputError, match="cut short"):
        slices(file)


def test_pages_of_two_sizes_need_an_index(tmp_path):
    for page in (GREY[:7], GREY):
        tifffile.imwrite(file := tmp_path / "a.tif", page, append=True)
    with pytest.raises(pnpkit.InputError, match="2 separate images; choose one with index"):
        slices(file)
    assert_allclose(slices({"file": file, "index": 1})[0, 0], GREY / 255, atol=1e-6)


def png_with(pixels, kind, body):
    data = imagecodecs.png_encode(pixels)
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
    return data[:33] + chunk + data[33:]


@pytest.mark.parametrize(
    ("name", "write", "white"),
    [
        ("a.tif", lambda file: tifffile.imwrite(file, DEEP // 16), None),
        ("a.tif", lambda file: tifffile.imwrite(file, DEEP // 64, bitspersample=12), 4095 / 65535),
        ("a.tif", lambda file: tifffile.imwrite(file, GREY // 4), 1),
        ("a.tif", lambda file: tifffile.imwrite(file, GREY // 8 * np.uint16(257)), 1),
        ("a.png", lambda file: file.write_bytes(png_with(DEEP // 64, b"sBIT", b"\x0c")), 4095 / 65535),
        ("a.png", lambda file: file.write_bytes(png_with(GREY * np.uint16(16), b"sBIT", b"\x0c")), 1),
    ],
)
def test_white_is_only_what_the_file_states(tmp_path, name, write, white):
    write(tmp_path / name)
    passed_through(tmp_path / name, tmp_path / "out")
    assert entries(tmp_path / name)[0].white == entries(tmp_path / "out" / name)[0].white == white


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_orientation_is_applied_and_kept(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(COLOUR).save(tmp_path / "reference.png", exif=exif)
    Image.fromarray(COLOUR).save(tmp_path / name, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "reference.png")))
    item = passed_through(tmp_path / name, tmp_path / "out")
    assert_allclose(item.image.permute(1, 2, 0), expected / 255, atol=1e-6)
    assert_array_equal(imagecodecs.imread(tmp_path / "out" / name), COLOUR)
    assert_allclose(slices(tmp_path / "out" / name)[0], item.image, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "RGBA"), ("a.png", "LA"), ("a.png", "RGB"), ("a.jpg", "RGB"), ("a.jpg", "CMYK"), ("a.bmp", "L")],
)
def test_mode_resolution_and_profile_come_back(tmp_path, name, mode):
    exif = Image.Exif()
    exif[274], exif[315] = 6, "the photographer"
    picture = Image.fromarray(np.dstack([COLOUR, OPACITY])).convert(mode)
    picture.save(tmp_path / name, dpi=(300, 150), icc_profile=PROFILE, quality=100, subsampling=0, exif=exif)
    passed_through(tmp_path / name, tmp_path / "out")
    with Image.open(tmp_path / name) as before, Image.open(tmp_path / "out" / name) as after:
        assert (after.format, after.mode, after.info.get("icc_profile")) == (
            before.format,
            mode,
            before.info.get("icc_profile"),
        )
        assert after.info["dpi"] == pytest.approx((300, 150), abs=0.1)
        assert dict(after.getexif()) == ({} if name == "a.bmp" else {274: 6})
        assert_allclose(np.asarray(after, float), before, atol=14 * (name == "a.jpg"))


def test_a_deep_png_keeps_its_bits_and_its_gamma(tmp_path):
    pixels = np.dstack([DEEP, DEEP // 3, ~DEEP, OPACITY * np.uint16(257)])
    (tmp_path / "a.png").write_bytes(png_with(pixels, b"gAMA", struct.pack(">I", 100_000)))
    passed_through(tmp_path / "a.png", tmp_path / "out")
    data = (tmp_path / "out/a.png").read_bytes()
    assert_array_equal(imagecodecs.png_decode(data), pixels, strict=True)
    assert Image.open(io.BytesIO(data)).info["gamma"] == 1


def test_finer_pixels_have_a_finer_resolution(tmp_path):
    geotiff = [(33550, 12, 3, (30.0, 30.0, 0.0)), (33922, 12, 6, (2.0, 3.0, 0.0, 500.0, 900.0, 0.0))]
    described = {"axes": "ZYX", "unit": "um", "spacing": 0.7}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(4, 5), metadata=described, extratags=geotiff)
    tifffile.imwrite(tmp_path / "b.tif", GREY, ome=True, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeZ": 3})
    for name in ("a", "b"):
        passed_through(tmp_path / f"{name}.tif", tmp_path / name, "downsample")
    with tifffile.TiffFile(tmp_path / "a/a.tif") as tiff:
        assert tiff.series[0].shape == (6, 24, 30) and tiff.pages[0].resolution == (8, 10)
        assert {"unit": "um", "spacing": 0.7, "slices": 6}.items() <= tiff.imagej_metadata.items()
        assert (tiff.pages[0].tags[33550].value[0], tiff.pages[0].tags[33922].value) == (15, (4, 6, 0, 500, 900, 0))
    described = tifffile.xml2dict(tifffile.tiffcomment(tmp_path / "b/b.tif"))["OME"]["Image"]["Pixels"]
    assert (described["PhysicalSizeX"], described["PhysicalSizeZ"]) == (0.25, 3)


def test_grey_measurements_from_a_colour_picture(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.png", icc_profile=PROFILE)
    assert passed_through(tmp_path / "a.png", tmp_path / "out", grey=True).image.shape == (1, 12, 15)
    with Image.open(tmp_path / "out/a.png") as grey:
        assert_allclose(np.asarray(grey, float), Image.fromarray(COLOUR).convert("L"), atol=1)
        assert "icc_profile" not in grey.info


@pytest.mark.parametrize(("dtype", "gain"), [("u1", 8), ("i2", 1024), ("u8", -1)])
def test_what_the_format_cannot_hold_is_clipped_and_reported(cli, tmp_path, dtype, gain):
    tifffile.imwrite("a.tif", GREY.astype(dtype))
    operator = f"operator={{type: blur, kernel: [[{1 / gain}]], normalise: false}}"
    status, output = cli("run", "a.tif", "--set", operator, "--set", "prior=identity")
    wanted = gain * GREY.astype(float)
    held = wanted.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert_allclose(tifffile.imread("out/a.tif"), held, atol=1)
    assert status == 0 and f"warning: a.tif cannot hold {(held != wanted).sum()} of the values" in output


def test_another_kind_of_picture_under_a_tiffs_name(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "scan.tif", "PNG")
    passed_through(tmp_path / "scan.tif", tmp_path / "out")
    assert_array_equal(tifffile.imread(tmp_path / "out/scan.tif"), COLOUR)
