"""Axes come from the file, else from the spec, else from a shape that leaves no doubt."""

import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose

import pnpkit
from pnpkit.io.files import read_image
from tests.io.support import COLOUR, GREY, STACK, entries, passed_through, slices

pytestmark = pytest.mark.usefixtures("no_figures")
VOLUME = np.stack([STACK, ~STACK], 1) / 255
IMAGES = STACK[:3] / 255
MAPS = np.exp(2j * np.pi * np.random.default_rng(0).random((3, 2, 12, 15))) / np.sqrt(2)
KSPACE = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(MAPS * IMAGES[:, None], (2, 3)), norm="ortho"), (2, 3))


@pytest.mark.parametrize("axes", ["zcyx", "czyx", "yxzc", "XYCZ"])
def test_stated_axes_are_used_and_the_result_has_them(tmp_path, axes):
    np.savez(file := tmp_path / "a.npz", volume=(stored := np.einsum(f"zcyx->{axes.lower()}", VOLUME)))
    for source in (file, stored):
        assert_allclose(slices(source, axes=axes), VOLUME)
    item = passed_through(file, tmp_path / "out", axes=axes)
    assert_allclose(item.image, VOLUME.swapaxes(0, 1))
    assert_allclose(np.load(tmp_path / "out/a.npz")["volume"], stored)
    assert not any("axes" in sentence for sentence in item.inferred)


@pytest.mark.parametrize(
    ("shape", "read"),
    [
        ((6, 12, 15), (6, 1, 12, 15)),
        ((20, 9, 9), (20, 1, 9, 9)),
        ((9, 8, 3), (1, 3, 9, 8)),
        ((7, 9, 8, 3), (7, 3, 9, 8)),
    ],
)
def test_an_inferred_layout_is_listed(shape, read):
    (entry,) = entries({"values": np.ones(shape)})
    assert entry.truth.shape == read and "data.axes" in entry.inferred[0]


@pytest.mark.parametrize("shape", [(12, 15, 6), (12, 12, 20), (12, 15, 2), (3, 3, 9, 9), (12, 15, 6, 7)])
@pytest.mark.parametrize("kind", ["images", "measurements"])
def test_an_ambiguous_layout_is_refused(shape, kind):
    with pytest.raises(pnpkit.InputError, match=r"set data\.axes"):
        entries({"values": np.ones(shape)}, kind=kind)


def test_wrong_axes_are_explained(tmp_path):
    for axes, message in (("zyx", "has 3 letters"), ("yy", "each once"), ("hw", "each once")):
        with pytest.raises(pnpkit.InputError, match=message):
            entries(GREY, axes=axes)
    tifffile.imwrite(file := tmp_path / "a.tif", COLOUR)
    (entry,) = entries(file, axes="zyx")
    assert entry.truth.shape == (1, 3, 12, 15) and "was not used" in entry.warnings[0]


def test_undescribed_pages_may_be_channels(tmp_path):
    tifffile.imwrite(file := tmp_path / "a.tif", STACK[:2], metadata=None)
    assert (slices(file).shape, slices(file, axes="cyx").shape) == ((2, 1, 12, 15), (1, 2, 12, 15))


def test_a_volumes_result_can_start_the_next_run(tmp_path):
    first = passed_through({"values": VOLUME[:2]}, tmp_path, axes="zcyx")
    solver = {"init": tmp_path / "image.npy", "max_iter": 0}
    (second,) = pnpkit.solve(data={"images": VOLUME[:2], "axes": "zcyx"}, operator="blur", prior="tv", solver=solver)
    assert_allclose(second.image, first.image)


def bart(file, array):
    """From (height, width, coil, set, slice)."""
    sizes = [1, *array.shape[:4], *[1] * 8, array.shape[4]]
    file.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, sizes))}\n")
    array.astype("c8").ravel(order="F").tofile(file)
    return file


def mat(file, array):
    scipy.io.savemat(file, {"array": array})
    return file


def solved(kspace, maps, out=None, **data):
    operator = {"type": "parallel_mri", "maps": maps}
    return pnpkit.solve(data={"measurements": kspace, **data}, operator=operator, prior="identity", out=out)[0]


@pytest.mark.parametrize(
    "save",
    [
        lambda folder: MAPS,
        lambda folder: mat(folder / "m.mat", MAPS.transpose(2, 3, 1, 0)),
        lambda folder: mat(folder / "m.mat", MAPS.transpose(2, 3, 0, 1)),
        lambda folder: bart(folder / "m.cfl", np.stack([MAPS, 0 * MAPS], 1).transpose(3, 4, 2, 1, 0)),
    ],
)
def test_each_slice_has_its_own_maps(tmp_path, save):
    assert_allclose(solved(KSPACE, save(tmp_path)).image[0], IMAGES, atol=1e-4)


def test_maps_of_other_slices_are_refused():
    for kspace, maps in ((KSPACE[:2], MAPS), (KSPACE, MAPS[:2]), (KSPACE[1], MAPS)):
        with pytest.raises(pnpkit.InputError, match="the maps are"):
            solved(kspace, maps)
    assert "share the one set" in solved(KSPACE, MAPS[0]).warnings[0]


def test_barts_sets_are_no_slices_and_its_image_comes_back(tmp_path):
    kspace = KSPACE.transpose(2, 3, 1, 0)[:, :, :, None]
    solved(bart(tmp_path / "k.cfl", kspace), MAPS, tmp_path / "out")
    assert (tmp_path / "out/k.hdr").read_text().split()[2:] == ["1", "12", "15", *"1" * 10, "3", "1", "1"]
    assert_allclose(np.fromfile(tmp_path / "out/k.cfl", "c8").reshape(3, 15, 12), IMAGES.swapaxes(1, 2), atol=1e-4)
    with pytest.raises(pnpkit.InputError, match="dimension 4"):
        solved(bart(tmp_path / "k.cfl", kspace.swapaxes(3, 4)), MAPS)
    with pytest.raises(pnpkit.InputError, match="has 2 coils"):
        entries(bart(tmp_path / "k.cfl", kspace), "mri", "measurements")


def test_matlabs_kspace_of_four_dimensions_needs_its_axes(tmp_path):
    file = mat(tmp_path / "k.mat", KSPACE.transpose(2, 3, 0, 1))
    with pytest.raises(pnpkit.InputError, match=r"set data\.axes"):
        solved(file, MAPS)
    solved(file, MAPS, tmp_path / "out", axes="yxzc")
    assert_allclose(read_image(tmp_path / "out/k.mat", "reconstruction").values, IMAGES.transpose(1, 2, 0), atol=1e-4)
