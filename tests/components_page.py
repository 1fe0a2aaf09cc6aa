"""Prints docs/components.md."""

import inspect

from pnpkit.cli.catalogue import option_rows
from pnpkit.plugins import networks
from pnpkit.registry import CheckConfig, Registry, SolverConfig
from pnpkit.train import model as training

INTRODUCTION = """# Components

This page lists every built-in component with its options, and is generated from the code by `make docs`.
`pnpkit describe NAME` shows the same for one component, even if it comes from a plugin. A spec names a component as
`NAME`, or as `{type: NAME, OPTION: VALUE}`. A default of null means that the option is not set.

In formulas, A is the operator, g the data term, D the denoiser and R = I - D. The [glossary](glossary.md) explains the
other terms."""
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
    "network: energy": networks.EnergyNetworkConfig,
    "network: averaged": networks.AveragedConfig,
    "network: dncnn": networks.DncnnNetworkConfig,
    "task: denoise": training.DenoiseTask,
    "task: unroll": training.UnrollTask,
    "task: stationary": training.StationaryTask,
    "task: schedule": training.ScheduleTask,
    "problems": training.TrainingProblem,
    "teacher": training.Teacher,
}


def table(rows):
    cells = [f"| `{key}` | {default} | {meaning.replace('|', '&#124;')} |" for key, default, meaning in rows]
    return ["\n".join(["| Option | Default | Meaning |", "|---|---|---|", *cells])] if cells else []


def page():
    parts = [INTRODUCTION]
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
