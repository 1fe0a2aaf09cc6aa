"""What `verify` leaves in its folder."""

from collections.abc import Callable

from ..experiment.verification import Verification
from ..io.output import OutputFolder, Outputs
from ..io.witnesses import witness_bytes
from ..verify.report import Report
from .html import html_page
from .paths import shareable
from .text import junit_xml, markdown

FILES = ("report.json", "report.html", "report.md", "junit.xml")
WITNESSES = "witnesses/"
OUTPUTS = Outputs("verify", "report.json", lambda name: name in FILES or name.startswith(WITNESSES))


def verify_into(
    folder: OutputFolder,
    prepare: Callable[[], Verification],
    progress: Callable[[str, float], None] | None = None,
) -> Report:
    with folder.writing(OUTPUTS):
        # First of all, so that a run which stops early cannot leave an earlier verdict standing.
        folder.retire()
        return _write_reports(folder, prepare(), progress)


def _write_reports(
    folder: OutputFolder, verification: Verification, progress: Callable[[str, float], None] | None
) -> Report:
    names = [
        f"{WITNESSES}{index + 1:02}-{''.join(c if c.isalnum() else '_' for c in kind)}.npz"
        # A run that diverges adds this check to those of the spec.
        for index, kind in enumerate([*(config.type for config in verification.configs), "converges"])
    ]
    folder.reserve([*FILES, *names], verification.experiment.reader.hashes)
    report = verification.run(progress)
    (folder.path / WITNESSES).mkdir(exist_ok=True)
    written = {}
    for index, check in enumerate(report.checks):
        if check.witness:
            about = {
                "check": check.config.model_dump(mode="json", by_alias=True),
                "verdict": check.verdict,
                "summary": check.summary,
                "shape": check.shape,
                "first_image": check.first_image,
                "notes": dict(check.witness.notes),
                **report.provenance,
            }
            arrays = {name: array.detach().cpu().resolve_conj().numpy() for name, array in check.witness.arrays.items()}
            folder.write(names[index], witness_bytes(arrays, about))
            written[index] = names[index]
    shared = shareable(report)
    folder.write("junit.xml", junit_xml(shared))
    folder.write("report.md", markdown(shared))
    folder.write("report.html", html_page(shared, written))
    folder.write_json("report.json", report.as_dict(written))
    return report
