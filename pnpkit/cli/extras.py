"""`pnpkit demo`, `pnpkit new-plugin` and `pnpkit audit`."""

from pathlib import Path
from typing import Annotated

import typer

from . import run, verify
from .options import Device, Out
from .terminal import print_table, progress_bar


def demo(out: Out = Path("out/demo"), device: Device = "auto") -> None:
    """Reconstruct a sample picture with a bundled network, and verify that the iteration converges."""
    spec = Path(__file__).with_name("demo.yaml")
    for command in (run.run, verify.verify):
        try:
            command(spec, out, device=device)
        except typer.Exit as stop:
            if stop.exit_code:
                raise
        print()


def new_plugin(name: Annotated[str, typer.Argument(help="The package's name, such as my-lab.")]) -> None:
    """Write a plugin package in ./NAME, with a component of each kind, a spec, tests and a CI workflow."""
    from ..scaffold import write_plugin

    folder = write_plugin(name, Path())
    print(f'wrote {folder}; next:\n  pip install -e "./{folder}[test]"\n  pytest {folder}')


def audit(
    names: Annotated[list[str] | None, typer.Argument(help="deepinv classes. Default: all of them.")] = None,
    out: Out = Path("out"),
    device: Device = "auto",
) -> None:
    """Run the checks over deepinv's physics and denoisers. Exits with 1 if one could not be checked."""
    from ..audit import running
    from ..io.output import OutputFolder, Outputs

    folder = OutputFolder(out)
    with folder.writing(Outputs("audit", "audit.md")), progress_bar() as progress:
        folder.reserve(["audit.md"], [])
        rows = list(running.audit(names or [], device, progress))
        folder.write("audit.md", running.markdown(rows))
    findings = [(row.case.name, "not built", f"{row.case}: {row.refusal}") for row in rows if row.refusal]
    for row in rows:
        wrong = [result for result in row.results.values() if result.verdict in ("failed", "error")]
        findings += [(row.case.name, result.verdict, f"{row.case}: {result.summary}") for result in wrong]
    print_table(["component", "verdict", "finding"], findings)
    print(f"{sum(bool(row.faults) for row in rows)} of {len(rows)} cases have a fault; wrote {out / 'audit.md'}")
    raise typer.Exit(any(verdict != "failed" for _, verdict, _ in findings))
