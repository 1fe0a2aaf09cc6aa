"""Time to the same fixed point, and how time and memory grow."""

import numpy as np
import torch
from deepinv.optim import FISTA, L2, PGD, AndersonAccelerationConfig, PnP

import pnpkit

from .harness import duration, measure, table
from .peer import image, their_dncnn

NETWORK, WEIGHT, TOL = "RealSN_SimpleCNN", 0.3, 1e-5
TUNINGS = {
    "PGD": (PGD, {}),
    "FISTA": (FISTA, {}),
    "Anderson": (PGD, {"anderson_acceleration": AndersonAccelerationConfig(eps=1e-12)}),
}


def parts(settings, operator, size, count=1):
    picture = "brain25/brain_test_07.png" if operator == "mri" else "set11/boats.tif"
    operators = {
        "mri": {"type": "mri", "ratio": 0.3},
        "blur": {
            "type": "blur",
            "padding": "circular",
            "kernel": {"file": settings.data / "operators/Levin09.mat", "index": 4},
        },
        "inpainting": {"type": "inpainting", "ratio": 0.5},
    }
    x = image(settings, size, picture)
    return {
        "data": torch.cat([x.roll(3 * shift, 3) for shift in range(count)]),
        "operator": operators[operator],
        "prior": {"type": "relaxed", "weight": WEIGHT, "prior": settings.network(NETWORK)},
        "device": settings.device,
    }


def ours(settings, *problem):
    spec = parts(settings, *problem)
    pnpkit.build(**spec)  # as on the other side, so that neither pays for the imports that this makes

    def solve():
        items = pnpkit.solve(**spec)
        assert all(item.stop == "converged" for item in items)
        return lambda: (max(item.prior_calls for item in items), np.mean([item.psnr for item in items]))

    return solve


def theirs(settings, tuning, *problem):
    """deepinv's solver on the same operator, stopped by the first iterate whose true residual is below TOL."""
    setup, model = pnpkit.build(**parts(settings, *problem)), their_dncnn(settings, NETWORK, WEIGHT)
    physics, (algorithm, options) = pnpkit.to_deepinv(setup.problem.operator), TUNINGS[tuning]

    class Done(Exception):
        pass

    class Watched(L2):
        def grad(self, x, y, physics):
            watched["x"] = x
            return super().grad(x, y, physics)

    def denoise(z, sigma):
        output, x = model(z), watched["x"]
        watched["calls"] += 1
        if ((output - x).flatten(1).norm(dim=1) <= TOL * x.flatten(1).norm(dim=1)).all():
            raise Done
        return output

    watched = {}

    def solve():
        watched["calls"] = 0
        solver = algorithm(data_fidelity=Watched(), prior=PnP(denoise), max_iter=3000, **options)
        try:
            solver(setup.problem.y, physics)
        except Done:
            error = (watched["x"].clamp(0, 1) - setup.truth).square().mean((1, 2, 3))
            return watched["calls"], float(-10 * error.log10().mean())
        raise RuntimeError(f"{tuning} did not converge")

    return solve


def fixed_points(settings):
    batches = [("mri", 64, 8)] if settings.device == "cpu" else [("mri", 64, 64), ("mri", 256, 16)]

    def rows():
        for problem in (("mri", 256), ("mri", 64), ("blur", 256), ("inpainting", 128), *batches):
            mine, peers = (
                measure(ours, settings, *problem),
                {name: measure(theirs, settings, name, *problem) for name in TUNINGS},
            )
            best = min(("FISTA", "Anderson"), key=lambda name: peers[name].seconds)
            timed = [f"{duration(run.seconds)}, {run.value[0]}" for run in (peers["PGD"], peers[best], mine)]
            ratios = [f"**{peers[name].seconds / mine.seconds:.1f}x**" for name in ("PGD", best)]
            label = f"{problem[0]}, {problem[1]}x{problem[1]}" + (f", {problem[2]} images" if len(problem) > 2 else "")
            extras = (
                f"{peers[best].megabytes:.0f} / {mine.megabytes:.0f}",
                f"{peers['PGD'].value[1]:.2f} / {mine.value[1]:.2f}",
            )
            yield label, timed[0], f"{best}: {timed[1]}", timed[2], *ratios, *extras

    headers = ["Problem", "PGD: time, calls", "Best tuning", "pnpkit", "Against PGD", "Against the best"]
    table("Time to a residual of 1e-5", [*headers, "Peak MB, best / ours", "PSNR, PGD / ours"], rows())


def ten_iterations(settings, size, count):
    spec = parts(settings, "mri", size, count)
    return lambda: len(pnpkit.solve(**spec, solver={"max_iter": 10, "tol": 0}))


def scaling(settings):
    def rows():
        for size, count in ((256, 1), (810, 1), (2560, 1), (64, 10), (64, 100), (64, 1000)):
            run, pixels = measure(ten_iterations, settings, size, count), size**2 * count
            yield (
                f"{count} of {size}x{size}",
                duration(run.seconds),
                f"{1e6 * run.seconds / pixels:.2g}",
                f"{run.megabytes:.0f}",
            )

    table("Growth, over ten iterations", ["Images", "Time", "Microseconds per pixel", "Peak MB"], rows())
