"""Figures 2 and 3 and Table 2 of Liu et al. 2021."""

from statistics import fmean

import torch
from matplotlib.figure import Figure

import pnpkit
from benchmarks.harness import table
from pnpkit.core.tensors import norm
from pnpkit.experiment.metrics import psnr
from pnpkit.train.tasks import unroll

from .sweeps import DATA

PRIORS = {
    "denoiser": {"type": "learned", "sigma": 0.1},
    "AR": {"type": "learned", "weights": "ar_block_cs_10"},
}
SMALL_SET11 = [
    file for file in sorted((DATA / "images/set11").glob("*")) if file.stem not in ("fingerprint", "flinstones")
]
"""Its nine images of 256x256."""


def s_rec_histograms(folder):
    """mu on pairs of denoised images, beside what a search of Im(D) finds. Each report.html has its histogram."""
    problems = {
        **{
            f"block CS {r}%": ({"images": DATA / "images/bsd68", "crop": 99}, {"type": "block_cs", "ratio": r / 100})
            for r in (10, 50)
        },
        **{
            f"radial MRI {r}%": (
                DATA / "images/brain25",
                {"type": "mri", "mask": DATA / f"operators/mask_{r}.mat", "dc": "corner"},
            )
            for r in (10, 50)
        },
    }

    def rows():
        for title, (data, operator) in problems.items():
            for name, prior in PRIORS.items():
                out = folder / f"{title} {name}".replace("%", "").replace(" ", "_")
                report = pnpkit.check(
                    data=data, operator=operator, prior=prior, checks=["s_rec", "s_rec_range"], budget=0.5, out=out
                )
                samples = report["s_rec"].details["samples"]
                yield (
                    title,
                    name,
                    len(samples),
                    f"{min(samples):.3f}",
                    f"{report['s_rec_range'].constants['mu'].upper:.0e}",
                )

    table("S-REC", ["Operator", "Prior", "Pairs", "Least mu of the pairs", "mu found on Im(D)"], rows())


@torch.no_grad()
def residuals(folder, iterations=90):
    figure, rows = Figure(figsize=(9, 3.2), layout="constrained"), []
    left, right = figure.subplots(1, 2)
    for name, prior in PRIORS.items():
        operator = {"type": "block_cs", "matrix": DATA / "operators/phi_0_10_1089.mat"}
        setup = pnpkit.build(data=SMALL_SET11[:3], operator=operator, prior=prior, solver="pnp_pgm")
        iterates = unroll(setup.problem, setup.solver, iterations, late=iterations)
        marks = [0, *range(9, iterations, 10)]
        shares = [float((norm(setup.problem.R(iterates[k])) / norm(iterates[k])).square().mean()) for k in marks]
        scores = [fmean(map(psnr, iterates[k].numpy(), setup.truth.numpy())) for k in marks]
        left.semilogy([k + 1 for k in marks], shares, label=name)
        right.plot([k + 1 for k in marks], scores)
        rows.append((name, *(f"{shares[at]:.1e} ({scores[at]:.2f} dB)" for at in (0, 1, 3, -1))))
    left.set(xlabel="iteration", ylabel="|R(x)|² / |x|²")
    right.set(xlabel="iteration", ylabel="PSNR, dB")
    left.legend()
    figure.savefig(folder / "residuals.png")
    table("|R(x)|² / |x|² along the iterations", ["Prior", "1", "10", "30", str(iterations)], rows)


@torch.no_grad()
def fixed_points(folder, most=60):
    """x <- D(x) from the clean images, until |R(x)|² falls below each level."""
    levels = (1.0, 0.1, 0.001)

    def rows():
        for name, config in {**PRIORS, "TV": {"type": "tv", "weight": 0.03}}.items():
            setup = pnpkit.build(data=SMALL_SET11, operator="inpainting", prior=config)
            found = {level: [] for level in levels}
            for truth in setup.truth.split(1):
                x, waiting = truth, list(levels)
                for _ in range(most):
                    x, before = setup.problem.denoise(x), x
                    while waiting and float(norm(x - before)) ** 2 <= waiting[0]:
                        found[waiting.pop(0)].append(psnr(before.numpy(), truth.numpy()))
                    if not waiting:
                        break
            yield (
                name,
                *(f"{fmean(s):.2f} ({len(s)} of {len(setup.truth)})" if s else "not reached" for s in found.values()),
            )

    table(f"PSNR under at most {most} fixed-point iterations, by |R(x)|²", ["Prior", *map(str, levels)], rows())
