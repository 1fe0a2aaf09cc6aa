"""Single calls: a network, TV, and the norm of a Jacobian."""

from functools import partial

import deepinv
import torch

import pnpkit
from pnpkit.accel.precision import bfloat16_pays_off
from pnpkit.core.tensors import noise_like
from pnpkit.verify.search.gradients import jacobian_norm

from .harness import against, duration, measure, table
from .peer import image, noisy, our_prior, their_dncnn

HEADERS = ["deepinv", "pnpkit", "Ratio", "Peak MB, theirs / ours"]
PEER_SIDES, OUR_SIDES = ("As it comes", "Channels last", "Compiled", "bfloat16"), ("pnpkit", "pnpkit, bfloat16")
TV_ERROR, JACOBIAN_ERROR = 3e-4, 1e-3


def network_call(settings, name, size, side):
    """A side is one of PEER_SIDES or OUR_SIDES. The function gives nothing where pnpkit has no such side."""
    torch.manual_seed(0)
    x = noisy(image(settings, size))
    if name == "DRUNet":
        model = deepinv.models.DRUNet(1, 1, pretrained=None, device=settings.device).eval()
        config, level = pnpkit.denoiser(model, sigma=0.06), (0.06,)
    else:
        config, model, level = settings.network(name), their_dncnn(settings, name, tuned=False), ()
    if side in OUR_SIDES:
        function, level = our_prior(settings, config), ()
        if side == "pnpkit, bfloat16" and (function := function.roughened(x)) is None:
            return lambda: None
    else:
        function = model if side == "As it comes" else model.to(memory_format=torch.channels_last)
        function = torch.compile(function, options={"freezing": True}) if side == "Compiled" else function

    def call():
        with torch.inference_mode(), torch.autocast(x.device.type, torch.bfloat16, enabled=side == "bfloat16"):
            return partial(function(x, *level).float().numpy, force=True)

    return call


def networks(settings):
    has_bfloat16 = settings.device != "cpu" or bfloat16_pays_off(torch.device("cpu"))

    def rows():
        for name, size in (("DnCNN", 64), ("DnCNN", 256), ("DnCNN", 1024), ("RealSN_SimpleCNN", 256), ("DRUNet", 256)):
            left_out = {"Compiled"} if name == "DRUNet" or size != 256 else set()  # compiling takes half a minute
            left_out |= (
                {"As it comes", "bfloat16", "pnpkit, bfloat16"} if size > 999 and settings.device == "cpu" else set()
            )
            left_out |= set() if has_bfloat16 else {"bfloat16"}
            repeats = 2 if size > 999 or name == "DRUNet" else 5
            runs = {
                side: run
                for side in (*PEER_SIDES, *OUR_SIDES)
                if side not in left_out
                and (run := measure(network_call, settings, name, size, side, repeats=repeats)).value is not None
            }
            ours, best = (
                runs["pnpkit"],
                min((runs[s] for s in PEER_SIDES[:3] if s in runs), key=lambda run: run.seconds),
            )
            error = float(((ours.value - best.value) ** 2).sum() / (best.value**2).sum()) ** 0.5
            times = [duration(runs[side].seconds) if side in runs else "-" for side in (*PEER_SIDES, *OUR_SIDES)]
            yield f"{name}, {size}x{size}", *times, *against(ours, best)[2:], f"{error:.0e}"

    headers = ["Network", *PEER_SIDES, *OUR_SIDES, "Against the best in float32", HEADERS[-1], "Difference"]
    table("One network call", headers, rows())


def tv_call(settings, size, weight, level, iterations):
    z = noisy(image(settings, size), level)
    if iterations is None:
        prior = our_prior(settings, {"type": "tv", "weight": weight})
        return lambda: prior(z).cpu().numpy()
    return lambda: deepinv.models.TVDenoiser(n_it_max=iterations, crit=0)(z, weight).cpu().numpy()


def tv_reference(settings, size, weight, level):
    """The exact answer, and the fewest iterations that take deepinv's denoiser to within TV_ERROR of it."""

    def find():
        z = noisy(image(settings, size), level)
        exact = our_prior(settings, {"type": "tv", "weight": weight, "iterations": 3000})(z.double())
        model, count = deepinv.models.TVDenoiser(n_it_max=2, crit=0), 2
        while (model(z, weight) - exact).norm() > TV_ERROR * exact.norm():
            count += 2
        return exact.cpu().numpy(), count

    return find


def total_variation(settings):
    def rows():
        for case in ((64, 0.05, 0.06), (256, 0.01, 0.02), (256, 0.05, 0.06), (256, 0.1, 0.1)):
            exact, count = measure(tv_reference, settings, *case, warm=False).value
            ours, theirs = (measure(tv_call, settings, *case, iterations, repeats=5) for iterations in (None, count))
            error = float(((ours.value - exact) ** 2).sum() / (exact**2).sum()) ** 0.5
            yield "{0}x{0}, weight {1}, noise {2}".format(*case), *against(ours, theirs), f"{error:.1e}"

    table("TV denoising to 3e-4", ["Problem", *HEADERS, "Our error"], rows())


def jacobian(settings, name, size, side, steps=None):
    x = noisy(image(settings, size))
    if side == "theirs":
        model, estimator = their_dncnn(settings, name), deepinv.loss.JacobianSpectralNorm(steps, tol=0, eval_mode=True)

        def estimate():
            torch.manual_seed(0)
            point = x.clone().requires_grad_()
            return float(estimator(point - model(point), point).detach())

        return estimate
    prior = our_prior(settings, settings.network(name))
    limits = {"steps": 200, "tol": 1e-7} if side == "exact" else {"steps": 200}
    return lambda: float(jacobian_norm(lambda v: v - prior(v), x, noise_like(x, 0), **limits)[0])


def power_steps(settings, name, size, exact):
    """How many steps deepinv's power iteration needs from its start, by running the same iteration."""

    def count():
        model, x = their_dncnn(settings, name), noisy(image(settings, size))
        torch.manual_seed(0)
        v = torch.randn_like(x)
        _, push = torch.func.linearize(lambda point: point - model(point), x)
        pull = torch.func.vjp(lambda point: point - model(point), x)[1]
        for step in range(1, 2001):
            pushed = push(v / v.norm())
            if pushed.norm() >= (1 - JACOBIAN_ERROR) * exact:
                return step
            (v,) = pull(pushed)
        raise RuntimeError("power iteration did not get there")

    return count


def jacobians(settings):
    def rows():
        for name, size in (("RealSN_SimpleCNN", 64), ("SimpleCNN", 64), ("DnCNN", 64)):
            exact = measure(jacobian, settings, name, size, "exact", warm=False).value
            steps = measure(power_steps, settings, name, size, exact, warm=False).value
            ours, theirs = (
                measure(jacobian, settings, name, size, side, steps, repeats=2) for side in ("ours", "theirs")
            )
            yield (
                f"{name}, {size}x{size}",
                *against(ours, theirs),
                f"{1 - theirs.value / exact:.2%} / {1 - ours.value / exact:.2%}",
            )

    table("Local Jacobian norm to 0.1%", ["Network", *HEADERS, "Error, theirs / ours"], rows())
