"""A spec's inputs as slices, grouped by the operator that they share."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..accel.precision import full_precision
from ..core.blind import BlindOperator
from ..core.errors import InputError, one_line, times
from ..core.fidelity import Blocks
from ..core.operator import Operator
from ..core.tensors import noise_like, norm
from ..io.reader import Reader
from ..spec.model import Spec
from .context import Context
from .inputs import Input
from .timing import Stopwatch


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

    spec: Spec
    context: Context
    building: Stopwatch
    """The time spent on set-up, which the next batch counts as its own."""
    slices: list[Slice] = field(default_factory=list)
    true_blocks: Blocks | None = None
    """What a blind operator's measurements are simulated with."""
    _operators: dict[torch.dtype, Operator] = field(default_factory=dict)

    def operator(self, dtype: torch.dtype | None = None) -> Operator:
        dtype = dtype or self.context.dtype
        if dtype not in self._operators:
            with self.spec.blame("operator"), self.building.running(), full_precision():
                self._operators[dtype] = self._built(replace(self.context, dtype=dtype))
        return self._operators[dtype]

    def measure(self, x: Tensor) -> Tensor:
        """A x, for the true operator."""
        operator = self.operator(x.dtype.to_real())
        if self.true_blocks and isinstance(operator, BlindOperator):
            operator = operator.at(self.true_blocks)
        with self.spec.blame("operator"):
            try:
                return operator.A(x.clone())
            except (RuntimeError, IndexError) as error:
                raise InputError(
                    f"it does not take a {times(x.shape[1:])} image of {x.dtype} ({one_line(error)}); "
                    "match its size with data.crop, or its precision with dtype"
                ) from error

    def black(self) -> Tensor:
        """An image that the operator takes."""
        operator = self.operator()
        return replace(self.context.space, is_complex=operator.complex_images).widened(operator.beyond_border).zeros()

    def _built(self, context: Context) -> Operator:
        config, is_simulated = self.spec.operator, context.measurements is None
        if not is_simulated and (missing := config.unstated()):
            raise InputError(f"real measurements need {missing}")
        operator = context.operator(config, sees_measurements=True)
        with self.spec.blame("fidelity"):
            operator = self.spec.fidelity.weighted(context, operator)
        if not isinstance(operator, BlindOperator):
            return operator
        if is_simulated:
            self.true_blocks = config.true_blocks(context) or operator.truth
        return operator.at(operator.guess)


def grouped(spec: Spec, inputs: list[Input], reader: Reader, device: torch.device) -> list[Group]:
    groups: dict[object, Group] = {}

    def group_of(entry: Input, is_complex: bool, measurements: Tensor | None = None, own: int | None = None) -> Group:
        """`own` is the position of a slice that has an operator to itself."""
        key = (
            entry.shape,
            entry.dtype,
            is_complex,
            entry.is_rgb,
            entry.voxel,
            None if own is None else (entry.name, own),
        )
        context = Context(entry.shape, entry.dtype, device, spec.seed, reader, is_complex, measurements)
        context = replace(context, is_rgb=entry.is_rgb and not is_complex, voxel=entry.voxel, axes=spec.data.axes)
        if own is not None:
            context = replace(context, slice=own, slice_count=len(stacks), scan=entry.scan)
        return groups.setdefault(key, Group(spec, context, Stopwatch(reader)))

    for entry in inputs:
        if entry.truth is not None:
            group = group_of(entry, spec.data.complex or entry.truth.is_complex())
            group.slices += [Slice(entry, index, image) for index, image in enumerate(entry.truth)]
            continue
        assert entry.measured is not None
        dims = spec.operator.slice_dims
        stacks = entry.measured.reshape(-1, *entry.measured.shape[-dims:]) if dims else [entry.measured]
        for position, stack in enumerate(stacks):
            group = group_of(entry, spec.data.complex, stack, position if dims else None)
            if stack.is_complex() and not group.measure(group.black()).is_complex():
                group = group_of(entry, True, stack, position if dims else None)
            if not group.slices and position == 0:
                _require_the_users_own(group)
            with spec.blame("data", "measurements"):
                parts = _fitted(stack, group.measure(group.black()), entry)
            group.slices += [Slice(entry, position + index, part) for index, part in enumerate(parts)]
    return [group for group in groups.values() if group.slices]


def _require_the_users_own(group: Group) -> None:
    """An operator that changes with the seed measured the data only if the spec says which seed."""
    spec, context = group.spec, group.context
    if "seed" in spec.model_fields_set or spec.operator.resamples:
        return
    x, other = noise_like(group.black(), 0), replace(context, seed=context.seed + 1, inferred=[], warnings=[])
    with spec.blame("operator"), full_precision(), torch.no_grad():
        drawn = spec.fidelity.weighted(other, other.operator(spec.operator, sees_measurements=True))
        ours, theirs = group.measure(x), drawn.A(x.clone())
        if ours.shape != theirs.shape or norm(ours - theirs) > 0.01 * norm(ours):
            raise InputError(
                f"{spec.operator.type} would draw its mask or matrix at random, which is not how these measurements "
                "were taken; give the real one, or if pnpkit drew it, state the seed at the top of the spec"
            )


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
