"""What one image's measurements tell about the strength that a prior needs. The truth plays no part."""

import math
from dataclasses import dataclass
from statistics import fmean, stdev

import torch
from torch import Tensor

from ..core.fidelity import Fidelity, working_eigenvalue
from ..core.krylov import Map
from ..core.operator import Operator
from ..core.pictures import shaped
from ..core.space import ImageSpace
from ..core.tensors import dot, each, flat, noise_like, norm, ratio

DRAWS = 8
MOST_LINES, EDGE_WIDTH = 256, 3
"""So many rows, and as many columns, show a picture's edges, as differences over this many pixels."""


@dataclass(frozen=True)
class Conditions:
    """Amplitudes are in the image's units, for each real number."""

    noise: float
    """The standard deviation of the noise, divided by sqrt(lambda)."""
    contrast: float
    """The standard deviation of the image."""
    coverage: float
    """The mean eigenvalue of A'A / lambda: 1 for denoising, and the sampling ratio for orthonormal rows."""
    data_weight: float | None
    """The solver's step times lambda, or lambda / tau; None where the solver leaves its step to the schedule."""
    largest_eigenvalue: float = 1.0
    """lambda. For an ill-conditioned operator, the typical eigenvalue takes its place, here and above."""
    picture_coverage: float = 1.0
    """The coverage with each direction weighted by the power that pictures have in it."""
    photons: float = math.inf
    """For counts: how many there are for each pixel of the image, as far as their noise shows."""
    is_ill_conditioned: bool = False
    is_minimised: bool = False
    """Whether the solver lowers an objective, and does not iterate the denoiser."""
    start: Tensor | None = None
    """For a block of the operator: its first estimate."""
    is_stack: bool = False
    """Whether the image is a volume of light, which is kept above a floor."""
    chroma_edges: float = 0.0
    """Where y has three channels: the power of the edges in each channel of chroma, over that in the luminance."""

    def heaviness(self, threshold: float) -> float:
        """Faint noise hides below the artifacts. Heavy noise is all that the denoiser sees, so it is told in full."""
        return 1 - 1 / (1 + (self.noise / (threshold * self.contrast)) ** 4)

    def assumed_noise(self, of_noise: float, of_contrast: float, heavy: float, in_full: float = 1.0) -> float:
        """From these shares of both. Where all is measured it is the noise itself, so denoising is one call at that."""
        lost = 1 - self.coverage
        share = (1 - heavy) * (1 - lost * (1 - of_noise)) + heavy * in_full
        return math.hypot(share * self.noise, of_contrast * self.contrast * max(lost, 0.02))


def mean_eigenvalue(operator: Operator, white: Tensor) -> float:
    """Of A'A, from white noise. Random signs give the trace of a diagonal A'A exactly."""
    return float(norm(operator.A(white.clone())) ** 2 / norm(white) ** 2)


def measure(fidelity: Fidelity, noise: float, data_weight: float | None) -> Conditions:
    """`noise` is its RMS on each real number of y."""
    operator, y = fidelity.operator, fidelity.signal
    like = operator.A_adjoint(y)
    lam = working_eigenvalue(fidelity, like)
    white = noise_like(like, seed=0).sgn()
    coverage = mean_eigenvalue(operator, white) / lam
    picture = shaped(white, 0.5, knee=1 / 64)
    picture = picture - picture.mean()
    seen = variation(operator, operator.A(picture.clone()))
    rms = float(norm(picture)) / math.sqrt(ImageSpace.of(picture).dimension)
    count = int(flat(operator.measured(torch.ones_like(y))).count_nonzero()) * (1 + y.is_complex())
    # The noise's own variation is taken off, down to what chance can add to it.
    signal = max(variation(operator, y) ** 2 - count * noise**2, math.sqrt(2 * count) * noise**2)
    contrast = math.sqrt(signal) * rms / seen if seen > 1e-6 * math.sqrt(lam) * float(norm(picture)) else 0.0
    if conditioning := fidelity.conditioning:  # y itself shows little but the lowest frequencies
        contrast = _contrast_through(conditioning.preconditioner(lam, like), operator, y, noise, draws=2)
    if (noisy := count * noise**2 / (count * noise**2 + signal or 1.0)) > 0.5:
        # The lowest frequencies are all that stands out from heavy noise.
        coarse = _contrast_through(lambda x: shaped(x, 1, knee=1 / 16), operator, y, noise, DRAWS)
        contrast += (2 * noisy - 1) * (coarse - contrast)
    # A blank image has no scale of its own, and any strength leaves it as it is.
    least = 1e-4 * float(like.abs().max()) / (fidelity.smoothness("x") if fidelity.gaussian else lam) or 1e-12
    of_pictures = min(1.0, max(coverage, seen**2 / lam / (float(norm(picture)) ** 2 or 1.0)))
    photons = math.inf
    if not fidelity.gaussian and noise:
        photons = max(1.0, float(fidelity.y.abs().sum()) ** 2 / count / noise**2) / like.numel()
    return Conditions(
        noise / math.sqrt(lam),
        max(contrast, least),
        min(1.0, coverage),
        data_weight,
        lam,
        of_pictures,
        photons,
        conditioning is not None,
        chroma_edges=_chroma_edges(y, noise),
    )


def _chroma_edges(y: Tensor, noise: float) -> float:
    """Some of the noise stays in the luminance's share, so that chance cannot make the ratio large."""
    if y.ndim != 4 or y.shape[1] != 3 or y.is_complex():
        return 0.0
    lines = [view[0, :, :: math.ceil(view.shape[2] / MOST_LINES)] for view in (y, y.mT)]
    steps = torch.cat([(part[..., EDGE_WIDTH:] - part[..., :-EDGE_WIDTH]).flatten(1) for part in lines], 1)
    of_noise, of_luminance = 2 * noise**2 * steps.shape[1], 3 * float(steps.mean(0).square().sum())
    of_chroma = (float(steps.square().sum()) - of_luminance) / 2
    return max(0.0, of_chroma - of_noise) / (max(of_luminance - of_noise, of_noise / 4) or 1e-30)


def _contrast_through(lens: Map, operator: Operator, y: Tensor, noise: float, draws: int) -> float:
    """The contrast as A'y shows it after this filter."""
    like = operator.A_adjoint(y)
    of_ones = operator.A(torch.ones_like(like))

    def power(v: Tensor) -> float:
        varying = v - best_offset(of_ones, v) * of_ones
        return float(norm(lens(operator.A_adjoint(varying)))) ** 2

    pictures = [shaped(noise_like(like, seed), 0.5, knee=1 / 64) for seed in range(draws)]
    of_picture = fmean(power(operator.A(picture / (flat(picture).std() or 1.0))) for picture in pictures)
    of_noise = [power(noise * operator.measured(noise_like(y, seed))) for seed in range(draws)]
    return math.sqrt(max(power(y) - fmean(of_noise), stdev(of_noise)) / of_picture) if of_picture > 0 else 0.0


def measure_block(fidelity: Fidelity, block: str, of_image: Conditions) -> Conditions:
    """The conditions of a further block, in its own units."""
    lam, start = fidelity.smoothness(block), fidelity.start()[block]
    noise = of_image.noise * math.sqrt(of_image.largest_eigenvalue / lam)
    contrast = float(norm(start)) / math.sqrt(start.numel()) or 1.0
    return Conditions(noise, contrast, 1.0, of_image.data_weight or 1.0, lam, start=start)


def variation(operator: Operator, y: Tensor) -> float:
    """The size of the part of y that no constant image explains."""
    of_ones = operator.A(torch.ones_like(operator.A_adjoint(y)))
    return float(norm(y - best_offset(of_ones, y) * of_ones))


def best_offset(of_ones: Tensor, y: Tensor) -> Tensor:
    """The constant image that explains most of y, where `of_ones` holds the measurements of ones."""
    return each(ratio(dot(of_ones, y), dot(of_ones, of_ones)), y)
