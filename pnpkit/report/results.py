"""What `run` leaves in its folder."""

from collections.abc import Iterable
from typing import Any

from ..io.output import OutputFolder
from ..io.pictures import png_bytes
from ..spec.experiment import Experiment
from ..spec.reconstruction import Reconstruction
from .figure import reconstruction_figure, shown

RESULT = "result.json"
FIGURES = 16
"""How many inputs get a figure by default. One takes longer than a small reconstruction."""


def write_results(
    experiment: Experiment, items: Iterable[Reconstruction], folder: OutputFolder, figures: int = FIGURES
) -> list[dict[str, Any]]:
    """Write each item as it arrives, and result.json last. Returns the rows of result.json."""
    order = {entry.name: position for position, entry in enumerate(experiment.inputs)}
    for group in experiment.groups:  # so that bad input is found before an earlier result is touched
        experiment.setup(group, group.slices[:1])
    folder.reserve([RESULT, *(file for name in order for file in _files(name))], experiment.reader.hashes)
    folder.retire(RESULT)
    rows: list[dict[str, Any]] = []
    for item in items:
        array, picture, figure = _files(item.name)
        if item.image is None:
            folder.retire(array, picture)
        else:
            folder.write_array(array, item.image.cpu().numpy())
            folder.write(picture, png_bytes(shown(item, item.image)))
        if order[item.name] < figures:
            folder.write(figure, reconstruction_figure(item))
        else:
            folder.retire(figure)
        fields = (
            "stop",
            "reason",
            "iterations",
            "prior_calls",
            "residual",
            "psnr",
            "ssim",
            "scale",
            "seconds",
        )
        row = {"name": item.name, "file": None if item.image is None else array}
        rows.append(row | {field: getattr(item, field) for field in fields})
    rows.sort(key=lambda row: order[row["name"]])
    folder.write_json(RESULT, {"version": 1, "items": rows, **experiment.provenance()})
    return rows


def _files(name: str) -> tuple[str, str, str]:
    return f"{name}.npy", f"{name}.png", f"figures/{name}.png"
