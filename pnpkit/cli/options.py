"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..core.errors import InputError

if TYPE_CHECKING:
    from ..spec.model import Spec

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML spec.", show_default=False)]
SpecOrData = Annotated[
    Path,
    typer.Argument(metavar="SPEC", help="A YAML spec, or a file or folder of measurements.", show_default=False),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in solver.step=0.5."),
]
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Load a plugin file.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N. auto takes CUDA where there is one.")]


def overrides(settings: list[str] | None) -> dict[str, Any]:
    from ..spec.document import parse

    values = {}
    for setting in settings or []:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {setting}: expected KEY=VALUE, as in solver.step=0.5")
        values[key.strip()] = text if text.startswith("*") else parse(text, f"--set {key}")[0]
    return values


def load_spec(file: Path, settings: list[str] | None, plugins: list[Path] | None) -> "Spec":
    from ..spec.loading import load

    return load(file, set=overrides(settings), plugins=plugins or [])
