"""A spec brought to life: its inputs, grouped by the operator they share, and their problems."""

import functools
import hashlib
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any

import torch
from torch import Tensor

from ..accel.precision import full_precision
from ..core import formats
from ..core.blind import BlindOperator
from ..core.errors import InputError, one_line, times
from ..core.fidelity import Fidelity
from ..core.operator import Operator
from ..core.setup import Setup
from ..core.tensors import cast, noise_like
from ..io.pictures import to_unit_range
from ..io.reader import Reader
from ..registry import Registry
from ..spec.model import Spec
from .assembly import Assembly
from .context import Context, choose_device
from .inputs import Input, as_slices, read_inputs

_LIBRARIES = ("pnpkit", "torch", "numpy", "scipy", "pillow", "pywavelets", "scikit-image", "hypothesis", "deepinv")


@functools.cache
def _libraries() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}


def versions(registry: Registry) -> dict[str, str]:
    return _libraries() | {entry.source: entry.version for entry in registry.entries if entry.version}


@dataclass(frozen=True)
class Slice:
    """One image to reconstruct. `data` is its truth or its measurements, in the user's units."""

    input: Input
    index: int
    data: Tensor

    @property
    def key(self) -> tuple[str, int]:
        return self.input.name, self.index


@dataclass
class Group:
    """Slices that share an operator, and so can share a batch."""

    context: Context
    slices: list[Slice] = field(default_factory=list)
    operators: dict[torch.dtype, Operator] = field(default_factory=dict)
    fidelities: dict[torch.dtype, Fidelity] = field(default_factory=dict)
    unbilled: float = 0.0
    """Seconds spent on building, which the next batch counts as its own."""


class Experiment:
    def __init__(self, spec: Spec, device: str | torch.device = "auto") -> None:
        self.spec, self.reader = spec, Reader()
        given = [source.values for source in spec.data.images or spec.data.measurements or []]
        devices = [values.device for values in given if isinstance(values, Tensor)]
        self.device = devices[0] if devices and device == "auto" else choose_device(device)
        self.inputs = read_inputs(spec, self.reader)
        for file in spec.registry.files:
            self.reader.record(file)
        self._assembly = Assembly(spec)
        self._scales: dict[str, float] = {}
        self._groups: dict[object, Group] = {}
        for entry in self.inputs:
            self._add(entry)
        self.groups = [group for group in self._groups.values() if group.slices]

    def setup(self, group: Group, slices: list[Slice], dtype: torch.dtype | None = None) -> Setup:
        """The problem of these slices, in the units that the prior sees.

        It holds only the first of them if the prior or the operator is fitted to each image.
        """
        with self._billed(group):
            return self._setup(group, slices, dtype or group.context.dtype)

    def release(self, part: Slice) -> None:
        """Free what was found out about a slice that is done."""
        self._assembly.forget(part.key)

    @contextmanager
    def _billed(self, group: Group) -> Iterator[None]:
        before, began = group.unbilled, time.perf_counter() - self.reader.seconds
        yield
        group.unbilled = before + time.perf_counter() - self.reader.seconds - began

    def _data(self, group: Group, slices: list[Slice], dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        """The measurements and the truth."""
        operator, scales = self.operator(group, dtype), [self.scale(part.input) for part in slices]
        data = torch.stack([cast(part.data, torch.float64) / s for part, s in zip(slices, scales, strict=True)])
        data = cast(data, dtype, self.device)
        if self.spec.data.measurements:
            self._require_sane_noise(slices[0], data[:1])
            return self._prepared(operator, data), None
        truth = data.to(dtype.to_complex()) if operator.complex_images else data
        return torch.cat([self._simulate(operator, *both) for both in zip(slices, truth.split(1), strict=True)]), truth

    def _fidelity(self, group: Group, context: Context, y: Tensor, image: object) -> Fidelity:
        operator = self.operator(group, context.dtype)
        if isinstance(operator, BlindOperator):
            return self._assembly.fidelity(context, operator, y, image)
        if context.dtype not in group.fidelities:
            group.fidelities[context.dtype] = self._assembly.fidelity(context, operator, y, image)
        return group.fidelities[context.dtype].with_data(y)

    @full_precision()
    @torch.no_grad()
    def _setup(self, group: Group, slices: list[Slice], dtype: torch.dtype) -> Setup:
        spec, operator, image = self.spec, self.operator(group, dtype), slices[0].key
        context = replace(group.context, dtype=dtype, complex_images=operator.complex_images)
        y, truth = self._data(group, slices[:1] if self._assembly.one_at_a_time else slices, dtype)
        fidelity = self._fidelity(group, context, y, image)
        setup = self._assembly.setup(context, fidelity, image, self.scale(slices[0].input))
        problem, start = setup.problem, setup.start
        count, shape = len(problem.y), operator.image(start["x"]).shape[1:]
        if shape != context.shape:
            with spec.blame("operator"):
                raise InputError(f"A_adjoint gives {times(shape)} for {times(context.shape)} images")
        if spec.solver.init is not None:
            start = {**start, "x": start["x"].clone()}
            operator.image(start["x"]).copy_(
                torch.stack([self._initial(p, operator.image(start["x"])) for p in slices[:count]])
            )
        hidden = operator.truth if isinstance(operator, BlindOperator) and truth is not None else None
        return replace(setup, start=start, truth=None if truth is None else truth[:count], operator_truth=hidden)

    def operator(self, group: Group, dtype: torch.dtype) -> Operator:
        if dtype not in group.operators:
            with self.spec.blame("operator"), self._billed(group), full_precision():
                group.operators[dtype] = replace(group.context, dtype=dtype).operator(self.spec.operator)
        return group.operators[dtype]

    def scale(self, entry: Input) -> float:
        """The value, in the user's units, that the prior sees as 1."""
        if entry.name not in self._scales:
            given = self.spec.data.scale
            self._scales[entry.name] = (self._peak(entry) or 1.0) if given == "auto" else given
        return self._scales[entry.name]

    def provenance(self) -> dict[str, Any]:
        """What it takes to repeat this experiment."""
        return {
            "spec": self.spec.resolved(),
            "seed": self.spec.seed,
            "versions": versions(self.spec.registry),
            "device": str(self.device),
            "inputs": dict(self.reader.hashes),
        }

    def _group(self, entry: Input, is_complex: bool, measurements: Tensor | None, position: int | None = None) -> Group:
        context = Context(entry.shape, entry.dtype, self.device, self.spec.seed, self.reader, is_complex, measurements)
        own = None if position is None else (entry.name, position)
        key = (entry.shape, entry.dtype, is_complex, own)
        return self._groups.setdefault(key, Group(replace(context, slice=position or 0)))

    def _add(self, entry: Input) -> None:
        is_complex = self.spec.data.complex
        if entry.truth is not None:
            group = self._group(entry, is_complex or entry.truth.is_complex(), None)
            group.slices += [Slice(entry, index, image) for index, image in enumerate(entry.truth)]
            return
        assert entry.measured is not None
        dims = self.spec.operator.slice_dims
        stacks = entry.measured.reshape(-1, *entry.measured.shape[-dims:]) if dims else [entry.measured]
        for position, stack in enumerate(stacks):
            own = position if dims else None
            group = self._group(entry, is_complex, stack, own)
            if stack.is_complex() and not self._blank(group).is_complex():
                group = self._group(entry, True, stack, own)
            with self.spec.blame("data", "measurements"):
                parts = _fitted(stack, self._blank(group), entry)
            group.slices += [Slice(entry, position + index, part) for index, part in enumerate(parts)]

    def _blank(self, group: Group) -> Tensor:
        """The measurements of a black image, which show their shape and type."""
        operator, context = self.operator(group, group.context.dtype), group.context
        dtype = context.dtype.to_complex() if operator.complex_images else context.dtype
        size = [side + margin for side, margin in zip(context.shape[1:], operator.beyond_border, strict=True)]
        return self._measure(operator, torch.zeros(1, context.shape[0], *size, dtype=dtype, device=self.device))

    def _measure(self, operator: Operator, x: Tensor) -> Tensor:
        with self.spec.blame("operator"):
            try:
                return operator.A(x.clone())
            except (RuntimeError, IndexError) as error:
                raise InputError(
                    f"it does not take a {times(x.shape[1:])} image of {x.dtype} ({one_line(error)}); "
                    "match its size with data.crop, or its precision with dtype"
                ) from error

    def _prepared(self, operator: Operator, y: Tensor) -> Tensor:
        with self.spec.blame("data", "measurements"):
            return operator.prepare(y)

    def _simulate(self, operator: Operator, part: Slice, truth: Tensor) -> Tensor:
        # Seeded by content, so that an image's noise depends on neither its name nor its neighbours.
        digest = hashlib.sha256(cast(part.data, torch.float32).numpy().tobytes() + str(self.spec.seed).encode())
        seed = int.from_bytes(digest.digest()[:7])
        with self.spec.blame("fidelity"):
            y = self.spec.fidelity.simulate(self._measure(operator, truth), seed)
        self._require_sane_noise(part, y)
        noise = (self.spec.data.noise or 0) / self.scale(part.input)
        return y + noise * operator.measured(noise_like(y, seed)) if noise else y

    def _require_sane_noise(self, part: Slice, y: Tensor) -> None:
        noise, entry = self.spec.data.noise or 0, part.input
        if entry.levels and noise >= entry.white and noise > self.scale(entry) * float(y.abs().square().mean().sqrt()):
            meant, value = ("grey levels", noise / entry.levels) if noise >= 1 else ("of that", noise * entry.white)
            with self.spec.blame("data", "noise"):
                raise InputError(
                    f"{noise:g} would drown {entry.source}, whose values are read as 0 to {entry.white:.3g}; "
                    f"for {noise:g} {meant}, write {value:.4g}"
                )

    def _peak(self, entry: Input) -> float:
        """White, for data that come with a range; else the peak of the truth, or of the start."""
        if entry.truth is not None:
            return float(entry.truth.abs().max()) if entry.extension in formats.MEDICAL else entry.white
        assert entry.measured is not None
        largest, peaks = float(entry.measured.abs().max()), []
        if largest == 0 or (entry.levels and self._assembly.is_plain):  # counts have no white
            return entry.white
        self._scales[entry.name] = largest
        for group in self.groups:
            for part in (part for part in group.slices if part.input is entry):
                with self._billed(group), torch.no_grad(), full_precision():
                    operator, (y, _) = self.operator(group, entry.dtype), self._data(group, [part], entry.dtype)
                    if isinstance(operator, BlindOperator):
                        start = BlindOperator.start(operator, y)  # from the guess, which costs little
                    else:
                        context = replace(group.context, complex_images=operator.complex_images)
                        start = self._fidelity(group, context, y, None).start()
                    peaks.append(float(start["x"].abs().max()))
        return largest * max(peaks)

    def _initial(self, part: Slice, like: Tensor) -> Tensor:
        source = self.spec.solver.init
        assert source is not None
        with self.spec.blame("solver", "init"):
            slices = as_slices(to_unit_range(self.reader.array(source)), source)
            if slices.shape[1:] != like.shape[1:] or 1 < len(slices) <= part.index:
                raise InputError(
                    f"{source} is {times(slices.shape[len(slices) == 1 :])}, but the image is "
                    f"{times(like.shape[1:])}; start from an image of that shape"
                )
            if slices.dtype.kind == "c" and not like.is_complex():
                raise InputError(f"{source} is complex, but the image is real; start from a real image")
        return (torch.from_numpy(slices[part.index % len(slices)].copy()) / self.scale(part.input)).to(like)


def _fitted(measured: Tensor, blank: Tensor, entry: Input) -> Tensor:
    """`measured` as a batch of the operator's outputs. Dimensions of size 1 do not matter."""
    wanted, given = blank.squeeze().shape, measured.squeeze().shape
    flattened = measured.numel() == blank.numel() and (len(given) <= 1 or given[-1] == wanted[-1])
    if not (flattened or given[1:] == wanted):
        raise InputError(
            f"{entry.source} is {times(measured.shape)}, but the operator measures {times(wanted)} from a "
            f"{times(entry.shape)} image; check data.shape and the operator's options"
        )
    return (measured + 0j if blank.is_complex() else measured).reshape(-1, *blank.shape[1:])
