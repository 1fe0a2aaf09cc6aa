"""Training a network through the default run, over a family of operators.

In that run the network meets the artifacts of ADMM, and not white noise. Behind a blur it also has to restore detail
that its input lacks, which denoising never teaches.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.operator import Operator
from ..core.problem import Problem
from ..core.tensors import noise_like
from ..defaults.conditions import measure
from ..defaults.constants import FITTED
from ..defaults.hurry import LENGTH, hurried
from ..defaults.schedule import plan_unhurried
from ..defaults.start import smooth_start
from ..experiment.context import Context
from ..plugins.fidelities.least_squares import LeastSquares
from ..plugins.networks.network import Denoiser
from ..plugins.operators.convolution import CircularConvolution
from ..plugins.priors.levelled import AtLevel, Stage
from ..solvers.pnp_admm import PnpAdmm
from .model import ScheduleTask
from .simulation import kernel
from .tasks import squared

CONTRASTS = (0.8, 1.5)
"""That of a picture, over that of some crops of it."""
MISJUDGED = (0.8, 1.2)
"""The noise that the schedule assumes, over the true noise."""
KERNEL_SIDE = 21
LEAST_AREA = 1.05
"""In pixels. A smaller kernel leaves only noise to remove, which takes one call and no run."""
VIEWS = 24
"""After this many iterations the turns and shifts repeat."""


class Scheduled:
    sigma = None

    def __init__(self, config: ScheduleTask, context: Context, period: int) -> None:
        self.config, self.period, self.validation_side = config, period, context.shape[-1]
        self.operators = [context.operator(problem.operator) for problem in config.problems]
        self.noises = [problem.noise for problem in config.problems] + config.blurs
        for problem, operator in zip(config.problems, self.operators, strict=True):
            blank = context.space.zeros()
            if operator.is_blind or operator.complex_images or operator.prox(blank, operator.A(blank), 1.0) is None:
                raise InputError(
                    f"this {problem.operator.type} has no closed-form prox on real images; use mri, block_cs, "
                    "inpainting, or blur and downsample with padding: circular"
                )

    def loss(self, denoise: Denoiser, clean: Tensor, random: np.random.Generator) -> Tensor:
        number = int(random.integers(len(self.noises)))
        noise, length = random.uniform(*self.noises[number]), round(random.uniform(*self.config.iterations))
        contrast, told = random.uniform(*CONTRASTS), noise * random.uniform(*MISJUDGED)
        fidelity = self._measured(number, clean, noise, random)
        answer = self._answer(denoise, fidelity, told, contrast * float(clean.std()), length, random)
        # Between the crops' mean PSNR, which flat ones would rule, and the PSNR of them all, which one would rule.
        return (squared(answer - clean) + 1e-12).sqrt().mean().log()

    def errors(self, denoise: Denoiser, clean: Tensor, seed: int) -> Iterator[tuple[str, Tensor]]:
        for number, noises in enumerate(self.noises):
            random, noise = np.random.default_rng([seed, number]), sum(noises) / 2
            fidelity = self._measured(number, clean, noise, random)
            answer = self._answer(denoise, fidelity, noise, float(clean.std()), LENGTH, random)
            yield f"problem {number + 1}", squared(answer - clean)

    def _measured(self, number: int, clean: Tensor, noise: float, random: np.random.Generator) -> LeastSquares:
        operator = self.operators[number] if number < len(self.operators) else _random_blur(clean.shape[-1], random)
        y = operator.A(clean)
        return LeastSquares(operator, y + noise * operator.measured(noise_like(y, int(random.integers(2**62)))))

    def _answer(
        self,
        denoise: Denoiser,
        fidelity: LeastSquares,
        noise: float,
        contrast: float,
        length: int,
        random: np.random.Generator,
    ) -> Tensor:
        """The crops count as parts of one picture, so they share its levels and its step."""
        conditions = replace(measure(fidelity.with_data(fidelity.y[:1]), noise, None), contrast=max(contrast, 1e-3))
        if not (slow := plan_unhurried(conditions, is_averaged=False)).levels:
            raise InputError("an operator that measures every pixel gets one call and no run; use the task denoise")
        schedule = hurried(slow, conditions, FITTED)
        assert schedule.level and schedule.data_weight
        prior = AtLevel(lambda x, sigma: denoise(x, x.new_full((len(x),), sigma)), schedule.level, self.period)
        prior.per_image = True
        solver, first_view = PnpAdmm(schedule.data_weight / conditions.largest_eigenvalue), int(random.integers(VIEWS))
        state, images = solver.init(Problem(fidelity, {}), {"x": smooth_start(fidelity, conditions)}), []
        for k in range(length):
            stage = Stage(prior, schedule.levels[k * len(schedule.levels) // length], first_view + k, schedule)
            state = solver.step(Problem(fidelity, {"x": stage}, pace=schedule.pace), state)
            images.append(state["x"])
        return torch.stack(images[-math.ceil(schedule.averaged_share * length) :]).mean(0)


def _random_blur(side: int, random: np.random.Generator) -> Operator:
    while (drawn := kernel(KERNEL_SIDE, random).double()).sum() < LEAST_AREA:
        pass
    return CircularConvolution(drawn / drawn.sum(), (side, side), 1, 0)
