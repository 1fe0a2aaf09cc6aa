"""Plug-and-play ADMM, which is the Douglas-Rachford iteration in the denoiser's input."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..errors import InputError
from ..fidelity import Blocks
from ..problem import Problem
from ..tensors import norm
from .scheme import Anchor, RatedScheme, State


class DouglasRachford(RatedScheme):
    """The scheme of `pnp_admm`: z+ = z + prox(2 D(z) - z) - D(z).

    Its state holds x = D(z) and the scaled dual variable u = z - x. At a fixed point u = -gamma grad g(x), so x is a
    fixed point of proximal gradient at the same step.
    """

    name, variable, recursion = "Douglas-Rachford", "the denoiser's input x + u", "DRS-RATE"
    theta, shift, uses_prox = 0.5, 0.5, True

    def init(self, problem: Problem, start: Blocks) -> State:
        return {"x": start["x"], "u": torch.zeros_like(start["x"])}

    def step(self, problem: Problem, state: State, gamma: float) -> State:
        """v = prox(x - u), x+ = D(v + u), u+ = u + v - x+. Venkatakrishnan et al. 2013."""
        x, u = state["x"], _dual(state)
        if pace := problem.pace:
            u = pace.dual_gain * u
            return self.state_at(problem, x.lerp(problem.prox(x - u, gamma, guess=x), pace.relaxation) + u)
        return self.state_at(problem, problem.prox(x - u, gamma, guess=x) + u)  # at a fixed point v = x

    def point(self, state: State) -> Tensor:
        return state["x"] + _dual(state)

    def state_at(self, problem: Problem, point: Tensor) -> State:
        x = problem.denoise(point)
        return {"x": x, "u": point - x}

    def step_limit(self, problem: Problem, smoothness: float) -> float:
        return math.inf

    def step_of_t(self, gamma: float) -> float:
        return gamma

    # With J = (I + gamma A'A)^-1, a difference (a, b) of two states (x, u) becomes J a + (I - J) b in z. Its square
    # is at most <Ja, a> + <(I - J) b, b> <= q^2 (|a|^2 + |b|^2), and |a|^2 + |b|^2 <= K^2 |a + b|^2.
    def prior_factor(self, lipschitz: float) -> float:
        return math.hypot(1, 2 * lipschitz) / math.sqrt(2)

    def data_factor(self, problem: Problem, gamma: float, mu: float, lam: float) -> float:
        return _data_factor(gamma, mu, lam)

    def rates(
        self, problem: Problem, gamma: float, smallest: float, largest: float, lipschitz: Callable[[float], float]
    ) -> list[float]:
        """Two Lipschitz constants of the step: from its two reflections, and by Ryu et al. 2019, Theorem 2."""
        reflection = max(abs(1 - gamma * end) / (1 + gamma * end) for end in (smallest, largest))
        alpha, curved = lipschitz(1), gamma * smallest
        of_ryu = (1 + alpha + alpha * curved * (1 + 2 * alpha)) / (1 + curved * (1 + 2 * alpha))
        return [0.5 + reflection * lipschitz(0.5), of_ryu if alpha < 1 else math.inf]

    def rate_on_model(self, gamma: float, smallest: float, largest: float, lam: float, subspace: bool) -> float | None:
        return _data_factor(gamma, smallest, lam) if subspace else None

    def anchor(self, problem: Problem, w: Tensor, gamma: float) -> Anchor:
        z = problem.S(w, gamma)
        denoised = problem.denoise(z)
        return Anchor(w, z, denoised, torch.zeros_like(w), math.sqrt(2) * float(norm(denoised - w)))

    def measured_factor(
        self, problem: Problem, state: State, following: State, anchor: Anchor, gamma: float, slack: float
    ) -> float | None:
        both, a = self.point(state) - anchor.point, state["x"] - anchor.denoised
        return math.hypot(norm(a), norm(both - a)) / float(norm(both)) if norm(both) > slack else None

    def image_error(self, anchor: Anchor, k: float, distance: float) -> float:
        return k * distance + anchor.defect / math.sqrt(2)  # K is at least Lip(D)


def _data_factor(gamma: float, mu: float, lam: float) -> float:
    return math.sqrt(1 - min(gamma * mu, 1) / (1 + gamma * lam))


def _dual(state: State) -> Tensor:
    if "u" not in state:
        raise InputError('a solver of the scheme DouglasRachford keeps its scaled dual variable under the key "u"')
    return state["u"]
