"""The calibration images that can stand in for an input: of its size, none twice, and none an input itself."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from ...core.conformal import as_percent, least_images
from ...core.errors import InputError, times
from ...core.tensors import Shape
from ...io.reader import Reader
from ...spec.model import Spec
from ..copies import Likeness, Picture, uncropped
from ..inputs import Input, read_inputs
from ..volumes import with_volumes

PLACE = ("calibration", "images")


@dataclass(frozen=True, eq=False)
class Example:
    """One file of the calibration. It counts once, since the slices of a file are not independent."""

    entry: Input
    truth: Tensor
    """(slice, channel, *sides), cut to the input's."""

    @cached_property
    def picture(self) -> Picture:
        return Picture(self.truth)


@dataclass(frozen=True, eq=False)
class Selection:
    examples: list[Example]
    inferred: list[str]

    @property
    def depth(self) -> int:
        return len(self.examples[0].truth)


class CalibrationImages:
    def __init__(self, spec: Spec, reader: Reader) -> None:
        assert spec.calibration is not None
        self._spec, self._config, self._reader = spec, spec.calibration, reader
        self._files: dict[tuple[bool, str | None], list[Input]] = {}
        self._wholes: dict[int, Picture] = {}
        self._selections: dict[tuple[object, ...], Selection] = {}

    def selection(self, entry: Input, depth: int, is_complex: bool) -> Selection:
        """For an input of `depth` slices. Single slices stand in where too few files have as many."""
        files = self._read(entry)
        if (key := (id(files), entry.shape, depth, is_complex)) not in self._selections:
            deep = sum(len(_truth(file)) >= depth for file in files) >= least_images(self._config.coverage)
            with self._spec.blame(*PLACE):
                self._selections[key] = self._select(files, (depth if deep else 1, *entry.shape), is_complex)
        return self._selections[key]

    def require_apart(self, entry: Input, selection: Selection) -> None:
        """An input that is among them would help to set its own bound."""
        own = None if entry.truth is None else Picture(entry.truth)
        for example in selection.examples:
            if self._is_one_file(entry, example.entry) or (own and self._shows(entry, own, example)):
                self.refuse_copy(entry, example)

    def refuse_copy(self, entry: Input, example: Example) -> None:
        with self._spec.blame(*PLACE):
            raise InputError(
                f"{_named(example.entry)} is also an input, or shows the same picture as {_named(entry)}; a bound "
                f"holds only for images that took no part in it, so keep the two sets apart, with at least "
                f"{least_images(self._config.coverage)} for calibration"
            )

    def _is_one_file(self, entry: Input, other: Input) -> bool:
        first, second = (self._reader.hashes.get(str(source.file)) for source in (entry.source, other.source))
        same_part = (entry.source.key, entry.source.index) == (other.source.key, other.source.index)
        return first is not None and first == second and same_part

    def _shows(self, entry: Input, own: Picture, example: Example) -> bool:
        """As they are solved, or as they are in their files."""
        if _are_one(own, example.picture):
            return True
        if not self._spec.data.crop and example.truth.shape == _truth(example.entry).shape:
            return False
        if id(example.entry) not in self._wholes:
            self._wholes[id(example.entry)] = Picture(_truth(example.entry))
        return _are_one(self._uncropped.get(entry.name, own), self._wholes[id(example.entry)])

    @cached_property
    def _uncropped(self) -> dict[str, Picture]:
        entries = uncropped(self._spec, "data") if self._spec.data.crop else []
        return {entry.name: Picture(_truth(entry)) for entry in entries}

    def _read(self, entry: Input) -> list[Input]:
        """As ground truth is read, but whole."""
        spec, grey = self._spec, entry.shape[0] == 1
        axes = self._config.axes or (spec.data.axes if entry.is_picture else None)
        if (grey, axes) not in self._files:
            data = type(spec.data).model_construct(images=self._config.images, axes=axes, grey=grey)
            spec = spec.model_copy(update={"data": data})
            self._files[grey, axes] = with_volumes(read_inputs(spec, self._reader, PLACE), spec, self._reader)
        return self._files[grey, axes]

    def _select(self, files: list[Input], shape: Shape, is_complex: bool) -> Selection:
        examples, left_out = list[Example](), list[str]()
        for file in files:
            cut = _cut(_truth(file), shape)
            if cut is None:
                sizes = (times(sides[sides[0] == 1 :]) for sides in (_truth(file).shape, shape))
                left_out.append(f"{_named(file)} is {next(sizes)}, which cannot be cut to {next(sizes)}")
            elif cut.is_complex() and not is_complex:
                left_out.append(f"{_named(file)} is complex, and the result is real")
            else:
                example = Example(file, cut)
                if twin := next((other for other in examples if _are_one(example.picture, other.picture)), None):
                    left_out.append(f"{_named(file)} repeats {_named(twin.entry)}")
                else:
                    examples.append(example)
        self._require_enough(examples, left_out)
        inferred = [f"Left out of the calibration: {_first_of(left_out)}."] if left_out else []
        if any(example.truth.shape != _truth(example.entry).shape for example in examples) and not self._spec.data.crop:
            inferred.append(f"Larger calibration images were cut to their middle {times(shape[shape[0] == 1 :])}.")
        if is_complex and self._spec.data.measurements and not any(e.truth.is_complex() for e in examples):
            inferred.append("The calibration images are real, so the error bound takes the image to have little phase.")
        return Selection(examples, inferred)

    def _require_enough(self, examples: list[Example], left_out: list[str]) -> None:
        coverage = self._config.coverage
        if len(examples) >= (needed := least_images(coverage)):
            return
        why = f" ({_first_of(left_out)})" if left_out else ""
        if any(len(_truth(example.entry)) > 1 for example in examples):
            why += "; the slices of one file count once, as they are not independent"
        raise InputError(
            f"a coverage of {as_percent(coverage)} needs at least {needed} different images, and {len(examples)} can "
            f"be used{why}. Add {needed - len(examples)} more, no smaller than the input, or lower calibration.coverage"
        )


def _are_one(first: Picture, second: Picture) -> bool:
    return first.likeness(second) >= Likeness.TURNED


def _truth(entry: Input) -> Tensor:
    assert entry.truth is not None
    return entry.truth


def _named(entry: Input) -> str:
    return entry.source.file.name if entry.source.file else f"the array {entry.name}"


def _first_of(reasons: list[str]) -> str:
    return reasons[0] + f", and {len(reasons) - 1} more cannot be used" * (len(reasons) > 1)


def _cut(slices: Tensor, shape: Shape) -> Tensor | None:
    """The middle, turned on its side if it fits only so."""
    if slices.ndim != len(shape) or slices.shape[1] != shape[1]:
        return None
    for view in (slices, slices.rot90(1, (-2, -1))):
        starts = [(side - wanted) // 2 for side, wanted in zip(view.shape, shape, strict=True)]
        if min(starts) >= 0:
            return view[tuple(slice(start, start + side) for start, side in zip(starts, shape, strict=True))]
    return None
