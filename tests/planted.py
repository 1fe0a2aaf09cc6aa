"""Small components of our own, most of which can be given a fault."""

import torch

import pnpkit
from pnpkit import Bounds
from pnpkit.core.tensors import norm
from pnpkit.plugins.fidelities.least_squares import LeastSquares
from pnpkit.registry import FidelityConfig
from pnpkit.solvers.descent import Descent
from tests.helpers import quadratic, smooth

SIDE = 24
PHASES = torch.exp(1j * torch.linspace(0, 5, SIDE * SIDE).view(SIDE, SIDE)) * (torch.arange(SIDE) % 3 > 0)


class Shear(pnpkit.Operator):
    """x + x shifted by a pixel, times a scale. Its lambda is just under 4 scale^2."""

    def __init__(self, scale=1.0, adjoint=lambda x: x, forward=lambda y: y, declared=4.0, proximal=None):
        self.scale, self.adjoint, self.forward, self.proximal = scale, adjoint, forward, proximal
        self.sqnorm = declared * scale**2

    def A(self, x):
        return self.scale * self.forward(x + torch.nn.functional.pad(x[..., 1:], (0, 1)))

    def A_adjoint(self, y):
        return self.scale * self.adjoint(y + torch.nn.functional.pad(y[..., :-1], (1, 0)))

    def prox(self, z, y, gamma):
        return self.proximal and self.proximal(self, z, y, gamma)


class Fourier(pnpkit.Operator):
    sqnorm = 1.0

    def __init__(self, conjugate=True, masked=True):
        self.back = (PHASES.conj() if conjugate else PHASES) + (not masked) * (PHASES == 0)

    def A(self, x):
        return PHASES * torch.fft.fft2(x, norm="ortho")

    def A_adjoint(self, y):
        return torch.fft.ifft2(self.back * y, norm="ortho").real


class SingleOnly(pnpkit.Operator):
    """Fails on float64, as a float32 matrix does."""

    def __init__(self, factor=1.0):
        self.matrix = torch.linalg.qr(torch.randn(SIDE, SIDE, generator=torch.Generator().manual_seed(0))).Q[:9]
        self.factor, self.sqnorm = factor, 1.0

    def A(self, x):
        return x @ self.matrix.T

    def A_adjoint(self, y):
        return self.factor * y @ self.matrix


def declared(function, **bounds):
    def prior(x):
        return function(x)

    prior.bounds = Bounds(**bounds)
    return prior


def at(x, row, column):
    mask = torch.zeros_like(x[:1])
    mask[..., row, column] = 1
    return mask


def one_pixel(x):
    return x * (0.9 + 0.2 * at(x, 7, 13))


def one_brightness(x):
    return 0.9 * x + 0.4 * (x - 0.9).clamp(0, 0.004)


def through_numpy(function):
    return lambda x: torch.from_numpy(function(x).numpy())


def in_single(function):
    return lambda x: function(x.float()).to(x.dtype)


class TwoScales(torch.nn.Module):
    """The mean of a skip connection and a coarser branch. Its Lipschitz constant is (skip + 1) / 2."""

    def __init__(self, skip):
        super().__init__()
        self.skip = skip

    def forward(self, x):
        coarse = torch.nn.functional.avg_pool2d(x, 2).relu()
        return (self.skip * x + torch.nn.functional.interpolate(coarse, scale_factor=2)) / 2


class Remembering(pnpkit.Prior):
    last = 0.0

    def denoise(self, x):
        output, self.last = smooth(x) + 0.01 * self.last, x.mean().detach()
        return output


class Pgm(pnpkit.Solver):
    iterates = "T"

    def __init__(self, factor=1.0):
        super().__init__()
        self.factor = factor

    def step(self, problem, state):
        return {"x": problem.denoise(state["x"] - self.factor * self.step_size(problem) * problem.grad(state))}


class Red(Pgm):
    iterates = "G"

    def auto_step(self, problem):
        return 1 / (3 * problem.smoothness())

    def step(self, problem, state):
        return {"x": state["x"] - self.step_size(problem) * problem.G(state, self.factor * self.tau(problem))}


class Admm(pnpkit.Solver):
    """Written out, with room for a fault in each of its three lines."""

    scheme = pnpkit.DouglasRachford()

    def __init__(self, reflection=1.0, feedback=1.0, dual=1.0, factor=1.0):
        super().__init__()
        self.reflection, self.feedback, self.dual, self.factor = reflection, feedback, dual, factor

    def step(self, problem, state):
        v = problem.prox(state["x"] - self.reflection * state["u"], self.factor * self.step_size(problem))
        x = problem.denoise(v + self.feedback * state["u"])
        return {"x": x, "u": state["u"] + self.dual * (v - x)}


class Hqs(pnpkit.Solver):
    scheme = pnpkit.HalfQuadratic()

    def __init__(self, step=lambda problem, x, gamma: problem.denoise(problem.prox(x, gamma))):
        super().__init__()
        self.written = step

    def step(self, problem, state):
        return {"x": self.written(problem, state["x"], self.step_size(problem))}


class Quadratic(pnpkit.Energy):
    def value(self, x):
        return quadratic(x)


class Declaring(pnpkit.Prior):
    """It declares an energy, and steps on a multiple of it."""

    energy = Quadratic()

    def __init__(self, factor=1.0):
        self.factor = factor

    def denoise(self, x):
        return x - self.factor * self.energy.value_and_gradient(x)[1]


class Careless(Descent):
    def accepts(self, fall, distance):
        return distance > 0


class HalfValue(FidelityConfig):
    type: str = "half_value"

    def build(self, ctx, operator, y):
        class Wrong(LeastSquares):
            def value(self, blocks):
                return norm(self.operator.A(blocks["x"]) - self.y) ** 2

        return Wrong(operator, y)


def border(x):
    return torch.cat([x[..., :-1, :], 0.9 * x[..., -1:, :]], dim=-2)


def gradient_step(operator, z, y, gamma):
    return z - gamma * operator.A_adjoint(operator.A(z) - y)
