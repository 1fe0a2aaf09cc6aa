"""What components are built with."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..core.blind import BlindOperator
from ..core.errors import InputError, times
from ..core.image import Image, Voxel
from ..core.limits import require_memory
from ..core.operator import Operator
from ..core.prior import Prior
from ..core.scan import Scan
from ..core.schedule import Schedule
from ..core.space import ImageSpace
from ..core.tensors import Shape
from ..defaults.conditions import Conditions
from ..defaults.constants import FITTED, Constants
from ..defaults.descent import plan_descent
from ..defaults.schedule import plan
from ..io.reader import Reader
from ..io.voxels import voxel_of
from ..plugins.adapters import as_operator, prior_of
from ..plugins.complex_images import ComplexOperator, ComplexPrior
from ..plugins.operators.volumes import EachSlice
from ..plugins.priors.colour import LUMINANCE_GAIN, InColourBasis, takes_luminance
from ..plugins.priors.planes import OnPlanes, largest_plane
from ..registry import ArraySource, OperatorConfig, PriorConfig

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """The `BuildContext` of one image shape, precision and device."""

    shape: Shape
    dtype: torch.dtype
    device: torch.device
    seed: int
    reader: Reader
    complex_images: bool = False
    measurements: Tensor | None = None
    scan: Scan | None = None
    slice: int = 0
    slice_count: int = 1
    constants: Constants = FITTED
    count: float = 1.0
    measure: Callable[[], Conditions] | None = None
    plans: list[Schedule] | None = None
    """Where the schedules that a prior asks for are noted."""
    is_rgb: bool = False
    is_light: bool = False
    voxel: Voxel | None = None
    axes: str | None = None
    value_range: Callable[[], tuple[float, float]] = lambda: (0.0, 1.0)
    inferred: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def space(self) -> ImageSpace:
        return ImageSpace(self.shape, self.dtype, self.device, self.complex_images)

    def infer(self, sentence: str) -> None:
        self.inferred.append(sentence)

    def warn(self, sentence: str) -> None:
        self.warnings.append(sentence)

    def conditions(self) -> Conditions:
        if self.measure is None:
            raise InputError("there are no measurements here to choose a strength from; give it as a number")
        return self.measure()

    def schedule(self, is_averaged: bool = False) -> Schedule:
        conditions = self.conditions()
        made = plan_descent(conditions) if conditions.is_minimised else plan(conditions, is_averaged, self.constants)
        if self.plans is not None:
            self.plans.append(made)
        return made

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self.reader.derived:
            self.reader.derived[key] = make()
        return self.reader.derived[key]

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)

    def image(self, source: ArraySource) -> Image:
        image = self.reader.image(source)
        if image.map_sets > 1:
            self.infer(f"Of the {image.map_sets} sets of maps along BART's dimension 4, the first is used.")
        return image

    def array(self, source: ArraySource) -> Tensor:
        image = self.image(source)
        array = image.in_units(image.values) if image.levels else image.values
        return torch.from_numpy(array.astype(complex if array.dtype.kind == "c" else float))

    def voxel_of(self, source: ArraySource) -> Voxel | None:
        return voxel_of(self.reader.image(source))

    def weights(self, file: Path) -> dict[str, Tensor]:
        checkpoint = self.reader.weights(file)
        self.inferred.extend(checkpoint.inferred)
        return dict(checkpoint)

    def prior(self, config: PriorConfig) -> Prior:
        prior = replace(self, complex_images=False)._real_prior(config)
        return ComplexPrior(prior) if self.complex_images and not prior.takes_complex else prior

    def _real_prior(self, config: PriorConfig) -> Prior:
        if len(self.shape) > 3 and not config.takes_volumes:
            return OnPlanes(replace(self, shape=largest_plane(self.shape))._real_prior(config), self.shape, self.voxel)
        earlier, prior = len(self.plans or ()), self._as_configured(config)
        if not (self.is_rgb and prior.grey and self.space.channels == 3):
            return prior
        if not takes_luminance(prior, self.space):
            self.infer("The prior takes red, green and blue one by one, since it does not serve beyond 0 to 1.")
            return prior
        self.infer("The prior sees red, green and blue as luminance and chroma; data.rgb: false gives it each alone.")
        # Only now is it known that the schedule is the luminance's. An energy would smooth the chroma too much by it,
        # and so would the short run, whose levels are high already.
        if self.plans and len(self.plans) > earlier and not (self.conditions().is_minimised or self.plans[-1].pace):
            del self.plans[earlier:]
            conditions = self.conditions()
            of_luminance = replace(conditions, contrast=LUMINANCE_GAIN * conditions.contrast)
            prior = replace(self, measure=lambda: of_luminance)._as_configured(config)
        return InColourBasis(prior)

    def _as_configured(self, config: PriorConfig) -> Prior:
        # A plugin that draws from the global generator must come out the same in every precision.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            return prior_of(config, self)

    def operator(
        self, config: OperatorConfig, space: ImageSpace | None = None, sees_measurements: bool = False
    ) -> Operator:
        space = space or self.space
        if len(space.shape) > 3 and not config.spans_slices(self.image):
            channels, depth, *size = space.shape
            return EachSlice(self.operator(config, replace(space, shape=(channels, *size))), depth)
        context = self if sees_measurements else replace(self, measurements=None, scan=None)
        return replace(context, shape=space.shape, complex_images=space.is_complex)._built(config)

    def _built(self, config: OperatorConfig) -> Operator:
        with torch.random.fork_rng(devices=[]), _BoundedAllocations():
            torch.default_generator.manual_seed(self.seed)
            operator = as_operator(config.build(self), self)
        if isinstance(operator, BlindOperator):
            if tuple(operator.shape) != self.shape or (self.complex_images and not operator.complex_images):
                raise InputError(
                    f"the model is for {'complex' if operator.complex_images else 'real'} {times(operator.shape)} "
                    f"images, and these are {times(self.shape)}; match it with data.crop, or build it for these"
                )
            return operator
        return ComplexOperator(operator) if self.complex_images and not operator.complex_images else operator


class _BoundedAllocations(torch.overrides.TorchFunctionMode):
    """Refuses a tensor too large for this machine, in anyone's code. Left to try, the system may kill the process."""

    FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.eye, torch.rand, torch.randn, torch.randint)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in self.FACTORIES and "out" not in kwargs:
            options = {key: value for key, value in kwargs.items() if key not in ("generator", "pin_memory")}
            plan = func(*args, **{**options, "device": "meta"})
            require_memory(plan.shape, plan.element_size(), "the operator")
        return func(*args, **kwargs)


def choose_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f'unknown device "{name}"; use auto, cpu, cuda or cuda:N')
    if kind == "cuda" and int(index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f'there is no device "{name}": torch sees {count} CUDA devices; use auto or cpu')
    return torch.device(name)
