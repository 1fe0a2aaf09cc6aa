"""Steepest descent on the field of regularisation by denoising."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from ..errors import InputError
from ..problem import Problem
from ..tensors import norm
from .factors import q_corrected
from .scheme import Anchor, RatedScheme, State


class RedDescent(RatedScheme):
    """The scheme of `sd_red`: x+ = x - gamma G(x), with G = grad g + tau R, as in Liu et al. 2021, Fig. 1b."""

    name, symbol, recursion = "steepest-descent RED", "x - s G(x)", "P1-RED"
    theta, momentum = 1.0, True

    def __init__(self, tau: float | Literal["auto"] | Callable[[Problem], float] = "auto") -> None:
        """`tau` is the weight of the prior. auto is lambda."""
        self._tau = tau

    def tau(self, problem: Problem) -> float:
        if self._tau == "auto":
            return problem.smoothness()
        tau = self._tau(problem) if callable(self._tau) else self._tau
        if not tau >= 0:  # G would not be monotone, and no step would be safe
            raise InputError(f"the solver's tau is {tau:g}; it is the weight of the prior, so make it positive")
        return tau

    def stiffness(self, problem: Problem, smoothness: float) -> float:
        """smoothness + 2 tau. For a nonexpansive prior, G is cocoercive with the inverse of this constant."""
        return smoothness + 2 * self.tau(problem)

    def step(self, problem: Problem, state: State, gamma: float) -> State:
        return {"x": state["x"] - gamma * problem.G(state["x"], self.tau(problem))}

    def step_limit(self, problem: Problem, smoothness: float) -> float:
        return 2 / self.stiffness(problem, smoothness)

    def auto_step(self, problem: Problem) -> float:
        return 1 / self.stiffness(problem, problem.smoothness())

    def data_weight(self, problem: Problem, gamma: float) -> float:
        return 1 / self.tau(problem)

    def matching_tau(self, problem: Problem, gamma: float) -> float:
        return self.tau(problem)

    def prior_factor(self, lipschitz: float) -> float:
        return 1.0 if lipschitz <= 1 else math.inf

    def data_factor(self, problem: Problem, gamma: float, mu: float, lam: float) -> float:
        return q_corrected(gamma, mu, self.stiffness(problem, lam))

    def rates(
        self, problem: Problem, gamma: float, smallest: float, largest: float, lipschitz: Callable[[float], float]
    ) -> list[float]:
        return [self.prior_factor(lipschitz(0)) * self.data_factor(problem, gamma, smallest, largest)]

    def anchor(self, problem: Problem, w: Tensor, gamma: float) -> Anchor:
        denoised = problem.denoise(w)
        field = problem.grad(w) + self.tau(problem) * (w - denoised)
        return Anchor(w, w, denoised, torch.zeros_like(w), gamma * float(norm(field)))

    def measured_factor(
        self, problem: Problem, state: State, following: State, anchor: Anchor, gamma: float, slack: float
    ) -> float:
        stretched = norm(problem.denoise(state["x"]) - anchor.denoised) - norm(state["x"] - anchor.image)
        return 1.0 if stretched <= slack / 10 else math.inf
