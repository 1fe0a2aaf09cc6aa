"""A spec's plain data, the line that each key came from, and overrides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from ..core import formats
from ..core.errors import InputError

Key = tuple[str | int, ...]
MAX_BYTES, MAX_DEPTH, MAX_NODES = 1_000_000, 32, 200_000


@dataclass(frozen=True)
class Document:
    data: Mapping[str, Any] = field(default_factory=dict)
    file: Path | None = None
    folder: Path = field(default_factory=Path.cwd)
    lines: Mapping[Key, int] = field(default_factory=dict)
    overrides: Mapping[Key, Any] = field(default_factory=dict)
    swept: Mapping[Key, int] = field(default_factory=dict)
    """The overrides that come from the file's own sweep, each with its line."""

    def place(self, key: Key) -> str:
        """`run.yaml:7 prior.weight`, with the line of the nearest key that the file has."""
        dotted = ".".join(map(str, key))
        if self.file is None:
            return dotted or "spec"
        prefixes = [key[:length] for length in range(len(key), 0, -1)]
        if line := next((self.swept[prefix] for prefix in prefixes if prefix in self.swept), None):
            return f"{self.file}:{line} sweep.{dotted}"
        if any(prefix in self.overrides for prefix in prefixes):
            return f"{self.file} (overridden) {dotted}"
        line = next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), 1)
        return f"{self.file}:{line} {dotted}".rstrip()

    def overridden_text(self) -> set[str]:
        return {str(leaf) for value in self.overrides.values() for leaf in _leaves(value)}

    def with_value(self, dotted: str, value: Any, defaults: Mapping[str, str]) -> "Document":
        """`defaults` names the component that stands at a top-level key which the document leaves out."""
        key = key_of(dotted)
        data = {name: default for name, default in defaults.items() if name == key[0]} | dict(self.data)
        is_bare = not isinstance(data.get("data"), Mapping | BaseModel | None)
        if is_bare and key[0] == "data" and key[1:] and isinstance(key[1], str):
            data["data"] = {"images": data["data"]}
        return replace(self, data=_assigned(data, key, value, dotted), overrides={**self.overrides, key: value})


def key_of(dotted: str) -> Key:
    return tuple(int(part) if part.isdecimal() else part for part in dotted.split("."))


def is_data(file: Path) -> bool:
    return file.is_dir() or bool(formats.format_of(file))


def read_document(file: Path) -> Document:
    """A data file or a folder stands for a spec with it as the measurements."""
    if is_data(file):
        return Document({"data": {"measurements": str(file)}})
    if not file.is_file():
        raise InputError(f"{file} is not there; give the path of a YAML spec")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES:,} bytes, too large for a spec; keep arrays in files")
    data, lines = parse(file.read_bytes(), str(file))
    if not isinstance(data, Mapping):
        raise InputError(f'{file}:1 is not a spec; it needs keys such as "data" and "operator"')
    return Document(data, file, file.absolute().parent, lines)


def parse(text: bytes | str, origin: str) -> tuple[Any, dict[Key, int]]:
    lines: dict[Key, int] = {}
    try:
        # Measured before it is built, since a few aliases can stand for a huge document.
        root = YAML(typ="safe", pure=True).compose(text)
        for count, (key, line) in enumerate(_walk(root, ())):
            if count > MAX_NODES or len(key) > MAX_DEPTH:
                raise RecursionError
            lines[key] = line
        return YAML(typ="safe", pure=True).load(text), lines
    except RecursionError:
        raise InputError(
            f"{origin} nests deeper than {MAX_DEPTH} levels or expands to over {MAX_NODES:,} values; simplify it"
        ) from None
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        where = f"{origin}:{mark.line + 1}" if mark else origin
        pasted = "\xa0".encode() in (text.encode(errors="replace") if isinstance(text, str) else text)
        remedy = "replace its no-break spaces with plain ones" if pasted else _remedy(problem)
        raise InputError(f"{where} is not valid YAML: {problem}; {remedy}") from None


def _remedy(problem: str) -> str:
    remedies = {
        "duplicate key": "keep one of them",
        "\\t": "indent with spaces",
        "alias": "put quotes around a pattern that starts with *",
        "constructor": "a spec is plain data, so remove the tag",
        "unacceptable character": "save it as UTF-8",
        "escape": "write paths with / or in single quotes",
    }
    return next((text for sign, text in remedies.items() if sign in problem), "check indentation, colons and brackets")


def _walk(node: Node | None, key: Key) -> Iterator[tuple[Key, int]]:
    if isinstance(node, MappingNode):
        for name, value in node.value:
            inner = key if name.value == "<<" else (*key, str(name.value))
            yield (*key, str(name.value)), name.start_mark.line + 1
            yield from _walk(value, inner)
    elif isinstance(node, SequenceNode):
        for index, value in enumerate(node.value):
            yield (*key, index), value.start_mark.line + 1
            yield from _walk(value, (*key, index))


def _assigned(data: Any, key: Key, value: Any, dotted: str) -> Any:
    if not key:
        return value
    head, rest = key[0], key[1:]
    if isinstance(data, list | tuple):
        if not isinstance(head, int) or head >= len(data):
            raise InputError(f'cannot set {dotted}: "{head}" is in a list; give a position from 0 to {len(data) - 1}')
        return [*data[:head], _assigned(data[head], rest, value, dotted), *data[head + 1 :]]
    if isinstance(data, str):
        data = {"file" if head in ("key", "index") else "type": data}
    elif callable(data) or getattr(data, "type", None) == "python":  # a live object stands where its name would
        data = {"type": data}
    elif hasattr(data, "model_fields_set"):
        data = {name: entry for name, entry in data if name in data.model_fields_set | {"type"}}
    if not isinstance(data, Mapping | None):
        raise InputError(f'cannot set {dotted}: the value before "{head}" has no keys; set that value instead')
    data = data or {}
    return {**data, head: _assigned(data.get(head), rest, value, dotted)}


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for entry in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(entry)
    elif isinstance(value, str | Path):
        yield value
