"""The figure of one reconstruction: truth, start, result, error, error map and convergence."""

import io
import math
import textwrap
import warnings

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..core.conformal import as_percent
from ..experiment.metrics import value_range
from ..experiment.reconstruction import Reconstruction
from ..io.pictures import displayable

_HEIGHT, _LINE_HEIGHT = 3.6, 0.18
"""In inches."""
_RINGING = 0.25
"""Negative values beyond this share of the peak belong to the picture, as air does in CT."""
_LONGEST = 1024
"""A panel is 300 pixels wide, and matplotlib would take gigabytes to shrink a photograph to that."""


def _shrunk(picture: np.ndarray) -> np.ndarray:
    factor = math.ceil(max(picture.shape[:2]) / _LONGEST)
    if factor == 1:
        return picture
    planes = torch.from_numpy(np.atleast_3d(picture)).permute(2, 0, 1)
    small = avg_pool2d(planes, [min(factor, side) for side in picture.shape[:2]]).permute(1, 2, 0).numpy()
    return small if picture.ndim == 3 else small[..., 0]


def shown(item: Reconstruction, image: Tensor) -> np.ndarray:
    if item.truth is not None:
        low, high = (item.white * end for end in value_range(item.truth.cpu().numpy() / item.white))
    elif item.scale == item.white or item.image is None:
        low, high = 0.0, item.scale
    else:
        low, high = value_range(item.image.cpu().numpy() / (peak := float(item.image.abs().max()) or 1.0))
        low, high = peak * low * (low < -_RINGING), peak * high
    return displayable(image.cpu().numpy(), (low, high))


def _as_picture(item: Reconstruction) -> Tensor | None:
    """Real measurements, where they are laid out like the image."""
    measured, shape = item.measured, item.start.shape
    if measured is None or measured.shape[-2:] != shape[-2:] or measured.numel() != item.start.numel():
        return None
    return (
        measured.reshape(shape[1], shape[0], *shape[2:]).swapaxes(0, 1) if len(shape) == 4 else measured.reshape(shape)
    )


def _mosaic(block: Tensor) -> np.ndarray:
    """The magnitude of each channel, side by side. Of a volume, the middle slice."""
    planes = (block[:, block.shape[1] // 2] if block.ndim == 4 else block).abs().cpu().numpy()
    across = math.ceil(math.sqrt(len(planes)))
    planes = np.pad(planes, ((0, -len(planes) % across), (0, 0), (0, 0)))
    return np.block([list(row) for row in planes.reshape(-1, across, *planes.shape[1:])]) / (planes.max() or 1)


def _error_and_map(item: Reconstruction) -> list[tuple[str, np.ndarray]]:
    """On one scale, in the result's units."""
    assert item.bound is not None and item.error_map is not None and item.image is not None
    white, coverage = float(item.error_map.max()), as_percent(item.bound.calibration.coverage)
    panels = [(f"{coverage} half-width, white = {white:.2g}\nRMS error bound {item.error_bound:.3g}", item.error_map)]
    if item.truth is not None and item.bound.trial is not None:
        title = f"|error|, white = {white:.2g}\nRMS error {item.bound.trial.error:.3g}"
        panels.insert(0, (title, (item.image.cpu() - item.truth).abs()))
    return [(title, _shrunk(displayable(image.cpu().numpy(), (0.0, white)))) for title, image in panels]


def reconstruction_figure(item: Reconstruction) -> bytes:
    def scored(title: str, psnr: float | None) -> str:
        return title if psnr is None else f"{title}, {psnr:.2f} dB"

    candidates = [
        ("truth", item.truth),
        ("measured", _as_picture(item)),
        (scored("start", item.start_psnr), item.start),
        (scored("result", item.psnr), item.image),
    ]
    pictures = [(title, _shrunk(shown(item, image))) for title, image in candidates if image is not None]
    if item.bound is not None:
        pictures += _error_and_map(item)
    elif item.truth is not None and item.image is not None:
        error = np.abs(pictures[2][1] - pictures[0][1])
        pictures.append((f"|error|, white = {error.max():.2g}", error / (error.max() or 1)))
    for name, estimate in item.blocks.items():
        known = [(f"true {name}", item.true_blocks[name])] if name in item.true_blocks else []
        pictures += [(title, _mosaic(block)) for title, block in (*known, (f"estimated {name}", estimate))]
    panels = len(pictures) + 1 + bool(item.objective)
    inches = 3 * panels + 0.6
    lines = [line for warning in item.warnings for line in textwrap.wrap(f"Warning: {warning}", int(12 * inches))]
    footer = _LINE_HEIGHT * (len(lines) + 1) if lines else 0
    whole = Figure(figsize=(inches, _HEIGHT + footer), dpi=100)
    figure = whole.add_subfigure(whole.add_gridspec(2, height_ratios=(_HEIGHT, footer or 1e-6), hspace=0)[0])
    figure.suptitle(_legible([item.name]), parse_math=False)
    whole.text(
        0.01, _LINE_HEIGHT / 2 / (_HEIGHT + footer), _legible(lines), color="firebrick", size=10, parse_math=False
    )
    width = 3 / inches
    for position, (title, picture) in enumerate(pictures):
        axes = figure.add_axes((position * width + 0.004, 0.04, width - 0.008, 0.78))
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    if item.objective:
        axes = figure.add_axes((1 - 1.84 * width, 0.14, 0.62 * width, 0.68))
        axes.plot(np.arange(-len(item.objective), 0) + item.iterations + 1, item.objective, linewidth=1)
        axes.set(xlabel="iteration")
        axes.set_title("objective", fontsize=10)
    axes = figure.add_axes((1 - width + 0.01, 0.14, width - 0.025, 0.68))
    with np.errstate(divide="ignore"):
        axes.plot(np.log10(item.history), linewidth=1)
    axes.set(xlabel="iteration", ylabel="log10 residual")
    misfit = "" if item.misfit is None else f", misfit {item.misfit:.2g}"
    axes.locator_params("x", integer=True)
    axes.set_title(f"{item.stop} after {item.iterations} iteration{'s' * (item.iterations != 1)}{misfit}", fontsize=9)
    return png_of(whole)


def _legible(lines: list[str]) -> str:
    """A file's name may hold bytes that are no text."""
    return "\n".join(lines).encode(errors="backslashreplace").decode()


def png_of(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(buffer, format="png")
    return buffer.getvalue()
