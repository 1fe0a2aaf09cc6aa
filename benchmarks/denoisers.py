"""Single calls: a network, TV, and the norm of a Jacobian."""

from functools import partial

import deepinv
import torch

import pnpkit
from pnpkit.core.tensors import noise_like
from pnpkit.verify.search.gradients import jacobian_norm

from .harness import against, measure, table
from .peer import image, noisy, our_prior, their_dncnn

HEADERS = ["deepinv", "pnpkit", "Ratio", "Peak MB, theirs / ours"]
TV_ERROR, JACOBIAN_ERROR = 3e-4, 1e-3


def matmul(settings):
    matrix = torch.randn(2048, 2048, device=settings.device)
    return lambda: float((matrix @ matrix)[0, 0])


def network_call(settings, name, size, side):
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    if name == "DRUNet":
        model = deepinv.models.DRUNet(1, 1, pretrained=None, device=settings.device).eval()
        ours, theirs = our_prior(settings, pnpkit.denoiser(model, sigma=0.06)), lambda x: model(x, 0.06)
    else:
        ours, theirs = our_prior(settings, settings.network(name)), their_dncnn(settings, name)
    function, x = (
        {"ours": ours, "theirs": theirs, "compiled": torch.compile(theirs)}[side],
        noisy(image(settings, size)),
    )
    return lambda: partial(function(x).numpy, force=True)


def networks(settings):
    rate = 2 * 2048**3 / measure(matmul, settings, repeats=5).seconds

    def rows():
        for name, size in (("DnCNN", 64), ("DnCNN", 256), ("DnCNN", 1024), ("RealSN_SimpleCNN", 256), ("DRUNet", 256)):
            ours, theirs = (
                measure(network_call, settings, name, size, s, repeats=7 if size < 999 else 2)
                for s in ("ours", "theirs")
            )
            error = float(((ours.value - theirs.value) ** 2).sum() / (theirs.value**2).sum()) ** 0.5
            hidden = {"DnCNN": 15, "RealSN_SimpleCNN": 2}.get(name)
            share = f"{2 * 9 * 64 * (64 * hidden + 2) * size**2 / ours.seconds / rate:.0%}" if hidden else "-"
            yield f"{name}, {size}x{size}", *against(ours, theirs), share, f"{error:.0e}"

    table(
        "One network call",
        ["Network", *HEADERS, f"Share of the matmul rate ({rate / 1e9:.0f} GFLOP/s)", "Difference"],
        rows(),
    )


def compiled(settings):
    first, later = (measure(network_call, settings, "DnCNN", 256, "compiled", repeats=n, warm=False) for n in (1, 7))
    table(
        "torch.compile, DnCNN at 256x256",
        ["First call", "Later calls"],
        [(f"{first.seconds:.1f} s", f"{1000 * later.seconds:.0f} ms")],
    )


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
