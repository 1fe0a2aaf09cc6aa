"""The noise level that a learned prior is told, chosen from the conditions of the problem.

A denoiser for sigma at a step gamma stands for a likelihood with noise sigma / sqrt(gamma lambda), so the two
are chosen together. The constants were fitted on held-out training images and scikit-image's pictures.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...core.conditions import Conditions

K = dict(art=0.13, pw=0.5, cap=0.4, nz=1.0, floor=0.02, start=1.2, tie=1.0, n=40, small=0.03, ntie=1.0)


@dataclass(frozen=True)
class Strength:
    sigma: float
    gain: float
    """The step times lambda that goes with sigma."""
    earlier: list[float]
    """The levels of the iterations that come first."""


def choose(conditions: Conditions, sigma: float | None = None) -> Strength:
    noise, contrast, coverage = conditions.noise, conditions.contrast, max(conditions.coverage, 1e-3)
    lost = 1 - coverage
    # What the operator loses comes back as artifacts, which the denoiser must take for noise.
    artifacts = contrast * min(K["cap"], K["art"] * lost / coverage ** K["pw"])
    tolerated = math.hypot(noise * (1 - lost * (1 - K["tie"])), K["floor"] * contrast * max(lost, 0.02))
    if sigma is None and conditions.gain is None:
        sigma = math.hypot(tolerated * (1 + K["nz"] * lost), artifacts)
    elif sigma is None:
        sigma = math.sqrt(conditions.gain or 1) * math.hypot(
            noise * (1 - lost * (1 - K["ntie"])), K["small"] * contrast * max(lost, 0.02)
        )
    start = K["start"] * contrast * lost
    earlier = np.geomspace(start, sigma, K["n"]).tolist() if start > sigma else [sigma] * K["n"] if lost > 0.01 else []
    return Strength(sigma, (sigma / tolerated) ** 2, earlier)
