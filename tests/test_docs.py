"""The code in the docs runs, and the pages agree with the product."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import skimage.data

import pnpkit
from tests import components_page
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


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
        "docs/tomography.md",
        "docs/noncartesian-mri.md",
    ],
)
def test_python_blocks_run(page):
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        exec(block, names := {})
        if test := names.get("test_clipping_is_nonexpansive"):
            test()


@pytest.mark.parametrize("page", ["docs/own-denoiser.md", "docs/sweeps.md"])
def test_sweeps_from_python_run(page):
    (block,) = blocks(page, "python")
    exec(block, names := {})
    assert len(names.get("table") or names["result"]) == 4


def test_the_tuning_spec_succeeds(cli):
    Path("spec.yaml").write_text(blocks("docs/sweeps.md", "yaml")[1])
    coins, camera = (Path(skimage.data.__file__).with_name(name) for name in ("coins.png", "camera.png"))
    status, output = cli("tune", "spec.yaml", "--validation", coins, "--test", camera, "--set", "data.crop=16")
    assert status == 0 and "Wavelets with RED" in output and len(list(Path("out/specs").iterdir())) == 4


def test_the_plugin_tutorial(cli):
    exec(blocks("docs/plugins.md", "python")[1], {})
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
    shown = blocks("README.md", "text")[0].partition("ok:")[2].splitlines()
    for line in (
        line for line in shown if not line.startswith(("adjoint", "fixed_points"))
    ):  # those depend on the size
        assert " ".join(line.split()) in output


def test_the_components_page_is_current():
    assert (ROOT / "docs/components.md").read_text(encoding="utf-8").strip() == components_page.page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
