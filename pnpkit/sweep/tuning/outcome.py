"""What a tuning found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ...core.errors import InputError, suggest
from ...spec.model import Spec
from .convergence import MEANINGS

Metric = Literal["psnr", "ssim"]


@dataclass(frozen=True)
class Winner:
    """One method on one problem. Where no setting solved every validation image, it has only a status and a message."""

    method: str
    problem: str
    status: str
    """`ok`, or as in a sweep the worst that befell it on the validation or the test images."""
    message: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The values that were picked, by their dotted keys."""
    validation: float | None = None
    """The score that it was picked by."""
    psnr: float | None = None
    """The mean over the test images and seeds. None unless all of them were solved."""
    ssim: float | None = None
    convergence: str | None = None
    """The verdict in the table, such as "proved" or "observed"."""
    edges: Mapping[str, str] = field(default_factory=dict)
    """The settings that are the "lowest" or the "highest" of their grid."""
    warnings: list[str] = field(default_factory=list)
    items: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The items of result.json, for each seed and test image."""
    spec: Spec | None = field(default=None, repr=False)
    """The spec with these settings, on the test images and with the first seed."""
    file: str | None = None
    """Where that spec lies in the output folder."""


@dataclass(frozen=True)
class Tuning:
    winners: list[Winner]
    metric: Metric
    counts: tuple[int, int]
    """The number of validation images, and that of test images."""
    warnings: list[str]
    computed: int
    """How many cells were run, because no earlier result for them was stored."""

    @property
    def ok(self) -> bool:
        return all(winner.status == "ok" for winner in self.winners)

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(winner.method for winner in self.winners))

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(winner.problem for winner in self.winners))

    def get(self, method: str, problem: str) -> Winner | None:
        return next((w for w in self.winners if (w.method, w.problem) == (method, problem)), None)

    def __getitem__(self, key: str | tuple[str, str]) -> Winner:
        """By method and problem, or by method alone where there is one problem."""
        method, problem = (key, " or ".join(self.problems)) if isinstance(key, str) else key
        if (winner := self.get(method, problem)) is None:
            wrong, names = (problem, self.problems) if method in self.methods else (method, self.methods)
            raise InputError(f'there is no winner for "{method}" on "{problem}"; {suggest(wrong, names)}')
        return winner

    def __iter__(self) -> Iterator[Winner]:
        return iter(self.winners)

    def __len__(self) -> int:
        return len(self.winners)

    def score(self, winner: Winner) -> float | None:
        return winner.psnr if self.metric == "psnr" else winner.ssim

    @property
    def caption(self) -> str:
        validation, test = (f"{count} {{}} image{'s' * (count > 1)}" for count in self.counts)
        figure = "PSNR in dB" if self.metric == "psnr" else "SSIM"
        return (
            f"Mean {figure}, and convergence, on {test.format('test')}. "
            f"The settings were picked on {validation.format('validation')}."
        )

    @property
    def notes(self) -> list[str]:
        """What a reader of the table must know, as sentences."""
        verdicts = [word for word in MEANINGS if any(winner.convergence == word for winner in self.winners)]
        notes = [f"{word.capitalize()}: {MEANINGS[word]}." for word in verdicts]
        for winner in self.winners:
            place = f"For {winner.method} on {winner.problem}"
            if winner.edges:
                sides = [f"{key} = {winner.settings[key]:g} is the {side}" for key, side in winner.edges.items()]
                notes.append(f"\N{DAGGER} {place}, {' and '.join(sides)} of its grid, so a wider one may do better.")
            if winner.status != "ok":
                notes.append(f"\N{DOUBLE DAGGER} {place}, {winner.message.rstrip('.')}.")
            if winner.warnings:
                notes.append(f"{place} there are warnings, the first being: {winner.warnings[0]}")
        return notes + self.warnings
