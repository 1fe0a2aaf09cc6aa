"""Prints docs/api.md, from the signatures and docstrings of the public names."""

import ast
import inspect
from itertools import pairwise

import pnpkit
from pnpkit.api import Result
from pnpkit.core.setup import Setup
from pnpkit.experiment.reconstruction import Reconstruction
from pnpkit.experiment.replay import Replay
from pnpkit.sweep.python import Sweep, sweep
from pnpkit.sweep.tuning.outcome import Winner
from pnpkit.sweep.tuning.tables import Table
from pnpkit.testing import Case, parametrize_with_checks
from pnpkit.verify.report import CheckResult, Report

INTRODUCTION = """# Python API

This page is generated from the docstrings by `make docs`. [Specs](specs.md#from-python) has an example, and
[Writing a plugin](plugins.md) explains `pnpkit.hookimpl` and the configs that give a component its name in a spec.
The functions and the base classes are attributes of `pnpkit`, except for `pnpkit.testing.parametrize_with_checks`.

In formulas, A is the operator and A' its adjoint, y the measurements, g the data term, D the denoiser and R = I - D.
gamma is the step size, and x+ is the iterate after x. A *block* is one unknown: the image `"x"`, or in a blind problem
a part of the operator. The [glossary](glossary.md) explains the other terms."""

FUNCTIONS = [pnpkit.load, pnpkit.solve, pnpkit.check, pnpkit.replay, sweep, pnpkit.tune, pnpkit.denoiser]
FUNCTIONS += [pnpkit.energy, pnpkit.build, pnpkit.to_deepinv, parametrize_with_checks]
RESULTS = [Result, Reconstruction, Report, CheckResult, Replay, Sweep, Table, Winner, Setup, pnpkit.Problem, Case]
RESULTS += [pnpkit.InputError]
BASES = [getattr(pnpkit, name) for name in pnpkit.__all__]
BASES = [base for base in BASES if inspect.isclass(base) and base not in RESULTS]


def definition(thing):
    return ast.parse(inspect.getsource(thing)).body[0]


def members(node):
    """The name and the docstring of each public attribute and method that has one."""
    for statement, following in pairwise([*node.body, None]):
        if isinstance(statement, ast.FunctionDef):
            decorators = [ast.unparse(decorator) for decorator in statement.decorator_list]
            arguments = ", ".join(argument.arg for argument in statement.args.args if argument.arg != "self")
            is_property = any(decorator.endswith("property") for decorator in decorators)
            name = statement.name if is_property else f"{statement.name}({arguments})"
            text = ast.get_docstring(statement)
            text = f"**Required.** {text or ''}" if "abstractmethod" in decorators else text
        elif isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr):
            name, text = statement.target.id, following.value.value
        else:
            continue
        if text and not name.startswith("_"):
            yield name, " ".join(text.split())


def escaped(text):
    """Formulas hold signs that Markdown would take for a table's rule, a tag or emphasis."""
    return text.replace("|", "\\|").replace("<", "&lt;").replace("x*", "x\\*")


def entry(thing):
    node = definition(thing)
    parts = [f"### {node.name}"]
    constructor = next((part for part in node.body if getattr(part, "name", "") == "__init__"), None)
    call = node if isinstance(node, ast.FunctionDef) else constructor if thing in BASES else None
    if call:
        for argument in (part for part in ast.walk(call.args) if isinstance(part, ast.arg)):
            argument.annotation = None
        parts.append(f"`{node.name}({ast.unparse(call.args).removeprefix('self, ')})`")
    parts += [escaped(text) for part in dict.fromkeys([node, call or node]) if (text := ast.get_docstring(part))]
    owners = thing.__mro__[-2::-1] if thing in (CheckResult, Replay, Table) else [thing]  # their bases have no entry
    if rows := [f"| `{name}` | {escaped(text)} |" for owner in owners for name, text in members(definition(owner))]:
        parts.append("\n".join(["| Member | Meaning |", "|---|---|", *rows]))
    return parts


def page():
    parts = [INTRODUCTION]
    for heading, things in {"Functions": FUNCTIONS, "Results": RESULTS, "Classes for plugins": BASES}.items():
        parts += [f"## {heading}", *(part for thing in things for part in entry(thing))]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
