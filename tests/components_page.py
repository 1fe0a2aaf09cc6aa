"""Prints docs/components.md."""

import inspect

from pnpkit.cli.catalogue import option_rows
from pnpkit.plugins import networks
from pnpkit.registry import CheckConfig, Registry, SolverConfig
from pnpkit.train import model as training

HEADINGS = {
    "operator": "Operators",
    "prior": "Priors",
    "fidelity": "Fidelities",
    "solver": "Solvers",
    "check": "Checks",
    "theorem": "Theorems",
    "certificate": "Certificate rules",
}
SHARED = {"solver": SolverConfig, "check": CheckConfig}
TRAINING = {
    "data": training.TrainingData,
    "network: unet": networks.UnetConfig,
    "network: averaged": networks.AveragedConfig,
    "network: dncnn": networks.DncnnNetworkConfig,
    "task: denoise": training.DenoiseTask,
    "task: unroll": training.UnrollTask,
}


def table(rows):
    cells = [f"| `{key}` | {default} | {meaning.replace('|', '&#124;')} |" for key, default, meaning in rows]
    return ["\n".join(["| Option | Default | Meaning |", "|---|---|---|", *cells])] if cells else []


def page():
    parts = ["# Components", "Generated from the configs. `pnpkit describe NAME` shows the same, for plugins too."]
    for kind, heading in HEADINGS.items():
        shared = option_rows(SHARED[kind]) if kind in SHARED else []
        parts += [f"## {heading}", *([f"Every {kind} has these options:"] if shared else []), *table(shared)]
        for entry in Registry().of_kind(kind):
            if entry.source == "pnpkit":
                own = [row for row in option_rows(entry.config) if row not in shared]
                parts += [f"### {entry.name}", inspect.cleandoc(entry.config.__doc__), *table(own)]
    parts += ["## Training", "The keys of a [training spec](training.md).", *table(option_rows(training.TrainSpec))]
    for title, config in TRAINING.items():
        parts += [f"### {title}", inspect.cleandoc(config.__doc__), *table(option_rows(config))]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
