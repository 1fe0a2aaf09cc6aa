"""From a file of samples to (slice, coil, readout, sample), matched with their trajectory."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ....core.errors import InputError, times
from ....core.image import Image
from ....core.scan import Scan
from ....registry import ScanContext
from .options import NoncartesianOptions
from .trajectories import in_cycles_per_pixel, point_layouts

STRONGEST = 0.01
"""The share of the samples that, in the k-space of any object, hold much of the energy and lie near DC."""


@dataclass(frozen=True)
class Layout:
    points: np.ndarray
    samples: tuple[int, ...]
    """The axes of the data that go with those of the trajectory, in its order."""
    others: tuple[int, ...]
    """Those of the slices, then that of the coils."""
    pair: int | None = None
    """In real data, the axis of the real and the imaginary part."""

    def arranged(self, array: np.ndarray) -> np.ndarray:
        if self.pair is not None:
            real, imaginary = np.split(array, 2, self.pair)
            array = real + 1j * imaginary
        rest = [axis for axis in range(array.ndim) if axis not in self.samples + self.others]
        coil_count = array.shape[self.others[-1]] if self.others else 1
        readouts = (math.prod(self.points.shape[:-2]), self.points.shape[-2])
        return array.transpose(*rest, *self.others, *self.samples).reshape(-1, coil_count, *readouts)


def read_kspace(config: NoncartesianOptions, image: Image, ctx: ScanContext) -> Scan:
    if config.trajectory is None:
        raise InputError(
            "real measurements need the trajectory that they were taken along; add trajectory, which may be "
            "{file: ..., key: NAME} for another array of the same file"
        )
    stored = ctx.image(config.trajectory).values
    layouts = [layout for points in point_layouts(stored, config.trajectory) for layout in _layouts(image, points, ctx)]
    if not layouts:
        raise InputError(
            f"{ctx.source} is {times(image.values.shape)}, which does not go with a trajectory of "
            f"{times(stored.shape)}; give complex samples, one for each of its points and each coil"
        )
    layout = _best(layouts, image.values, ctx)
    if np.iscomplexobj(stored) and stored.imag.any():
        ctx.infer("The trajectory's real part is taken to count along the rows, and its imaginary part the columns.")
    if (
        layout.pair is not None
        or layout.others + layout.samples != tuple(range(image.values.ndim))
        or layout.others[1:]
    ):
        names = dict.fromkeys(layout.others, "slice") | dict.fromkeys(layout.others[-1:], "coil")
        names |= dict.fromkeys(layout.samples, "sample") | ({} if layout.pair is None else {layout.pair: "part"})
        words = ", ".join(names.get(axis, "1") for axis in range(image.values.ndim))
        ctx.infer(f"The {times(image.values.shape)} array was read as ({words}); c in data.axes marks the coils.")
    size = ctx.shape and (ctx.shape * 2)[-2:]
    trajectory, size = in_cycles_per_pixel(layout.points, config.unit, size, ctx)
    values = layout.arranged(image.values)
    values = values.astype(np.result_type(values, np.complex64), copy=False)
    return Scan(values, (1, *size), trajectory, image.values.shape, layout.arranged)


def _layouts(image: Image, points: np.ndarray, ctx: ScanContext) -> list[Layout]:
    shape, wanted = image.values.shape, points.shape[:-1]
    letters = (
        ctx.axes if len(ctx.axes or "") == len(shape) else image.axes if image.format in (".cfl", ".hdr") else None
    )
    pairs = [None] if np.iscomplexobj(image.values) else [axis for axis, size in enumerate(shape) if size == 2][-1:]
    layouts = []
    for pair in pairs:
        axes = [axis for axis, size in enumerate(shape) if size > 1 and axis != pair]
        matches = [
            (points, order)
            for order in itertools.permutations(axes, len(wanted))
            if tuple(shape[axis] for axis in order) == wanted
        ]
        if not matches:  # one of the two may be flattened, by rows or by columns
            matches = [
                (both, (axis,))
                for both in (points, np.moveaxis(points.T, 0, -1))[: len(wanted)]
                for axis in axes
                if shape[axis] == math.prod(wanted)
            ]
            runs = [
                order
                for order in itertools.permutations(axes, 2)
                if math.prod(shape[axis] for axis in order) == wanted[0]
            ]
            matches += [(points, order) for order in runs if len(wanted) == 1]
        for matched, samples in matches:
            others = [axis for axis in axes if axis not in samples]
            if letters and "c" in letters:
                if letters.index("c") in samples:
                    continue
                others = [axis for axis in others if letters[axis] != "c"] + [letters.index("c")]
            elif letters and others:
                layouts.append(Layout(matched, samples, (), pair))  # slices of one coil
                continue
            elif len(others) > 1 and others != list(range(len(others))):
                raise InputError(
                    f"{ctx.source} is {times(shape)}, which does not tell coils from slices; set data.axes, with c for "
                    "the coils, z for the slices, and y and x for the trajectory's axes"
                )
            layouts.append(Layout(matched, samples, tuple(others), pair))
    return layouts


def _best(layouts: list[Layout], values: np.ndarray, ctx: ScanContext) -> Layout:
    """Sizes that are equal leave a choice. The strongest samples must then lie near DC."""
    scores = [_distance_from_dc(layout, values) for layout in layouts]
    if min(scores) > 0.5:
        raise InputError(
            f"the strongest samples of {ctx.source} lie far from the trajectory's centre, so the two do not go "
            "together; store both in the same order, with DC at 0"
        )
    fitting = [layout for layout, score in zip(layouts, scores, strict=True) if score <= max(0.1, 2 * min(scores))]
    if len({layout.others for layout in fitting}) > 1:
        raise InputError(
            f"{ctx.source} is {times(values.shape)}, which does not tell the coils from the trajectory's axes; "
            "set data.axes, as in cyx for coils first, or yxc for coils last"
        )
    return fitting[0]


def _distance_from_dc(layout: Layout, values: np.ndarray) -> float:
    """Of the strongest samples, over that of all. It is 0 where none stand out."""
    power = np.square(np.abs(layout.arranged(values)), dtype=float).sum((0, 1)).ravel()
    points = layout.points.reshape(-1, 2)
    if (points >= 0).all():  # DC is at 0, and the rest wraps around
        points = np.minimum(points, points.max() - points)
    radii, strongest = np.linalg.norm(points, axis=1), np.argsort(-power)[: math.ceil(STRONGEST * len(power))]
    if not power[strongest].mean() > 10 * np.median(power):
        return 0.0
    return float(np.average(radii[strongest], weights=power[strongest]) / (radii.mean() or 1.0))
