"""Maps that take a step on the data and then denoise."""

import math
from abc import abstractmethod
from collections.abc import Callable

from torch import Tensor

from ..problem import Problem
from ..tensors import norm
from .factors import q_corrected, q_published
from .scheme import Anchor, RatedScheme, State


class ForwardBackward(RatedScheme):
    """x+ = D(F(x)), where F is a gradient step for the operator W^(1/2) A, and W is a function of AA'."""

    recursion = "P1-T2"

    @abstractmethod
    def data_step(self, problem: Problem, x: Tensor, gamma: float) -> Tensor:
        """F(x)."""

    @abstractmethod
    def weight(self, gamma: float, eigenvalue: float) -> float:
        """W, where A'A has this eigenvalue."""

    def step(self, problem: Problem, state: State, gamma: float) -> State:
        return {"x": problem.denoise(self.data_step(problem, state["x"], gamma))}

    def data_factor(self, problem: Problem, gamma: float, mu: float, lam: float) -> float:
        least = self.weight(gamma, lam)
        return q_corrected(gamma, least * mu, least * lam)

    def rates(
        self, problem: Problem, gamma: float, smallest: float, largest: float, lipschitz: Callable[[float], float]
    ) -> list[float]:
        return [lipschitz(0) * q_published(gamma, *(self.weight(gamma, end) * end for end in (smallest, largest)))]

    def rate_on_model(self, gamma: float, smallest: float, largest: float, lam: float, subspace: bool) -> float:
        # The weighted eigenvalue is concave, so its chord bounds it from below and Jensen's inequality from above.
        factor = q_published(gamma, self.weight(gamma, lam) * smallest, self.weight(gamma, largest) * largest)
        return factor if subspace else 2 * factor

    def anchor(self, problem: Problem, w: Tensor, gamma: float) -> Anchor:
        denoised = problem.denoise(w)
        return Anchor(w, w, denoised, w - self.data_step(problem, w, gamma), float(norm(w - denoised)))

    def measured_factor(
        self, problem: Problem, state: State, following: State, anchor: Anchor, gamma: float, slack: float
    ) -> float | None:
        distance = float(norm(self.data_step(problem, state["x"], gamma) - anchor.image))
        return float(norm(following["x"] - anchor.denoised)) / distance if distance > slack else None

    def bound_without_factor(
        self, problem: Problem, state: State, following: State, anchor: Anchor, gamma: float, q: float
    ) -> float:
        removed = self.data_step(problem, state["x"], gamma) - following["x"]
        return float(q * norm(state["x"] - anchor.image) + norm(anchor.pull) + norm(removed))


class ProximalGradient(ForwardBackward):
    """The scheme of `pnp_pgm`: x+ = D(x - gamma grad g(x)), which is the map T of Liu et al. 2021, Fig. 1a."""

    name, symbol, momentum = "proximal gradient", "T", True

    def data_step(self, problem: Problem, x: Tensor, gamma: float) -> Tensor:
        return problem.S(x, gamma)

    def weight(self, gamma: float, eigenvalue: float) -> float:
        return 1.0

    def step_limit(self, problem: Problem, smoothness: float) -> float:
        return 2 / smoothness if smoothness > 0 else math.inf

    def step_of_t(self, gamma: float) -> float:
        return gamma


class HalfQuadratic(ForwardBackward):
    """The scheme of `pnp_hqs`: x+ = D(prox(x)), as in Zhang et al. 2017.

    Any step is safe, since it is proximal gradient on data that are weighted by W = (I + gamma AA')^-1.
    """

    name, uses_prox = "half-quadratic splitting", True

    def data_step(self, problem: Problem, x: Tensor, gamma: float) -> Tensor:
        return problem.prox(x, gamma)

    def weight(self, gamma: float, eigenvalue: float) -> float:
        return 1 / (1 + gamma * eigenvalue)

    def step_limit(self, problem: Problem, smoothness: float) -> float:
        return math.inf

    def matching_tau(self, problem: Problem, gamma: float) -> float:
        return 1 / gamma
