import csv
import json
import shutil
import subprocess
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import tifffile
import torch
from markdown_it import MarkdownIt
from PIL import Image

import pnpkit
from pnpkit.sweep.tuning.convergence import verdict
from pnpkit.sweep.tuning.outcome import Winner
from pnpkit.sweep.tuning.tables import Table
from tests.helpers import picture, smooth

pytestmark = pytest.mark.usefixtures("in_this_process")
VALIDATION, TEST = [picture(), picture(top=150)], [picture(left=240), picture(top=260, left=260)]
WEIGHTS = [0.001, 0.03, 0.3]
SPEC = f"""
data: {{noise: 0.1, sample: camera}}
solver: {{max_iter: 8}}
budget: 0.1
sweep:
  problem:
    - {{name: Sparse, operator: {{type: inpainting, ratio: 0.6}}}}
    - {{name: MRI, operator: mri, data.noise: 0.05}}
  method:
    - {{name: Wavelet, prior: wavelet, sweep: {{prior.threshold: {WEIGHTS}}}}}
    - {{name: None, prior: identity}}
"""


@pytest.fixture
def folders(cli):
    for name, images in (("val", VALIDATION), ("test", TEST)):
        Path(name).mkdir()
        for number, image in enumerate(images):
            Image.fromarray((255 * image[0]).round().byte().numpy()).save(f"{name}/{number}.png")
    Path("s.yaml").write_text(SPEC)
    return lambda *options: cli("tune", "s.yaml", "--validation", "val", "--test", "test", *options)


def tune(sweep, **parts):
    defaults = {"operator": "inpainting", "solver": {"max_iter": 3}, "budget": 0.1, "prior": smooth}
    return pnpkit.tune(**{"validation": VALIDATION[0], "test": TEST[0]} | defaults | parts, sweep=sweep)


def test_winners_are_picked_on_one_set_and_scored_on_the_other_by_specs_that_run(folders, cli):
    assert "8 of them run now" in cli("sweep", "s.yaml", "--set", "data.sample=null", "--set", "data.images=val")[1]
    status, output = folders()
    assert status == 0 and "4 cells run now" in output and "0 cells run now" in folders()[1]
    with Path("out/table.csv").open(newline="", encoding="utf-8") as file:
        table = {row["method"]: row for row in csv.DictReader(file)}
    assert list(table) == ["Wavelet", "None"] and Path("out/results.csv").exists()

    def score(images, weight):
        prior, data = {"type": "wavelet", "threshold": weight}, {"images": images, "noise": 0.05}
        return fmean(item.psnr for item in pnpkit.solve(data=data, operator="mri", prior=prior, solver={"max_iter": 8}))

    chosen = max(WEIGHTS, key=lambda weight: score("val", weight))
    assert json.loads(table["Wavelet"]["MRI: settings"]) == {"prior.threshold": chosen}
    assert float(table["Wavelet"]["MRI: psnr"]) == pytest.approx(score("test", chosen))
    for winner in json.loads(Path("out/tune.json").read_text())["winners"]:
        again = fmean(item.psnr for item in pnpkit.solve(Path("out", winner["file"])))
        assert again == pytest.approx(winner["psnr"]) == float(table[winner["method"]][f"{winner['problem']}: psnr"])


def test_the_test_images_have_no_say():
    """Flat images want all the smoothing that there is, and noise wants none."""
    flat, rough = torch.linspace(0.4, 0.6, 16).expand(1, 16, 16), torch.rand(1, 16, 16)
    parts = {"prior": {"type": "relaxed", "prior": smooth}, "data": {"noise": 0.05}}
    parts |= {"operator": {"type": "inpainting", "ratio": 1}}
    for validation, test, expected in ((flat, rough, 1), (rough, flat, 0.01)):
        (winner,) = tune({"prior.weight": [0.01, 1]}, validation=validation, test=test, **parts)
        assert winner.settings == {"prior.weight": expected}
        assert winner.edges == ({} if expected == 1 else {"prior.weight": "lowest"})  # no weight is above 1


def test_keys_fall_into_methods_problems_and_settings_and_seeds_are_averaged():
    priors = [{"type": "wavelet", "threshold": 0.01}, {"type": "wavelet", "threshold": 0.1}, "identity"]
    axes = {"prior": priors, "operator.ratio": [0.3, 0.6], "seed": [0, 1]}
    tuning = tune(axes, checks=["adjoint"])
    assert (tuning.methods, tuning.problems) == (
        ["wavelet", "identity"],
        [f"inpainting, ratio={r}" for r in (0.3, 0.6)],
    )
    winner = tuning["wavelet", "inpainting, ratio=0.6"]
    assert winner.psnr == pytest.approx(fmean(pnpkit.solve(winner.spec, seed=seed)[0].psnr for seed in (0, 1)))
    assert tune({"solver.type": ["pnp_pgm", "sd_red"]}).methods == ["smooth + pnp_pgm", "smooth + sd_red"]
    joint = tune({"method": [{"operator.ratio": 0.3}, {"operator.ratio": 0.9}]})
    assert joint.methods == ["smooth"] and len(joint.problems) == 2


def touchy(x, sigma):
    """From a level of 0.1 up it smooths best, and fails on a bright image."""
    return x.lerp(smooth(x), min(1, 10 * sigma)) * (float("nan") if sigma >= 0.1 and x.max() > 0.9 else 1)


def test_a_divergence_counts_against_its_setting_and_leaves_no_score():
    dark, bright = 0.5 * VALIDATION[0], TEST[0] + 1 - TEST[0].max()
    parts = {"prior": touchy, "data": {"scale": 1}}
    tuning = tune({"prior.sigma": [0.01, 0.05, 0.1]}, validation=[dark, bright], test=0.5 * TEST[1], **parts)
    assert tuning.ok and (tuning["touchy"].settings, tuning["touchy"].edges) == ({"prior.sigma": 0.05}, {})
    for validation, test, where in (
        (dark, [0.5 * TEST[1], bright], "on the test images"),
        (bright, dark, "no setting"),
    ):
        tuning = tune({"prior.sigma": [0.1]}, validation=validation, test=test, **parts)
        (winner,) = tuning
        assert (tuning.ok, winner.status, winner.psnr) == (False, "diverged", None) and where in tuning.markdown()


def test_each_verdict_claims_only_what_was_shown():
    def of(prior, **solver):
        return {"name": f"{prior} {solver}", "prior": prior, "solver": {"tol": 1e-3, **solver}}

    methods = {
        "proved": of("wavelet"),
        "proved, not reached": of("wavelet", max_iter=2),
        "observed": of(smooth),
        "not reached": of(smooth, max_iter=2),
        "not shown": of(pnpkit.denoiser(lambda x, sigma: smooth(x), sigma="auto"), max_iter=3),
    }
    tuning = tune({"method": list(methods.values())})
    assert [winner.convergence for winner in tuning] == list(methods)
    (note,) = (note for note in tuning.notes if note.startswith("Proved, not reached"))
    assert "if it has a fixed point" in note and "used up its iterations" in note and note in tuning.latex()
    proved = {"convergence_verdict": "proved", "items": [{"stop": "converged"}]}
    assert verdict([proved, proved | {"items": [{"stop": "max_iter"}]}]) == "proved, not reached"
    assert verdict([proved, proved | {"convergence_verdict": "sampled"}]) == "observed"
    assert verdict([proved, proved | {"convergence_verdict": "diverged"}]) == "diverged"
    assert verdict([proved, {"status": "timeout"}]) is None


def test_a_winner_with_live_parts_has_a_spec_that_runs_once_they_are_given(tmp_path):
    operator = {"type": "blur", "kernel": torch.ones(3, 3) / 9}
    parts = {"prior": touchy, "operator": operator, "test": torch.stack(TEST), "out": tmp_path, "metric": "ssim"}
    (winner,) = tune({"prior.sigma": [0.01, 0.02]}, **parts)
    file = tmp_path / winner.file
    assert 'set={"prior.type": the_touchy}' in file.read_text().partition("\n")[0]
    with pytest.raises(pnpkit.InputError, match="was a Python object"):
        pnpkit.solve(file)
    for _ in range(2):  # a run in the same folder leaves the arrays where they are
        again = pnpkit.solve(file, set={"prior.type": touchy}, out=tmp_path)
        assert fmean(item.ssim for item in again) == pytest.approx(winner.ssim)


@pytest.mark.parametrize(
    "save",
    [
        lambda image: shutil.copy("val/1.png", "test/other.png"),
        lambda image: np.save("test/other.npy", image / 255),
        lambda image: Image.fromarray(image.astype(np.uint16) * 16).save("test/other.tif"),
        lambda image: Image.fromarray(image).convert("RGB").save("test/other.jpg", quality=95),
        lambda image: tifffile.imwrite(
            "test/other.tif", np.stack([0 * image, image]), imagej=True, metadata={"axes": "ZYX"}
        ),
        lambda image: Image.fromarray(image).resize((40, 40), Image.Resampling.BICUBIC).save("test/other.png"),
    ],
    ids=["renamed", "floats", "12 bits", "colour JPEG", "slice", "enlarged"],
)
def test_an_image_in_both_sets_is_refused_before_any_work(folders, save):
    save(np.array(Image.open("val/1.png")))
    status, output = folders()
    assert status == 2 and "overlap: other." in output and "1.png in validation" in output and not Path("out").exists()


def test_a_crop_is_found_and_a_mirrored_image_is_warned_of():
    with pytest.raises(pnpkit.InputError, match="overlap"):
        tune({"seed": [0]}, validation=picture(32), test=picture(32)[:, 8:24, 8:24], data={"crop": 16})
    with pytest.raises(pnpkit.InputError, match="overlap"):
        tune({"seed": [0]}, validation=picture(32)[:, 1:25, 7:31], test=picture(32))
    assert "look much like" in tune({"seed": [0]}, test=VALIDATION[0].flip(2)).markdown()


@pytest.mark.parametrize(
    ("sweep", "parts", "message"),
    [
        ({"data.sample": ["moon"]}, {}, "the images come from validation and test"),
        ({"seed": [0]}, {"data": {"measurements": picture()}}, "needs ground truth"),
        ({"seed": [0]}, {"metric": "lpips"}, "metric: 'lpips' is not allowed"),
        ({"seed": [0]}, {"test": "nowhere"}, "test: .*nowhere does not exist"),
        ({"operator.ratoi": [0.5]}, {}, 'did you mean "ratio"'),
    ],
)
def test_bad_input_is_refused(sweep, parts, message):
    with pytest.raises(pnpkit.InputError, match=message):
        tune(sweep, **parts)


NAMES = ["=1+1", "a|b *c* _d_ `e` <i>f</i> [g](h) &lt; \\", '[50%] $x^2$ #1 {~} -- "\u03c3"\nü \u2113₁⁻² ‖∇‖ ≤ ∞']


def table():
    winners = [
        Winner(method, problem, "ok", "", {"a_b": 1}, 1, 20.0 + row, 0.5, "observed", {"a_b": "lowest"})
        for row, method in enumerate(NAMES)
        for problem in NAMES
    ]
    return Table(winners, "psnr", (1, 2), [], 0)


def test_names_stay_text_in_each_format():
    rows = list(csv.reader(table().csv().splitlines(keepends=True)))
    assert [row[0] for row in rows[1:]] == ["'=1+1", *NAMES[1:]] and rows[0][1] == "'=1+1: psnr"
    inline = [token.children for token in MarkdownIt("gfm-like", {"linkify": False}).parse(table().markdown())]
    texts = ["".join(part.content for part in parts if part.type == "text") for parts in inline if parts]
    assert texts[2:5] == [texts[5], texts[9], texts[13]] == [" ".join(name.split()) for name in NAMES]
    assert table().markdown().count("**22.00**") == 3 == table().markdown().count("**") / 2
    latex = table().latex()
    assert r"{[}50\%{]} \$x\textasciicircum{}2\$ \#1 \{\textasciitilde{}\} -{}- " in latex and r"$\sigma$" in latex
    assert all(line.replace(r"\&", "").count("&") == 3 for line in latex.splitlines() if r" \\" in line)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(tmp_path):
    (tmp_path / "t.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{table().latex()}\end{{document}}")
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "t.tex"], cwd=tmp_path, check=True)
