"""The config base classes of the parts of a problem, and what they are told. `build` imports the heavy code."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeVar

from pydantic import Field, PositiveFloat

from .fields import ArrayRef, ArraySource, AutoOrPositive, Config, Level
from .scans import ScanContext

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from ..core.fidelity import Blocks, Fidelity
    from ..core.image import Image, Voxel
    from ..core.operator import Operator
    from ..core.prior import Prior
    from ..core.scan import Scan
    from ..core.schedule import Schedule
    from ..core.solver import Solver
    from ..core.space import ImageSpace
    from ..defaults.conditions import Conditions

T = TypeVar("T")
TYPICAL_AMPLITUDE = 0.03
"""Of the noise that a prior removes from images in [0, 1]."""
Acceleration = Literal["auto", "none", "nesterov", "anderson"]


class BuildContext(Protocol):
    """What `build` is told. A component is built again for each image shape, device and precision."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(channel, height, width) of one image, or (1, depth, height, width) where the operator spans slices."""

    @property
    def dtype(self) -> torch.dtype:
        """float32 or float64, for complex images too."""

    @property
    def device(self) -> torch.device: ...

    @property
    def space(self) -> ImageSpace:
        """The shape, precision, device and kind of number of one image, together."""

    @property
    def count(self) -> float:
        """For a fidelity that is `per_input`: what one count of the measurements is in the problem's units."""

    @property
    def seed(self) -> int: ...

    @property
    def measurements(self) -> Tensor | None:
        """Real measurements, if the spec has them: the slice in hand where an operator sets `slice_dims`."""

    @property
    def scan(self) -> Scan | None:
        """What the operator's `read_scan` made of the file that those measurements are from."""

    @property
    def slice(self) -> int:
        """The position of those measurements in their volume."""

    @property
    def slice_count(self) -> int:
        """How many slices that volume has."""

    @property
    def complex_images(self) -> bool: ...

    @property
    def is_light(self) -> bool:
        """Whether the measurements are photon counts, or a stack of light that is solved as one image."""

    @property
    def voxel(self) -> Voxel | None:
        """That of a volume which is one image, where its file states it."""

    @property
    def axes(self) -> str | None:
        """`data.axes`."""

    def voxel_of(self, source: ArraySource) -> Voxel | None:
        """That of another file."""

    def generator(self) -> torch.Generator:
        """A CPU generator that starts from the spec's seed."""

    def array(self, source: ArraySource) -> Tensor:
        """The array on the CPU, in float64 or complex128. Its file's hash goes into the results."""

    def image(self, source: ArraySource) -> Image:
        """The same as a record: its stored `values`, and the `axes`, `white` and `alpha` that its file states."""

    def weights(self, file: Path) -> dict[str, Tensor]:
        """The tensors of a checkpoint, read without running code from it."""

    def prior(self, config: PriorConfig) -> Prior:
        """Build a nested prior."""

    def operator(
        self, config: OperatorConfig, space: ImageSpace | None = None, sees_measurements: bool = False
    ) -> Operator:
        """Build a nested operator, for this image or for another space."""

    def conditions(self) -> Conditions:
        """The noise, contrast and coverage of the image in hand. A prior that asks is built for each image."""

    def schedule(self, is_averaged: bool = False) -> Schedule:
        """The run that those conditions call for. A denoiser of (x, sigma) takes its `level` from this."""

    @property
    def value_range(self) -> Callable[[], tuple[float, float]]:
        """For a prior: whole numbers between which its images lie, by a first estimate. Mostly 0 and 1."""

    def infer(self, sentence: str) -> None:
        """List, in the result, something that was taken to be so without being stated."""

    def warn(self, sentence: str) -> None:
        """Put a warning in the result."""

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, kept under `key` for all the builds of one experiment."""


class ComponentConfig(Config):
    """Name a component with `type: Literal["name"] = "name"`. Its docstring is what `list` shows."""

    kind: ClassVar[str]
    type: str

    @classmethod
    def component_name(cls) -> str:
        name = cls.model_fields["type"].default
        if not isinstance(name, str):
            raise TypeError(f'{cls.__name__} has no name; add `type: Literal["name"] = "name"`')
        return name

    @classmethod
    def summary(cls) -> str:
        return " ".join((cls.__doc__ or "").strip().partition("\n\n")[0].split())


class OperatorConfig(ComponentConfig):
    kind = "operator"
    slice_dims: ClassVar[int | None] = None
    """Set by an operator that calibrates itself on each slice of measurements: the dimensions of one."""
    resamples: ClassVar[bool] = False
    """Whether a mask that it draws for real measurements only ever picks among their own samples."""
    reads_scans: ClassVar[bool] = False
    """Whether real measurements go through `read_scan`, since their file is not laid out as a picture is."""
    default_priors: ClassVar[Mapping[str, str]] = {}
    """For a blind model: its further blocks, and the prior of each."""

    @property
    def is_blind(self) -> bool:
        return bool(self.default_priors)

    @abstractmethod
    def build(self, ctx: BuildContext) -> Operator | Any:
        """An `Operator`, or any object with `A` and `A_adjoint`."""

    def image_shape(self, measured: tuple[int, ...]) -> tuple[int, ...] | None:
        """The shape of the image behind measurements of this shape; None if `data.shape` must say."""
        return None

    def spans_slices(self, read: Callable[[ArraySource], Image]) -> bool:
        """Whether it mixes the slices of a volume, which is then one image. `read` opens an array of the config."""
        return False

    def picture_sampling(self) -> tuple[int, float] | None:
        """If the measurements are a picture too: its pixels' spacing, and the first one's place, in the image's."""
        return None

    def unstated(self) -> str | None:
        """What real measurements need that this config would have to make up, and the remedy."""
        return None

    def estimated_part(self) -> str | None:
        """What it estimates from real measurements and then takes as known, and the key that would state it."""
        return None

    def wants_proximal_steps(self, has_schedule: bool) -> bool:
        """Whether `pnp_admm` is its default solver. `has_schedule` says that the prior's strength follows the step."""
        return False

    def unstated_as_a_part(self) -> str | None:
        """The same, in a place of a chain or a stack where it does not see the measurements."""
        return self.unstated()

    def read_scan(self, image: Image, ctx: ScanContext) -> Scan:
        """The slices of one file, and the geometry that they share."""
        raise NotImplementedError

    def files_in_a_scan(self, ctx: ScanContext) -> int | None:
        """How many files make one scan, where each holds one view."""

        return None

    def true_blocks(self, ctx: BuildContext) -> Blocks | None:
        """For a blind model: the further blocks that measurements are simulated with."""
        return None


class PriorConfig(ComponentConfig):
    kind = "prior"
    strength: ClassVar[str | None] = None
    """The option that a schedule varies."""
    for_images: ClassVar[bool] = True
    """False for a prior that is meant for a block of the operator."""

    @property
    def takes_volumes(self) -> bool:
        """Whether it is built for a volume's own shape. If not, it is built for pictures, and given the planes."""
        return False

    @property
    def wants_long_steps(self) -> bool:
        """Whether its noise level is open and it promises no convergence, so that a schedule is the whole run."""
        return False

    @property
    def is_energy(self) -> bool:
        """Whether it is the gradient step on an energy, which makes `descent` its solver."""
        return False

    @property
    def amplitude(self) -> float | None:
        """Its strength, where that is a number in the image's units."""
        value = getattr(self, self.strength or "", None)
        return value if isinstance(value, float) and value > 0 else None

    def joins(self, operator: OperatorConfig, block: str) -> bool:
        """Whether it has joint steps of its own for this block of this operator."""
        return False

    def warm_up(self) -> list[PriorConfig]:
        """The priors that the spec puts before this one, one for each iteration."""
        return []

    @abstractmethod
    def build(self, ctx: BuildContext) -> Prior | Any:
        """A `Prior`, an `nn.Module` or a plain function from images to images."""


class DenoiserConfig(PriorConfig):
    """A prior whose `build` returns a module or a function of (x, sigma), for images in [0, 1]."""

    strength = "sigma"
    sigma: Level | None = Field("auto", description="The noise level that it is told. auto is the default schedule.")
    max_sigma: PositiveFloat | None = Field(
        None, description="The highest level that it was trained for. Heavier noise is scaled down to this."
    )
    output: Literal["image", "noise"] = Field(
        "image", description="What the model returns. For noise, D(x) = x - model(x, sigma)."
    )

    @property
    def wants_long_steps(self) -> bool:
        return self.sigma == "auto"


class FidelityConfig(ComponentConfig):
    kind = "fidelity"
    default_solver: ClassVar[str] = "pnpkit:pnp_pgm"

    @property
    def per_input(self) -> bool:
        """Whether it has an option in the measurements' own units, and so is built for each input."""
        return False

    @property
    def simulated_count(self) -> float | None:
        """The value of one photon in what `simulate` gives."""
        return None

    @abstractmethod
    def build(self, ctx: BuildContext, operator: Operator, y: Tensor) -> Fidelity: ...

    def weighted(self, ctx: BuildContext, operator: Operator) -> Operator:
        """The operator that the whole problem is posed with."""
        return operator

    def simulate(self, clean: Tensor, seed: int) -> Tensor:
        """Measurements from Ax, before `data.noise` is added."""
        return clean


class SolverConfig(ComponentConfig):
    kind = "solver"
    step: AutoOrPositive = Field(
        "auto", description="The step size. In PnP it changes the result, as a weight on the data."
    )
    tol: float = Field(1e-5, ge=0, description="Stop when |update(x) - x| / |x| is at most this.")
    max_iter: int | None = Field(
        None, ge=0, description="Stop after this many iterations. Default: 500, or the length of the prior's schedule."
    )
    acceleration: Acceleration = Field("auto", description="How the run extrapolates from earlier steps.")
    init: ArrayRef | None = Field(None, description="An image to start from. Default: A'y / lambda.")

    @property
    def leaves_step_to_schedule(self) -> bool:
        return False

    @abstractmethod
    def build(self, ctx: BuildContext) -> Solver: ...


KINDS = ("operator", "prior", "fidelity", "solver", "check", "theorem", "certificate")
