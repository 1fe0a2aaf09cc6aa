"""From the end of a run to its result."""

from torch import Tensor

from ..core.fidelity import Blocks
from ..core.setup import Setup
from .driver import Solution


def final_blocks(setup: Setup, solution: Solution, row: int = 0) -> Blocks:
    """The unknowns of one image of the batch. A fixed schedule ends with more than its last iterate."""
    blocks = {name: solution.state[name] for name in setup.start}
    if setup.schedule.is_fixed and solution.stop != "diverged":
        problem = setup.problem.select(slice(row, row + 1))
        x = blocks["x"].lerp(setup.start["x"][[row]], setup.schedule.start_share)
        if setup.schedule.ends_on_data and solution.iterations:
            x = problem.prox(x, setup.solver.step_size(problem), guess=x)
        blocks["x"] = problem.fidelity.finished(x)
    return blocks


def as_result(setup: Setup, x: Tensor) -> Tensor:
    """The block "x" with its hot pixels back, and without what lies beyond the border."""
    return setup.problem.operator.image(x if setup.spikes is None else x + setup.spikes)
