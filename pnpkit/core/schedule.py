"""How a run goes, apart from the map that it iterates."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .fidelity import Blocks
from .positivity import Sparsity
from .prior import Prior
from .problem import Pace, Problem
from .solver import Solver, State

MAX_ITER = 500


class Phase(ABC):
    """A part of one image's run, with a solver and a schedule of its own."""

    length: int

    @abstractmethod
    def begin(self, problem: Problem, blocks: Blocks) -> tuple[Problem, Solver, Blocks, Schedule]:
        """What to iterate, from where the phase before left the blocks."""

    def end(self, solver: Solver, state: State, blocks: Blocks) -> Blocks:
        return {name: state.get(name, block) for name, block in blocks.items()}


@dataclass(frozen=True)
class Schedule:
    """By default there is no warm-up, and the run goes on until it reaches a fixed point."""

    level: float | None = None
    """The noise level that the final prior is told, where the measurements chose it."""
    levels: Sequence[float] = ()
    """The noise level at each iteration of the warm-up."""
    dither: float = 0.0
    """The noise that is added to the denoiser's input in the warm-up, as a share of the level."""
    smoothing: float = 0.0
    """The width in pixels below which the denoiser sees fresh Gaussian noise in place of its input's detail."""
    tilt: float = 0.0
    """For RGB: how far the basis of luminance and chroma leans in each iteration of the warm-up, in radians."""
    guides_chroma: bool = False
    """For RGB: whether the prior sees only the luminance in the warm-up, and a filter that it guides the chroma."""
    pace: Pace | None = None
    """For the short default run, which the bundled network `unrolled` was trained to make."""
    data_weight: float | None = None
    """The step times lambda that goes with `level`."""
    sparsity: Sparsity | None = None
    """For a microscope stack, the penalty on haze, for a data term whose typical curvature is 1."""
    warm_up: Mapping[str, Sequence[Prior]] = field(default_factory=dict)
    """For each block that has one, its prior at each iteration of the warm-up."""
    averaged_share: float = 0.0
    """If above 0, the warm-up is the whole run, whose answer is the mean of this last share of its iterates."""
    ends_on_data: bool = False
    """Whether that mean takes one more data step, since the measurements are nearly exact."""
    start_share: float = 0.0
    """The share of the start in the answer, where the noise is heavier than any that the denoiser has learnt."""
    length: int = MAX_ITER
    is_fixed: bool = False
    """Whether the run is meant to end after `length` iterations, at a point that need not be a fixed point."""
    is_denoising: bool = False
    """Whether every pixel is measured, so that the answer is one call of the prior, and a second confirms it."""
    tol: float = 1e-5
    acceleration: str = "auto"
    opening: Schedule | None = None
    """For a solver that lowers an objective, the warm-up is a run of its own, with this step and this averaging."""
    phases: Sequence[Phase] = ()
    """If there are any, the run is these, one after another."""
