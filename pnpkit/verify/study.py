"""What checks work with: one problem in two precisions, its pictures, a budget, and shared findings."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..core.errors import times
from ..core.positivity import is_floored_least_squares
from ..core.schemes import Scheme
from ..core.setup import Setup
from ..core.structure import Convolutional, Differentiable, Linear, Wrapped
from ..core.tensors import Shape, corner, norm
from ..registry import ArraySource, Registry
from .certificates.prover import Proof, Prover, unwrapped
from .errors import NotApplicable
from .memory import Memory
from .precision import DOUBLE, SINGLE, RoundedSetup, in_float64, in_own_precision
from .search.draws import explore
from .strategies import Probe, Scene
from .theory.splits import Calibrated

T = TypeVar("T")
CROP = 64
SEARCHES = 16
"""How many of a spec's problems a check searches at a budget of 1, and how many images of one problem it follows."""


@dataclass(frozen=True)
class Part:
    """One image of a spec: an input, or a slice of one."""

    input: str
    index: int
    is_slice: bool
    scale: float
    """The value, in the units of the result, that the prior sees as 1."""

    @property
    def key(self) -> tuple[str, int]:
        return self.input, self.index

    @property
    def label(self) -> str:
        return f"slice {self.index} of {self.input}" if self.is_slice else self.input


class Study:
    """`build` gives the problem, in the precision asked for, of `parts` or of as many as can share one.

    Probes are cut from `pictures`, or from the solver's starts if there are none. `read` opens an array.
    """

    def __init__(
        self,
        build: Callable[[torch.dtype | None], Setup],
        parts: Sequence[Part],
        pictures: Sequence[Tensor],
        read: Callable[[ArraySource], Tensor],
        registry: Registry,
        *,
        seed: int = 0,
        budget: float = 1.0,
        share: float = 1.0,
        named: bool = False,
        calibrated: Calibrated | None = None,
    ) -> None:
        self._build, self.read, self.registry = build, read, registry
        self.seed, self.budget, self._share = seed, budget, share
        self.named = named
        """Whether the spec names its checks, which turns some measurements into claims."""
        self.calibrated = calibrated
        """The error bounds of all the spec's inputs, if it has a calibration."""
        self.working: RoundedSetup = in_own_precision(build(None), registry)
        self._like = self.working.start["x"]
        self.parts, self.shape = parts[: len(self._like)], Shape(self._like.shape[1:])
        self.scale = max(part.scale for part in self.parts)
        self.of_operator = self.of_prior = self
        """The first of the spec's studies that has the same operator, or prior. It keeps what is found of that."""
        self.most_searches = max(SEARCHES, round(SEARCHES * budget))
        self._pictures = list(pictures) or list(self._like)
        self.memory = Memory()
        self._findings: dict[Hashable, Any] = {}

    @cached_property
    def precise(self) -> RoundedSetup:
        return in_float64(self.working, self._build, self.registry)

    @cached_property
    def prover(self) -> Prover:
        return Prover(self.registry, self.shape)

    @cached_property
    def prior_proof(self) -> Proof | None:
        proof = self.prover.proof(self.working.prior)
        return proof if unwrapped(proof).structure else None

    @cached_property
    def scene(self) -> Scene:
        """Renders probes at the operator's size."""
        return Scene(self._pictures, self._like)

    @cached_property
    def prior_scene(self) -> Scene:
        """Renders probes for the prior alone: crops, where it is local."""
        return Scene(self._pictures, corner(self._like, CROP)) if self.working.prior.local else self.scene

    @property
    def domain(self) -> str:
        return f"{times(self.shape)} images"

    @property
    def label(self) -> str:
        more = f" and {len(self.parts) - 1} more" if len(self.parts) > 1 else ""
        return f"{self.parts[0].label}{more} ({times(self.shape)})"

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
        return max(least, round(count * self.budget * self._share * min(1.0, (CROP**2 / pixels) ** 0.25)))

    def explore(self, score: Callable[[Probe], float], examples: int) -> list[tuple[float, Probe]]:
        """Probes drawn by hypothesis and steered towards a high score, best first."""
        return explore(self.scene.probes(), score, examples, self.seed)

    def shared(self, find: Callable[..., T], *arguments: Hashable) -> T:
        """`find(self, *arguments)`, computed once however many checks ask."""
        key = (find, arguments)
        if key not in self._findings:
            self._findings[key] = find(self, *arguments)
        return self._findings[key]

    @cached_property
    def operator_tolerance(self) -> float:
        return self._tolerance(self.prover.vouches_for(self.working.operator), self.precise.operator_rounding)

    @cached_property
    def prior_tolerance(self) -> float:
        has_weights = isinstance(
            unwrapped(self.of_prior.prior_proof).structure, Convolutional | Differentiable | Linear | None
        )
        has_weights = has_weights or not self.prover.vouches_for(self.working.prior)
        return self._tolerance(not has_weights, self.precise.prior_rounding)

    def _tolerance(self, exact: bool, rounding: float) -> float:
        """By how much a claim may be off. Weights and others' constants have often been rounded to float32."""
        if exact:
            return 10 * DOUBLE
        return 5e-7 if self.precise is self.working and rounding == DOUBLE else 1e-5

    @cached_property
    def scheme(self) -> Scheme | None:
        return self.working.solver.scheme

    @cached_property
    def step_size(self) -> float:
        return self.working.solver.step_size(self.working.problem)

    @cached_property
    def step_is_the_schemes(self) -> bool:
        """Whether the solver is known to apply its scheme, and does not just declare it."""
        solver = self.working.solver
        return solver.inherits("at") and (solver.inherits("step") or self.prover.vouches_for(solver))

    @cached_property
    def scheme_is_proved(self) -> bool:
        """Whether, beyond that, a rule vouches for what the scheme states and for the fidelity that it calls."""
        return (
            self.step_is_the_schemes
            and self.prover.vouches_for(self.scheme)
            and self.prover.vouches_for(self.working.problem.fidelity)
        )

    @cached_property
    def relaxed_by(self) -> float | None:
        """The weight of the outermost `relaxed` around the prior, if there is one."""
        structure = self.working.prior.structure()
        while isinstance(structure, Wrapped) and structure.weight == 1:
            structure = structure.inner.structure()
        return structure.weight if isinstance(structure, Wrapped) else None

    @property
    def is_blind(self) -> bool:
        return len(self.working.start) > 1

    def require_a_known_operator(self) -> None:
        if self.is_blind:
            raise NotApplicable("it assumes a known operator; for a blind problem see block_descent and block_rate")

    def require_a_scheme(self) -> Scheme:
        if self.scheme is None:
            raise NotApplicable("the solver declares no scheme, so nothing says which map it iterates")
        if not self.scheme.is_a_map:
            raise NotApplicable(f"the solver iterates no one map, but makes a {self.scheme.name}")
        return self.scheme

    def require_least_squares(self) -> None:
        if is_floored_least_squares(self.working.problem.fidelity):
            raise NotApplicable("the theory assumes least squares without a floor, which data.nonnegative: false gives")
        if not self.working.problem.fidelity.least_squares:
            raise NotApplicable("the theory assumes a least-squares fidelity")

    def require_a_function(self) -> None:
        """Ratios and fixed points mean nothing for a prior with state or randomness."""
        if not self.of_prior.shared(_prior_is_a_function):
            raise NotApplicable("the prior gives different outputs for one input; see the check `repeatable`")


def _prior_is_a_function(study: Study) -> bool:
    setup = study.working
    if study.prior_proof:
        return True
    x, other = (study.prior_scene.point(Probe(noise=noise, seed=noise)) for noise in (15, 50))
    first, again, _, last = (setup.D(image) for image in (x, x, other, x))
    if not first.isfinite().all():
        raise FloatingPointError("the prior returns NaN or infinity for a noisy picture")
    return bool(norm(first - again) + norm(first - last) <= min(setup.prior_rounding, SINGLE) * (norm(x) + norm(first)))
