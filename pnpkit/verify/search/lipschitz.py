"""The search for a Lipschitz constant: hypothesis, Lanczos on the Jacobian, ascent, and a float64 check."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...core.structure import Averaged, Convolutional, Differentiable, Shrinkage
from ...core.tensors import noise_like, norm, unit
from ..certificates.priors import proved_lipschitz
from ..certificates.proofs import prior_structure, vouched
from ..precision import DOUBLE
from ..strategies import Probe
from ..study import Study
from ..unsupported import unless_unsupported
from . import gradient_free
from .draws import explore, shrink
from .gradients import ascend, jacobian_norm
from .pairs import Pair, Stretch, best

GLANCE = 0.1
"""The share of a search that a claim gets if it holds by construction: it then only fills in the lower end."""


@dataclass(frozen=True)
class Finding:
    pair: Pair
    """The most stretched pair, evaluated on the float64 setup."""
    draws: list[tuple[float, Probe]] = field(repr=False)
    stages: str


def search_lipschitz(study: Study, shift: float, share: float = 1.0) -> Finding:
    """A lower bound on the Lipschitz constant of D - shift I. Ask through `study.shared`."""
    study.require_a_function()
    scene, structure = study.prior_scene, prior_structure(study)
    search, is_foreign = _Search(study, shift, share), not (structure and vouched(study, study.working.prior))
    draws = explore(scene.probes(), search.score, search.effort(48), study.seed)
    drawn = [search.quick.pair(*scene.pair(probe)) for _, probe in draws[:2]]
    search.consider(drawn[0])
    stages = [f"{len(draws)} draws"]
    if is_foreign:
        drawn += gradient_free.sweep_pairs(study, shift)
        stages.append("a brightness sweep")
    # Nearly clean and ramp images are poor random starts, yet often hold the steepest Jacobians.
    quiet = [scene.point(Probe(background=kind, noise=2, seed=study.seed)) for kind in ("ramp", "picture")]
    points = [pair.x for pair in drawn] + quiet
    network = isinstance(structure, Averaged | Convolutional | Differentiable)
    ceiling = math.inf if isinstance(structure, Convolutional) else proved_lipschitz(study, shift) or math.inf
    if isinstance(structure, Shrinkage) and not structure.exact_prox:
        # A solver inside the prior takes hundreds of steps on a flat image, and each is differentiated.
        points, search.share = [scene.point(Probe(noise=noise, seed=study.seed)) for noise in (0, 1, 2)], 0.15
    with unless_unsupported(RuntimeError, TypeError, ValueError, IndexError):  # the ways of having no gradient
        search.with_gradients(points, ceiling)
        stages.append("Lanczos and ascent")
    if is_foreign:
        search.without_gradients(drawn, points)
        stages.append("finite differences")
    if not network:
        for pair in (search.found, *drawn):
            search.keep(search.exact.bisect(pair, steps=40))
    if not math.isfinite(search.found.ratio):
        raise FloatingPointError("the prior returns NaN or infinity in float64")
    return Finding(search.found, draws, ", ".join(stages))


def shrunk_example(study: Study, shift: float, limit: float) -> tuple[Probe, Pair] | None:
    """A simple pair that is stretched by more than `limit`, if one of hypothesis's own draws was."""
    search, scene = _Search(study, shift), study.prior_scene
    probe = shrink(scene.probes(), study.shared(search_lipschitz, shift).draws, search.score, limit, study.seed)
    if probe is None:
        return None
    pair = search.exact.pair(*scene.pair(probe))
    return (probe, pair) if pair.ratio > limit else None


class _Search:
    def __init__(self, study: Study, shift: float, share: float = 1.0) -> None:
        self.study, self.scene = study, study.prior_scene
        self.quick, self.exact = Stretch(study.working, shift), Stretch(study.precise, shift)
        self.share = share
        self.found = Pair(-math.inf, self.scene.like, self.scene.like)
        self.size = self.scene.range * math.sqrt(self.scene.like.numel())
        self.double = study.precise.prior_rounding == DOUBLE

    def effort(self, count: int) -> int:
        return self.study.effort(round(count * self.share), self.scene.shape)

    def score(self, probe: Probe) -> float:
        return self.quick.pair(*self.scene.pair(probe)).ratio

    def keep(self, confirmed: Pair) -> None:
        self.found = best([self.found, confirmed])

    def consider(self, pair: Pair) -> None:
        self.keep(self.exact.pair(pair.x, pair.z))

    def follow(self, x: Tensor, direction: Tensor) -> None:
        shares = (1e-2, 1e-4, -1e-4, 1e-6) if self.double else (1, 0.1, 1e-2, -1e-2, 1e-3, 1e-4)
        self.keep(self.exact.along(x, unit(direction), [share * self.size for share in shares]))

    def with_gradients(self, points: list[Tensor], ceiling: float) -> None:
        """Bold steps from the steepest of `points`, and cautious ones from the last."""
        x = torch.cat(points)
        values, directions = jacobian_norm(self.quick, x, noise_like(x, self.study.seed), max(10, self.effort(24)))
        ranked = values.nan_to_num(0).argsort(descending=True, stable=True).tolist()
        self.follow(x[ranked[:1]], directions[ranked[:1]])
        if self.found.ratio >= ceiling * (1 - 1e-6):
            return
        for row, pace in ((ranked[0], 0.015), (len(points) - 1, 0.005)):
            start = Pair(0.0, x[[row]], x[[row]] + 2e-3 * self.size * directions[[row]])
            pair = ascend(self.quick, start, self.effort(60), pace * self.scene.range)
            self.consider(pair)
            middle = (pair.x + pair.z) / 2
            value, direction = jacobian_norm(self.quick, middle, pair.z - pair.x, self.effort(24))
            if value > self.found.ratio:
                self.follow(middle, direction)

    def without_gradients(self, drawn: list[Pair], points: list[Tensor]) -> None:
        length = self.size * (1e-6 if self.double else 1e-3)
        entries = self.scene.like.numel()
        steps = 2 * entries if entries <= 32 else self.effort(20)
        for point in points[1:]:
            x = self.exact.setup.tensor(point)
            self.follow(x, gradient_free.arnoldi(self.exact, x, noise_like(x, self.study.seed), length, steps))
        x = drawn[0].x
        even = Pair(0.0, x, x + 0.01 * self.scene.range * noise_like(x, self.study.seed).sgn())
        for pair, by_oddness in ((even, True), (drawn[-1], False)):
            stages = gradient_free.narrow(self.exact, pair, by_oddness)
            self.keep(best(stages))
            x, pixel = stages[-1].x, stages[-1].z - stages[-1].x
            if norm(pixel) > 0:
                self.follow(x, gradient_free.arnoldi(self.exact, x, pixel, length, steps=3))
