"""Following a page of the manual as a reader would."""

import re
import shlex

from pnpkit.cli.app import main
from tests.helpers import ROOT


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def run_python(page):
    """Runs the page's Python blocks in order, in the working folder. Gives the names that they define."""
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


def run_commands(page):
    """Runs the page's `pnpkit` commands, each of which must succeed."""
    for line in "".join(blocks(page, "sh")).splitlines():
        try:
            main(shlex.split(line)[1:])
        except SystemExit as stop:
            assert not stop.code, line
