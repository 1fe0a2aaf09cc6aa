import h5py
import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import scipy.io
import tifffile
from PIL import Image

import pnpkit
from pnpkit.io.files import read_image
from tests.helpers import distance, picture

GREY = (255 * picture(12, 15)[0].numpy()).round().astype(np.uint8)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], axis=2)
DEEP = 256 * COLOUR.astype(np.uint16) + 77
NUMBERS = np.arange(6.0).reshape(2, 3) + 1j


def truth(file, **data):
    return pnpkit.solve(data={"images": file, **data}, operator="inpainting", solver={"max_iter": 0})[0].truth.numpy()


def read_array(file, key=None, index=None):
    return read_image(file, key, index).values


def reversed_palette(file):
    image = Image.fromarray(255 - GREY)
    image.putpalette([255 - level for level in range(256) for _ in range(3)])
    image.save(file)


def turned(file):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(file, exif=exif)


def deep_png(file):
    file.write_bytes(imagecodecs.png_encode(DEEP))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("plain.png", Image.fromarray(GREY).save),
        ("UPPER.TIFF", Image.fromarray(GREY).save),
        ("deep.png", Image.fromarray(257 * GREY.astype(np.uint16)).save),
        ("big-endian.tif", lambda file: tifffile.imwrite(file, 257 * GREY.astype(np.uint16), byteorder=">")),
        ("float.tif", lambda file: tifffile.imwrite(file, np.float32(GREY / 255))),
        ("palette.png", reversed_palette),
        ("palette.tif", reversed_palette),
        ("alpha.png", Image.fromarray(GREY).convert("LA").save),
        ("grey as colour.png", Image.fromarray(GREY).convert("RGB").save),
        ("turned.png", turned),
        ("bytes.npy", lambda file: np.save(file, GREY)),
        ("fortran.npy", lambda file: np.save(file, np.asfortranarray(GREY / 255).astype(">f8"))),
        ("channel last.npy", lambda file: np.save(file, GREY[..., None] / 255)),
    ],
)
def test_one_grey_picture_saved_in_many_ways(tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_allclose(truth(tmp_path / name), GREY[None] / 255, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "write", "expected", "tolerance"),
    [
        ("a.png", Image.fromarray(COLOUR).convert("RGBA").save, COLOUR / 255, 1e-7),
        ("a.jpg", lambda file: Image.fromarray(COLOUR).save(file, quality=100, subsampling=0), COLOUR / 255, 0.02),
        ("deep.png", deep_png, DEEP / 65535, 1e-7),
        ("deep.tif", lambda file: tifffile.imwrite(file, DEEP), DEEP / 65535, 1e-7),
        (
            "float.tif",
            lambda file: tifffile.imwrite(file, np.float32(COLOUR / 255), photometric="rgb"),
            COLOUR / 255,
            1e-7,
        ),
        ("last.npy", lambda file: np.save(file, COLOUR), COLOUR / 255, 1e-7),
        ("first.npy", lambda file: np.save(file, COLOUR.transpose(2, 0, 1)), COLOUR / 255, 1e-7),
    ],
)
def test_colour(tmp_path, name, write, expected, tolerance):
    write(tmp_path / name)
    np.testing.assert_allclose(truth(tmp_path / name), expected.transpose(2, 0, 1), atol=tolerance)


def test_crop_is_centred_and_grey_is_luminance():
    np.testing.assert_allclose(truth(GREY, crop=[4, 5])[0], GREY[4:8, 5:10] / 255, atol=1e-7)
    np.testing.assert_allclose(
        truth(COLOUR, grey=True)[0], np.asarray(Image.fromarray(COLOUR).convert("L")) / 255, atol=3e-3
    )
    with pytest.raises(pnpkit.InputError, match="smaller than the crop"):
        truth(GREY, crop=13)


def matlab_73(file, **arrays):
    with h5py.File(file, "w", userblock_size=512) as store:
        for name, array in arrays.items():
            if isinstance(array, list):
                cells = [store.create_dataset(f"#refs#/{k}", data=cell.T).ref for k, cell in enumerate(array)]
                store.create_dataset(name, data=[[cell] for cell in cells], dtype=h5py.ref_dtype)
            else:
                store[name] = np.rec.fromarrays([array.real.T, array.imag.T], names="real,imag")
    with file.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def hdf5(file, **arrays):
    with h5py.File(file, "w") as store:
        store.update({**arrays, "ismrmrd_header": "<xml/>"})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npz", np.savez),
        ("a.mat", lambda file, **arrays: scipy.io.savemat(file, arrays)),
        ("b.mat", matlab_73),
        ("a.h5", hdf5),
    ],
)
def test_a_file_with_several_arrays_needs_a_key(tmp_path, name, write):
    write(file := tmp_path / name, kspace=NUMBERS)
    np.testing.assert_array_equal(read_array(file), NUMBERS)
    write(file, kspace=NUMBERS, mask=2 * NUMBERS)
    np.testing.assert_array_equal(read_array(file, "mask"), 2 * NUMBERS)
    with pytest.raises(pnpkit.InputError, match=r"several arrays \(kspace, mask\)"):
        read_array(file)
    with pytest.raises(pnpkit.InputError, match='did you mean "kspace"'):
        read_array(file, "k_space")


def test_cell_arrays_need_an_index(tmp_path):
    cells = [np.ones((2, 2)), NUMBERS.real]
    scipy.io.savemat(tmp_path / "a.mat", {"kernels": np.fromiter(cells, dtype=object)})
    matlab_73(tmp_path / "b.mat", kernels=cells)
    for name in ("a.mat", "b.mat"):
        np.testing.assert_array_equal(read_array(tmp_path / name, index=1), NUMBERS.real)
        for index in (None, 2):
            with pytest.raises(pnpkit.InputError, match="0 to 1"):
                read_array(tmp_path / name, index=index)


def test_bart_files_come_coil_first(tmp_path):
    array = np.arange(24, dtype=np.complex64).reshape(1, 4, 3, 2)
    array.ravel(order="F").tofile(tmp_path / "k.cfl")
    (tmp_path / "k.hdr").write_text("# Dimensions\n1 4 3 2 1 1\n# Command\nfft\n")
    for name in ("k.cfl", "k.hdr"):
        np.testing.assert_array_equal(read_array(tmp_path / name), array[0].transpose(2, 0, 1))
    (tmp_path / "k.hdr").write_text("# Dimensions\n1 4 3 3\n")
    with pytest.raises(pnpkit.InputError, match="does not hold"):
        read_array(tmp_path / "k.cfl")


def test_medical_images_keep_their_units(tmp_path):
    volume = np.stack([GREY, GREY // 2], axis=2).astype(np.int16) * 10
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), tmp_path / "head.nii.gz")
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.RescaleSlope, dataset.RescaleIntercept = pydicom.uid.CTImageStorage, 10, 0
    dataset.set_pixel_data(GREY.astype(np.uint16), "MONOCHROME2", 12)
    dataset.save_as(tmp_path / "slice.dcm", enforce_file_format=True)
    head, single = pnpkit.solve(data=tmp_path, operator="mri")
    np.testing.assert_array_equal(head.truth[0], volume.transpose(2, 0, 1))
    assert (head.name, head.image.shape) == ("head", (1, 2, 12, 15))
    peak = float(volume.max())
    expected = peak * pnpkit.solve(data=np.float32(volume[..., 0] / peak), operator="mri")[0].image
    assert distance(single.image, expected) < 1e-3 and distance(head.image[:, 0], expected) < 1e-3


@pytest.mark.parametrize("ending", [".png", ".tif", ".npy", ".npz", ".mat", ".h5", ".nii", ".dcm", ".cfl"])
@pytest.mark.parametrize("content", [b"", b"not what it says" * 20])
def test_a_damaged_file_is_named(tmp_path, ending, content):
    (tmp_path / f"bad{ending}").write_bytes(content)
    with pytest.raises(pnpkit.InputError, match=rf"data\.images: .*bad\{ending}"):
        truth(tmp_path / f"bad{ending}")


def test_nan_and_pickles_are_refused(tmp_path):
    with pytest.raises(pnpkit.InputError, match="NaN or infinity in 1 of 2"):
        truth(np.array([1, np.inf]))
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(pnpkit.InputError, match="holds pickled objects"):
        truth(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("operator", "shape"),
    [
        ({"type": "blur", "sigma": 1.6, "padding": "reflect"}, None),
        ("downsample", None),
        ({"type": "block_cs", "block": 4, "ratio": 0.5}, [16, 16]),
    ],
)
def test_saved_measurements_give_the_simulated_result_in_any_units(tmp_path, operator, shape):
    def solve(factor, **data):
        np.save(tmp_path / "y.npy", factor * y)
        return pnpkit.solve(data={"measurements": tmp_path / "y.npy", "shape": shape, **data}, **parts)[0]

    parts = {"operator": operator, "prior": "tv", "seed": 0}
    y = pnpkit.build(data=picture(), **parts).problem.y[0].squeeze().numpy()
    assert distance(solve(1, scale=1).image, pnpkit.solve(data=picture(), **parts)[0].image) < 1e-6
    assert distance(solve(1e4).image, 1e4 * solve(1).image) < 1e-3 and solve(1).psnr is None


def test_measurements_that_do_not_fit_are_explained():
    operator, y = {"type": "matrix", "file": np.ones((3, 4))}, np.ones(5)
    with pytest.raises(pnpkit.InputError, match=r"add data\.shape"):
        pnpkit.solve(data={"measurements": y}, operator=operator)
    with pytest.raises(pnpkit.InputError, match="is 5, but the operator measures 3"):
        pnpkit.solve(data={"measurements": y, "shape": [2, 2]}, operator=operator)


def test_twelve_stated_bits_in_a_16_bit_file_fare_as_8_bits_do(tmp_path):
    results = []
    for name, pixels in (("8", GREY), ("12", (GREY * (4095 / 255)).round().astype(np.uint16))):
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, ome=True, metadata={"SignificantBits": int(name)})
        (item,) = pnpkit.solve(data=tmp_path / f"{name}.tif", operator="inpainting", prior="tv", out=tmp_path / name)
        results.append((item.psnr, np.asarray(Image.open(tmp_path / name / f"{name}.png"), dtype=float)))
    assert results[1][0] == pytest.approx(results[0][0], abs=0.05) and abs(results[1][1] - results[0][1]).max() <= 2


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_photon_counts_give_one_picture_from_a_tiff_and_from_an_array(tmp_path, depth):
    counts = np.random.default_rng(0).poisson(GREY / 8).astype(depth)
    Image.fromarray(counts).save(tmp_path / "counts.tif")
    parts = {"operator": {"type": "blur", "sigma": 1.6}, "fidelity": "poisson", "prior": "wavelet"}
    parts["solver"] = {"max_iter": 3}
    from_file, from_array = (
        pnpkit.solve(data={"measurements": y}, **parts)[0] for y in (tmp_path / "counts.tif", counts)
    )
    assert distance(from_file.image * np.iinfo(depth).max, from_array.image) < 1e-3


def test_a_stated_scale_puts_16_bit_files_on_one_footing():
    def psnr(peak):
        data = {"images": (GREY * (peak / GREY.max())).round().astype(np.uint16), "scale": 0.0625}
        return pnpkit.solve(data=data, operator="inpainting", prior="tv")[0].psnr

    assert psnr(1000) == pytest.approx(psnr(1100), abs=1.5)
    with pytest.raises(pnpkit.InputError, match=r"read as 0 to 0\.0625; for 0\.1 of that, write 0\.00625"):
        pnpkit.solve(data={"images": GREY.astype(np.uint16) * 16, "noise": 0.1, "scale": 0.0625}, operator="blur")
