"""Numbers and inequalities as people read them. report.json and witnesses keep the ids."""

import math
from collections import Counter
from collections.abc import Iterable

from .verdicts import digits

_INEQUALITIES = {
    "P1-T2": "the error recursion",
    "P1-RED": "the error recursion",
    "DRS-RATE": "the error recursion",
    "P1-T2 with no Lipschitz constant": "the error recursion that needs no Lipschitz constant",
    "P1-SUB": "the rate on the prior's subspace",
    "P1-UOS": "the rate on sparse images",
    "P1-POST (i)": "the bound from the misfit",
    "P1-POST (ii)": "the bound from the gradient",
    "P1-L1": "the bound on the misfit",
    "P1-T3 (i)": "inequality (i) of Liu et al., Theorem 3",
    "P1-T3 (ii)": "inequality (ii) of Liu et al., Theorem 3",
    "P1-T3 (iii)": "inequality (iii) of Liu et al., Theorem 3",
    "P1-LINK": "the identity that links RED to the data prox",
    "P1-LINK at matched points": "the distance between matched points of PnP and RED",
    "P1-GAP": "the bound on RED's field",
    "P1-GAP distance": "the bound on the distance to RED's answer",
    "P2-L2": "descent in one step (Gan et al., Lemma 2)",
    "P2-L1": "descent in one sweep (Gan et al., Lemma 1, corrected)",
    "P2-T1": "the rate for blocks in turn (Gan et al., Theorem 1, corrected)",
    "P2-T1, the gradient": "the bound on the gradient after a sweep",
    "P2-T2": "the rate for random blocks (Gan et al., Theorem 2)",
}


def in_words(inequality: str) -> str:
    return _INEQUALITIES.get(inequality, inequality)


def kind_of_prior(theta: float | None) -> str:
    """For a theta-averaged prior. None stands for any theta below 1."""
    return {None: "averaged", 1.0: "nonexpansive", 0.5: "firmly nonexpansive"}.get(theta, f"{theta}-averaged")


def rounded_down(limit: float) -> str:
    """Four digits of an upper limit, such that whatever is below them is below it too, up to rounding."""
    unit = 10.0 ** (math.floor(math.log10(limit)) - 3)
    return digits(math.floor(limit / unit * (1 + 1e-8)) * unit)


def step_range(steps: tuple[float, float]) -> str:
    low, high = steps
    if math.isinf(high):
        return f"steps above {digits(low)}" if low else "every step"
    return f"steps in ({digits(low)}, {rounded_down(high)})"


def unique_names(names: Iterable[str]) -> list[str]:
    """The second `s_rec` becomes `s_rec-2`."""
    taken, counts = list[str](), Counter[str]()
    for name in names:
        unique = name
        while unique in taken:
            counts[name] += 1
            unique = f"{name}-{counts[name] + 1}"
        taken.append(unique)
    return taken
