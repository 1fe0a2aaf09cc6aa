"""The code in the docs runs, and the pages agree with the product."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image
from ruamel.yaml import YAML

import pnpkit
from tests import api_page, components_page, pictures
from tests.helpers import ROOT
from tests.pages import blocks, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/specs.md",
        "docs/deepinv.md",
        "docs/ci.md",
        "docs/blind.md",
        "docs/energy.md",
        "docs/volumes.md",
        "docs/bounds.md",
        "docs/noncartesian-mri.md",
    ],
)
def test_python_blocks_run(page):
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        exec(block, names := {})
        if test := names.get("test_clipping_is_nonexpansive"):
            test()


def test_a_sweep_from_python_runs():
    assert len(run_python("docs/sweeps.md")["result"]) == 4


def test_an_own_denoiser_reaches_a_table_and_a_gate():
    names = run_python("docs/own-denoiser.md")
    assert len(names["table"]) == 4
    (mark,) = names["test_my_denoiser"].pytestmark
    assert [case.run().verdict for case in mark.args[1]] == ["passed", "passed", "failed"]


@pytest.mark.parametrize("name", ["choosing", "photograph", "mri", "tomography", "stack"])
def test_a_worked_example_improves_its_picture(name):
    """The other two pictures are of examples that have tests of their own."""
    panels = pictures.PICTURES[name]()
    before, *_, after = (panel.psnr for panel in panels if panel.psnr is not None)
    assert after > before + 2
    with Image.open(pictures.FOLDER / f"{name}.png") as stored:
        assert stored.size == pictures.sheet(panels).size


def test_every_picture_is_small_and_can_be_made_again():
    sizes = {file.stem: file.stat().st_size for file in pictures.FOLDER.iterdir()}
    assert set(sizes) == set(pictures.PICTURES) and max(sizes.values()) < 150_000


def tabled_options(page):
    return re.findall(r"\| `(--set .*?)`", (ROOT / page).read_text(encoding="utf-8"))


@pytest.mark.parametrize("options", tabled_options("docs/mri.md"))
def test_each_other_kind_of_scan_gives_an_image(cli, options):
    names = run_python("docs/mri.md")
    np.save("maps.npy", names["maps"])
    if "complex" in options:
        np.save("kspace.npy", names["kspace"][0])
    if "ratio" in options:
        full = np.fft.fft2(np.fft.ifftshift(names["head"] * names["maps"], (1, 2)), norm="ortho")
        np.save("kspace.npy", np.fft.fftshift(full, (1, 2)).astype("complex64"))
    assert cli("run", "kspace.npy", *shlex.split(options), "--set", "solver.max_iter=6", "--figures", "0")[0] == 0
    assert np.load("out/kspace.npy").shape == (1, 128, 128)


@pytest.mark.parametrize("options", tabled_options("docs/photographs.md"))
def test_each_remedy_for_a_photograph_writes_a_picture(cli, options):
    photo, scratches = skimage.data.camera()[100:132, 200:232].copy(), np.zeros((32, 32), "uint8")
    scratches[10] = 255
    for name, image in {"photo": photo, "scratches": scratches, "kernel": np.full((3, 3), 255, "uint8")}.items():
        Image.fromarray(image).save(f"{name}.png")
    assert cli("run", "photo.png", *shlex.split(options), "--set", "solver.max_iter=5", "--figures", "0")[0] == 0
    assert Path("out/photo.png").exists()


def test_the_tuning_spec_succeeds(cli):
    Path("spec.yaml").write_text(blocks("docs/sweeps.md", "yaml")[1])
    coins, camera = (Path(skimage.data.__file__).with_name(name) for name in ("coins.png", "camera.png"))
    status, output = cli("tune", "spec.yaml", "--validation", coins, "--test", camera, "--set", "data.crop=16")
    assert status == 0 and "Wavelets with RED" in output and len(list(Path("out/specs").iterdir())) == 4


def test_the_plugin_tutorial(cli):
    run_python("docs/plugins.md")
    Path("shrink.py").write_text(blocks("docs/plugins.md", "python")[0])
    described, verified = (cli(*shlex.split(line)[1:]) for line in blocks("docs/plugins.md", "sh")[0].splitlines())
    assert described[0] == verified[0] == 0 and "amount" in described[1] and "nonexpansive passed" in verified[1]


@pytest.mark.parametrize(
    ("page", "index", "command"),
    [
        ("specs", 0, "verify"),
        ("energy", 0, "verify"),
        ("blind", 2, "verify"),
        ("bounds", 1, "verify"),
        ("sweeps", 0, "sweep"),
    ],
)
def test_the_spec_on_a_page_succeeds(cli, page, index, command):
    Path("spec.yaml").write_text(blocks(f"docs/{page}.md", "yaml")[index])
    assert cli(command, "spec.yaml")[0] == 0


def test_getting_started(cli):
    Path("first.yaml").write_text(blocks("docs/getting-started.md", "yaml")[0])
    results = [cli(*shlex.split(line)[1:]) for line in blocks("docs/getting-started.md", "sh")]
    assert [status for status, _ in results] == [0, 0, 0] and "is proved to converge" in results[1][1]
    assert cli("verify", "first.yaml", "--set", "checks=[nonexpansive]", "--budget", "0.2")[0] == 1


def test_the_readme_shows_the_demo_and_its_real_result():
    assert blocks("README.md", "yaml")[0] == (ROOT / "examples/demo.yaml").read_text()
    shown = re.search(r"camera +converged +\d+ +\S+ +([\d.]+)", blocks("README.md", "text")[0])
    assert pnpkit.solve("examples/demo.yaml")[0].psnr == pytest.approx(float(shown[1]), abs=0.02)


def test_the_readme_shows_what_verify_says_of_the_demo(cli):
    _, output = cli("verify", "examples/demo.yaml", "--set", "data.crop=16")
    _, ok, verdict = blocks("README.md", "text")[0].partition("ok:")
    assert ok and output.startswith(" ".join((ok + verdict).split()))


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_python_version_is_that_of_the_package(page):
    required = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["requires-python"]
    assert f"Python {required.removeprefix('>=')} or later" in (ROOT / page).read_text(encoding="utf-8")
    assert required == f">={pythons_in_ci()[0]}"


def pythons_in_ci():
    return YAML(typ="safe").load(ROOT / ".github/workflows/ci.yml")["jobs"]["test"]["strategy"]["matrix"]["python"]


def test_the_pythons_said_to_be_tested_are_those_of_ci():
    page = (ROOT / "docs/getting-started.md").read_text(encoding="utf-8")
    assert re.findall(r"3\.\d+", re.search(r"is tested on (.*?)\. ", page)[1]) == pythons_in_ci()


def test_the_api_page_is_current_and_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert page.strip() == api_page.page(), "run make docs"
    assert [name for name in pnpkit.__all__ if f"### {name}\n" not in page] == ["hookimpl"]


def test_the_components_page_is_current():
    assert (ROOT / "docs/components.md").read_text(encoding="utf-8").strip() == components_page.page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8")):
        headings = re.findall("^#+ (.*)", (page.parent / (file or page.name)).read_text(encoding="utf-8"), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
