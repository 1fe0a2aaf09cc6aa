"""Scans as people store them give the sinogram, the angles and the axis of a clean one, or a refusal."""

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from scipy.ndimage import shift
from skimage.transform import radon

import pnpkit
from pnpkit.experiment.experiment import Experiment
from tests.scans import error, phantom

pytestmark = pytest.mark.filterwarnings("ignore:Radon transform")
X, ANGLES = phantom(48), np.arange(0, 180, 5.0)
CLEAN = radon(X, ANGLES).T
ROWS = np.stack([CLEAN, radon(X.T, ANGLES).T, 0.5 * CLEAN]) / 10
"""(slice, angle, bin)."""
NOISE = np.random.default_rng(0).normal(size=(200, 200))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(measurements, angles=ANGLES, data=None, **options):
    operator = {"type": "tomography", "angles": angles, **options}
    (entry,) = Experiment(pnpkit.load(data={"measurements": measurements, **(data or {})}, operator=operator)).inputs
    return entry


def solved(measurements, angles=ANGLES, **data):
    parts = {"operator": {"type": "tomography", "angles": angles}, "prior": "identity", "solver": {"max_iter": 3}}
    return pnpkit.solve(data={"measurements": measurements, **data}, **parts)[0]


@pytest.mark.parametrize("side", [36, 47, 48])
@pytest.mark.parametrize("circle", [True, False])
def test_scikit_images_sinogram_is_read_as_it_comes(side, circle):
    y = radon(phantom(side), ANGLES, circle=circle)
    entry = read(y, 36)
    geometry = entry.scan.geometry
    assert np.array_equal(entry.measured[0], y.T) and geometry.centre == len(y) // 2 and geometry.margins == (0, 0)
    assert np.allclose(geometry.angles, np.radians(ANGLES)) and not entry.warnings
    assert any("(bin, angle)" in sentence for sentence in entry.inferred)


def test_a_square_array_that_does_not_show_its_angles_is_refused():
    y = np.outer(np.hanning(36), np.hanning(36))
    with pytest.raises(pnpkit.InputError, match=r"data\.axes"):
        read(y)
    assert read(y, data={"axes": "xy"}, centre=18).measured.shape == (1, 36, 36)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(str, ANGLES)),
        "\ufeffangle (deg)\r\n" + "\r\n".join(map(str, ANGLES)) + "\r\n\r\n",
        "# tilt\n" + ", ".join(map(str, ANGLES)),
        ",0\n" + "\n".join(f"{row},{angle}" for row, angle in enumerate(ANGLES)),
        "view;angle\n" + "\n".join(f"{row + 1};{angle}".replace(".", ",") for row, angle in enumerate(ANGLES)),
        str(ANGLES),
    ],
    ids=["column", "excel", "row", "pandas", "decimal commas", "printed"],
)
def test_angles_in_text(text, tmp_path):
    (tmp_path / "angles.csv").write_bytes(text.encode())
    assert np.allclose(read(CLEAN, "angles.csv").scan.geometry.angles, np.radians(ANGLES))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"angles": np.radians(ANGLES)}, "unit: radians"),
        ({"angles": np.arange(36) * np.pi * 0.618034}, "unit: radians"),
        ({"unit": "radians"}, "unit: degrees"),
        ({"angles": ANGLES[1:]}, "35 angles"),
        ({"angles": np.random.default_rng(0).permutation(ANGLES)}, "do not fit their angles"),
        ({"angles": None}, "add angles"),
        ({"angles": 0.5}, "give a count"),
        ({"flat": float("nan")}, "operator.flat: expected a finite"),
        ({"centre": 300}, "off the detector"),
        ({"dark": 100}, "add flat"),
        ({"flat": 60_000}, "same units"),
    ],
)
def test_what_does_not_fit_is_refused(options, message):
    with pytest.raises(pnpkit.InputError, match=message):
        read(CLEAN, **options)


@pytest.mark.parametrize(
    ("count", "span", "has_end"),
    [(37, 180, True), (40, 360, False), (41, 360, True), (45, 360, False), (15, 180, False)],
)
@pytest.mark.parametrize("cut", [0, 9])
def test_a_count_of_views_finds_its_turn(count, span, has_end, cut):
    angles = np.linspace(0, span, count, endpoint=has_end)
    y = radon(X, angles).T[:, cut : 48 - cut] + 0.02 * NOISE[:count, : 48 - 2 * cut]
    geometry = read(y, count).scan.geometry
    assert np.allclose(geometry.angles, np.radians(angles)) and geometry.centre == pytest.approx(24 - cut, abs=0.3)


@pytest.mark.parametrize("angles", [ANGLES, np.r_[ANGLES[::-3], 20, 20, 181, -7], np.arange(0, 120, 4.0)], ids=len)
@pytest.mark.parametrize("offset", [-5.3, 2.5])
def test_an_axis_off_centre_is_found(angles, offset):
    y = shift(radon(X, angles, circle=False).T, (0, offset)) + 0.05 * NOISE[: len(angles), :68] + 0.1
    assert read(y, angles).scan.geometry.centre == pytest.approx(34 + offset, abs=0.15)


def test_a_stated_axis_that_the_views_contradict_is_used_with_a_warning():
    entry = read(CLEAN, centre=26)
    assert entry.scan.geometry.centre == 26 and "axis at bin 24.0, not 26" in entry.warnings[0]
    assert "do not fit their angles" in read(CLEAN, np.roll(ANGLES[::-1], 9), centre=24).warnings[0]


def test_a_whole_turn_about_one_end_of_the_detector_sees_all_of_the_object():
    angles = np.arange(0, 360, 4.0)
    item = solved(radon(X, angles).T[:, 16:], angles)
    side = item.image.shape[-1]
    assert side in (46, 48) and error(item.image, X[24 - side // 2 :, 24 - side // 2 :][:side, :side]) < 0.25


def test_an_object_wider_than_the_detector_leaves_no_bright_rim():
    operator = {"type": "tomography", "angles": ANGLES}
    (item,) = pnpkit.solve(
        data={"measurements": CLEAN[:, 9:-9].astype("f4")}, operator=operator, solver={"max_iter": 10}
    )
    assert "reaches past the detector" in item.warnings[0] and item.image.shape == (1, 30, 30)
    assert error(item.image[0, :, 8:-8], X[9:-9, 17:-17]) < 0.4


def test_an_image_smaller_than_the_object_is_its_middle():
    assert error(solved(CLEAN, shape=[20, 24]).image, X[14:34, 12:36]) < 0.15


def counts(frames=5):
    """Projections, flat fields and dark fields, each (view, row, bin)."""
    gain, dark = 20_000 * (1 + 0.1 * NOISE[:3, :48]), 100 + 3 * NOISE[3:6, :48]
    stacks = (gain * np.exp(-ROWS.swapaxes(0, 1)) + dark, np.stack([gain + dark] * frames), np.stack([dark] * frames))
    return [stack.round().astype("u2") for stack in stacks]


@pytest.mark.parametrize("index", [None, 1])
@pytest.mark.parametrize("unit", ["degrees", "radians"])
def test_data_exchange_needs_no_other_key(index, unit):
    with h5py.File("scan.h5", "w") as file:
        file["exchange/data"], file["exchange/data_white"], file["exchange/data_dark"] = counts()
        file["exchange/theta"] = ANGLES if unit == "degrees" else np.radians(ANGLES)
        file["exchange/theta"].attrs["units"] = unit
    entry = read({"file": "scan.h5", "index": index}, None)
    assert error(entry.measured, ROWS if index is None else ROWS[1]) < 1e-3 and entry.scan.geometry.centre == 24


@pytest.mark.parametrize("kind", ["stack", "imagej", "folder"])
def test_projections_in_tiff(kind, tmp_path):
    projections, flats, darks = counts()
    tifffile.imwrite("flat.tif", flats), tifffile.imwrite("dark.tif", darks[0])
    tifffile.imwrite("stack.tif", projections)
    tifffile.imwrite("imagej.tif", projections, imagej=True, metadata={"axes": "ZYX"})
    (tmp_path / "folder").mkdir()
    for number, view in enumerate(projections):
        tifffile.imwrite(f"folder/view{number}.tif", view)
    entry = read(kind + ".tif" * (kind != "folder"), flat="flat.tif", dark="dark.tif")
    assert error(entry.measured, ROWS) < 1e-3 and not entry.warnings


def test_a_volume_of_sinograms_from_matlab_is_written_back(cli):
    scipy.io.savemat("scan.mat", {"sinograms": ROWS.T, "theta": ANGLES})
    operator = "operator={type: tomography, angles: {file: scan.mat, key: theta}}"
    options = ["data.measurements={file: scan.mat, key: sinograms}", operator, "prior=identity", "solver.max_iter=3"]
    assert cli("run", "scan.mat", "--out", "out", "--figures", 1, *(f"--set={option}" for option in options))[0] == 0
    assert error(10 * scipy.io.loadmat("out/scan.mat")["reconstruction"][..., 1], X.T) < 0.2


@pytest.mark.parametrize(("cut", "flat"), [(0, 1), (0, 5000), (9, 5000)])
def test_counts_without_a_flat_field_are_refused(cut, flat):
    y = flat * np.exp(-radon(X * 0 + np.outer(np.hanning(48), np.hanning(48)), ANGLES).T[:, cut : 48 - cut] / 20)
    with pytest.raises(pnpkit.InputError, match="add flat"):
        read(y)
    assert error(read(y, flat=flat).measured, -np.log(y / flat)) < 1e-6


def test_faults_of_the_detector_are_left_out():
    projections, flats, darks = (stack[:, 0].astype(float) for stack in counts())
    projections[:, 14] = flats[:, 14] = darks[:, 14] = 0
    projections[:, 20], projections[7, 30], projections[9, 25] = 65_535, 60_000, 20
    projections[:, 28] *= 0.75
    entry = read(projections, flat=flats, dark=darks)
    expected = np.ones((36, 48), bool)
    expected[:, [14, 20, 28]] = expected[7, 30] = expected[9, 25] = False
    assert np.array_equal(entry.scan.geometry.seen[0], expected) and len(entry.warnings) == 3
    assert error(entry.measured, ROWS[0] * expected) < 1e-3 and entry.scan.geometry.centre == 24


def test_small_dense_objects_are_no_faults():
    beads = 0.1 * X
    beads[[12, 30, 25], [20, 33, 10]] = 5
    assert read(radon(beads, ANGLES)).scan.geometry.seen.all()


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_resolved_spec_loads_again_and_its_files_are_recorded(tmp_path):
    np.save("y.npy", np.exp(-ROWS[0])), np.savetxt("angles.txt", ANGLES)
    for angles in (36, "angles.txt", ANGLES.tolist()):
        spec = pnpkit.load(data={"measurements": "y.npy"}, operator={"type": "tomography", "angles": angles, "flat": 1})
        experiment = Experiment(pnpkit.load(spec.resolved()))
        assert error(experiment.inputs[0].measured, ROWS[0]) < 1e-9
        assert len(experiment.provenance()["inputs"]) == 1 + (angles == "angles.txt")


@pytest.mark.data
def test_the_tooth_is_read_as_it_is(research_data):
    entry = read(research_data / "ct/tooth.h5", None)
    assert entry.shape == (1, 640, 640) and entry.scan.geometry.centre == pytest.approx(296, abs=1)
