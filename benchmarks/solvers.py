"""Time to the same fixed point, and batches, and how time and memory grow."""

import numpy as np
import torch
from deepinv.optim import FISTA, L2, PGD, AndersonAccelerationConfig, PnP

import pnpkit
from pnpkit.experiment import slices

from .harness import against, duration, measure, table
from .peer import image, their_dncnn

NETWORK, WEIGHT, TOL = "RealSN_SimpleCNN", 0.3, 1e-5
ANDERSON = [(10, 1.0), (10, 0.9), (20, 1.0), (5, 1.0), (10, 1.5)]
"""Its memory and its weight. Its default ridge would make it slower than plain iteration."""
TUNINGS = {
    **{
        f"Anderson {memory}, {beta}": (PGD, {"anderson_acceleration": AndersonAccelerationConfig(memory, beta, 1e-12)})
        for memory, beta in ANDERSON
    },
    "FISTA": (FISTA, {}),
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

    def solve():
        items = pnpkit.solve(**spec)
        assert all(item.stop == "converged" for item in items)
        return lambda: (max(item.prior_calls for item in items), np.mean([item.psnr for item in items]))

    return solve


def theirs(settings, tuning, most_calls, *problem):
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

    @torch.inference_mode()
    def solve():
        watched["calls"] = 0
        solver = algorithm(data_fidelity=Watched(), prior=PnP(denoise), max_iter=most_calls, **options)
        try:
            solver(setup.problem.y, physics)
        except Done:
            error = (watched["x"].clamp(0, 1) - setup.truth).square().mean((1, 2, 3))
            return watched["calls"], float(-10 * error.log10().mean())
        return None

    return solve


def best_tuning(settings, *problem):
    """The one with the fewest calls. Each is given up once it has needed more than an earlier one."""

    def search():
        best, calls = None, 3000
        for name in TUNINGS:
            if found := theirs(settings, name, calls, *problem)():
                best, calls = name, found[0] - 1
        return best

    return search


def fixed_points(settings):
    singles = [(operator, size) for size in (64, 256) for operator in ("mri", "blur", "inpainting")]
    batches = [("mri", 64, 8)] if settings.device == "cpu" else [("mri", 64, 64), ("mri", 256, 16)]

    def rows():
        for problem in (*singles, *batches):
            best, repeats = measure(best_tuning, settings, *problem, warm=False).value, 5 if problem[1:] == (64,) else 2
            peer = measure(theirs, settings, best, 3000, *problem, repeats=repeats)
            mine = measure(ours, settings, *problem, repeats=repeats)
            label = f"{problem[0]} of {'a brain' if problem[0] == 'mri' else 'a photograph'}, {problem[1]}x{problem[1]}"
            yield (
                label + (f", {problem[2]} images" if len(problem) > 2 else ""),
                best,
                *(f"{duration(run.seconds)}, {run.value[0]}" for run in (peer, mine)),
                *against(mine, peer)[2:],
                f"{peer.value[1]:.2f} / {mine.value[1]:.2f}",
            )

    headers = ["Problem", "deepinv's best tuning", "Its time and calls", "pnpkit's", "Ratio"]
    table("Time to a residual of 1e-5", [*headers, "Peak MB, theirs / ours", "PSNR, theirs / ours"], rows())


def default_runs(settings, size, count, together):
    x = image(settings, 256)
    crops = torch.cat([x.roll((37 * k, 91 * k), (2, 3))[..., :size, :size] for k in range(count)])
    if not together:
        slices.BATCH_PIXELS[torch.device(settings.device).type] = 1

    def solve():
        items = pnpkit.solve(data={"images": crops, "noise": 0.01}, operator="mri", device=settings.device)
        return lambda: np.mean([item.psnr for item in items])

    return solve


def batches(settings):
    def rows():
        for size, count in ((32, 16), (64, 16), *[(256, 16)] * (settings.device != "cpu")):
            usual = dict(slices.BATCH_PIXELS)
            together, alone = (measure(default_runs, settings, size, count, side, repeats=2) for side in (True, False))
            slices.BATCH_PIXELS.update(usual)
            yield (
                f"{count} of {size}x{size}",
                *against(together, alone)[:3],
                f"{alone.value:.2f} / {together.value:.2f}",
            )

    table("The defaults on many images", ["Images", "One at a time", "As a batch", "Ratio", "PSNR"], rows())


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
