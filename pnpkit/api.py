"""`solve`, `check` and `replay`: the commands of the CLI, from Python."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from .core.errors import InputError
from .core.operator import Operator
from .core.prior import Prior
from .core.setup import Setup
from .experiment.experiment import Experiment
from .experiment.reconstruction import Reconstruction, reconstruct
from .io.output import OutputFolder
from .plugins.objects import LiveEnergy, LivePrior
from .registry import PriorConfig
from .spec.document import Document
from .spec.loading import SpecSource, checked, load

if TYPE_CHECKING:
    from .experiment.replay import Replay
    from .verify.report import Report

Device = str | torch.device


@dataclass(frozen=True)
class Result:
    """What `solve` returns: a sequence of one `Reconstruction` for each input, in the order of the inputs."""

    items: list[Reconstruction]

    def __iter__(self) -> Iterator[Reconstruction]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: int) -> Reconstruction:
        return self.items[position]


def solve(
    spec: SpecSource = None, /, *, device: Device = "auto", out: str | Path | None = None, **parts: Any
) -> Result:
    """Reconstruct every input, and return a `Result`. `spec` and further keywords are those of `load`.

    `device="auto"` takes CUDA where there is one. With `out`, the files of `pnpkit run` are written to that folder.
    An input that diverges raises nothing: its `stop` says so, and its `image` is None.
    """
    experiment = Experiment(load(spec, **parts), device)
    done: dict[str, Reconstruction] = {}
    items = (done.setdefault(item.name, item) for item in reconstruct(experiment))
    if out is None:
        list(items)
    else:
        from .report.results import write_results

        write_results(experiment, items, OutputFolder(out))
    return Result([done[entry.name] for entry in experiment.inputs])


def check(
    spec: SpecSource = None, /, *, device: Device = "auto", out: str | Path | None = None, **parts: Any
) -> "Report":
    """Run the spec's checks, and return a `Report`. `spec` and further keywords are those of `load`.

    With `out`, the files of `pnpkit verify` are written to that folder. A check that fails raises nothing: read the
    report's `ok`, or call its `raise_if_failed`.
    """
    from .experiment.verification import Verification

    if out is None:
        return Verification(load(spec, **parts), device).run()
    from .report.verdicts import verify_into

    return verify_into(OutputFolder(out), lambda: Verification(load(spec, **parts), device))


def replay(witness: str | Path, spec: SpecSource = None, /, *, device: Device = "auto", **parts: Any) -> "Replay":
    """Evaluate a witness file again, with the spec stored in it or with another, and return a `Replay`."""
    from .experiment.replay import replay_witness

    return replay_witness(Path(witness), spec, device, parts)


def denoiser(
    model: Callable[..., Tensor],
    *,
    sigma: float | Literal["auto"] | None = None,
    output: Literal["image", "noise"] = "image",
    max_sigma: float | None = None,
) -> PriorConfig:
    """Make a prior of a model that needs a noise level, as in `model(x, sigma)`, or that returns the noise.

    `sigma` is that level, where white is 1, or "auto" for the schedule of the default prior. With `output="noise"`
    the prior is x - model(x). `max_sigma` is the highest level that the model was trained for.
    """
    options = {"object": model, "sigma": sigma, "output": output, "max_sigma": max_sigma}
    return checked(LivePrior, options, Document(), {})


def energy(model: Callable[..., Tensor], *, sigma: float | Literal["auto"] = "auto", views: int = 1) -> PriorConfig:
    """Make the prior D = I - grad E, where `model(x)` or `model(x, sigma)` gives the energy E of an image.

    A `sigma` that the model needs is chosen from the measurements, unless it is given. `views` averages E over that
    many turned, mirrored and shifted copies of the image.
    """
    return LiveEnergy(object=model, sigma=sigma, views=views)


def build(spec: SpecSource = None, /, *, device: Device = "auto", **parts: Any) -> Setup:
    """Set the problem up without solving it. The `Setup` has the first input, and those that share its operator."""
    experiment = Experiment(load(spec, **parts), device)
    return experiment.setup(experiment.groups[0], experiment.groups[0].slices)


def to_deepinv(component: Operator | Prior) -> Any:
    """Wrap an operator as deepinv's `LinearPhysics`, or a prior as its `Denoiser`. `build` gives both."""
    from .plugins.deepinv.export import ExportedDenoiser, ExportedPhysics

    if not isinstance(component, Operator | Prior):
        raise InputError("expected an operator or a prior; take them from pnpkit.build(spec).problem")
    return ExportedPhysics(component) if isinstance(component, Operator) else ExportedDenoiser(component)
