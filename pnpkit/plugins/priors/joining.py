"""Priors that were built for one image each, as one prior for their batch.

They may differ in their noise levels and their colour bases. Any other difference keeps them apart.
"""

import copy
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from ...core.prior import Prior
from ...core.tensors import Constant, each
from ..complex_images import ComplexPrior
from .colour import InColourBasis
from .learned import NetworkPrior
from .levelled import Stage
from .wrappers import Relaxed, Scaled

_JOINABLE = (NetworkPrior, Stage, Relaxed, Scaled, InColourBasis, ComplexPrior)
_LEVELS = ("sigma", "guided_level")


def kind_of(prior: Prior) -> Hashable:
    """Equal for priors that can be joined. One that cannot is its own kind."""
    if type(prior) not in _JOINABLE or prior.energy is not None or (isinstance(prior, Stage) and prior.smoothing):
        return id(prior)
    shared = [
        (name, kind_of(value) if isinstance(value, Prior) else name in _LEVELS or isinstance(value, Constant) or value)
        for name, value in vars(prior).items()
    ]
    return type(prior), *shared


def joined(priors: Sequence[Prior], like: Tensor) -> Prior:
    """Of one kind, and one for each image of a batch on the device of `like`."""
    if all(prior is priors[0] for prior in priors):
        return priors[0]
    whole = copy.copy(priors[0])
    for name, value in vars(priors[0]).items():
        values = [vars(prior)[name] for prior in priors]
        if isinstance(value, Prior):
            setattr(whole, name, joined(values, like))
        elif isinstance(value, Constant):
            setattr(whole, name, stacked := Constant(torch.stack([constant.value for constant in values])))
            stacked.like(like)  # now, since a copy in mid-run would wait for the device
        elif name in _LEVELS:
            setattr(whole, name, one_for_each(values, like))
    return whole


def one_for_each(values: Sequence[float], like: Tensor) -> Tensor:
    return each(torch.tensor(values, dtype=torch.float64), like).to(like.device)
