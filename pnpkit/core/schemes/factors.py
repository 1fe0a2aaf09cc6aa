"""How much a gradient step shrinks a distance."""

import math


def q_corrected(gamma: float, mu: float, lam: float, ell: float = 0.0) -> float:
    """Liu et al. 2021, Lemma 6, corrected: |Sx - Sw| <= q |x - w|, for mu <= mu(x, w) and ell I <= A'A <= lam I."""
    curved = 1 - gamma**2 * lam * ell - gamma * (2 - gamma * (lam + ell)) * min(mu, lam)
    return math.sqrt(max(curved, (1 - gamma * lam) ** 2))


def q_published(gamma: float, mu: float, lam: float) -> float:
    """Liu et al. 2021, Lemma 6. Valid only where A'A has no eigenvalue below mu."""
    return max(abs(1 - gamma * mu), abs(1 - gamma * lam))
