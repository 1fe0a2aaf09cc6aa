import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

import pnpkit
from pnpkit.registry import CheckConfig
from pnpkit.verify import Check, Outcome
from tests import planted
from tests.helpers import picture

HOSTILE = '<script>document.title="x"</script> & a|b *c* [d](e) \x07'


class Echo(CheckConfig):
    text: str = HOSTILE

    def build(self):
        text = self.text

        class Echoing(Check):
            def run(self, study):
                return Outcome("error", text)

        return Echoing()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    checks = [
        "adjoint",
        {"type": "residual_lipschitz", "max": 0.01},
        "s_rec",
        "s_rec_range",
        "error_bound",
        Echo(type="echo"),
    ]
    out = tmp_path_factory.mktemp("report")
    pnpkit.check(data=picture(), operator="mri", prior="wavelet", checks=checks, budget=0.3, out=out)
    return out


def test_junit_counts_and_keeps_text_as_text(folder):
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["6", "1", "1", "0"]
    assert suite.find("testcase[@name='residual_lipschitz']/failure") is not None
    assert HOSTILE[:-1] in suite.find("testcase/error").get("message")


def test_markdown_keeps_text_as_text(folder):
    page = MarkdownIt().enable("table").render((folder / "report.md").read_text(encoding="utf-8"))
    assert page.count("<td>") == 18 and "a|b *c* [d](e)" in page and "<script>" not in page


@pytest.mark.parametrize("width", [1200, 390])
def test_the_page_in_a_browser(folder, tmp_path, width):
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if browser_path is None:
        pytest.skip("no Chromium on the PATH")
    alone = tmp_path / "alone.html"
    shutil.copy(folder / "report.html", alone)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=browser_path) as browser:
        page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda event: errors.append(event))
        page.goto(alone.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()] and not errors
        assert page.title() == "pnpkit verify: not ok" and "<script>" in page.inner_text("#check-6")
        verdicts = [check["verdict"] for check in json.loads((folder / "report.json").read_text())["checks"]]
        assert page.locator("#checks .badge").all_inner_texts() == verdicts
        assert page.locator("#guarantees").bounding_box()["y"] < page.locator("#checks").bounding_box()["y"]
        threshold, interval = (page.locator(f"#check-2 .{part}").bounding_box()["x"] for part in ("limit", "span"))
        assert threshold < interval
        counts = [
            page.locator(selector).count() for selector in ("#check-2 .witness", "#check-3 .chart", "#check-5 .chart")
        ]
        assert counts == [4, 1, 1]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def for_people(folder):
    texts = [(folder / name).read_text(encoding="utf-8") for name in ("report.html", "report.md", "junit.xml")]
    return [re.sub(r'"data:[^"]*"', "", text) for text in texts]


def test_shared_files_hold_no_absolute_path(tmp_path):
    (home := tmp_path / "Jane Doe" / "secret").mkdir(parents=True)
    np.save(home / "scan.npy", picture()[0].numpy())
    np.save(home / "basis.npy", np.eye(256)[:, :3])
    elsewhere = [
        "no file '/srv/secret project/a.pt'",
        r"C:\Users\Jane Doe\secret\b.pt is locked",
        "see file:///opt/secret/c.py:12",
        "(/home/Jane Doe/secret/d.py)",
    ]
    formula = "|Ax|^2 / |x|^2 is above 2/lambda and (1 + c)/2, see https://example.org/docs/page"
    checks = [{"type": "s_rec", "domain": "subspace", "basis": home / "basis.npy"}, "nonexpansive"]
    checks += [Echo(type="echo", text=text) for text in (*elsewhere, formula)]
    pnpkit.check(
        data=home / "scan.npy", operator="mri", prior="wavelet", checks=checks, budget=0.1, out=tmp_path / "out"
    )
    page, _, junit = texts = for_people(tmp_path / "out")
    for text in texts:
        assert not re.search(f"secret|Jane|{tmp_path.name}", text)
        assert all(name in text for name in ("basis.npy", "a.pt", "b.pt is locked", "c.py:12", "d.py"))
    assert formula in junit and "scan.npy" in page and "shows your own images" in page
    assert str(home) in (tmp_path / "out/report.json").read_text(encoding="utf-8")
    names = [case.get("name") for case in ElementTree.fromstring(junit.encode()).iter("testcase")]
    assert names[2:5] == ["echo", "echo-2", "echo-3"] and len(set(names)) == len(checks)


@pytest.mark.parametrize(
    "parts",
    [
        {"prior": "gmm"},
        {"prior": "subspace", "solver": "pnp_admm"},
        {"prior": "wavelet", "solver": planted.Pgm(-1), "checks": ["fixed_points", "error_bound"]},
    ],
)
def test_people_read_words_and_programs_read_ids(parts, tmp_path):
    report = pnpkit.check(data={"sample": "camera", "crop": 12}, operator="mri", budget=0.1, out=tmp_path, **parts)
    for text in (*for_people(tmp_path), str(report)):
        assert not re.search(r"\bP[12]-|AVG|DRS|neither T|[Pp]lain iteration|own images", text)
    assert "Error bound: Liu et al., Theorem 2, corrected" in for_people(tmp_path)[1]
    stored = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert [guarantee["result"] for guarantee in stored["guarantees"]][:4] == ["AVG", "P1-T1", "P1-T2", "P1-T3"]


def test_the_terminal_opens_with_the_answer_and_marks_a_pass_that_says_nothing(cli, tmp_path):
    spec = "{data: {sample: camera, crop: 16}, operator: inpainting, prior: hard_threshold, checks: [error_bound]}"
    (tmp_path / "spec.yaml").write_text(spec)
    status, output = cli("verify", "spec.yaml", "--budget", "0.1")
    assert status == 0 and output.startswith("ok: no claim failed. Convergence is not shown. Next: ")
    page, markdown, junit = for_people(tmp_path / "out")
    assert "error_bound passed, but" in output and 'class="badge passed"' not in page
    assert all("passed, but uninformative" in text for text in (markdown, junit))
