"""A component is a function: of its input alone, and of each image of a batch alone."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from ...core.tensors import corner
from ..certificates.proofs import vouched
from ..precision import RoundedSetup
from ..strategies import Probe
from ..study import Study
from ..theory.steps import size
from ..unsupported import unless_unsupported
from ..verdicts import Outcome
from .contracts import Arrays, Contract, relative

OWN_CROP = 32
"""The side for pnpkit's own priors, whose code is known to keep no state at any size."""


class Repeatable(Contract):
    claim = "the prior and the operator repeat their outputs, keep their inputs and do not mix the batch"
    breach = "a component is not a function of its own input alone"
    examples = 6
    concerns = ("operator", "prior")

    def tolerance(self, study: Study) -> float:
        return max(study.operator_tolerance, study.prior_tolerance)

    def run(self, study: Study) -> Outcome:
        outcome = super().run(study)
        if outcome.witness is None:
            return outcome
        arrays = {name: array[None] for name, array in outcome.witness.arrays.items()}
        faults = [what for what, defect in _defects(study.precise, arrays) if defect > self.tolerance(study)]
        return replace(outcome, summary=f"{faults[0]}: {outcome.summary.partition(': ')[2]}") if faults else outcome

    def arrays(self, study: Study, probe: Probe) -> Arrays:
        other = replace(probe, background="ramp", noise=50, seed=probe.seed + 1)
        scene, crops = study.scene, study.prior_scene
        x, z, prior = crops.pair(probe)[1], 2 * crops.point(other), study.working.prior
        if prior.local and study.prior_proof and study.prior_proof.is_built_in and vouched(study, prior):
            x, z = corner(x, OWN_CROP), corner(z, OWN_CROP)
        return {
            "x": x,
            "z": z,
            "image": scene.pair(probe)[1],
            "other_image": 2 * scene.point(other),
        }

    def defect(self, setup: RoundedSetup, arrays: Arrays) -> float:
        return max(defect for _, defect in _defects(setup, arrays))


def _defects(setup: RoundedSetup, arrays: Arrays) -> Iterator[tuple[str, float]]:
    operator, images = setup.operator, (arrays["image"], arrays["other_image"])
    yield from _misbehaviour("the prior", setup.prior, arrays["x"], arrays["z"], 1.0)
    gain = setup.problem.smoothness() ** 0.5
    yield from _misbehaviour("A", operator.A, *images, gain)
    yield from _misbehaviour(
        "A_adjoint", operator.A_adjoint, operator.A(images[0].clone()), operator.A(images[1].clone()), gain
    )


def _misbehaviour(
    name: str, function: Callable[[Tensor], Tensor], x: Tensor, other: Tensor, gain: float
) -> Iterator[tuple[str, float]]:
    given = x.clone()
    first = function(given).clone()
    yield f"{name} writes into its input", relative(size(given - x), size(x))
    scale = gain * size(x) + size(first)
    yield f"{name} changes from one call to the next", relative(size(function(x.clone()) - first), scale)
    function(other.clone())
    yield f"{name} remembers earlier inputs", relative(size(function(x.clone()) - first), scale)
    # A prior may take only one image at a time, which is then how it is given them.
    with unless_unsupported(*([] if getattr(function, "per_image", True) else [Exception])):
        mixing = size(function(torch.cat([other, x])).reshape(2, *first.shape[1:])[1:] - first)
        yield f"{name} mixes the images of a batch", relative(mixing, scale)
