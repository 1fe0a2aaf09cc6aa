"""`pnpkit train`."""

from pathlib import Path
from typing import Any

from .options import Device, Out, Plugins, Settings, SpecFile, overrides
from .terminal import progress_bar, resumable


def train(
    spec: SpecFile, out: Out = Path("out"), settings: Settings = None, device: Device = "auto", plugin: Plugins = None
) -> None:
    """Train a prior. The same command again goes on from the last checkpoint."""
    from ..spec.loading import load_as
    from ..train.model import TrainSpec

    loaded = load_as(TrainSpec, spec, overrides(settings), plugin or [])

    from ..io.output import OutputFolder
    from ..train.loop import Training

    def validated(row: dict[str, Any]) -> None:
        scores = ", ".join(f"{psnr:.2f} dB at {name}" for name, psnr in row["psnr"].items())
        print(f"step {row['step']} of {loaded.steps}, {row['seconds']:.0f} s: held out {scores}", flush=True)

    training = Training(loaded, OutputFolder(out), device)
    if training.step:
        print(f"going on from step {training.step}")
    with resumable(), progress_bar() as progress:
        trained = training.run(progress, validated)
    print(f"wrote {trained.weights}; a spec can name that file as its prior")
