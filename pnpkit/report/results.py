"""What `run` leaves in its folder."""

from collections.abc import Iterable
from typing import Any

from ..experiment.experiment import Experiment
from ..experiment.reconstruction import Reconstruction
from ..io.output import OutputFolder
from ..io.pictures import png_bytes
from . import FIGURES
from .figure import reconstruction_figure, shown

RESULT = "result.json"
_FIELDS = (
    "name",
    "stop",
    "reason",
    "iterations",
    "prior_calls",
    "residual",
    "psnr",
    "ssim",
    "rmse",
    "scale",
    "seconds",
    "objective",
)


def write_results(
    experiment: Experiment, items: Iterable[Reconstruction], folder: OutputFolder, figures: int = FIGURES
) -> list[dict[str, Any]]:
    """Write each item as it arrives, and result.json last. Returns the rows of result.json."""
    order = {entry.name: position for position, entry in enumerate(experiment.inputs)}
    for group in experiment.groups:  # so that bad input is found before an earlier result is touched
        further = [block for block in experiment.setup(group, group.slices[:1]).start if block != "x"]
    names = [file for name in order for file in (*_files(name), *(_block_file(name, block) for block in further))]
    folder.reserve([RESULT, *names], experiment.reader.hashes)
    was_complete = (folder.path / RESULT).exists()
    folder.retire(RESULT)
    if was_complete:  # so that previous/ holds that whole run, however this one ends
        folder.back_up(".npy", ".png")
    rows: list[dict[str, Any]] = []
    for item in items:
        array, picture, figure = _files(item.name)
        if item.image is None:
            folder.retire(array, picture, *(_block_file(item.name, block) for block in further))
        else:
            folder.write_array(array, item.image.cpu().numpy())
            folder.write(picture, png_bytes(shown(item, item.image)))
        blocks = {}
        for block, estimate in item.blocks.items():
            blocks[block] = {"file": _block_file(item.name, block), "rmse": item.block_rmse(block)}
            folder.write_array(_block_file(item.name, block), estimate.cpu().numpy())
        if order[item.name] < figures:
            folder.write(figure, reconstruction_figure(item))
        else:
            folder.retire(figure)
        rows.append(
            {"name": item.name, "file": None if item.image is None else array, **item_row(item), "blocks": blocks}
        )
    rows.sort(key=lambda row: order[row["name"]])
    folder.write_json(RESULT, {"version": 1, "items": rows, **experiment.provenance()})
    return rows


def item_row(item: Reconstruction) -> dict[str, Any]:
    return {field: getattr(item, field) for field in _FIELDS}


def _files(name: str) -> tuple[str, str, str]:
    return f"{name}.npy", f"{name}.png", f"figures/{name}.png"


def _block_file(name: str, block: str) -> str:
    return f"{block}/{name}.npy"
