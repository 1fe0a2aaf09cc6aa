"""Whether a picture bears a kernel out.

A power spectrum cannot tell a kernel from the scene: ridges or stripes put rings and dots into it, as a kernel does.
So the likelihood of a kernel is only as good as the denoiser's idea of the scene. Phases are a safer witness. Those of
the right kernel gather each edge into one place, and those of a wrong one scatter it (Wiggins 1978).
"""

from functools import lru_cache

import torch
from torch import Tensor

from .kernel_likelihood import BlurredWindow, transfer_of
from .kernel_shapes import centroid, excess_area, oddness, pieces, shift_by
from .kernel_spectrum import directions, radii

COARSE, KNEES, CAUTION = (0.01, 0.06), (0.01, 0.15), 0.6
"""For the scene's spectrum, in cycles per pixel: the band in which its height is read, and the two knees at which it
steepens. The Wiener filter assumes the share CAUTION of it, so that it lets little noise through."""
FILLING_STEPS = 25
FLAT, RIM = 0.05, 4
"""The share of the mean squared slope below which a place is flat, and the pixels at the border that are left out."""
LEAST_GAIN, USUAL_PIXELS = 0.012, 128**2
"""What a shake's phases must add to the sparsity in a picture of at least so many pixels. Chance adds up to 0.009."""
AREA_COST, GAP_COST, CONTRAST_COST = 0.001, 0.1, 0.03
"""The prior of a shake. It must add so much more for each entry that no path would cover, for the share of its light
that lies apart from its main piece, and for the share by which it raises the picture's variance more than a lens."""
ODD, VERY_ODD, SHARPENS, RINGS = 0.25, 0.55, 0.15, -0.25
"""The oddness from which a kernel is no lens's blur, and from which it is far from one. Then the change in sparsity
from which a lens's blur has clearly been undone, and that under which undoing it has made ripples."""
FEW_DIRECTIONS, FEW_EDGES = 0.19, 0.7
"""A regular pattern has less than both: the share of the directions, and the sparsity."""


class Evidence:
    def __init__(self, y: Tensor, side: int, noise: float) -> None:
        """For a (height, width) picture with a mean of 0 and a variance of 1, and kernels of at most this side."""
        self.window = window = BlurredWindow(y, side - 1, noise, FILLING_STEPS)
        frequency = radii(window.size, y)
        heights = window.spectrum(window.y).abs().square() * frequency**2
        height = heights[(frequency > COARSE[0]) & (frequency <= max(COARSE[1], 1.5 / min(window.size)))].mean()
        self._deblurred, self._no_blur = lru_cache(4)(self._wiener), y.new_ones(1, 1)
        self._variance = CAUTION * height / (frequency**2 + KNEES[0] ** 2) / (1 + (frequency / KNEES[1]) ** 2)

    def sparsity(self, kernel: Tensor) -> float:
        """How few and strong the edges are, once this blur is undone."""
        return self._sparsity(self._deblurred(kernel))

    def of_phases(self, kernel: Tensor) -> float:
        """The part of that sparsity which is lost if only the magnitudes are mended. For a Gaussian it is 0."""
        window, scene = self.window, self._deblurred(kernel)
        phases = (transfer_of(kernel, window.size) * shift_by(-centroid(kernel), window.size)).sgn()
        return self._sparsity(scene) - self._sparsity(window.picture(window.spectrum(scene) * phases))

    def credit(self, shake: Tensor) -> float:
        """What its phases add to the sparsity, less its cost for covering more than a path would."""
        return self.of_phases(shake) - AREA_COST * excess_area(shake)

    def favours(self, shake: Tensor, lens: Tensor, is_expected: bool) -> bool:
        """Whether the shake is the better of the two. `is_expected` says that the user has guessed one."""
        gain = self.credit(shake) - max(0.0, self.of_phases(lens))
        raised = float(self._deblurred(shake).var() - self._deblurred(lens).var()) / self.window.share
        cost = GAP_COST * (1 - float(pieces(shake).max()))
        least = LEAST_GAIN * max(1.0, USUAL_PIXELS / self.window.shape.numel())
        return oddness(shake) > ODD and gain > cost + (0 if is_expected else least + CONTRAST_COST * max(0.0, raised))

    def objection(self, lens: Tensor) -> str | None:
        """Why this lens's blur must not be undone."""
        picture, sparsity = self.window.y[*map(slice, self.window.shape)], self.sparsity(lens)
        if sparsity < FEW_EDGES and directions(picture, self.window.noise) < FEW_DIRECTIONS:
            return "The picture is a regular pattern with few edges, in which a blur cannot be told from the pattern"
        if sparsity - self.sparsity(self._no_blur) < RINGS:
            return "The blur could not be estimated, since the best kernel that was found makes ripples"
        return None

    def leaves_open(self, shake: Tensor, lens: Tensor) -> bool:
        """Whether the blur may be a shake all the same, though this one was not borne out."""
        return oddness(shake) > VERY_ODD and self.sparsity(lens) - self.sparsity(self._no_blur) < SHARPENS

    def _wiener(self, kernel: Tensor) -> Tensor:
        return self.window.posterior(kernel, torch.zeros_like(self.window.y), self._variance)[0]

    def _sparsity(self, scene: Tensor) -> float:
        """The logarithm of the squared slopes' arithmetic mean over their geometric one."""
        x = scene[*(slice(min(RIM, n // 4), n - min(RIM, n // 4)) for n in self.window.shape)]
        squares = (x[1:, 1:] - x[:-1, :-1]).square() + (x[1:, :-1] - x[:-1, 1:]).square()
        return float(-(squares / squares.mean() + FLAT).log().mean().nan_to_num(0))
