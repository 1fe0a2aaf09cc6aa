"""A Lipschitz bound for a chain of zero-padded convolutions: LipSDP (Fazlyab et al. 2019), layer by layer.

With one positive multiplier s^2 for each channel, and at each frequency,

    N_i = s_i M_i,    Y_i = 2 I - N_i N_i^H = L_i L_i^H,    M_{i+1} = W_{i+1} s_i^-1 L_i^-H,    M_1 = W_1.

If every Y_i is positive definite at every frequency, the largest |M_last| bounds the constant. Any
multipliers will do, so only the last evaluation on the whole grid is part of the proof.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...accel.layer import Layer
from ...core.tensors import Shape

MARGIN = 1e-9
"""Taken off every Y and added to the result. A smaller Y is still valid, so this absorbs rounding."""
FINE, COARSE = 128, 12
"""Frequencies per axis for a 3x3 kernel: for the proof, and for choosing the multipliers."""
HOPELESS = 1e4
"""A bound above this decides nothing, so it is not worth the fine grid."""
SHARPNESS = 1000


@dataclass(frozen=True)
class Grid:
    frequencies: Tensor
    inflation: float
    """A factor on every layer that makes the grid stand for every frequency."""


@dataclass(frozen=True)
class Torus:
    size: Shape
    """Of the image. With zero padding the bound also holds for smaller ones."""
    density: int = FINE
    circular: bool = False
    """Whether the convolutions wrap around, so that the image needs no room for padding."""


def most_rounds(budget: float) -> int:
    return max(1, round(4 * budget**0.5))


def estimated_norm(layer: Layer, size: Shape) -> float:
    """On a coarse grid, and so no bound."""
    grid = Grid(_grid([layer], Torus(size, COARSE)).frequencies, 1.0)
    return float(_gains(_responses([layer], grid), []).max())


def _grid(layers: Sequence[Layer], torus: Torus) -> Grid:
    """The torus that holds the image and its padding or, if that is larger, a grid with its gaps bounded.

    The condition is a trigonometric polynomial of degree d in each frequency, and such a polynomial
    exceeds its maximum on n equal steps by at most 1 / cos(pi d / n) (Ehlich and Zeller 1964).
    """
    counts, inflation = [], 1.0
    for axis, side in enumerate(torus.size):
        degree = max(layer.reach[axis] for layer in layers)
        most = max(torus.density, COARSE * degree) if degree else 1
        room = side if torus.circular else side + 2 * degree
        counts.append(min(room, most))
        if room > most:
            inflation /= math.cos(math.pi * degree / most)
    # Real weights make opposite frequencies conjugate, so half of the plane is enough.
    rows, columns = torch.arange(counts[0]).double(), torch.arange(counts[1] // 2 + 1).double()
    return Grid(2 * math.pi * torch.cartesian_prod(rows / counts[0], columns / counts[1]), inflation)


class ChainCertificate:
    """`bound` is the closed form, and `tuned` gives lower ones."""

    def __init__(self, layers: Sequence[Layer], torus: Torus, budget: float = 1.0) -> None:
        self.layers, self._steps = layers, max(5, round(40 * budget**0.5))
        self._fine, coarse = _grid(layers, torus), _grid(layers, replace(torus, density=COARSE))
        self._active = coarse.frequencies
        self._scales: list[Tensor] = []
        self._best = float(_gains(_responses(self.layers, coarse), self._scales).max()) * (1 + MARGIN)
        for _ in range(3 if self._best < HOPELESS else 0):
            self._scales = []
            _gains(_responses(self.layers, Grid(self._active, self._fine.inflation)), self._scales)
            if math.isfinite(self._prove(self._scales)):
                break
        self.bound, self._bounds = self._best, [self._best]
        self.rounds = most_rounds(budget) if len(layers) > 1 and 0 < self.bound < HOPELESS else 0
        """How many rounds of tuning are worth their time."""

    def tuned(self, rounds: int) -> float:
        """The bound after so many rounds, however many an earlier caller has asked for."""
        while len(self._bounds) <= min(rounds, self.rounds):
            logs, estimate = self._descend(torch.cat(self._scales).log(), self._steps)
            self._scales = self._split(logs)
            if estimate < self._best:
                self._prove(self._scales)
            self._bounds.append(self._best)
        return self._bounds[min(rounds, self.rounds)]

    def _split(self, logs: Tensor) -> list[Tensor]:
        return list(logs.exp().split([len(layer.weight) for layer in self.layers[:-1]]))

    def _descend(self, logs: Tensor, steps: int) -> tuple[Tensor, float]:
        """L-BFGS on a soft maximum over the active frequencies."""
        from scipy.optimize import minimize  # slow to import, and only tuning needs it

        responses = _responses(self.layers, Grid(self._active, self._fine.inflation))
        sizes = [len(layer.weight) for layer in self.layers[:-1]]
        inward = torch.cat([torch.full((size,), 0.02 * (1 + k)) for k, size in enumerate(sizes)])
        while not _gains(responses, self._split(logs)).isfinite().all():
            logs = logs - inward  # frequencies that joined last may need smaller multipliers
        found = (logs, math.inf)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal found
            with torch.enable_grad():
                variable = torch.tensor(point, requires_grad=True)
                gains = _gains(responses, self._split(variable))
                if not gains.isfinite().all():
                    return math.log(found[1]) + 1, np.zeros_like(point)
                value = torch.logsumexp(SHARPNESS * gains.log(), 0) / SHARPNESS
                (gradient,) = torch.autograd.grad(value, variable)
            found = min(found, (variable.detach(), float(gains.detach().max())), key=lambda entry: entry[1])
            return float(value.detach()), gradient.numpy()

        minimize(loss, logs.numpy(), jac=True, method="L-BFGS-B", options={"maxfun": steps, "ftol": 0, "gtol": 0})
        return found

    def _prove(self, scales: list[Tensor]) -> float:
        """Evaluate on the whole grid, and add its worst frequencies to those that choose multipliers."""
        parts = (Grid(part, self._fine.inflation) for part in self._fine.frequencies.split(64))
        gains = torch.cat([_gains(_responses(self.layers, part), scales) for part in parts])
        worst = gains.argsort(descending=True, stable=True)[: max(1, len(gains) // 50)]
        self._active = torch.cat([self._active, self._fine.frequencies[worst[:: max(1, len(worst) // 8)]]])
        proved = float(gains.max()) * (1 + MARGIN)
        self._best = min(self._best, proved)
        return proved


def _responses(layers: Sequence[Layer], grid: Grid) -> list[Tensor]:
    """W(w) of each layer, as (frequency, out, in)."""
    responses = []
    for layer in layers:
        offsets = torch.cartesian_prod(*(torch.arange(-r, r + 1).double() for r in layer.reach))
        phases = grid.inflation * torch.exp(1j * grid.frequencies @ offsets.T.to(torch.complex128))
        taps = layer.weight.flatten(2).flatten(0, 1).T.to(phases.dtype)
        responses.append((phases @ taps).view(-1, *layer.weight.shape[:2]))
    return responses


def _gains(responses: list[Tensor], scales: list[Tensor]) -> Tensor:
    """|M_last| at each frequency, infinite where some Y is not positive. Fills in missing `scales`."""
    m, broken = responses[0], torch.zeros(len(responses[0]), dtype=torch.bool)
    for index, following in enumerate(responses[1:]):
        gram = m @ m.mH
        if index == len(scales):  # the closed form
            largest = float(torch.linalg.eigvalsh(gram).max())
            scales.append(torch.full((gram.shape[1],), max(largest, 1e-200) ** -0.5, dtype=torch.float64))
        s, identity = scales[index], torch.eye(gram.shape[1], dtype=torch.float64)
        lower, info = torch.linalg.cholesky_ex((2 - MARGIN) * identity - torch.outer(s, s) * gram)
        broken = broken | (info != 0)
        if broken.any():
            lower = torch.where(broken[:, None, None], identity, lower)
        m = torch.linalg.solve_triangular(lower.mH, following / s, upper=True, left=False)
    gram = m @ m.mH if m.shape[1] <= m.shape[2] else m.mH @ m
    return torch.where(broken, math.inf, torch.linalg.eigvalsh(gram)[:, -1].sqrt())
