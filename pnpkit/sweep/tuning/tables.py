"""The table of methods by problems, as CSV, Markdown and LaTeX."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator

from ..table import csv_line
from .outcome import Tuning, Winner

ABSENT = "\N{EN DASH}"
_COLUMNS = ("psnr", "ssim", "convergence", "settings", "edge of grid", "status")
_TEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`!?"},  # a line break would take these up, or a ligature
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "-": "-{}",
    ABSENT: "--",
    "\N{DAGGER}": r"$^\dagger$",
    "\N{DOUBLE DAGGER}": r"$^\ddagger$",
}
_MATH = {
    **{"≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "≠": r"\neq", "∈": r"\in", "∞": r"\infty", "∇": r"\nabla"},
    **{"∂": r"\partial", "∑": r"\sum", "√": r"\surd", "‖": r"\|", "\N{MINUS SIGN}": "-", "\N{PRIME}": "'"},
    **{"\N{SCRIPT SMALL L}": r"\ell", "ϵ": r"\epsilon", "ϕ": r"\phi", "ς": r"\varsigma"},
}
_SCRIPTS = {"<sub>": "_", "<super>": "^"}
_GREEK = re.compile("GREEK (SMALL|CAPITAL) LETTER (?!OMICRON)([A-Z]+)$")
_OWN_CAPITALS = ("gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "upsilon", "phi", "psi", "omega")


class Table(Tuning):
    """What `tune` returns. `table[method, problem]` is a `Winner`."""

    def csv(self) -> str:
        """The content of table.csv."""
        return _as_csv(self)

    def markdown(self) -> str:
        """The content of table.md."""
        return _as_markdown(self)

    def latex(self) -> str:
        """The content of table.tex."""
        return _as_latex(self)

    __str__ = _repr_markdown_ = markdown


def _as_csv(tuning: Tuning) -> str:
    def columns(winner: Winner | None) -> list[object]:
        if winner is None:
            return [None] * len(_COLUMNS)
        settings = json.dumps(winner.settings, ensure_ascii=False)
        return [winner.psnr, winner.ssim, winner.convergence, settings, " ".join(winner.edges), winner.status]

    header: list[object] = ["method", *(f"{problem}: {column}" for problem in tuning.problems for column in _COLUMNS)]
    rows = [
        [method, *(value for problem in tuning.problems for value in columns(tuning.get(method, problem)))]
        for method in tuning.methods
    ]
    return b"".join(map(csv_line, [header, *rows])).decode()


def cells(
    tuning: Tuning, escape: Callable[[str], str] = str, bold: str = "{}"
) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each method, and for each problem its marked score and its verdict."""
    for method in tuning.methods:
        row = []
        for winner in (tuning.get(method, problem) for problem in tuning.problems):
            if winner is None:
                row.append((escape(ABSENT), ""))
                continue
            score = escape(_figure(tuning, winner))
            marks = "\N{DAGGER}" * bool(winner.edges) + "\N{DOUBLE DAGGER}" * (winner.status != "ok")
            score = bold.format(score) if _is_best(tuning, winner) else score
            row.append((score + escape(marks), winner.convergence or winner.status))
        yield escape(method), row


def _figure(tuning: Tuning, winner: Winner) -> str:
    score = tuning.score(winner)
    return ABSENT if score is None else format(score, ".2f" if tuning.metric == "psnr" else ".3f")


def _is_best(tuning: Tuning, winner: Winner) -> bool:
    """As printed, and among those that are ok."""
    sound = [w for w in tuning if w.problem == winner.problem and w.status == "ok" and tuning.score(w) is not None]
    first = max(sound, key=lambda other: tuning.score(other) or 0.0, default=winner)
    return winner in sound and len(tuning.methods) > 1 and _figure(tuning, winner) == _figure(tuning, first)


def _one_line(text: str) -> str:
    return " ".join("".join(sign if sign.isprintable() else " " for sign in text).split())


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _one_line(text))


def _as_markdown(tuning: Tuning) -> str:
    rows = [["Method", *map(_markdown, tuning.problems)], ["---"] * (1 + len(tuning.problems))]
    for method, row in cells(tuning, _markdown, "**{}**"):
        rows.append([method, *(f"{score} ({verdict})" if verdict else score for score, verdict in row)])
    lines = [tuning.caption, "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    return "\n".join([*lines, *(f"- {_markdown(note)}" for note in tuning.notes), ""])


def _tex_sign(sign: str) -> str:
    """pdflatex has no Greek or mathematical text, and names of methods often hold a sign of it."""
    if sign in _MATH:
        return f"${_MATH[sign]}$"
    if script := _SCRIPTS.get(unicodedata.decomposition(sign).partition(" ")[0]):
        return rf"${script}{{\mbox{{\scriptsize {_tex(unicodedata.normalize('NFKC', sign))}}}}}$"
    if found := _GREEK.match(unicodedata.name(sign, "")):
        name = found[2].lower().replace("lamda", "lambda")
        if found[1] == "SMALL" or name in _OWN_CAPITALS:
            return f"$\\{name if found[1] == 'SMALL' else name.capitalize()}$"
    return _TEX.get(sign, sign)


def _tex(text: str) -> str:
    return re.sub(r"-\{\}(?!-)", "-", "".join(map(_tex_sign, unicodedata.normalize("NFC", _one_line(text)))))


def _as_latex(tuning: Tuning) -> str:
    """It needs no package."""
    rows = [r"\hline", " & ".join(["Method", *map(_tex, tuning.problems)]) + r" \\", r"\hline"]
    for method, row in cells(tuning, _tex, r"\textbf{{{}}}"):
        rows.append(" & ".join([method, *(score for score, _ in row)]) + r" \\[-3pt]")
        rows.append(" & ".join(["", *(rf"{{\scriptsize {verdict}}}" for _, verdict in row)]) + r" \\[3pt]")
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{tuning.caption}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{l{'c' * len(tuning.problems)}}}",
        *rows,
        r"\hline",
        r"\end{tabular}\par\smallskip",
        r"\begin{minipage}{\linewidth}\footnotesize",
        *map(_tex, tuning.notes),
        r"\end{minipage}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
