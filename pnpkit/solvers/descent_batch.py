"""The images of a descent that are still running. They are judged by the gradient, not by how far a step moves them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..core.descent import WALL, Minimiser
from ..core.solver import State
from ..core.tensors import flat, norm
from .acceleration import Plain
from .batch import Batch, End


class _Unrecorded(Plain):
    steady = False


class DescentBatch(Batch):
    def __init__(self, point: Tensor, solver: Minimiser, unpack: Callable[[Tensor], State], damping: float) -> None:
        super().__init__(point, _Unrecorded(), [point.shape[1]], [damping])
        self.solver, self.unpack = solver, unpack
        self.objectives = self.scale.new_empty(len(point), 0)

    def settle(self, method: Plain, tol: float) -> None:
        super().settle(self.method, tol)

    def _advance(self, point: Tensor, image: Tensor) -> Tensor:
        state, running = self.unpack(point), ~self.stopped
        reading = self.solver.read(state)
        self.latest = torch.where(reading.slope == 0, 0.0, reading.slope / norm(state["x"])) / self.damping[0]
        self.objectives = torch.cat([self.objectives, reading.objective[:, None]], dim=1)
        self.answer, self.residual = (
            point.where(running[:, None], self.answer),
            self.latest.where(running, self.residual),
        )
        self.diverged = self.diverged | (running & ~(reading.objective + reading.slope).isfinite())
        self.lived = self.lived + running
        self.stopped = self.stopped | self.diverged | reading.is_stuck | (self.latest <= self.tol)
        return image

    def ended(self, all_of_them: bool, stalls: Sequence[str | None] | None = None) -> Iterator[End]:
        for end in super().ended(all_of_them):
            state, objective = self.unpack(end.answer), self.objectives[self.images.index(end.image)].tolist()
            reading, end = self.solver.read(state), replace(end, objective=objective[: len(end.history)])
            if not math.isfinite(float(reading.objective + reading.slope)):
                yield replace(end, failure="the objective or its gradient is NaN or infinite; run pnpkit verify")
            elif flat(state["x"]).abs().max() > reading.wall:
                failure = f"the image grew {WALL:g}-fold as the objective fell; the energy may have no lower bound"
                yield replace(end, diverged=True, failure=failure)
            elif reading.is_stuck and not end.residual <= self.tol:
                failure = (
                    f"no step lowers the objective, with the residual at {end.residual:.1e}, above tol = {self.tol:g}; "
                    "either rounding allows no less, so raise tol, or the energy has a kink, so run pnpkit verify"
                )
                yield replace(end, failure=failure)
            else:
                yield end
