import runpy
import shutil
from pathlib import Path

import pytest

import pnpkit
from tests.helpers import ROOT


@pytest.mark.parametrize("file", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda file: file.stem)
def test_an_example_reconstructs_and_verifies(file):
    (item,) = pnpkit.solve(file)
    assert item.stop == ("completed" if file.stem == "volume" else "converged")
    assert item.psnr > item.start_psnr + 1
    assert pnpkit.check(file, set={"data.crop": 32}, budget=0.3).ok


def test_the_tuning_example_fills_its_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = runpy.run_path(str(ROOT / "examples/tuning/own_denoiser.py"))["main"](steps=20, crop=15, iterations=2)
    assert len(table) == 6 and table["Wavelets", "Deblurring"].convergence == "proved, not reached"
    assert Path("out/tuned/table.tex").exists()


@pytest.mark.data
@pytest.mark.parametrize("file", sorted((ROOT / "reproduction").glob("*/*.yaml")), ids=lambda file: file.stem)
def test_a_reproduction_spec_is_valid(file, cli, research_data):
    Path("data").symlink_to(research_data)
    Path("reproduction/paper").mkdir(parents=True)
    assert cli("validate", shutil.copy(file, "reproduction/paper"))[0] == 0
