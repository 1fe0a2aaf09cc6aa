"""Calibrated error bounds on BSD68 and the brain slices, with the calibration images held apart."""

import pnpkit
from benchmarks import harness
from pnpkit.experiment.verification import Verification

from .sweeps import DATA

PROBLEMS = {
    "MRI, 20% radial": ({"type": "mri", "ratio": 0.2}, 0.0),
    "Block CS, 25%": ({"type": "block_cs", "ratio": 0.25}, 0.0),
    "Blur 1.6, noise 0.01": ({"type": "blur", "sigma": 1.6}, 0.01),
}
SETS = {"bsd68": (128, 2), "brain25": (192, 4)}
"""The crop, and every how many images one is an input. The others calibrate."""


def rows():
    for name, (crop, every) in SETS.items():
        files = sorted((DATA / "images" / name).iterdir())
        inputs = files[every - 1 :: every]
        for problem, (operator, noise) in PROBLEMS.items():
            spec = pnpkit.load(
                data={"images": inputs, "crop": crop, "noise": noise},
                operator=operator,
                calibration={"images": [file for file in files if file not in inputs]},
                checks=["coverage"],
            )
            check = Verification(spec).run_one(0)
            (found,) = check.details["calibrations"]
            own, splits = found["on_inputs"], found["on_splits"]
            yield (
                f"{name}, {found['images']} for calibration",
                problem,
                f"{splits['covered']:.1%}",
                f"{splits['ratio']:.2f}",
                f"{splits['pixels_covered']:.1%}",
                f"{splits['width']:.2f}",
                f"{round(own['covered'] * len(inputs))} of {len(inputs)}, at {own['ratio']:.2f}",
                check.verdict,
            )


def table(folder):
    columns = ["Covered", "Bound / error", "Pixels covered", "Width / best constant", "The first split", "Verdict"]
    harness.table("Error bounds at 90%, over 400 splits", ["Images", "Problem", *columns], rows())
