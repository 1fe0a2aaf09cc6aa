"""Specs with one planted fault each, and sound ones."""

import torch

import pnpkit
from tests.helpers import Residual, chain, differences, edge_keeping, picture, quadratic, smooth, tiles
from tests.planted import (
    SIDE,
    Admm,
    Careless,
    Declaring,
    Fourier,
    HalfValue,
    Hqs,
    Pgm,
    Red,
    Remembering,
    Shear,
    SingleOnly,
    TwoScales,
    at,
    border,
    declared,
    gradient_step,
    in_single,
    one_brightness,
    one_pixel,
    through_numpy,
)

START = torch.linspace(0, 1, SIDE).expand(SIDE, SIDE).numpy()
STACK = torch.cat([picture(8, top=130 + 2 * shift) for shift in range(6)])
VOLUME = {"data": STACK, "operator": {"type": "blur", "sigma": [0.7, 0.5, 0.5]}}
WEIGHTED = {"type": "least_squares", "weights": torch.linspace(0, 1, 12)[:, None]}


def faults():
    """Name: (the check that must fail, the parts of the spec)."""
    operators = {
        "adjoint off by a factor": ("adjoint", Shear(adjoint=lambda x: 1.001 * x)),
        "adjoint with the wrong sign": ("adjoint", Shear(adjoint=lambda x: -x)),
        "adjoint without the conjugate": ("adjoint", Fourier(conjugate=False)),
        "adjoint without the mask": ("adjoint", Fourier(masked=False)),
        "adjoint off at one border": ("adjoint", Shear(adjoint=border)),
        "adjoint off at one border, with no gradient": ("adjoint", Shear(adjoint=border, forward=torch.Tensor.detach)),
        "adjoint off at one pixel": ("adjoint", Shear(adjoint=lambda x: x * (1 + 0.05 * at(x, 5, 11)))),
        "adjoint off, scaled by 1e-6": ("adjoint", Shear(1e-6, adjoint=border)),
        "adjoint off, scaled by 1e6": ("adjoint", Shear(1e6, adjoint=border)),
        "adjoint off, float32 only": ("adjoint", SingleOnly(1.01)),
        "an offset": ("linear", Shear(forward=lambda y: y + 0.01)),
        "saturation": ("linear", Shear(forward=lambda y: y.clamp(-5, 5))),
        "a gradient step for a prox": ("prox", Shear(proximal=gradient_step)),
        "a norm declared 2% too small": ("operator_norm", Shear(declared=3.9)),
        "that, scaled by 1e-6": ("operator_norm", Shear(1e-6, declared=3.9)),
        "that, scaled by 1e6": ("operator_norm", Shear(1e6, declared=3.9)),
        "a noisy operator": ("repeatable", Shear(forward=lambda y: y + 1e-3 * torch.randn_like(y))),
    }
    priors = {
        "expansive at one pixel": ("nonexpansive", one_pixel),
        "expansive at one pixel, in numpy": ("nonexpansive", through_numpy(one_pixel)),
        "expansive at one pixel, in float32": ("nonexpansive", in_single(one_pixel)),
        "expansive at one brightness": ("nonexpansive", one_brightness),
        "expansive at one brightness, in numpy": ("nonexpansive", through_numpy(one_brightness)),
        "expansive at one mean brightness": (
            "nonexpansive",
            lambda x: 0.9 * x + 0.01 * torch.tanh(50 * (x.mean() - 0.83)),
        ),
        "one pixel leaks into another": (
            "nonexpansive",
            through_numpy(lambda x: 0.8 * x + 0.7 * at(x, 3, 4) * x.roll(5, 3)),
        ),
        "a detached gradient": ("nonexpansive", lambda x: 0.5 * x + 0.55 * smooth(x).detach()),
        "a skip with gain": ("nonexpansive", TwoScales(skip=1.04)),
        "a small jump": ("nonexpansive", lambda x: 0.5 * x + 0.01 * (x > 0.4)),
        "nonexpansive but not firmly": ({"type": "nonexpansive", "firmly": True}, lambda x: x.roll(1, 3)),
        "alpha declared 2% too small": ("residual_lipschitz", declared(smooth, alpha=0.98)),
        "Lip(D) declared 2% too small": ("nonexpansive", declared(lambda x: 0.7 * smooth(x), lipschitz=0.686)),
        "theta declared 2% too small": ("nonexpansive", declared(smooth, averaged=0.49)),
        "delta declared 2% too small": (
            "bounded_residual",
            declared(lambda x: x - x.clamp(-0.1, 0.1), delta=0.098 * SIDE),
        ),
        "a residual that grows slowly": ({"type": "bounded_residual", "max": 1}, lambda x: x * (1 - 1e-6)),
        "state": ("repeatable", Remembering()),
        "mixes the batch": ("repeatable", lambda x: 0.9 * x + 0.1 * x.mean()),
        "random": ("repeatable", lambda x: x + 1e-3 * torch.randn_like(x)),
        "writes into its input": ("repeatable", lambda x: x.mul_(0.9)),
        "mu on denoised data": ({"type": "s_rec", "min": 0.9}, smooth),
        "mu on the trajectory": ({"type": "s_rec", "min": 0.5, "domain": "trajectory"}, smooth),
        "mu on Im(D)": ({"type": "s_rec_range", "min": 1e-4}, "wavelet"),
        "iterates that drift apart": ("contraction", lambda x: 1.2 * smooth(x)),
    }
    solvers = {"wrong sign": Pgm(-1), "half the step": Pgm(0.5), "5% too long": Pgm(1.05), "RED's wrong sign": Red(-1)}
    solvers |= {
        "ADMM with the wrong sign in its dual step": Admm(dual=-1),
        "ADMM with half a dual step": Admm(dual=0.5),
        "ADMM without the reflection": Admm(reflection=0),
        "ADMM that denoises without the dual": Admm(feedback=0),
        "ADMM with a prox 5% too long": Admm(factor=1.05),
        "HQS in the other order": Hqs(lambda problem, x, gamma: problem.prox(problem.denoise(x), gamma)),
        "HQS with a gradient step for its prox": Hqs(lambda problem, x, gamma: problem.T(x, gamma)),
        "HQS with a prox 5% too long": Hqs(lambda problem, x, gamma: problem.denoise(problem.prox(x, 1.05 * gamma))),
    }
    unstable = {
        "a gradient step uphill": {"solver": Pgm(-1)},
        "a step just too long": {"prior": "identity", "solver": {"step": 2.01, "max_iter": 20, "init": START}},
        "a gain just above 1": {"prior": lambda x: 1.002 * x, "solver": {"max_iter": 20, "init": START}},
        "a drift with no fixed point": {"prior": lambda x: x + 1e-3, "solver": {"max_iter": 20}},
    }
    energies = {
        "an energy that is not D's": {"prior": Declaring(1.02)},
        "half of an energy detached": {"prior": pnpkit.energy(lambda x: quadratic(x) + quadratic(x).detach())},
        "a line search that accepts a rise": {
            "prior": pnpkit.energy(lambda x: 50 * quadratic(x)),
            "solver": Careless(),
        },
        "an energy unbounded below": {"prior": pnpkit.energy(lambda x: quadratic(x) - 1e-3 * x.square().sum())},
        "an energy that falls with brightness": {"prior": pnpkit.energy(lambda x: quadratic(x) - 1e-3 * x.sum())},
        "a kink": {"prior": pnpkit.energy(lambda x: 0.02 * differences(x).abs().sum()), "solver": {"max_iter": 100}},
    }
    checkers = 0.1 * (-1.0) ** (torch.arange(16)[:, None] + torch.arange(16))
    calibrated = {"operator": "downsample", "prior": smooth, "solver": {"max_iter": 5}, "calibration": tiles(19)}
    shifted = {
        "inputs with detail that is never measured": tiles(4, first=19) + checkers,
        "inputs far rougher than the calibration": torch.rand(4, 1, 16, 16, generator=torch.Generator().manual_seed(0)),
    }
    denoising = {"operator": {"type": "inpainting", "ratio": 1}}
    fragile = {
        "one pixel amplifies the data": denoising | {"prior": lambda x: x * (0.5 + 2 * at(x, 7, 13))},
        "that, in numpy": denoising | {"prior": through_numpy(lambda x: x * (0.5 + 2 * at(x, 7, 13)))},
        "a blur undone with no prior": {"operator": "blur", "prior": "identity", "solver": {"max_iter": 30}},
    }
    return {
        **{f"coverage: {name}": ("coverage", calibrated | {"data": data}) for name, data in shifted.items()},
        **{f"stability: {name}": ({"type": "stability", "max": 2}, parts) for name, parts in fragile.items()},
        **{name: ("descent", parts) for name, parts in energies.items()},
        "expansive on the planes of a volume": ("nonexpansive", VOLUME | {"prior": lambda x: 1.02 * smooth(x)}),
        "a result outside Zer(G)": ("fixed_points", {"prior": Declaring(1.5)}),
        **{name: (check, {"operator": operator}) for name, (check, operator) in operators.items()},
        **{name: (check, {"prior": prior}) for name, (check, prior) in priors.items()},
        **{f"{c}: {name}": (c, {"solver": s}) for name, s in solvers.items() for c in ("fixed_points", "error_bound")},
        **{f"converges: {name}": ("converges", parts) for name, parts in unstable.items()},
        "ADMM's iterates drift apart": ("contraction", {"prior": lambda x: 1.2 * smooth(x), "solver": "pnp_admm"}),
        "HQS's iterates drift apart": ("contraction", {"prior": lambda x: 1.6 * smooth(x), "solver": "pnp_hqs"}),
        "a value that is not the gradient's": ("gradient", {"fidelity": HalfValue()}),
        "a step for the typical gain of projections": (
            "step_size",
            {"operator": "tomography", "solver": {"type": "pnp_pgm", "step": 0.02}},
        ),
        "that, of spokes": ("step_size", {"operator": "noncartesian_mri", "solver": {"type": "pnp_pgm", "step": 1}}),
        "a step of 2 / lambda": ("step_size", {"solver": {"step": 2}}),
        "a step too long for RED": ("step_size", {"solver": {"type": "sd_red", "tau": 1, "step": 0.7}}),
        "a step too long, scaled by 1e6": ("step_size", {"operator": Shear(1e6), "solver": {"step": 0.52e-12}}),
    }


def sound():
    """Name: the parts of a spec on which no check may fail."""
    operators = ["mri", "blur", {"type": "block_cs", "block": 7}, "downsample", Shear(1e-6), Shear(1e6), Fourier()]
    priors = ["wavelet", "subspace", declared(smooth, lipschitz=1, alpha=1, averaged=0.5)]
    crossed = [{"operator": operator, "prior": prior} for operator in operators for prior in priors]
    solvers = ["pnp_pgm", "sd_red", Pgm(), Red()]
    combinations = [parts | {"solver": solvers[index % 4]} for index, parts in enumerate(crossed)] + [
        {"operator": SingleOnly(), "dtype": "float32"},
        {"operator": "parallel_mri"},
        {"prior": declared(in_single(smooth), lipschitz=1, averaged=0.5)},
        {"prior": declared(through_numpy(smooth), alpha=1)},
        {"prior": lambda x: smooth(x[0, 0][None, None])},
        {"prior": declared(lambda x: x - x.clamp(-0.1, 0.1), delta=0.1 * SIDE, averaged=0.5)},
        {"prior": {"type": "relaxed", "weight": 0.3, "prior": {"type": "scaled", "scale": 3, "prior": "wavelet"}}},
        {"prior": {"type": "tv", "iterations": 10}, "solver": "pnp_admm"},
        {"prior": {"type": "hard_threshold", "k": 20}},
        {"prior": Residual(chain(1, 4, 4, 1), 0.3)},
        {"prior": Residual(chain(1, 4, 1, activation=torch.nn.GELU), 0.3), "solver": "sd_red"},
        {"solver": {"step": 1.99}},
        {"prior": TwoScales(skip=0.96)},
        {"solver": "pnp_hqs"},
        {"prior": pnpkit.energy(edge_keeping), "operator": "parallel_mri"},
        {"prior": Declaring(), "operator": Shear(1e6)},
        {"prior": pnpkit.energy(in_single(edge_keeping)), "operator": "blur", "fidelity": "poisson"},
        {"solver": Admm(), "operator": "blur"},
        {"solver": Hqs(), "operator": Shear(1e6)},
        {"solver": {"type": "pnp_admm", "step": 30}, "operator": "mri", "prior": "subspace"},
        {"solver": {"type": "pnp_hqs", "step": 30}, "operator": "downsample", "prior": "subspace"},
        {"solver": "pnp_hqs", "prior": {"type": "hard_threshold", "k": 20}},
        VOLUME,
        {"data": {"images": STACK[:3], "rgb": True}, "operator": "mri"},
        {"operator": {"type": "tomography", "angles": 12}, "solver": "pnp_pgm", "fidelity": WEIGHTED},
        {"operator": {"type": "noncartesian_mri", "coils": 2}, "prior": "subspace"},
        {"operator": {"type": "stack", "operators": ["mri", {"type": "chain", "operators": ["blur", "downsample"]}]}},
        {"solver": {"tol": 1e-3}, "calibration": tiles(10, SIDE)},
    ]
    return dict(enumerate(combinations))
