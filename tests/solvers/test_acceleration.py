import pytest
import torch

import pnpkit
from tests.helpers import picture, smooth


def wiggly(x):
    """Expansive, with slopes up to 1.1."""
    return smooth(x) + 0.01 * torch.sin(10 * x)


def median(x):
    return (
        torch.stack([x, *(x.roll(shift, axis) for shift in (1, -1) for axis in (2, 3))])
        .median(0)
        .values.lerp(smooth(x), 0.3)
    )


PRIORS = {
    "wavelet": "wavelet",
    "tv": {"type": "tv", "iterations": 8},
    "linear": smooth,
    "wiggly": wiggly,
    "median": median,
    "sparse": "hard_threshold",
}


@pytest.mark.parametrize("operator", ["mri", "blur", "inpainting", "downsample"])
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("solver", ["pnp_pgm", "sd_red"])
def test_the_default_agrees_with_plain_iteration_or_ends_at_a_lower_residual(operator, prior, solver):
    parts = {"data": {"images": picture(24, top=130), "noise": 0.01}, "operator": operator, "prior": PRIORS[prior]}
    plain, default = (
        pnpkit.solve(**parts, solver={"type": solver, "acceleration": name})[0] for name in ("none", "auto")
    )
    if plain.stop == "converged":
        assert default.stop == "converged"
        assert default.psnr == pytest.approx(plain.psnr, abs=0.1)
    else:
        assert default.residual <= plain.residual


@pytest.mark.parametrize("acceleration", ["auto", "anderson"])
def test_a_repelling_fixed_point_is_not_mistaken_for_the_answer(acceleration):
    """Each unmeasured pixel has fixed points at 0, which repels, and at 1."""
    start = torch.full((1, 4, 4), 0.01)
    (item,) = pnpkit.solve(
        data=torch.ones(1, 4, 4),
        operator="inpainting",
        prior=lambda x: x + 0.05 * x * (1 - x * x),
        solver={"acceleration": acceleration, "init": start},
    )
    assert item.stop == "converged" and item.image.allclose(torch.ones(1), atol=1e-2)
