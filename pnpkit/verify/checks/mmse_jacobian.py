"""An MMSE denoiser's Jacobian is positive definite: Gan et al. 2023, eq. 30."""

from torch import Tensor

from ...core.krylov import lanczos
from ...core.problem import apply_prior
from ...core.tensors import dot, noise_like, unit
from ..strategies import Probe
from ..study import Study
from ..theory.blocks import near_start
from ..theory.steps import size
from ..verdicts import Check, Interval, NotApplicable, Outcome, Reading, Witness, digits


def _slope(study: Study, block: str, x: Tensor, z: Tensor) -> tuple[float, float]:
    """<Dx - Dz, x - z> / |x - z|^2, which is the mean of <v, Jv> between them, and how far rounding can move it."""
    at_x, at_z = (apply_prior(study.precise.problem.priors[block], point) for point in (x, z))
    rounding = study.precise.prior_rounding * (size(at_x) + size(at_z) + size(x)) / size(x - z)
    return float(dot(at_x - at_z, x - z)) / size(x - z) ** 2, rounding


def _flattest_pair(study: Study, block: str, probe: Probe) -> tuple[Tensor, Tensor]:
    """Along the eigenvector that Lanczos finds for the smallest eigenvalue of J."""
    prior, x = study.precise.problem.priors[block], study.precise.tensor(near_start(study, probe)[block])
    length = study.precise.prior_rounding**0.4 * (size(x) or 1)

    def jacobian(v: Tensor) -> Tensor:
        return (apply_prior(prior, x + length * v) - apply_prior(prior, x - length * v)) / (2 * length)

    start = unit(noise_like(x, probe.seed))
    # A shift changes no Krylov space; this one only keeps the stopping test's value above zero.
    shift = 1 + size(jacobian(start))
    v = lanczos(lambda v: shift * v - jacobian(v), start, steps=20, tol=1e-3)[1]
    return x + length * v, x - length * v


class MmseJacobian(Check):
    concerns, blind = ("prior",), True

    def run(self, study: Study) -> Outcome:
        blocks = [name for name, prior in study.working.problem.priors.items() if prior.regulariser]
        if not blocks:
            raise NotApplicable("no prior has a known regulariser, so none claims to be an MMSE denoiser")
        study.require_a_function()
        found = []

        def score(probe: Probe) -> float:
            for block in blocks:
                pair = _flattest_pair(study, block, probe)
                found.append((*_slope(study, block, *pair), block, pair))
            return -min(entry[0] for entry in found[-len(blocks) :])

        draws = study.explore(score, study.effort(8))
        slope, rounding, block, (x, z) = min(found, key=lambda entry: entry[0] + entry[1])
        constants = {
            "least_eigenvalue": Interval(
                None, slope + rounding, f"the Jacobian of the prior of {block}", is_minimum=True
            )
        }
        witness, seen = Witness({"x": x[0], "z": z[0]}, {"block": block}), f"the prior of {block} has a slope of"
        if slope < -rounding:
            return Outcome("failed", f"{seen} {digits(slope)}, so it is no MMSE denoiser", constants, witness=witness)
        if slope <= rounding:
            summary = f"{seen} 0, to rounding, so its Jacobian may be singular"
            return Outcome("measured", summary, constants, informative=False, witness=witness)
        where = f"the prior of {' or '.join(blocks)}"
        summary = f"no eigenvalue below {digits(slope)} was found for {where} (Lanczos at {len(draws)} points)"
        return Outcome("passed", summary, constants, witness=witness)

    def replay(self, study: Study, witness: Witness) -> Reading:
        x, z = (study.precise.tensor(witness.arrays[name])[None] for name in "xz")
        slope, rounding = _slope(study, witness.notes["block"], x, z)
        return Reading("the slope of D", slope, 0.0, slope < -rounding)
