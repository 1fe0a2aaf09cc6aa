"""From the end of a run to its result."""

from torch import Tensor

from ..core.fidelity import Blocks
from ..core.setup import Setup
from .driver import Solution


def final_blocks(setup: Setup, solution: Solution, row: int = 0) -> Blocks:
    """The unknowns of one image of the batch."""
    blocks = {name: solution.state[name] for name in setup.start}
    if solution.stop != "diverged":
        blocks["x"] = final_image(setup, blocks["x"], row, has_moved=solution.iterations > 0)
    return blocks


def final_image(setup: Setup, x: Tensor, row: int = 0, has_moved: bool = True) -> Tensor:
    """A fixed schedule ends with more than its last iterate x."""
    if not setup.schedule.is_fixed:
        return x
    problem = setup.problem.select(slice(row, row + 1))
    x = x.lerp(setup.start["x"][[row]], setup.schedule.start_share)
    if setup.schedule.ends_on_data and has_moved:
        x = problem.prox(x, setup.solver.step_size(problem), guess=x)
    return problem.fidelity.finished(x)


def as_result(setup: Setup, x: Tensor) -> Tensor:
    """The block "x" with its hot pixels back, and without what lies beyond the border."""
    return setup.problem.operator.image(x if setup.spikes is None else x + setup.spikes)
