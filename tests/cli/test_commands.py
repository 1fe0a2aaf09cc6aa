import errno
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tests.helpers import picture

SPEC = "data: {images: in}\noperator: mri\nprior: wavelet\nbudget: 0.2\n"


@pytest.fixture(autouse=True)
def _inputs(tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray((255 * picture(20, 23)[0]).byte().numpy()).save(tmp_path / "in/a.png")
    (tmp_path / "run.yaml").write_text(SPEC)


def read(name):
    return json.loads(Path(name).read_text(), parse_constant=pytest.fail)


def test_run_writes_what_it_reports(cli):
    np.save("in/A.npy", picture(16).double())
    status, output = cli("run", "run.yaml", "--out", "o", "--set", "data.noise=1e-2")
    result = read("o/result.json")
    assert status == 0 and result["version"] == 1 and result["spec"]["data"]["noise"] == 0.01
    assert [(item["name"], item["file"], item["stop"]) for item in result["items"]] == [
        ("A", "A.npy", "converged"),
        ("a-2", "a-2.npy", "converged"),
    ]
    image, truth, item = np.load("o/a-2.npy"), np.asarray(Image.open("in/a.png")) / 255, result["items"][1]
    assert (image.shape, image.dtype, np.load("o/A.npy").dtype) == ((1, 20, 23), np.float32, np.float64)
    clipped = image[0].clip(0, 1).astype(float)
    assert item["psnr"] == pytest.approx(peak_signal_noise_ratio(truth, clipped)) and f"{item['psnr']:.2f}" in output
    similarity = structural_similarity(truth, clipped, data_range=1, gaussian_weights=True, use_sample_covariance=False)
    assert item["ssim"] == pytest.approx(similarity)
    np.testing.assert_allclose(np.asarray(Image.open("o/a-2.png")) / 255, clipped, atol=0.002)
    assert Image.open("o/figures/a-2.png").width > 1000
    assert (
        result["inputs"][str(Path("in/a.png").absolute())] == hashlib.sha256(Path("in/a.png").read_bytes()).hexdigest()
    )


def test_divergence_exits_1_and_leaves_no_stale_picture(cli):
    cli("run", "run.yaml")
    earlier = Path("out/a.npy").read_bytes()
    status, output = cli("run", "run.yaml", "--set", "solver.step=5")
    assert status == 1 and "a diverged" in output
    (item,) = read("out/result.json")["items"]
    assert (item["stop"], item["file"], item["psnr"]) == ("diverged", None, None)
    assert not Path("out/a.npy").exists() and Path("out/previous/a.npy").read_bytes() == earlier


def test_outputs_never_replace_an_input_or_a_strangers_file(cli):
    before = Path("in/a.png").read_bytes()
    status, output = cli("run", "run.yaml", "--out", "in")
    assert status == 2 and "is an input" in output and Path("in/a.png").read_bytes() == before
    assert cli("run", "run.yaml")[0] == cli("run", "run.yaml")[0] == 0
    Path("out/a.png").write_text("mine")
    status, output = cli("run", "run.yaml")
    assert status == 2 and "did not write it" in output and Path("out/a.png").read_text() == "mine"


@pytest.mark.parametrize(
    ("fault", "expected"), [(OSError(errno.ENOSPC, "No space left on device"), 2), (KeyboardInterrupt(), 130)]
)
@pytest.mark.parametrize("good_writes", [0, 2, 4])
def test_a_full_disk_or_ctrl_c_leaves_the_earlier_run_whole(cli, monkeypatch, fault, expected, good_writes):
    cli("run", "run.yaml", "--figures", "0")
    earlier, writes = {file.name: file.read_bytes() for file in Path("out").glob("[a-z]*.*")}, []

    def sync(descriptor):
        if len(writes) == good_writes:
            raise fault
        writes.append(descriptor)

    monkeypatch.setattr("os.fsync", sync)
    for seed in (1, 2):
        status, output = cli("run", "run.yaml", "--figures", "0", "--set", f"seed={seed}")
        assert status == expected and (status == 130 or "No space left" in output)
    kept = {
        file.name: file.read_bytes() for folder in ("out", "out/previous") for file in Path(folder).glob("[a-z]*.*")
    }
    assert kept == earlier and not Path("out/result.json").exists() and not list(Path().rglob("*.tmp"))


def test_verify_and_replay(cli):
    assert cli("verify", "run.yaml")[0] == 0
    report = read("out/report.json")
    assert report["ok"] and len(report["checks"]) == 21 and report["device"] in ("cpu", "cuda")
    status, output = cli("verify", "run.yaml", "--set", "checks=[{type: residual_lipschitz, max: 0.5}]")
    (check,) = read("out/report.json")["checks"]
    assert status == 1 and "failed" in output and check["constants"]["alpha"]["upper"] == 1
    assert [file.name for file in Path("out/witnesses").iterdir()] == [Path(check["witness"]).name]
    with np.load(witness := f"out/{check['witness']}", allow_pickle=False) as arrays:
        assert arrays["x"].shape == arrays["z"].shape == (1, 20, 23)
    status, output = cli("replay", witness)
    assert status == 1 and "reproduced" in output
    status, output = cli("replay", witness, "--set", "prior={type: relaxed, weight: 0.4, prior: wavelet}")
    assert status == 0 and "no violation" in output


def test_a_failed_verify_leaves_no_report_that_looks_current(cli):
    cli("verify", "run.yaml", "--set", "checks=[adjoint]")
    assert cli("verify", "run.yaml", "--set", "checks=[adjont]")[0] == 2
    assert not Path("out/report.json").exists() and read("out/previous/report.json")["ok"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nothing.yaml", "nothing.yaml is not there"),
        ("run run.yaml --device cuda:99", "use auto or cpu"),
        ("run run.yaml --device gpu", "unknown device"),
        ("run run.yaml --set step", "expected KEY=VALUE"),
        ("run run.yaml --out run.yaml", "is a file"),
        ("run run.yaml --plugin none.py", "no such plugin file"),
        ("run run.yaml --set operator.mask=in/a.png", "run.yaml:2 operator: the mask"),
        ("describe wavelt", 'did you mean "wavelet"'),
        ("list priors", 'did you mean "prior"'),
        ("replay run.yaml", "not a witness"),
        ("run run.yaml --set prior=net.pth", "{type: dncnn, weights: net.pth}"),
        ("run run.yaml --set steps=5", "use pnpkit train"),
        ("run run.yaml --set data.noise=25", "for 25 grey levels, write 0.09804"),
        ("verify run.yaml --set checks=[]", "this list is empty"),
        ("audit Blurr", 'did you mean "Blur"'),
        ("new-plugin 9lives", "cannot name a package"),
        ("new-plugin torch", "is installed"),
        ("new-plugin in", "cannot name a package"),
    ],
)
def test_bad_input_exits_2_with_a_message(cli, arguments, message):
    status, output = cli(*arguments.split())
    assert status == 2 and message in output and "Traceback" not in output


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("list", "pnp_pgm"),
        ("describe mri", "corner"),
        ("validate run.yaml", "is valid"),
        ("schema", "$defs"),
        ("--help", "verify"),
    ],
)
def test_light_commands_import_nothing_heavy(tmp_path, arguments, expected):
    command = [sys.executable, "-X", "importtime", "-m", "pnpkit", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert expected in done.stdout and "pydantic" in imported
    assert not imported & {"torch", "numpy", "deepinv", "hypothesis", "matplotlib"}
