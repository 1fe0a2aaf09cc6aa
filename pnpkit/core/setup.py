"""Everything that a run starts from."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from .fidelity import Blocks, Fidelity
from .problem import Problem
from .schedule import Schedule
from .solver import Solver


@dataclass(frozen=True)
class Setup:
    """A problem that is ready to solve, with the truth where the measurements were simulated."""

    problem: Problem
    """The `Problem`, in the units that the prior sees."""
    solver: Solver
    """The `Solver`."""
    start: Blocks
    """The first estimate of each block. The image is `start["x"]`."""
    truth: Tensor | None
    """The batch of true images. None for real measurements."""
    operator_truth: Blocks | None = None
    """The further blocks that a blind problem was simulated with."""
    schedule: Schedule = field(default_factory=Schedule)
    spikes: Tensor | None = None
    """Isolated bright pixels that were taken out of the problem, and that go back into its answer."""
    restart: Callable[[Fidelity], Tensor] | None = None
    """The start of "x" for other measurements. None where it does not depend on them."""
