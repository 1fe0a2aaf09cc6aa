"""Reports for CI: JUnit XML, and Markdown for a job summary."""

import re
from xml.etree import ElementTree

from ..verify.report import Guarantee, Report
from ..verify.wording import unique_names


def answers(report: Report) -> list[tuple[Guarantee, str]]:
    """The guarantees that people see, each with its text. A reason that several share is given once."""
    first: dict[str, Guarantee] = {}
    return [
        (guarantee, guarantee.text)
        if not guarantee.premise or (earlier := first.setdefault(guarantee.text, guarantee)) is guarantee
        else (guarantee, f"does not apply, for the reason given under {earlier.topic}")
        for guarantee in report.shown
    ]


def junit_xml(report: Report) -> bytes:
    errors = [guarantee for guarantee in report.guarantees if guarantee.error]
    suite = ElementTree.Element("testsuite", name="pnpkit", tests=str(len(report.checks) + len(errors)))
    names = unique_names(map(_printable, [*(check.type for check in report.checks), *(g.title for g in errors)]))
    for check, name in zip(report.checks, names, strict=False):
        case = ElementTree.SubElement(suite, "testcase", classname="pnpkit", name=name, time=f"{check.seconds:.3f}")
        message = _printable(f"{check.headline}: {check.summary}")
        if check.succeeded:
            ElementTree.SubElement(case, "system-out").text = message
        else:
            kind = "skipped" if check.harmless else "error" if check.verdict == "error" else "failure"
            ElementTree.SubElement(case, kind, message=message).text = message
    for guarantee, name in zip(errors, names[len(report.checks) :], strict=True):
        case, message = (
            ElementTree.SubElement(suite, "testcase", classname="pnpkit", name=name),
            _printable(guarantee.summary),
        )
        ElementTree.SubElement(case, "error", message=message).text = message
    for attribute, kind in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{kind}"))))
    suite.set("time", f"{sum(check.seconds for check in report.checks):.3f}")
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)


def markdown(report: Report) -> str:
    opening = report.convergence if report.ok else report.answer
    lines = [f"## pnpkit verify: {'ok' if report.ok else 'not ok'}", "", _escaped(opening), ""]
    lines += [f"Next: {_escaped(report.advice)}.", ""]
    lines += [f"- **{_escaped(g.title)}** ({g.headline}): {_escaped(text)}" for g, text in answers(report)]
    lines += ["", "| Check | Verdict | Summary |", "|---|---|---|"]
    for check in report.checks:
        verdict = _escaped(check.headline) if check.succeeded or check.harmless else f"**{_escaped(check.headline)}**"
        lines.append(f"| {_escaped(check.type)} | {verdict} | {_escaped(check.summary)} |")
    return "\n".join([*lines, "", _escaped(report.scope), ""])


def _printable(text: str) -> str:
    """XML has no way to write control characters."""
    return "".join(character if character.isprintable() else " " for character in text)


def _escaped(text: str) -> str:
    text = _printable(text).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$]|\b_|_\b", lambda found: "\\" + found[0], text)
