"""What `run` leaves in its folder."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core import formats
from ..core.conformal import Bound
from ..core.errors import InputError
from ..experiment.experiment import Experiment
from ..experiment.inputs import Input
from ..experiment.reconstruction import Reconstruction
from ..io.output import OutputFolder, Outputs
from ..io.pictures import png_bytes
from ..io.restoring import restored, restored_names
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
    "error_bound",
    "scale",
    "seconds",
    "objective",
    "precision",
    "misfit",
    "warnings",
    "inferred",
)


def _listed(result: Path) -> list[str]:
    rows = json.loads(result.read_bytes())["items"]
    blocks = [block["file"] for row in rows for block in row.get("blocks", {}).values()]
    maps = [row["error_map"] for row in rows if row.get("error_map")]
    return blocks + maps + [name for row in rows for name in (*_files(row["name"]), *row.get("files", ()))]


OUTPUTS = Outputs(
    "run", RESULT, lambda name: bool(formats.extension(name)) and not name.startswith(("witnesses/", "specs/")), _listed
)


def write_results(
    experiment: Experiment, items: Iterable[Reconstruction], folder: OutputFolder, figures: int = FIGURES
) -> list[dict[str, Any]]:
    """Returns the rows of result.json."""
    order = {entry.name: position for position, entry in enumerate(experiment.inputs)}
    for group in experiment.groups:  # so that bad input is found before an earlier result is touched
        further = [block for block in experiment.setup(group, group.slices[:1]).start if block != "x"]
    names = [RESULT]
    for entry in experiment.inputs:
        names += [*_files(entry.name), *(_block_file(entry.name, block) for block in further)]
        names += restored_names(entry.original, entry.name, entry.is_picture)
    if experiment.spec.calibration:
        names += _map_files(experiment.inputs)
    with folder.writing(OUTPUTS):
        folder.reserve(names, experiment.reader.hashes)
        folder.retire()
        rows = [
            _write_item(experiment, experiment.inputs[order[item.name]], item, folder, order[item.name] < figures)
            for item in items
        ]
        rows.sort(key=lambda row: order[row["name"]])
        folder.write_json(RESULT, {"version": 1, "items": rows, **experiment.provenance()})
    return rows


def _write_item(
    experiment: Experiment, entry: Input, item: Reconstruction, folder: OutputFolder, has_figure: bool
) -> dict[str, Any]:
    array, picture, figure = _files(item.name)
    row: dict[str, Any] = {"name": item.name, "file": None, "files": [], "clipped": 0}
    if item.image is not None:
        image = item.image.cpu().numpy()
        folder.write_array(array, image)
        slices = image.swapaxes(0, 1) if image.ndim == 4 else image[None]
        filled = _filled(experiment, entry)
        as_it_came = restored(entry.original, slices, entry.name, entry.is_picture, filled, entry.is_volume)
        for name, data in as_it_came.files.items():
            folder.write(name, data)
        if picture not in as_it_came.files:
            folder.write(picture, png_bytes(shown(item, item.image)))
        item.warnings.extend(as_it_came.warnings)
        row |= {"file": array, "files": list(as_it_came.files), "clipped": as_it_came.clipped}
    blocks = {}
    for block, estimate in item.blocks.items():
        blocks[block] = {"file": _block_file(item.name, block), "rmse": item.block_rmse(block)}
        folder.write_array(_block_file(item.name, block), estimate.cpu().numpy())
    if item.error_map is not None:
        folder.write_array(_map_file(item.name), item.error_map.cpu().numpy())
    row |= {"error_map": item.bound and _map_file(item.name), "calibration": item.bound and _calibration(item.bound)}
    if has_figure:
        folder.write(figure, reconstruction_figure(item))
    return row | item_row(item) | {"blocks": blocks}


def _calibration(bound: Bound) -> dict[str, Any]:
    calibration = bound.calibration
    return {
        "images": len(calibration.trials),
        "coverage": calibration.coverage,
        "factor": bound.factor,
        "predictor": bound.prediction.size,
        "predictor_range": calibration.predictor_range,
        "error": bound.trial and bound.trial.error,
    }


def _filled(experiment: Experiment, entry: Input) -> np.ndarray | None:
    """The pixels of a picture with transparency that the operator does not measure."""
    if entry.original.alpha is None or entry.measured is None or not entry.is_picture:
        return None
    group = next(group for group in experiment.groups if any(part.input is entry for part in group.slices))
    measured = group.operator().measured(torch.ones_like(group.measure(group.black())))
    return (measured.reshape(-1, *entry.measured.shape[-2:]) == 0).all(0).cpu().numpy()


def item_row(item: Reconstruction) -> dict[str, Any]:
    return {field: getattr(item, field) for field in _FIELDS}


def _files(name: str) -> tuple[str, str, str]:
    return f"{name}.npy", f"{name}.png", f"figures/{name}.png"


def _map_file(name: str) -> str:
    return f"{name}.error.npy"


def _map_files(inputs: list[Input]) -> list[str]:
    maps = {_map_file(entry.name).casefold(): entry for entry in inputs}
    for entry in inputs:
        if other := maps.get(_files(entry.name)[0].casefold()):
            raise InputError(f"the result of {entry.source} would replace the error map of {other.source}; rename one")
    return [_map_file(entry.name) for entry in inputs]


def _block_file(name: str, block: str) -> str:
    return f"{block}/{name}.npy"
