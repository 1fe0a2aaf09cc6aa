"""MAT, HDF5, BART, NIfTI and DICOM are read as their specifications say, and come back as they came."""

import shutil
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pydicom
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import pnpkit
from pnpkit.io.files import read_image
from tests.io.support import COLOUR, GREY, STACK, dicom, entries, item, passed_through, saved, slices

pytestmark = pytest.mark.usefixtures("no_figures")
MATLAB = Path(scipy.io.__file__).parent / "matlab/tests/data"
DICOMS = Path(pydicom.__file__).parent / "data/test_files"
COUNTS, SLICES_LAST = STACK.astype(np.uint16) * 9, STACK.transpose(1, 2, 0)


def test_an_array_has_its_matlab_class():
    small_doubles = read_image(MATLAB / "testmatrix_7.4_GLNX86.mat").values
    assert small_doubles.dtype == float and small_doubles[0].tolist() == [1, 2, 3, 4, 5]
    assert read_image(MATLAB / "testbool_8_WIN64.mat").values.dtype == bool
    assert read_image(MATLAB / "logical_sparse.mat").values.dtype == bool
    assert read_image(MATLAB / "teststruct_7.4_GLNX86.mat", "teststruct.complexfield").values.imag.all()
    assert read_image(MATLAB / "teststructarr_7.4_GLNX86.mat", "teststructarr.two", 0).values == 2


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (SLICES_LAST, STACK[:, None] / 255),
        (SLICES_LAST[..., :4].astype("f4"), STACK[:4, None]),
        (COLOUR, COLOUR.transpose(2, 0, 1)[None] / 255),
        (np.stack([COLOUR, ~COLOUR], 3), np.stack([COLOUR, ~COLOUR]).transpose(0, 3, 1, 2) / 255),
        (GREY.astype("i2"), GREY[None, None]),
    ],
)
def test_matlab_has_colours_and_slices_last(tmp_path, stored, expected):
    scipy.io.savemat(file := tmp_path / "a.mat", {"scan": {"note": "text", "data": stored}})
    assert_allclose(slices(file), expected, atol=1e-6)
    passed_through(file, tmp_path / "out")
    assert_allclose(scipy.io.loadmat(tmp_path / "out/a.mat")["scan"]["data"].item(), stored, 1e-6, strict=True)


def test_matlab_73_has_structs_logicals_and_an_index_for_the_last_axis(tmp_path):
    with h5py.File(file := tmp_path / "a.mat", "w", userblock_size=512) as store:
        store["scan/data"], store["scan/mask"] = 1j * SLICES_LAST.T, np.uint8(GREY.T > 99)
        store["scan/mask"].attrs["MATLAB_class"] = np.bytes_("logical")
    with file.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_array_equal(slices({"file": file, "key": "scan.mask"})[0, 0], GREY > 99)
    passed_through({"file": file, "key": "scan.data", "index": 2}, tmp_path / "out")
    assert scipy.io.matlab.matfile_version(tmp_path / "out/a.mat") == (2, 0)
    with h5py.File(tmp_path / "out/a.mat") as store:
        assert_allclose(store["scan/data"]["imag"].T, STACK[2], atol=1e-9)
        assert store["scan/data"].attrs["MATLAB_class"] == b"double"


def test_fastmri_slices_are_never_coils(tmp_path):
    with h5py.File(file := tmp_path / "a.h5", "w") as store:
        store.update({"kspace": STACK + 1j, "reconstruction_rss": STACK[:3] / 9, "ismrmrd_header": "<xml/>"})
    (entry,) = entries({"file": file, "key": "kspace"}, "parallel_mri", "measurements")
    assert (entry.axes, entry.measured.shape) == ("zcyx", (6, 1, 12, 15))
    passed_through({"file": file, "key": "reconstruction_rss"}, tmp_path / "out")
    with h5py.File(tmp_path / "out/a.h5") as store:
        assert_allclose(store["reconstruction_rss"], STACK[:3] / 9)
    assert slices(tmp_path / "out/a.h5").shape == (3, 1, 12, 15)


def test_only_an_mri_operator_takes_the_array_kspace_unasked(tmp_path):
    with h5py.File(file := tmp_path / "a.h5", "w") as store:
        store.update({"kspace": STACK + 1j, "mask": np.ones(15), "ismrmrd_header": "<xml/>"})
    (entry,) = entries(file, "parallel_mri", "measurements")
    assert_allclose(entry.measured[:, 0], STACK + 1j)
    assert "only kspace was read" in entry.inferred[0]
    for operator, source in [("mri", "images"), ("denoising", "measurements")]:
        with pytest.raises(pnpkit.InputError, match=r"several arrays .* --set data.measurements.key=NAME"):
            entries(file, operator, source)


def test_ismrmrd_is_named(tmp_path):
    record = np.dtype([("head", [("version", "u2")]), ("traj", h5py.vlen_dtype("f4")), ("data", h5py.vlen_dtype("f4"))])
    with h5py.File(file := tmp_path / "a.h5", "w") as store:
        store.create_dataset("dataset/data", (3,), record)
        store["dataset/phantom"] = GREY
    with pytest.raises(pnpkit.InputError, match="ISMRMRD acquisitions, which pnpkit does not read"):
        slices(file)
    assert slices({"file": file, "key": "dataset/phantom"}).shape == (1, 1, 12, 15)


def test_a_nifti_series_keeps_its_header(tmp_path):
    affine = np.array([[0, -0.5, 0, 10], [0.7, 0, 0, -4], [0, 0, 3, 2], [0, 0, 0, 1]])
    volume = nibabel.Nifti1Image(np.stack([SLICES_LAST, ~SLICES_LAST], 3).astype("i2"), affine)
    volume.header.set_zooms((0.7, 0.5, 3, 2.5))
    volume.header.set_xyzt_units("mm", "sec")
    nibabel.save(volume, file := tmp_path / "a.nii.gz")
    assert_array_equal(slices(file)[:, 0], [*STACK, *~STACK])
    passed_through(file, tmp_path / "out")
    result = nibabel.load(tmp_path / "out/a.nii.gz")
    assert_array_equal(np.asanyarray(result.dataobj), volume.dataobj, strict=True)
    assert result.header == nibabel.load(file).header


@pytest.mark.parametrize(
    ("options", "index", "voxel", "was"),
    [
        ({"operator": "downsample"}, None, (0.5, 2.5, 1), (0, 1, 1)),
        ({"operator": {"type": "downsample", "filter": "none", "factor": 3}}, None, (3, 6, 1), (1, 2, 1)),
        (
            {"operator": {"type": "blur", "sigma": 0.5, "padding": "valid"}, "shape": [16, 19]},
            None,
            (2, 3, 0),
            (0, 1, 0),
        ),
        ({"kind": "images", "crop": [8, 9]}, None, (0, 0, 5), (2, 3, 5)),
        ({}, 4, (1, 2, 0), (1, 2, 4)),
    ],
)
def test_a_voxel_stays_where_it_is_in_the_scanner(tmp_path, options, index, voxel, was):
    volume = nibabel.Nifti1Image(SLICES_LAST.astype("f4"), np.diag([0.7, -0.5, 3, 1]))
    volume.set_qform(np.diag([0.7, 0.5, 3, 1]), 1, update_affine=False)
    nibabel.save(volume, file := tmp_path / "a.nii")
    passed_through({"file": file, "index": index}, tmp_path / "out", **options)
    before, after = (nibabel.load(name).header for name in (file, tmp_path / "out/a.nii"))
    for form in ("get_qform", "get_sform"):
        assert_allclose(getattr(after, form)() @ (*voxel, 1), getattr(before, form)() @ (*was, 1), atol=1e-5)
    assert (after["qform_code"], after["sform_code"]) == (before["qform_code"], before["sform_code"])


def test_scaled_nifti_integers_keep_their_type_and_values(tmp_path):
    nibabel.save(nibabel.Nifti1Image(SLICES_LAST / 7e3, np.eye(4), dtype="i2"), file := tmp_path / "a.nii")
    passed_through(file, tmp_path / "out")
    result = nibabel.load(tmp_path / "out/a.nii")
    assert result.get_data_dtype() == "i2"
    assert_allclose(result.get_fdata(), SLICES_LAST / 7e3, atol=2e-6)


def test_each_frame_has_its_own_rescaling(tmp_path):
    frames = [item(PixelValueTransformationSequence=item(RescaleSlope=k + 1, RescaleIntercept=-k))[0] for k in range(6)]
    shared = item(PixelMeasuresSequence=item(PixelSpacing=[0.5, 0.8]))
    dataset = dicom(COUNTS, PerFrameFunctionalGroupsSequence=frames, SharedFunctionalGroupsSequence=shared)
    file = saved(dataset, tmp_path / "a.dcm")
    assert_array_equal(slices(file)[:, 0], [(k + 1.0) * COUNTS[k] - k for k in range(6)])
    passed_through(file, tmp_path / "out")
    assert_array_equal(pydicom.dcmread(tmp_path / "out/a.dcm").pixel_array, COUNTS, strict=True)
    passed_through({"file": file, "index": 3}, tmp_path / "out")
    assert_array_equal(slices(tmp_path / "out/a.dcm")[0], slices(file)[3])


def test_monochrome1_has_white_at_the_top(tmp_path):
    file = saved(dicom(4095 - COUNTS[0], "MONOCHROME1"), tmp_path / "IM0001")
    assert_array_equal(slices(file)[0, 0], COUNTS[0])
    passed_through(file, tmp_path / "out")
    result = pydicom.dcmread(tmp_path / "out/IM0001.dcm")
    assert result.PhotometricInterpretation == "MONOCHROME1" and (result.pixel_array == 4095 - COUNTS[0]).all()


def test_a_dicom_palette_is_applied():
    dataset = pydicom.dcmread(DICOMS / "examples_palette.dcm")
    expected = pydicom.pixels.apply_color_lut(dataset.pixel_array, dataset)
    assert_array_equal(slices(DICOMS / "examples_palette.dcm")[0], expected.transpose(2, 0, 1))


@pytest.mark.skipif(pydicom.pixels.get_decoder(pydicom.uid.JPEGLSLossless).is_available, reason="it is installed")
def test_a_missing_decoder_is_named():
    with pytest.raises(pnpkit.InputError, match=r"JPEG-LS.*pip install pyjpegls"):
        slices(DICOMS / "MR_small_jpeg_ls_lossless.dcm")


@pytest.fixture
def series(tmp_path):
    """Sagittal slices, whose names and instance numbers are both out of order."""
    for name, k in enumerate((3, 0, 5, 1, 4, 2)):
        geometry = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "ImagePositionPatient": [-2 * k, 10, 20]}
        dataset = dicom(COUNTS[k], InstanceNumber=name, PixelSpacing=[0.5, 0.8], ImageType=["ORIGINAL", "PRIMARY"])
        dataset.update(geometry)
        dataset.private_block(0x11, "vendor", create=True).add_new(1, "LO", "of the original pixels")
        saved(dataset, tmp_path / f"knee/1.2.{name}")
    shutil.copy(DICOMS / "test-SR.dcm", tmp_path / "knee")
    return tmp_path / "knee"


def test_a_folder_is_one_series_in_the_order_of_its_positions(series):
    assert_array_equal(slices(series)[:, 0], COUNTS)
    assert [entry.name for entry in entries([series / "1.2.0", series / "1.2.1"])] == ["1.2.0", "1.2.1"]
    saved(dicom(COUNTS[0], SeriesInstanceUID="1.2.4"), series / "scout.dcm")
    assert [(entry.name, len(entry.truth)) for entry in entries(series)] == [("knee", 6), ("scout", 1)]


def test_a_series_comes_back_derived_and_in_place(series, tmp_path):
    for _ in range(2):
        item = passed_through(series, tmp_path / "out", "downsample")
    results = [pydicom.dcmread(tmp_path / f"out/knee/1.2.{name}.dcm") for name in range(6)]
    before, after = pydicom.dcmread(series / "1.2.0"), results[0]
    assert_allclose(after.pixel_array, item.image[0, 3], atol=0.5)
    assert after.PixelSpacing == [0.25, 0.4] and after.ImagePositionPatient == [-6, 9.8, 20.125]
    assert after.ImageType == ["DERIVED", "SECONDARY"] and not any(element.is_private for element in after)
    assert after.SourceImageSequence[0].ReferencedSOPInstanceUID == before.SOPInstanceUID
    assert len({result.SOPInstanceUID for result in (before, *results)}) == 7
    assert {result.SeriesInstanceUID for result in results} == {after.SeriesInstanceUID} != {before.SeriesInstanceUID}
    assert len(list((tmp_path / "out/previous/knee").iterdir())) == 6


@pytest.mark.parametrize("across", [0, 1])
def test_a_single_sagittal_or_coronal_slice_is_one_image(tmp_path, across):
    voxels = np.expand_dims(GREY.astype(np.float32), across)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([2.0, 3, 4, 1])), file := tmp_path / "slice.nii")
    assert_array_equal(slices(file), GREY[None, None])
    passed_through(file, tmp_path / "same")
    assert_allclose(nibabel.load(tmp_path / "same/slice.nii").get_fdata(), voxels, atol=1e-3)
    passed_through(file, tmp_path / "finer", "downsample")
    finer = nibabel.load(tmp_path / "finer/slice.nii")
    assert finer.shape == np.expand_dims(np.zeros((24, 30)), across).shape
    assert_allclose(finer.header.get_zooms(), [(2, 1.5, 2), (1, 3, 2)][across])
    assert_allclose(finer.affine[:3, 3], [(0, -0.75, -1), (-0.5, 0, -1)][across])


def test_a_study_of_folders_names_the_pattern_that_reads_it(tmp_path):
    saved(dicom(COUNTS[0]), tmp_path / "series" / "IM1")
    with pytest.raises(pnpkit.InputError, match=r"write .*/\*\*/\*"):
        entries(tmp_path)
    assert len(entries(f"{tmp_path}/**/*")) == 1


def test_a_preview_shows_negative_values_that_belong_to_the_picture(tmp_path):
    np.save(file := tmp_path / "hounsfield.npy", GREY * 8.0 - 1000)
    passed_through(file, tmp_path / "out")
    assert np.corrcoef(read_image(tmp_path / "out/hounsfield.png").values.ravel(), GREY.ravel())[0, 1] > 0.999
