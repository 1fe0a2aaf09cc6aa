"""Priors from the weights that `pnpkit train` writes."""

import copy
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...core.bounds import Bounds
from ...core.conv.chain import in_tiles
from ...core.errors import InputError
from ...core.graphs import Replayed
from ...core.prior import Prior
from ...core.structure import Averaged, Differentiable
from ...core.tensors import full_precision, noise_like
from ...defaults.strength import Strength, choose
from ...registry import BuildContext
from ..networks import AveragedConfig, DncnnNetworkConfig
from ..networks.blur_gauge import BlurGauge
from ..networks.card import require_card
from ..networks.network import Denoiser, Network
from ..networks.stored import shared_network
from .dncnn import load_dncnn

DITHER_SEED = 1 << 20
"""Apart from the seeds of simulated noise and probes."""
SETTLING = 6
"""Iterations at the final strength that a prior with no promise of convergence is given by default."""


class Frozen:
    """A network's map, on whatever device and in whatever precision it is called."""

    def __init__(self, network: Network) -> None:
        self.network, self._maps = network, dict[tuple[torch.device, torch.dtype], Denoiser]()

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        if (key := (x.device, x.dtype)) not in self._maps:
            with torch.inference_mode(False), full_precision():
                self._maps[key] = Replayed(copy.deepcopy(self.network).to(*key).denoiser())

        def denoise(part: Tensor) -> Tensor:
            return self._maps[key](part, part.new_full((len(part),), sigma))

        planes = x.reshape(-1, 1, *x.shape[2:])
        return in_tiles(denoise, planes, 1, (self.network.reach,) * 2, self.network.period).view(x.shape)


class NetworkPrior(Prior):
    local = per_image = True

    def __init__(self, network: Frozen, sigma: float, theta: float | None = None) -> None:
        self.network, self.sigma, self.theta = network, sigma, theta
        if theta is not None:
            self.bounds = Bounds(lipschitz=1.0, alpha=2 * theta, averaged=theta)

    def denoise(self, x: Tensor) -> Tensor:
        return self.network(x, self.sigma)

    def structure(self) -> Averaged | Differentiable:
        return Differentiable() if self.theta is None else Averaged(self.theta)


class Stage(Prior):
    """One iteration of a schedule. The network sees the image turned, shifted and dithered in a way of its own.

    It then cannot build on its own artifacts, and its input stays like the noisy images that it was trained on.
    """

    per_image = True

    def __init__(self, network: Frozen, sigma: float, number: int, strength: Strength) -> None:
        self.network, self.sigma, self.number = network, sigma, number
        self.dither, self.gain = strength.dither, strength.gain

    def denoise(self, x: Tensor) -> Tensor:
        if self.dither:
            x = x + self.dither * self.sigma * noise_like(x, DITHER_SEED + self.number)
        turns, mirrored = self.number % 4, self.number // 4 % 2
        turned, period = (x.mT if mirrored else x).rot90(turns, (2, 3)), self.network.network.period
        (height, width), (top, left) = turned.shape[2:], (self.number * a // b % period for a, b in ((3, 2), (5, 3)))
        # The network would round the size up anyway, and a GPU has fewer shapes to record if it comes that way.
        seen = pad(turned, (left, -(left + width) % period, top, -(top + height) % period), mode="replicate")
        back = self.network(seen, self.sigma)[..., top : top + height, left : left + width].rot90(-turns, (2, 3))
        return back.mT if mirrored else back


def frozen(ctx: BuildContext, file: Path) -> Frozen:
    network = shared_network(ctx, file)
    if isinstance(network, BlurGauge):
        raise InputError(f"{file} holds a blur_gauge, which is no denoiser; name other weights")
    return ctx.once(("frozen", file), lambda: Frozen(network))


def load_learned(ctx: BuildContext, file: Path, sigma: float | None) -> Prior:
    ctx.weights(file)  # which explains a file that cannot be read
    card = ctx.once(("card", file), lambda: require_card(file))
    if isinstance(card.network, DncnnNetworkConfig):
        if sigma:
            raise InputError(f"{file.name} is a DnCNN, which takes no sigma; remove it, or wrap the prior in scaled")
        return ctx.once(("chain", file), lambda: load_dncnn(ctx, file, "noise", stated=True))
    network = frozen(ctx, file)
    theta = card.network.theta if isinstance(card.network, AveragedConfig) else None
    if fixed := sigma or card.sigma:
        return NetworkPrior(network, fixed, theta)
    strength = choose(ctx.conditions(), is_averaged=theta is not None)
    prior = NetworkPrior(network, strength.sigma, theta)
    prior.gain, prior.averaged_share = strength.gain, strength.averaged
    prior.warm_up = [Stage(network, level, number, strength) for number, level in enumerate(strength.earlier)]
    if theta is None:
        prior.iterations = len(prior.warm_up) + (0 if strength.averaged else SETTLING)
    return prior
