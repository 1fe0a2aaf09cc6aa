"""The commands that need no torch: list, describe, validate and schema."""

import inspect
import json
import typing
from typing import Annotated, Any

import typer

from ..core.errors import InputError, suggest
from ..registry import Registry
from ..registry.components import KINDS
from .options import Plugins, Settings, SpecFile, load_spec, overrides
from .terminal import print_table


def list_components(
    kind: Annotated[str | None, typer.Argument(help=f"One of {', '.join(KINDS)}.")] = None,
    plugin: Plugins = None,
) -> None:
    """List the installed components, and any plugin that did not load."""
    if kind is not None and kind not in KINDS:
        raise InputError(f'unknown kind "{kind}"; {suggest(kind, KINDS)}')
    registry = Registry(plugin or [])
    entries = registry.of_kind(kind) if kind else registry.entries
    print_table(["kind", "name", "from", "summary"], [(e.kind, e.name, e.source, e.config.summary()) for e in entries])
    for entry in filter(registry.clashes, entries):
        print(f'the {entry.kind} name "{entry.name}" is claimed more than once; write {entry.qualified} for this one')
    for broken in registry.broken:
        print(broken)


def describe(
    name: Annotated[list[str], typer.Argument(metavar="[KIND] NAME", help="A component, as `list` shows it.")],
    plugin: Plugins = None,
) -> None:
    """Show a component's options."""
    registry, wanted = Registry(plugin or []), name[-1]
    entries = [entry for entry in registry.entries if name[:-1] in ([], [entry.kind])]
    found = [entry for entry in entries if wanted in (entry.name, entry.qualified)]
    if not found:
        remedy = suggest(wanted, {entry.name for entry in entries or registry.entries})
        raise InputError("\n  ".join([f'unknown component "{" ".join(name)}"; {remedy}', *map(str, registry.broken)]))
    for entry in found:
        print(f"{entry.name} ({entry.kind}, from {entry.source})\n{inspect.cleandoc(entry.config.__doc__ or '')}\n")
        print_table(["option", "default", "meaning"], option_rows(entry.config))


def option_rows(config: Any) -> list[tuple[str, str, str]]:
    rows = []
    for key, field in config.model_fields.items():
        default = (
            "required" if field.is_required() else json.dumps(field.get_default(call_default_factory=True), default=str)
        )
        choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
        meaning = f"{field.description or ''} One of {', '.join(map(str, choices))}." if choices else field.description
        if key != "type":
            rows.append((field.alias or key, default.strip('"'), (meaning or "").strip()))
    return rows


def validate(spec: SpecFile, settings: Settings = None, plugin: Plugins = None) -> None:
    """Check a spec's keys, values and paths, without opening its data."""
    from ..spec.document import read_document
    from ..spec.loading import TRAINING_KEYS, load_as

    keys = {*read_document(spec).data, *overrides(settings)}
    if keys & TRAINING_KEYS:
        from ..train.model import TrainSpec

        training = load_as(TrainSpec, spec, overrides(settings), plugin or [])
        print(f"{spec} is valid: {training.steps} steps of the task {training.task.type}")
    elif "sweep" in keys:
        from ..sweep.grid import Grid

        grid = Grid(spec, overrides(settings), plugin or [])
        for number, values in enumerate(grid):
            if refusal := grid.cell(values).refusal:
                raise InputError(f"in cell {number} of the sweep:\n{refusal}")
        print(f"{spec} is valid: a sweep of {grid.count} cells")
    else:
        loaded = load_spec(spec, settings, plugin)
        priors = " and ".join(prior.type for prior in loaded.priors.values())
        print(f"{spec} is valid: operator {loaded.operator.type}, prior {priors}, solver {loaded.solver.type}")


def schema(plugin: Plugins = None) -> None:
    """Print the JSON Schema of specs, for an editor."""
    from ..spec.schema import json_schema

    print(json.dumps(json_schema(Registry(plugin or [])), indent=2))
