"""`pnpkit verify` and `pnpkit replay`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from ..verify.verdicts import digits
from .options import Device, Out, Plugins, Settings, SpecOrData, load_spec, overrides
from .start_up import importing
from .terminal import print_table, progress_bar

_COLOURS = {"certified": "bold green", "passed": "green", "failed": "bold red", "error": "bold red"}


def _coloured(headline: str) -> Text:
    if "uninformative" in headline:
        return Text(headline.replace(", but ", ", but\n"), "yellow")
    return Text(headline, _COLOURS.get(headline.partition(" ")[0], ""))


def verify(
    spec: SpecOrData,
    out: Out = Path("out"),
    settings: Settings = None,
    device: Device = "auto",
    plugin: Plugins = None,
    budget: Annotated[float | None, typer.Option(help="Scales the size of every search. Default 1.")] = None,
) -> None:
    """Check the theory. Exits with 1 if a run diverges, or unless every check succeeds or harmlessly does not apply."""
    with importing():
        from ..experiment.verification import Verification
        from ..io.output import OutputFolder
        from ..report.text import answers
        from ..report.verdicts import verify_into

    settings = [*(settings or []), *([] if budget is None else [f"budget={budget}"])]
    with progress_bar() as progress:
        report = verify_into(
            OutputFolder(out), lambda: Verification(load_spec(spec, settings, plugin), device), progress
        )
    print(f"{report.answer}\nNext: {report.advice}.\n")
    print_table(["basis", "guarantee"], [(_coloured(g.headline), f"{g.title}\n{text}") for g, text in answers(report)])
    print()
    print_table(["check", "verdict", "summary"], [(c.type, _coloured(c.headline), c.summary) for c in report.checks])
    print(f"\n{report.scope}\n{'ok' if report.ok else 'not ok'}; wrote {out / 'report.html'}")
    raise typer.Exit(not report.ok)


def replay(
    witness: Annotated[Path, typer.Argument(help="An .npz file from the folder witnesses/.")],
    spec: Annotated[Path | None, typer.Option(help="Use this spec in place of the one stored in the witness.")] = None,
    settings: Settings = None,
    device: Device = "auto",
    plugin: Plugins = None,
) -> None:
    """Evaluate a witness again. Exits with 1 if it violates its claim."""
    from ..api import replay

    found = replay(witness, spec, device=device, set=overrides(settings), plugins=plugin or [])
    print(f"{found.check}\nrecorded: {found.recorded}")
    limit = "" if found.limit is None else f", against a limit of {digits(found.limit)}"
    print(f"now: {found.what} is {found.value:.6g}{limit}")
    for file in found.changed:
        print(f"{file} is not what the witness was found with")
    print("the violation is reproduced" if found.violated else "no violation")
    raise typer.Exit(found.violated)
