"""Searches that only evaluate the prior, for priors whose gradients are missing or wrong."""

import torch
from torch import Tensor

from ...core.krylov import Map
from ...core.tensors import dot, flat, noise_like, norm, ratio, unflat, unit
from ..strategies import Probe
from ..study import Study
from .pairs import Pair, Stretch


def krylov_space(apply: Map, x: Tensor, start: Tensor, length: float, steps: int) -> tuple[Tensor, Tensor]:
    """Orthonormal rows that span a Krylov space of finite differences at x, and the image of each."""
    at_x = apply(x)
    basis, images, v = flat(x)[:0], [], flat(unit(start))
    for step in range(min(steps, v.shape[1])):
        basis = torch.cat([basis, v])
        images.append(flat(apply(x + length * unflat(v, x)) - at_x) / length)
        for candidate in (images[-1], noise_like(v, step)):
            v = unit(candidate)
            for _ in range(2):
                v = v - v @ basis.T @ basis
            if norm(v) > 1e-4:  # else the space is used up, and a random direction opens another
                break
        v = unit(v)
    return basis, torch.cat(images).nan_to_num(0, 0, 0)


def arnoldi(stretch: Stretch, x: Tensor, start: Tensor, length: float, steps: int) -> Tensor:
    """The most stretched direction in that space."""
    basis, outputs = krylov_space(stretch, x, start, length, steps)
    return unflat(torch.linalg.eigh(outputs @ outputs.T).eigenvectors[:, -1:].T @ basis, x)


def narrow(stretch: Stretch, pair: Pair, by_oddness: bool) -> list[Pair]:
    """Halve the region where a pair differs, down to one pixel. Returns the pair kept at each stage.

    The half that is kept is the more stretched one, or the one whose response is least like its input.
    """
    x, h = stretch.setup.tensor(pair.x), stretch.setup.tensor(pair.z - pair.x)
    at_x, found = stretch(x), []
    region = [range(side) for side in x.shape[2:]]
    while max(map(len, region)) > 1:
        axis = max(range(len(region)), key=lambda axis: len(region[axis]))
        middle, options = len(region[axis]) // 2, []
        for half in (region[axis][:middle], region[axis][middle:]):
            narrowed = [*region[:axis], half, *region[axis + 1 :]]
            window = (slice(None), slice(None), *(slice(side.start, side.stop) for side in narrowed))
            part = torch.zeros_like(h)
            part[window] = h[window]
            at_z = stretch(x + part)
            candidate, response = stretch.pair(x, x + part, at_x, at_z), at_z - at_x
            oddness = (response - float(ratio(dot(response, part), dot(part, part))) * part).abs().max()
            options.append((float(oddness) if by_oddness else candidate.ratio, candidate, narrowed))
        _, winner, region = max(options, key=lambda option: option[0])
        found.append(winner)
    return found or [stretch.pair(x, x + h, at_x)]


def brightness_sweep(study: Study) -> tuple[Tensor, Tensor]:
    """One picture at many brightnesses, each followed by a close neighbour; and D of them all."""
    scene = study.prior_scene
    base = scene.point(Probe(noise=2))
    levels = torch.linspace(-0.1, 1.1, study.effort(96, scene.shape)).tolist()
    nudge = 3e-4 * scene.range * noise_like(base, study.seed).sgn()
    points = [base - base.mean() + scene.range * level + side * nudge for level in levels for side in (0, 1)]
    return torch.cat(points), torch.cat([study.working.D(point) for point in points])


def sweep_pairs(study: Study, shift: float) -> list[Pair]:
    """From the sweep: the most stretched neighbours, and those with the most stretched single pixel."""
    points, denoised = study.shared(brightness_sweep)
    outputs = denoised - shift * points
    ratios = Stretch(study.working, shift).ratios(points[:-1], points[1:], outputs[:-1], outputs[1:])
    peaks = flat((outputs[1::2] - outputs[::2]).abs()).amax(1)
    chosen = dict.fromkeys([int(ratios.nan_to_num(0).argmax()), 2 * int(peaks.nan_to_num(0).argmax())])
    return [Pair(float(ratios[k]), points[k : k + 1], points[k + 1 : k + 2]) for k in chosen]
