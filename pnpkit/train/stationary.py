"""Training an energy on its own stationary points, over a family of operators.

A search for a stationary point takes far longer than a step on the weights. So a pool of searches is kept, and each
step takes one of them a little further. Only its last update is differentiated (Fung et al. 2022).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..core.blind import BlindOperator
from ..core.errors import InputError
from ..core.krylov import conjugate_gradients
from ..core.problem import Problem
from ..core.schedule import Schedule
from ..core.tensors import dot, each, noise_like
from ..defaults.conditions import measure
from ..defaults.descent import plan_descent
from ..defaults.start import smooth_start
from ..experiment.context import Context
from ..plugins.fidelities.least_squares import LeastSquares
from ..plugins.networks.network import Denoiser
from ..plugins.priors.levelled import AtLevel, stages
from ..solvers.driver import iterate
from ..solvers.pnp_admm import PnpAdmm
from .model import DenoiseTask, StationaryTask
from .tasks import Denoising, Guide, squared

Search = dict[str, Tensor]
"""The clean crops, the target, y, the `point` reached, the `last` update's result, the level and the step."""

STEP, MOMENTUM = 0.8, 0.93
REACH = 5.0
"""The length of the differentiated update. It stands in for the inverse curvature of E along its flat directions."""
CONTRASTS = (0.7, 2.0)
HURRY = 3
"""How many times shorter the warm-up is than that of a real run."""
TEACHER_CALLS, VALIDATION_UPDATES = 32, 30


class Stationary:
    sigma = None

    def __init__(self, config: StationaryTask, context: Context, guide: Guide | None) -> None:
        self.config, self.guide, self.validation_side = config, guide, context.shape[-1]
        self.denoising = Denoising(DenoiseTask(sigma=config.sigma), guide)
        self.fidelities, self.searches, self.count = [], dict[int, Search](), 0
        for problem in config.problems:
            operator = context.operator(problem.operator)
            if isinstance(operator, BlindOperator) or operator.complex_images:
                raise InputError(f"{problem.operator.type} is blind or complex; use known operators on real images")
            self.fidelities.append(LeastSquares(operator, operator.A(context.space.zeros())))

    def loss(self, denoise: Denoiser, clean: Tensor, random: np.random.Generator) -> Tensor:
        config, (visit, slot) = self.config, divmod(self.count, self.config.pool)
        fidelity, self.count = self.fidelities[slot % len(self.fidelities)], self.count + 1
        with torch.no_grad():
            if visit == 0 or (visit + slot) % config.visits == 0:  # staggered, so that the pool holds every age
                problem, guide = config.problems[slot % len(self.fidelities)], self.guide
                guide = guide if guide is None or problem.share is None else replace(guide, share=problem.share)
                noise, contrast = random.uniform(*problem.noise), math.exp(random.uniform(*np.log(CONTRASTS)))
                self.searches[slot] = _begun(
                    denoise, fidelity, clean, noise, int(random.integers(2**62)), guide, contrast
                )
            search = _continued(denoise, fidelity, self.searches[slot], config.updates - 1)
        point = search["point"]
        denoised = denoise(point, search["level"].expand(len(point)))
        with torch.no_grad():
            gradient = _gradient(fidelity, search, denoised)
            self.searches[slot] = _updated(fidelity, search, gradient)
            error = point - _proximal_update(fidelity, search, gradient, REACH) - search["target"]
            # The gradient of the logarithm of the mean RMS error, carried back through the update, which is symmetric.
            sizes = squared(point - search["clean"]).sqrt().clamp_min(1e-6)
            pull = _proximal_update(fidelity, search, error / each(sizes * sizes.sum(), error), REACH)
        loss = (pull * denoised).sum() / point[0].numel()
        if config.denoising:
            loss = loss + config.denoising * self.denoising.loss(denoise, clean[: math.ceil(len(clean) / 4)], random)
        return loss

    def errors(self, denoise: Denoiser, clean: Tensor, seed: int) -> Iterator[tuple[str, Tensor]]:
        yield from self.denoising.errors(denoise, clean, seed)
        for number, (problem, fidelity) in enumerate(zip(self.config.problems, self.fidelities, strict=True), start=1):
            search = _begun(denoise, fidelity, clean, sum(problem.noise) / 2, seed)
            found = _continued(denoise, fidelity, search, VALIDATION_UPDATES)["last"]
            yield f"problem {number}", squared(found - clean)

    def state(self) -> dict[str, Tensor]:
        entries = {f"{slot}.{name}": value for slot, search in self.searches.items() for name, value in search.items()}
        return {name: value.clone() for name, value in entries.items()}

    def load(self, tensors: dict[str, Tensor], step: int) -> None:
        self.count = step
        for path, value in tensors.items():
            slot, name = path.split(".")
            self.searches.setdefault(int(slot), {})[name] = value


def _begun(
    denoise: Denoiser,
    fidelity: LeastSquares,
    clean: Tensor,
    noise: float,
    seed: int,
    guide: Guide | None = None,
    contrast: float = 1.0,
) -> Search:
    """The crops count as parts of one picture, so they share the level and the step that it would be given.

    `contrast` is that of the picture, over that of the crops.
    """
    y = fidelity.operator.A(clean)
    fidelity = fidelity.with_data(y + noise * fidelity.operator.measured(noise_like(y, seed)))
    conditions = measure(fidelity.with_data(fidelity.y[:1]), noise, None)
    conditions = replace(conditions, contrast=max(float(clean.std()), 1e-3))
    schedule = plan_descent(conditions)

    def run(denoiser: Denoiser, start: Tensor, levels: Sequence[float], averaged_share: float) -> Tensor:
        assert schedule.opening and schedule.opening.data_weight
        prior = AtLevel(lambda x, sigma: denoiser(x, x.new_full((len(x),), sigma)), levels[-1], period=4)
        prior.per_image = True
        warm_up = {"x": stages(prior, replace(schedule, levels=levels)) or []}
        fixed = Schedule(warm_up=warm_up, averaged_share=averaged_share, length=len(levels), is_fixed=True)
        solver = PnpAdmm(schedule.opening.data_weight / conditions.largest_eigenvalue)
        runs = iterate(Problem(fidelity, {"x": prior}, rough_prox=True), solver, {"x": start}, fixed)
        return torch.cat([solution.state["x"] for solution in runs])

    levels, target = schedule.levels, clean
    x = run(guide.denoise if guide else denoise, smooth_start(fidelity, conditions), levels[::HURRY], 0.25)
    if guide:
        taught = run(guide.denoise, x, [levels[-1]] * TEACHER_CALLS, 0.75) if len(levels) > 1 else None
        taught = guide.denoise(fidelity.start()["x"], x.new_full((len(x),), levels[-1])) if taught is None else taught
        x, target = x.lerp(taught, np.random.default_rng(seed).random()), clean.lerp(taught, guide.share)
    final = plan_descent(replace(conditions, contrast=contrast * conditions.contrast))
    assert final.level and final.data_weight
    level, step = x.new_tensor([final.level]), x.new_tensor([final.data_weight / conditions.largest_eigenvalue])
    return {"clean": clean, "target": target, "y": fidelity.y, "point": x, "last": x, "level": level, "step": step}


def _continued(denoise: Denoiser, fidelity: LeastSquares, search: Search, updates: int) -> Search:
    for _ in range(updates):
        denoised = denoise(search["point"], search["level"].expand(len(search["point"])))
        search = _updated(fidelity, search, _gradient(fidelity, search, denoised))
    return search


def _gradient(fidelity: LeastSquares, search: Search, denoised: Tensor) -> Tensor:
    """Of F = step g + E."""
    point = search["point"]
    return search["step"] * fidelity.with_data(search["y"]).gradient({"x": point}, "x") + point - denoised


def _proximal_update(fidelity: LeastSquares, search: Search, gradient: Tensor, length: float) -> Tensor:
    """What the proximal gradient step of this length takes away."""
    weight = length * float(search["step"])
    return length * conjugate_gradients(lambda v: v + weight * fidelity.operator.gram(v), gradient, steps=12, tol=0.01)


def _updated(fidelity: LeastSquares, search: Search, gradient: Tensor) -> Search:
    """With momentum, and no line search, which would have to start again whenever the weights change."""
    x = search["point"] - _proximal_update(fidelity, search, gradient, STEP)
    moved = x - search["last"]
    return {**search, "point": x + each(MOMENTUM * (dot(gradient, moved) < 0), x) * moved, "last": x}
