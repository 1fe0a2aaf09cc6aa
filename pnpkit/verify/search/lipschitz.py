"""The search for a Lipschitz constant: hypothesis, Lanczos on the Jacobian, ascent, and a float64 check."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ...core.structure import Averaged, Convolutional, Differentiable, Shrinkage
from ...core.tensors import corner, noise_like, norm, unit
from ..certificates.priors import proved_lipschitz
from ..certificates.proofs import prior_structure, vouched
from ..precision import DOUBLE
from ..strategies import Probe
from ..study import Study
from ..unsupported import unless_unsupported
from . import gradient_free
from .climb import STEEP, WINDOW, summit
from .draws import explore, shrink
from .gradients import NO_GRADIENT, ascend, jacobian_norm
from .pairs import Pair, Stretch, best

GLANCE = 0.1
"""The share of a search that a claim gets if it holds by construction: it then only fills in the lower end."""


@dataclass(frozen=True)
class Finding:
    pair: Pair
    """The most stretched pair, evaluated on the float64 setup."""
    best_draw: float
    stages: str


def search_beyond(study: Study, shift: float, limit: float | None) -> Finding:
    """A lower bound on the Lipschitz constant of D - shift I. The search ends early only above `limit`."""
    study.require_a_function()
    steep = study.shared(_from_summit, shift)
    if steep and (limit is None or steep.pair.ratio > limit * (1 + study.prior_tolerance)):
        return steep
    found = study.shared(search_lipschitz, shift)
    return replace(found, pair=best([found.pair, steep.pair])) if steep else found


def search_lipschitz(study: Study, shift: float, share: float = 1.0) -> Finding:
    """The search on whole images, for a constant of any size. Ask through `study.shared`."""
    study.require_a_function()
    search, structure = _Search(study, shift, share), prior_structure(study)
    drawn, points = search.with_draws(share)
    ceiling = math.inf if isinstance(structure, Convolutional) else proved_lipschitz(study, shift) or math.inf
    if isinstance(structure, Shrinkage) and not structure.exact_prox:
        # A solver inside the prior takes hundreds of steps on a flat image, and each is differentiated.
        points, search.share = [search.scene.point(Probe(noise=noise, seed=study.seed)) for noise in (0, 1, 2)], 0.15
    with unless_unsupported(*NO_GRADIENT):
        if share == GLANCE and search.is_own_network and isinstance(structure, Averaged):
            search.with_lanczos(points)
            search.stages.append("Lanczos")
        else:
            search.with_gradients(points, ceiling)
            search.stages.append("Lanczos and ascent")
    return search.finished(drawn, points)


def _from_summit(study: Study, shift: float) -> Finding | None:
    """Where D is steep, so is D less any small multiple of I. One climb therefore serves every shift."""
    is_gentle = isinstance(prior_structure(study), Shrinkage) or (proved_lipschitz(study, 0) or math.inf) < STEEP
    if is_gentle or not 0 <= shift <= 1 or (pair := study.shared(summit)) is None:
        return None
    search = _Search(study, shift)
    with unless_unsupported(*NO_GRADIENT):
        search.propose_jacobian(pair, search.effort(5))
    search.propose_pair(pair)
    # Draws are there to find jumps and other faults that a gradient hides, which pnpkit's own networks do not have.
    drawn, points = search.with_draws(GLANCE if search.is_own_network else 1.0)
    search.stages.append("a climb and Lanczos")
    return search.finished(drawn, points)


def shrunk_example(study: Study, shift: float, limit: float) -> tuple[Probe, Pair] | None:
    """A simple pair that is stretched by more than `limit`, if one of hypothesis's own draws was."""
    scene, draws = study.prior_scene, study.shared(_draws, shift, 1.0)
    probe = shrink(scene.probes(), draws, partial(_score, study, shift), limit, study.seed)
    if probe is None:
        return None
    pair = Stretch(study.precise, shift).pair(*scene.pair(probe))
    return (probe, pair) if pair.ratio > limit else None


def _draws(study: Study, shift: float, share: float) -> list[tuple[float, Probe]]:
    examples = study.effort(round(48 * share), study.prior_scene.shape)
    return explore(study.prior_scene.probes(), partial(_score, study, shift), examples, study.seed)


def _score(study: Study, shift: float, probe: Probe) -> float:
    return Stretch(study.working, shift, study.memory).pair(*study.prior_scene.pair(probe)).ratio


class _Search:
    def __init__(self, study: Study, shift: float, share: float = 1.0) -> None:
        self.study, self.scene, self.shift, self.share = study, study.prior_scene, shift, share
        self.quick, self.exact = (Stretch(setup, shift, study.memory) for setup in (study.working, study.precise))
        self.found, self.best_draw = Pair(-math.inf, self.scene.like, self.scene.like), 0.0
        self.stages = list[str]()
        self.size = self.scene.range * math.sqrt(self.scene.like.numel())
        self.double = study.precise.prior_rounding == DOUBLE
        structure = prior_structure(study)
        self.is_foreign = not (structure and vouched(study, study.working.prior))
        self.is_network = isinstance(structure, Averaged | Convolutional | Differentiable)
        self.is_own_network = self.is_network and not self.is_foreign
        self._proposals: list[tuple[float, Callable[[], None]]] = []

    def effort(self, count: int) -> int:
        return self.study.effort(round(count * self.share), self.scene.shape)

    def keep(self, confirmed: Pair) -> None:
        self.found = best([self.found, confirmed])

    def follow(self, x: Tensor, direction: Tensor, enough: float = math.inf) -> None:
        shares = (1e-6, 1e-4, -1e-4, 1e-2) if self.double else (1, 0.1, 1e-2, -1e-2, 1e-3, 1e-4)
        self.keep(self.exact.along(x, unit(direction), [share * self.size for share in shares], enough))

    def propose(self, promise: float, confirm: Callable[[], None]) -> None:
        """A network of pnpkit's keeps in float64 what it promises in float32, so only the best offers need a look."""
        if self.is_own_network and math.isfinite(promise):
            self._proposals.append((promise, confirm))
        else:
            confirm()

    def propose_pair(self, pair: Pair) -> None:
        rounding = 8 * self.quick.setup.prior_rounding * float(norm(pair.x) / norm(pair.z - pair.x))
        promise = self.quick.pair(pair.x, pair.z).ratio + rounding
        self.propose(promise, lambda: self.keep(self.exact.pair(pair.x, pair.z)))

    def propose_direction(self, x: Tensor, direction: Tensor, value: float) -> None:
        enough = value * (1 - 2e-5) if self.is_own_network else math.inf
        self.propose(value, lambda: self.follow(x, direction, enough))

    def propose_jacobian(self, pair: Pair, steps: int) -> None:
        middle = (pair.x + pair.z) / 2
        value, direction = jacobian_norm(self.quick, middle, pair.z - pair.x, steps)
        if value > self.found.ratio:
            self.propose_direction(middle, direction, float(value))

    def with_draws(self, share: float) -> tuple[list[Pair], list[Tensor]]:
        """The best pairs, and the points at which to look closer."""
        study, scene = self.study, self.scene
        draws = study.shared(_draws, self.shift, share)
        self.best_draw, drawn = draws[0][0], [self.quick.pair(*scene.pair(probe)) for _, probe in draws[:2]]
        self.propose_pair(drawn[0])
        self.stages.append(f"{len(draws)} draws")
        if self.is_foreign:
            drawn += gradient_free.sweep_pairs(study, self.shift)
            self.stages.append("a brightness sweep")
        # Nearly clean and ramp images are poor random starts, yet often hold the steepest Jacobians.
        quiet = [scene.point(Probe(background=kind, noise=2, seed=study.seed)) for kind in ("ramp", "picture")]
        return drawn, [pair.x for pair in drawn] + quiet

    def with_gradients(self, points: list[Tensor], ceiling: float) -> None:
        """Bold steps from the steepest of `points`, and cautious ones from the last."""
        x, steps = torch.cat(points), max(10, self.effort(24))
        values, directions = jacobian_norm(self.quick, x, noise_like(x, self.study.seed), steps)
        row = int(values.nan_to_num(0).argmax())
        self.propose_direction(x[[row]], directions[[row]], float(values[row]))
        if self.found.ratio >= ceiling * (1 - 1e-6):
            return
        for rows, pace in (([row], 0.015), ([-1], 0.005)):
            pair = ascend(self.quick, self._across(x[rows], directions[rows]), self.effort(60), pace * self.scene.range)
            self.propose_pair(pair)
            self.propose_jacobian(pair, self.effort(24))

    def with_lanczos(self, points: list[Tensor]) -> None:
        """For a network that is proved averaged, further Lanczos steps gain more than a few steps of ascent do."""
        x, seed = torch.cat(points), self.study.seed
        windows = corner(x, WINDOW) if self.study.working.prior.local else x
        x = x[[int(jacobian_norm(self.quick, windows, noise_like(windows, seed), 5)[0].nan_to_num(0).argmax())]]
        value, direction = jacobian_norm(self.quick, x, noise_like(x, seed), max(14, self.effort(60)), tol=1e-4)
        self.propose_direction(x, direction, float(value))

    def _across(self, x: Tensor, direction: Tensor) -> Pair:
        return Pair(0.0, x, x + 2e-3 * self.size * direction)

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

    def finished(self, drawn: list[Pair], points: list[Tensor]) -> Finding:
        for promise, confirm in sorted(self._proposals, key=lambda proposal: -proposal[0]):
            if promise > self.found.ratio:
                confirm()
        if self.is_foreign:
            self.without_gradients(drawn, points)
            self.stages.append("finite differences")
        if not self.is_network:
            for pair in (self.found, *drawn):
                self.keep(self.exact.bisect(pair, steps=40))
        if not math.isfinite(self.found.ratio):
            raise FloatingPointError("the prior returns NaN or infinity in float64")
        return Finding(self.found, self.best_draw, ", ".join(self.stages))
