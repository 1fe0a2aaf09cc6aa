"""The default acceleration against plain iteration, across operators, priors and solvers."""

import itertools

import pnpkit

from .harness import measure, table

OPERATORS = ["mri", {"type": "block_cs", "block": 16}, "blur", "inpainting", "downsample"]


def priors(settings):
    def relaxed(name):
        return {"type": "relaxed", "weight": 0.3, "prior": settings.network(name)}

    plain = {name: settings.network(name) for name in ("RealSN_SimpleCNN", "SimpleCNN", "DnCNN")}
    return {
        "tv": "tv",
        "wavelet": "wavelet",
        **plain,
        **{f"relaxed {n}": relaxed(n) for n in ("RealSN_SimpleCNN", "SimpleCNN")},
    }


def both_ways(settings, prior):
    def run():
        pairs, pictures = [], sorted((settings.data / "images/bsd68").iterdir())
        for index, (operator, solver) in enumerate(itertools.product(OPERATORS, ("pnp_pgm", "sd_red"))):
            data = {"images": pictures[6 * index], "crop": 40, "noise": 0.01 * (index % 3 == 0)}
            spec = pnpkit.load(data=data, operator=operator, prior=prior, solver=solver)
            items = (
                pnpkit.solve(spec, set={"solver.acceleration": a}, device=settings.device)[0] for a in ("none", "auto")
            )
            pairs.append([(item.stop, item.prior_calls, item.residual, item.psnr or 0.0) for item in items])
        return pairs

    return run


def suite(settings):
    def span(pairs):
        gaps = [auto[3] - plain[3] for plain, auto in pairs]
        return f"{min(gaps):+.2f} to {max(gaps):+.2f}" if gaps else "-"

    def rows():
        for name, prior in priors(settings).items():
            pairs = measure(both_ways, settings, prior, warm=False).value
            easy, hard = ([pair for pair in pairs if (pair[0][0] == "converged") == side] for side in (True, False))
            calls = " / ".join(str(sum(pair[side][1] for pair in easy)) for side in (0, 1))
            agreeing = sum(auto[0] == "converged" for _, auto in easy)
            lower = sum(auto[2] <= plain[2] or plain[0] == "diverged" for plain, auto in hard)
            yield name, f"{agreeing} of {len(easy)}", calls, span(easy), f"{lower} of {len(hard)}", span(hard)

    converging = ["Where plain converges, auto does", "Calls, plain / auto", "dB gained"]
    table(
        "auto against plain iteration",
        ["Prior", *converging, "Elsewhere, auto's residual is lower", "dB gained"],
        rows(),
    )
