"""Writes a new plugin package from the files in template/."""

import importlib.util
import keyword
import re
from pathlib import Path

import jinja2

from ..core.errors import InputError


def write_plugin(name: str, parent: Path) -> Path:
    package = name.lower().replace("-", "_")
    if not re.fullmatch(r"[A-Za-z]([\w-]*[A-Za-z0-9])?", name, re.ASCII) or keyword.iskeyword(package):
        raise InputError(f'"{name}" cannot name a package; use letters, digits and hyphens, as in my-lab')
    folder = parent / name
    if folder.exists():
        raise InputError(f"{folder} exists already; choose another name, or move it")
    existing = importlib.util.find_spec(package)
    if existing and existing.origin:
        raise InputError(f'"{package}" is the name of a module that is installed; choose another')
    loader = jinja2.PackageLoader(__name__, "template")
    environment = jinja2.Environment(loader=loader, keep_trailing_newline=True)
    for template in loader.list_templates():
        file = folder / template.removesuffix(".jinja").replace("package", package).replace("dot-", ".")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(environment.get_template(template).render(name=name, package=package), encoding="utf-8")
    return folder
