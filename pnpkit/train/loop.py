"""The training loop, its validation and its checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError
from ..experiment.context import Context, choose_device
from ..io.atomic import sha256
from ..io.output import OutputFolder, Outputs
from ..io.reader import Reader
from ..plugins.networks import DncnnNetworkConfig, EnergyNetworkConfig, UnetConfig, weights_file
from ..plugins.networks.card import Card, require_card
from ..plugins.networks.network import Denoiser, Network
from ..plugins.networks.stored import restore, to_bytes
from ..registry import Config
from .examples import Pictures, Simulated
from .model import DenoiseTask, ScheduleTask, StationaryTask, TrainSpec
from .optimiser import Optimiser, rate_share
from .scheduled import Scheduled
from .stationary import Stationary
from .tasks import Denoising, Guide, Unrolling

WEIGHTS, CHECKPOINT = "weights.safetensors", "checkpoint.safetensors"
CHECKPOINT_SECONDS = 60
MAX_SKIPPED = 10
"""Steps in a row whose gradient is not finite, before the run gives up."""
MAX_LOSS = 6
"""A run that ends this many dB below its start has blown up."""
_MAY_CHANGE = ("steps", "validate_every", "arithmetic", "precision", "kept")


@dataclass(frozen=True)
class Trained:
    weights: Path
    history: list[dict[str, Any]]
    """For each validation: the step, the seconds so far, and the held-out PSNR by name."""


class Training:
    def __init__(self, spec: TrainSpec, folder: OutputFolder, device: str | torch.device = "auto") -> None:
        self.spec, self.folder, self.device, self.reader = spec, folder, choose_device(device), Reader()
        with spec.blame("data"):
            data, seed = spec.data, spec.seed
            self.examples = Simulated(data, seed) if data.simulated else Pictures(data, self.reader, seed)
        self._build_network()
        self._first = {name: tensor.clone() for name, tensor in self.network.stored().items()} if spec.kept else {}
        with spec.blame("task"):
            self.task = self._task()
        self.optimiser = Optimiser(self.network.to(self.device).parameters())
        self.step, self.seconds, self.history = 0, 0.0, list[dict[str, Any]]()
        self._machine = {"device": self.device.type, "torch": str(torch.__version__)}
        folder.reserve([WEIGHTS, CHECKPOINT], self.reader.hashes)
        if (folder.path / CHECKPOINT).exists():
            self._resume(folder.path / CHECKPOINT)

    def run(
        self,
        progress: Callable[[str, float], None] | None = None,
        validated: Callable[[dict[str, Any]], None] | None = None,
    ) -> Trained:
        with self.folder.writing(Outputs("train", WEIGHTS)):
            return self._train(progress, validated)

    def _train(
        self, progress: Callable[[str, float], None] | None, validated: Callable[[dict[str, Any]], None] | None
    ) -> Trained:
        spec, saved, skipped = self.spec, time.perf_counter(), 0
        if self.step < spec.steps:
            self.folder.retire()
        if not self.history:
            self._validate(validated)
        while self.step < spec.steps:
            began = time.perf_counter()
            # Seeded by the step, so that a resumed run is the unbroken one.
            random = np.random.default_rng([spec.seed, self.step])
            clean = self.examples.batch(spec.batch, random).to(self.device)
            loss = self.task.loss(self._denoiser(self.network), clean, random)
            descended = self.optimiser.step(loss, spec.learning_rate * rate_share(self.step, spec.steps))
            if (skipped := 0 if descended else skipped + 1) >= min(MAX_SKIPPED, spec.steps):
                self._blew_up("the gradient is NaN or infinite")
            self.step, self.seconds = self.step + 1, self.seconds + time.perf_counter() - began
            if progress:
                progress(f"step {self.step}", self.step / spec.steps)
            due = self.step % spec.validate_every == 0 or self.step == spec.steps
            if due:
                self._validate(validated)
            if due or time.perf_counter() - saved > CHECKPOINT_SECONDS:
                self._save_checkpoint()
                saved = time.perf_counter()
        first, last = (fmean(self.history[at]["psnr"].values()) for at in (0, -1))
        if last < first - MAX_LOSS:
            self._blew_up(f"the held-out PSNR has fallen from {first:.1f} to {last:.1f} dB")
        tensors, precision = self.network.stored(), getattr(torch, spec.precision)
        # The mean of two fits from one basin is often better than either (Wortsman et al. 2022).
        tensors |= {name: tensors[name].lerp(first.to(self.device), spec.kept) for name, first in self._first.items()}
        tensors = {name: tensor.to(precision) for name, tensor in tensors.items()}
        self.folder.write(WEIGHTS, to_bytes(tensors, self._card()))
        return Trained(self.folder.path / WEIGHTS, self.history)

    def _denoiser(self, network: Network) -> Denoiser:
        denoise = network.denoiser()
        if self.spec.arithmetic == "float32":
            return denoise
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)(denoise)

    def _blew_up(self, sign: str) -> NoReturn:
        with self.spec.blame("learning_rate"):
            raise InputError(f"{sign} at step {self.step}, so no weights were written; lower the rate, in a new folder")

    def _build_network(self) -> None:
        spec = self.spec
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(spec.seed)
            if spec.start is None:
                self.architecture, self.origin = spec.network or UnetConfig(), None
                self.network = self.architecture.build()
                return
            with spec.blame("start"):
                file = weights_file(spec.start)
                tensors, card = dict(self.reader.weights(file)), require_card(file)
                if spec.network:
                    card, tensors = _as_energy(card, spec.network), spec.network.build().stored() | tensors
                self.architecture, self.network = card.network, restore(file, card, tensors)
            self.origin = {"file": file.name, "sha256": sha256(file)}

    def _task(self) -> Denoising | Unrolling | Stationary | Scheduled:
        task, side = self.spec.task, self.spec.data.patch
        context = Context((1, side, side), torch.float32, self.device, self.spec.seed, self.reader)
        if isinstance(task, StationaryTask):
            if not isinstance(self.architecture, EnergyNetworkConfig):
                raise InputError("only an energy has stationary points; set network: energy")
            return Stationary(task, context, self._guide())
        if isinstance(task, ScheduleTask):
            if self.architecture.type != "unet":
                raise InputError("the default run is that of a unet; set network: unet, or start: learned")
            return Scheduled(task, context, self.network.period)
        if not isinstance(task, DenoiseTask):
            return Unrolling(task, context)
        if isinstance(self.architecture, DncnnNetworkConfig) and "sigma" not in task.model_fields_set:
            raise InputError("a dncnn is not told the noise level, so say which to train for, as in sigma: 0.04")
        return Denoising(task, self._guide())

    def _guide(self) -> Guide | None:
        if (teacher := self.spec.teacher) is None:
            return None
        with self.spec.blame("teacher"):
            file = weights_file(teacher.weights)
            tensors, card = dict(self.reader.weights(file)), require_card(file)
            if card.network.type != "unet" or card.sigma is not None:
                raise InputError(f"{file.name} is no unet for a range of levels, so it cannot teach; name learned")
            network = restore(file, card, tensors).requires_grad_(False).to(self.device)
        return Guide(self._denoiser(network), teacher.share)

    @torch.no_grad()
    def _validate(self, validated: Callable[[dict[str, Any]], None] | None) -> None:
        denoise, scores = self._denoiser(self.network), dict[str, list[float]]()
        for seed, clean in enumerate(self.examples.validation(self.task.validation_side)):
            for name, error in self.task.errors(denoise, clean.to(self.device), seed):
                scores.setdefault(name, []).append(float(-10 * error.clamp_min(1e-20).log10()))
        if not all(math.isfinite(score) for values in scores.values() for score in values) and self.step:
            self._blew_up("the held-out error is NaN or infinite")
        psnr = {name: round(fmean(values), 3) for name, values in scores.items()}
        self.history.append({"step": self.step, "seconds": round(self.seconds, 1), "psnr": psnr})
        if validated:
            validated(self.history[-1])

    def _settings(self) -> dict[str, Any]:
        """The spec, with what its files hold in place of where they lie."""
        settings = self.spec.resolved()
        settings["data"]["images"] = self.examples.description
        settings["start"] = self.origin
        return _without_folders(settings, self.reader.hashes)

    def _card(self) -> Card:
        training = {"settings": self._settings(), "step": self.step, "seconds": round(self.seconds, 1)}
        training |= {**self._machine, "history": self.history}
        return Card(network=self.architecture, sigma=self.task.sigma, training=training)

    def _save_checkpoint(self) -> None:
        tensors = {f"network.{name}": tensor for name, tensor in self.network.state_dict().items()}
        tensors |= {f"optimiser.{name}": tensor for name, tensor in self.optimiser.state().items()}
        if isinstance(self.task, Stationary):
            tensors |= {f"searches.{name}": tensor for name, tensor in self.task.state().items()}
        self.folder.write_now(CHECKPOINT, to_bytes(tensors, self._card()))

    def _resume(self, file: Path) -> None:
        tensors, training = Reader().weights(file), require_card(file).training
        settings = self._settings()
        changed = [key for key in settings if key not in _MAY_CHANGE and settings[key] != training["settings"].get(key)]
        if changed:
            raise InputError(
                f"{file} is from a run with other {', '.join(changed)}; restore that to go on with it, "
                "or choose another folder"
            )
        if training["step"] > self.spec.steps:
            raise InputError(f"{file} is already at step {training['step']}; raise steps, or choose another folder")
        self.network.load_state_dict(_under("network.", tensors))
        self.optimiser.load(_under("optimiser.", tensors))
        if isinstance(self.task, Stationary):
            searches = {name: tensor.to(self.device) for name, tensor in _under("searches.", tensors).items()}
            self.task.load(searches, training["step"])
        self.step, self.seconds, self.history = training["step"], training["seconds"], training["history"]
        if self.step == self.spec.steps:  # the card names where the last step was taken
            self._machine = {key: training[key] for key in self._machine}


def _as_energy(card: Card, network: Config) -> Card:
    if card.network.model_dump(exclude={"type"}) != network.model_dump(exclude={"type"}):
        raise InputError("an energy starts only from a unet or an energy of its own widths and blocks; match them")
    return card.model_copy(update={"network": network})


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _without_folders(value: Any, hashes: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _without_folders(entry, hashes) for key, entry in value.items()}
    if isinstance(value, list):
        return [_without_folders(entry, hashes) for entry in value]
    return f"{Path(value).name} sha256:{hashes[value]}" if isinstance(value, str) and value in hashes else value
