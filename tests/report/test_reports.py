import json
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

import pnpkit
from pnpkit.registry import CheckConfig
from pnpkit.verify import Check, Outcome
from tests.helpers import picture

HOSTILE = '<script>document.title="x"</script> & a|b *c* [d](e) \x07'


class Echo(CheckConfig):
    def build(self):
        class Echoing(Check):
            def run(self, study):
                return Outcome("error", HOSTILE)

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
