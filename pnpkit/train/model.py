"""The keys of a training spec."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from ..plugins.networks import EnergyNetworkConfig, NetworkRef, Weights, one_of
from ..registry import Config, OperatorRef, SolverRef
from ..spec.model import AxisLetters, Located, Sources


class TrainingData(Config):
    """Clean examples. Each channel of a colour image counts as a grey one."""

    images: Sources | None = Field(None, description="A file, folder, glob or list.")
    axes: AxisLetters = Field(None, exclude=True)  # a checkpoint has the hash of the pictures as they were read
    simulated: Literal["coils", "kernels"] | None = Field(
        None, description="In place of images: simulated coil maps or blur kernels."
    )
    held_out: int | None = Field(None, ge=1, description="Images kept for validation. Default: one in 40.")
    patch: int = Field(72, ge=4, le=1024, description="The side of the random crops.")
    zoom: float = Field(1, ge=1, le=8, description="A third of the crops are enlarged, by up to this factor.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("images", "simulated")
        if self.images is None and self.simulated is None:
            raise ValueError("there is nothing to train on; give images or simulated")
        return self


class DenoiseTask(Config):
    """Remove white Gaussian noise."""

    type: Literal["denoise"] = "denoise"
    sigma: tuple[PositiveFloat, PositiveFloat] = Field(
        (0.002, 0.2), description="The noise level, or its range, for images in [0, 1]."
    )

    @field_validator("sigma", mode="before", json_schema_input_type=float | tuple[float, float])
    @classmethod
    def _one_level(cls, sigma: Any) -> Any:
        return (sigma, sigma) if isinstance(sigma, int | float) else sigma


class UnrollTask(Config):
    """Remove the artifacts of one operator's iterations: Liu et al. 2021, eqs. 9-14."""

    type: Literal["unroll"] = "unroll"
    operator: OperatorRef = Field(description="The operator that measurements are simulated with.")
    solver: SolverRef = Field("pnpkit:pnp_pgm", validate_default=True, description="The solver whose step is unrolled.")
    iterations: int = Field(90, ge=1, le=10_000, description="How many iterations are unrolled.")
    smoothness: float = Field(10, ge=0, description="The weight, in the loss, of |x - D(x)|^2 at the last iterates.")
    late: int = Field(3, ge=1, description="How many of the last iterates that concerns.")
    noise: float = Field(0, ge=0, description="Standard deviation of the noise added to the measurements.")
    sigma: PositiveFloat = Field(0.1, description="The level that a noise-conditioned network is held at.")


class TrainingProblem(Config):
    """One entry of the list `problems` of the tasks `stationary` and `schedule`."""

    operator: OperatorRef = Field(description="The operator that measurements are simulated with.")
    noise: tuple[NonNegativeFloat, NonNegativeFloat] = Field(
        (0, 0), description="The range of the noise that is added to the measurements."
    )
    share: float | None = Field(
        None, ge=0, le=1, description="The teacher's share for this problem, if it serves that less well."
    )


class StationaryTask(Config):
    """Bring the stationary points that `descent` finds near the clean images. For the network `energy`."""

    type: Literal["stationary"] = "stationary"
    problems: list[TrainingProblem] = Field(min_length=1, description="Each has an operator and a range of noise.")
    searches: int = Field(2, ge=1, le=64, description="How many batches of each problem are being solved at a time.")
    visits: int = Field(10, ge=1, description="How many steps use a batch before a new one takes its place.")
    updates: int = Field(5, ge=1, description="How many updates take a batch nearer its stationary point in a step.")
    denoising: float = Field(4, ge=0, description="The weight of the loss of `denoise`, which keeps D a denoiser.")
    sigma: tuple[PositiveFloat, PositiveFloat] = Field((0.01, 0.2), description="The range of noise in that loss.")

    @property
    def pool(self) -> int:
        return self.searches * len(self.problems)


class ScheduleTask(Config):
    """Bring the answer of the default run near the clean images, by differentiating the whole run."""

    type: Literal["schedule"] = "schedule"
    problems: list[TrainingProblem] = Field(min_length=1, description="Each has an operator and a range of noise.")
    blurs: list[tuple[NonNegativeFloat, NonNegativeFloat]] = Field(
        [], description="Each range of noise here adds a problem whose kernel is a new Gaussian or shake at every step."
    )
    iterations: tuple[PositiveInt, PositiveInt] = Field((12, 24), description="The range of the run's length.")


class Teacher(Config):
    """A denoiser whose results stand in for the clean images. They vary less, so each step teaches more."""

    weights: Weights = Field("learned", description="A unet, by file or bundled name.")
    share: float = Field(0.8, gt=0, le=1, description="Its share of the target. The rest is the clean image.")


class TrainSpec(Located):
    """What to train, on what, and for how long."""

    version: Literal[1] = Field(1, description="The version of the spec format.")
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds the first weights, the split, the crops and the noise.")
    data: TrainingData = Field(description="A file, folder or glob, or the keys below.")
    network: NetworkRef | None = Field(None, description="The architecture. Default: unet.")
    start: Weights | None = Field(
        None, description="In place of network: weights to go on from, by file or bundled name."
    )
    kept: float = Field(0, ge=0, lt=1, description="The share of the starting weights in those that are written.")
    task: Annotated[
        DenoiseTask | UnrollTask | StationaryTask | ScheduleTask,
        one_of(DenoiseTask, UnrollTask, StationaryTask, ScheduleTask),
    ] = Field("denoise", validate_default=True, description="What the network is asked to do.")
    teacher: Teacher | None = Field(None, description="A denoiser to learn from, in the tasks denoise and stationary.")
    steps: int = Field(10_000, ge=1, description="How many times the weights are updated.")
    batch: int = Field(6, ge=1, le=4096, description="How many crops each update uses.")
    learning_rate: PositiveFloat = Field(
        0.01, description="The highest learning rate. It rises briefly, holds, and falls to zero."
    )
    validate_every: int = Field(500, ge=1, description="Steps between validations.")
    arithmetic: Literal["float32", "bfloat16"] = Field(
        "float32",
        description="The number type of the layers. bfloat16 is up to twice as fast where the processor has it.",
    )
    precision: Literal["float32", "float16"] = Field("float32", description="The number type of the stored weights.")

    @field_validator("data", mode="before", json_schema_input_type=str | TrainingData)
    @classmethod
    def _images_alone(cls, data: Any) -> Any:
        return data if isinstance(data, dict | TrainingData) else {"images": data}

    @model_validator(mode="after")
    def _one_network(self) -> Self:
        if not isinstance(self.network, EnergyNetworkConfig):  # which can take over the weights of a unet
            self.at_most_one_of("network", "start")
        if self.kept and (self.start is None or self.network):
            raise ValueError("kept mixes the result with a start of the same kind; give start and no network")
        if self.teacher and not isinstance(self.task, DenoiseTask | StationaryTask):
            raise ValueError(f"the task {self.task.type} takes no teacher; remove it")
        return self
