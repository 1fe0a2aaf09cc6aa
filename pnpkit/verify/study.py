"""What checks work with: one problem in two precisions, its pictures, a budget, and shared findings."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..core.errors import times
from ..core.setup import Setup
from ..core.structure import Convolutional, Differentiable, Linear, innermost, is_ours, spectrum_of
from ..core.tensors import Shape, norm
from ..registry import ArraySource
from .bench import DOUBLE, SINGLE, Bench, precise_bench, working_bench
from .search.draws import explore
from .strategies import Probe, Scene
from .verdicts import NotApplicable

T = TypeVar("T")
CROP = 64


class Study:
    """`build` gives the problem, for a few images of one size, in the precision asked for.

    Probes are cut from `pictures`, or from the solver's starts if there are none. `read` opens an array.
    """

    def __init__(
        self,
        build: Callable[[torch.dtype | None], Setup],
        pictures: Sequence[Tensor],
        read: Callable[[ArraySource], Tensor],
        *,
        seed: int = 0,
        budget: float = 1.0,
        named: bool = False,
    ) -> None:
        self._build, self.read, self.seed, self.budget = build, read, seed, budget
        self.named = named
        """Whether the spec names its checks, which turns some measurements into claims."""
        self.working: Bench = working_bench(build(None))
        self._like = self.working.start["x"]
        self.shape: Shape = tuple(self._like.shape[1:])
        self._pictures = list(pictures) or list(self._like)
        self._findings: dict[Hashable, Any] = {}

    @cached_property
    def precise(self) -> Bench:
        return precise_bench(self.working, self._build)

    @cached_property
    def scene(self) -> Scene:
        """Renders probes at the operator's size."""
        return Scene(self._pictures, self._like)

    @cached_property
    def prior_scene(self) -> Scene:
        """Renders probes for the prior alone: crops, where it is local."""
        return Scene(self._pictures, self._like[..., :CROP, :CROP]) if self.working.prior.local else self.scene

    @property
    def domain(self) -> str:
        return f"{times(self.shape)} images"

    @property
    def prior_domain(self) -> str:
        size = self.prior_scene.shape
        return (
            self.domain
            if size == self.shape
            else f"images up to {times(self.shape)}, searched on {times(size[1:])} crops"
        )

    def effort(self, count: int, shape: Shape | None = None, least: int = 2) -> int:
        """`count` under the default budget on 64x64 images, and fewer on larger ones."""
        pixels = math.prod((shape or self.shape)[1:])
        return max(least, round(count * self.budget * min(1.0, (CROP**2 / pixels) ** 0.25)))

    def explore(self, score: Callable[[Probe], float], examples: int) -> list[tuple[float, Probe]]:
        """Probes drawn by hypothesis and steered towards a high score, best first."""
        return explore(self.scene.probes(), score, examples, self.seed)

    def shared(self, find: Callable[..., T], *arguments: Hashable) -> T:
        """`find(self, *arguments)`, computed once however many checks ask."""
        key = (find, arguments)
        if key not in self._findings:
            self._findings[key] = find(self, *arguments)
        return self._findings[key]

    def known(self, find: Callable[..., T], *arguments: Hashable) -> T | None:
        """What `shared` would give, if a check has already paid for it."""
        return self._findings.get((find, arguments))

    @cached_property
    def operator_tolerance(self) -> float:
        return self._tolerance(spectrum_of(self.working.operator) is not None, self.precise.operator_rounding)

    @cached_property
    def prior_tolerance(self) -> float:
        has_weights = isinstance(innermost(self.working.prior), Convolutional | Differentiable | Linear | None)
        return self._tolerance(not has_weights, self.precise.prior_rounding)

    def _tolerance(self, exact: bool, rounding: float) -> float:
        """By how much a claim may be off. Weights and others' constants have often been rounded to float32."""
        if exact:
            return 10 * DOUBLE
        return 5e-7 if self.precise is self.working and rounding == DOUBLE else 1e-5

    @property
    def solver_is_ours(self) -> bool:
        """Whether the iteration is known to be the one in the theory, and not just declared to be."""
        return is_ours(self.working.solver) and is_ours(self.working.problem.fidelity)

    @property
    def is_blind(self) -> bool:
        return len(self.working.start) > 1

    def require_a_known_operator(self) -> None:
        if self.is_blind:
            raise NotApplicable("it assumes a known operator; for a blind problem see block_descent and block_rate")

    def require_least_squares(self) -> None:
        if not self.working.problem.fidelity.least_squares:
            raise NotApplicable("the theory assumes a least-squares fidelity")

    def require_a_function(self) -> None:
        """Ratios and fixed points mean nothing for a prior with state or randomness."""
        if not self.shared(_prior_is_a_function):
            raise NotApplicable("the prior gives different outputs for one input; see the check `repeatable`")


def _prior_is_a_function(study: Study) -> bool:
    bench = study.working
    if innermost(bench.prior):
        return True
    x, other = (study.prior_scene.point(Probe(noise=noise, seed=noise)) for noise in (15, 50))
    first, again, _, last = (bench.D(image) for image in (x, x, other, x))
    if not first.isfinite().all():
        raise FloatingPointError("the prior returns NaN or infinity for a noisy picture")
    return bool(norm(first - again) + norm(first - last) <= min(bench.prior_rounding, SINGLE) * (norm(x) + norm(first)))
