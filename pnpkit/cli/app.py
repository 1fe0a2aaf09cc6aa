"""The `pnpkit` command, and how errors leave it."""

import os
import re
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import InputError, one_line
from ..core.machine import cores
from . import catalogue, extras, run, sweep, train, tune, verify
from .terminal import any_encoding

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run.run)
app.command()(verify.verify)
app.command()(verify.replay)
app.command()(sweep.sweep)
app.command()(tune.tune)
app.command()(train.train)
app.command("list")(catalogue.list_components)
app.command()(catalogue.describe)
app.command()(catalogue.validate)
app.command()(catalogue.schema)
app.command()(extras.demo)
app.command()(extras.new_plugin)
app.command()(extras.audit)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pnpkit {metadata.version('pnpkit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Plug-and-play and RED image reconstruction, with checks of the theory behind them."""


def main(arguments: list[str] | None = None) -> None:
    with any_encoding(), _environment():
        try:
            app(arguments, prog_name="pnpkit")
        except Exception as error:
            if os.environ.get("PNPKIT_TRACEBACK"):
                raise
            print(f"error: {_message(error)}", file=sys.stderr)
            sys.exit(2)


@contextmanager
def _environment() -> Iterator[None]:
    """Defaults for the libraries that the command goes on to import."""
    with tempfile.TemporaryDirectory() as scratch:
        defaults = {"HYPOTHESIS_STORAGE_DIRECTORY": scratch}  # else it leaves a cache in the working folder
        defaults["THP_MEM_ALLOC_ENABLE"] = "1"  # torch then asks for huge pages, which a large picture fills sooner
        if cores() < (os.cpu_count() or 1):  # torch would start a thread for each core that it can see
            defaults["OMP_NUM_THREADS"] = str(cores())
        added = {name: value for name, value in defaults.items() if name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                os.environ.pop(name, None)


def _message(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'the output'}: {error.strerror}; check the path, its permissions and the free space"
    if isinstance(error, MemoryError) or re.search("(can't allocate|out of) memory", str(error)):
        return f"the memory ran out ({one_line(error)}); use smaller images, or smaller options"
    frames = traceback.extract_tb(error.__traceback__)
    last = next((frame for frame in reversed(frames) if "torch" not in Path(frame.filename).parts), frames[-1])
    return f"{last.filename}:{last.lineno}: {one_line(error)}\nSet PNPKIT_TRACEBACK=1 to see how it got there."
