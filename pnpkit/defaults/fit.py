"""Fits the constants of the defaults to training images: `python -m pnpkit.defaults.fit IMAGES`.

Each constant in turn is moved up and down by a factor, on the problems that it bears on, and keeps a move that
raises their mean PSNR. The output is a table; constants.py is edited by hand.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import torch
import typer
from torch import Tensor

from ..core.errors import InputError, suggest
from ..experiment.experiment import Experiment
from ..experiment.metrics import psnr
from ..experiment.reconstruction import reconstruct
from ..spec.loading import load
from .constants import FITTED, Constants

OPERATORS: list[dict[str, Any]] = [
    {"type": "blur", "sigma": 1.6, "padding": "reflect"},
    {"type": "mri", "ratio": 0.2},
    {"type": "block_cs", "ratio": 0.2, "block": 16},
    {"type": "inpainting", "ratio": 0.5},
]
FEW_HOLES = {"type": "inpainting", "ratio": 0.97}
LEAST_GAIN = 0.02
"""In dB. A smaller one would fit the images in hand."""


def problems(constant: str) -> Iterator[tuple[dict[str, Any], float, bool]]:
    """The parts of each spec, its noise, and whether the spec states that noise."""
    family = constant.partition("_")[0]
    parts = {"averaged": {"prior": "certified"}, "stepped": {"solver": "pnp_pgm"}}.get(family, {})
    for operator in [FEW_HOLES] if family == "hole" else OPERATORS:
        if family in ("enough", "drowning"):
            counts = [{"fidelity": {"type": "poisson", "photons": photons}} for photons in (0.2, 2)]
            yield from (
                ({"operator": operator, **c}, 0.0, True) for c in counts if operator["type"] in ("blur", "inpainting")
            )
        else:
            noises = (0.03, 0.2) if "heavy" in constant or family == "start" else (0.0, 0.02)
            noises = (0.3, 0.5) if constant == "dither" else noises  # the short run has none
            yield from (({"operator": operator, **parts}, noise, family not in ("quiet", "flat")) for noise in noises)


def score(constant: str, constants: Constants, images: Sequence[Tensor]) -> float:
    scores = []
    for parts, noise, is_stated in problems(constant):
        for image in images:
            spec = load(data={"images": image, "noise": noise, "scale": 1}, seed=0, **parts)
            if not is_stated:
                experiment = Experiment(spec)
                y = experiment.setup(experiment.groups[0], experiment.groups[0].slices).problem.y.cpu()
                data = {"measurements": y[0], "shape": list(image.shape), "scale": 1}
                spec = load(data=data, seed=0, **parts)
            (item,) = reconstruct(Experiment(spec, constants=constants))
            scores.append(0.0 if item.image is None else psnr(item.image.cpu().numpy(), image.numpy()))
    return fmean(scores)


def fit(
    constants: Constants, names: Sequence[str], factor: float, rounds: int, scored: Callable[[str, Constants], float]
) -> Constants:
    """A search along one coordinate at a time, whose factor shrinks with each round."""
    scored = cache(scored)
    for _ in range(rounds):
        for name in names:
            moves = [replace(constants, **{name: getattr(constants, name) * by}) for by in (factor, 1 / factor)]
            best = max(moves, key=lambda moved: scored(name, moved))
            constants = best if scored(name, best) > scored(name, constants) + LEAST_GAIN else constants
        factor **= 0.5
    return constants


def main(
    images: Annotated[Path, typer.Argument(help="A folder of training images.")],
    only: Annotated[list[str] | None, typer.Option(help="Fit only this constant.")] = None,
    count: Annotated[int, typer.Option(min=1, help="How many of the images to use.")] = 8,
    side: Annotated[int, typer.Option(min=16, help="The side of their crops.")] = 96,
    rounds: Annotated[int, typer.Option(min=1)] = 2,
) -> None:
    # No grey picture bears on the constants for stacks and for colour.
    known = [field.name for field in fields(Constants) if not field.name.startswith(("stack", "colour"))]
    try:
        if unknown := set(only or ()) - set(known):
            raise InputError(f"there is no constant {min(unknown)}; {suggest(min(unknown), known)}")
        inputs = Experiment(load(data={"images": images, "crop": side, "grey": True}, operator="inpainting")).inputs
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
    chosen = torch.linspace(0, len(inputs) - 1, min(count, len(inputs))).long().tolist()
    crops = [truth[0] for position in chosen if (truth := inputs[position].truth) is not None]
    fitted = fit(FITTED, only or known, 1.4, rounds, lambda name, constants: score(name, constants, crops))
    print(f"{'constant':20} {'now':>8} {'fitted':>8}")
    for name in only or [field.name for field in fields(Constants)]:
        found = f"{getattr(fitted, name):8.3g}" if name in known else f"{'-':>8}"
        print(f"{name:20} {getattr(FITTED, name):8.3g} {found}")


if __name__ == "__main__":
    typer.run(main)
