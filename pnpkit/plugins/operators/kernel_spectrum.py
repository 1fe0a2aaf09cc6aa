"""What a picture's power spectrum says of its blur: whether there is any, and which round one it suggests.

The joint steps can walk neither to a disc nor away from one, since every ring of zeros in its spectrum makes a
false optimum.
"""

import torch
from torch import Tensor

from ...defaults.noise import estimate_noise
from .inpainting import Inpainting
from .kernel_likelihood import transfer_of
from .kernel_shapes import all_discs, gaussians

LOWEST, SLOPES = 0.02, (1.6, 2.0, 2.4, 2.8, 3.2)
"""In cycles per pixel, the least frequency that counts; and the powers of it with which a scene's spectrum may fall."""
DISC_SHARE = 0.8
"""A disc must leave less than this share of the error that the best Gaussian leaves."""
WIDTHS, SECTORS = (0.7, 3.0), 24
FINE, MIDDLING, SHARP = (0.35, 0.5), (0.1, 0.2), (0.04, 0.01)
"""Two bands of frequency, and the least power in the first of a sharp picture, over that in the second and over the
variance. Under the least blur that is worth removing, photographs have a third of that."""


def radii(size: torch.Size, like: Tensor) -> Tensor:
    """The frequency of each entry of a real FFT, in cycles per pixel."""
    return torch.fft.fftfreq(size[0])[:, None].hypot(torch.fft.rfftfreq(size[1])).to(like)


def in_rings(spectra: Tensor, ring: Tensor, count: int) -> Tensor:
    """The mean over each of the first `count` rings."""
    members = (ring.flatten()[:, None] == torch.arange(count, device=ring.device)).to(spectra)
    return spectra.flatten(-2) @ members / members.sum(0).clamp_min(1)


def _power(y: Tensor) -> Tensor:
    taper = torch.outer(*(torch.hann_window(n + 2, periodic=False)[1:-1] for n in y.shape)).to(y)
    return torch.fft.rfft2((y - y.mean()) * taper).abs().square() / taper.square().sum()


def noise_of(y: Tensor) -> float:
    """As if there were no blur. Under too wide a kernel, a sharp picture's detail would count as noise."""
    return estimate_noise(Inpainting(torch.ones(y.shape[2:], dtype=torch.float64)), y)


def is_sharp(y: Tensor) -> bool:
    """Whether it has more fine detail than a blur would leave. Any regular pattern in it could pass for a kernel."""
    power, frequency = _power(y), radii(y.shape, y)
    fine, middling = (power[(low < frequency) & (frequency < high)].mean() for low, high in (FINE, MIDDLING))
    least = max(SHARP[0] * middling, SHARP[1] * y.var(correction=0))
    return bool(fine > least and fine - 2 * noise_of(y[None, None]) ** 2 > least)


def directions(y: Tensor, noise: float) -> float:
    """The share of all directions that the slopes' power fills: 1 for a random texture, and near 0 for stripes."""
    power, frequency = _power(y), radii(y.shape, y)
    down, across = torch.fft.fftfreq(len(y))[:, None], torch.fft.rfftfreq(y.shape[1])
    sector = (SECTORS * (down.atan2(across).to(y) / torch.pi + 0.5)).round().long() % SECTORS
    slopes = (power - noise**2) * frequency**2 * (frequency < MIDDLING[1])
    shares = in_rings(slopes, sector, SECTORS).clamp_min(0)
    return float((shares.mean() ** 2 / shares.square().mean()).nan_to_num(1))


def round_blur(y: Tensor, side: int, noise: float) -> tuple[Tensor, bool]:
    """For a (height, width) picture: a Gaussian or a disc, and whether it is a disc."""
    power = _power(y)
    count, frequency = max(1, min(64, min(y.shape) // 2)), radii(y.shape, y)
    ring, widths = (2 * count * frequency).round().long(), torch.linspace(*WIDTHS, 12).to(y)
    kernels = torch.cat([gaussians(torch.stack([widths, widths, 0 * widths], 1), side), all_discs(side, y)[1]])
    spectra = torch.stack([frequency, power, *(transfer_of(kernel, y.shape).abs().square() for kernel in kernels)])
    profiles = in_rings(spectra, ring, count)
    frequency, power, *_ = profiles = profiles[:, profiles[0] >= LOWEST]
    if len(frequency) < 8:
        return kernels[0], False
    slopes, gains = y.new_tensor(SLOPES)[:, None, None], torch.logspace(-1, 1.5, 40).to(y)[:, None]
    scenes = gains * power[:3].mean() * (frequency / frequency[1]) ** -slopes
    errors = ((profiles[2:, None, None] * scenes + noise**2) / (power + 0.1 * noise**2)).log().square().sum(-1)
    errors = errors.flatten(1).amin(1)
    errors[: len(widths)] *= DISC_SHARE
    best = int(errors.argmin())
    return kernels[best], best >= len(widths)
