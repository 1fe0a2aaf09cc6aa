"""Contraction factors and step ranges."""

import math


def q_corrected(gamma: float, mu: float, lam: float, ell: float = 0.0) -> float:
    """P1-L6: |Sx - Sw| <= q |x - w|, where mu <= mu(x, w) and ell I <= A'A <= lam I."""
    curved = 1 - gamma**2 * lam * ell - gamma * (2 - gamma * (lam + ell)) * min(mu, lam)
    return math.sqrt(max(curved, (1 - gamma * lam) ** 2))


def q_published(gamma: float, mu: float, lam: float) -> float:
    """Liu et al. 2021, Lemma 6. Valid only where S-REC holds on all images."""
    return max(abs(1 - gamma * mu), abs(1 - gamma * lam))


def published_offset(c: float, alpha: float, delta: float, mu: float, lam: float, model: float, noise: float) -> float:
    """The epsilon of Liu et al. 2021, Theorem 2. `model` is dist(x*, Zer R) and `noise` is |e|."""
    if mu <= 0:
        return math.inf
    residual = delta * (1 + 1 / alpha) if alpha else 0.0
    return (1 + c) * ((1 + 2 * math.sqrt(lam / mu)) * model + 2 * noise / math.sqrt(mu) + residual)


def steps_on_a_subspace(k: float, smallest: float, largest: float) -> tuple[float, float] | None:
    """The steps with k q_published < 1. With k = 1 + alpha, the step range of Liu et al. 2021."""
    if k < 1:
        return 0.0, 2 / largest
    if smallest <= 0:
        return None
    low, high = (1 - 1 / k) / smallest, (1 + 1 / k) / largest
    return (low, high) if low < high else None


def steps_on_pairs(k: float, mu: float, lam: float) -> tuple[float, float] | None:
    """The steps up to 2 / lam with k q_corrected < 1."""
    if k < 1:
        return 0.0, 2 / lam
    discriminant = 1 - lam * (1 - 1 / k**2) / mu if mu > 0 else 0
    if discriminant <= 0:
        return None
    return (1 - math.sqrt(discriminant)) / lam, (1 + math.sqrt(discriminant)) / lam
