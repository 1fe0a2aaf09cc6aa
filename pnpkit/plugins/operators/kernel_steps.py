"""The joint steps of `blind_blur`, on the busiest part of the picture.

A sweep draws a scene that fits the data, adds noise, denoises it, and steps on the kernel's likelihood. Two chains
run side by side at first, one for a lens's blur and one for a shake. The one that the picture's edges bear out
then goes on alone.
"""

from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from ...core.fidelity import Blocks
from ...core.joint import JointSteps, TurningDenoiser
from ...core.problem import Problem
from ...core.solver import State
from ...core.tensors import noise_like
from .kernel_evidence import ODD, Evidence
from .kernel_likelihood import BlurredWindow, busiest
from .kernel_shapes import KernelDenoiser, lens_blur, oddness, shake
from .kernel_spectrum import in_rings, is_sharp, radii, round_blur
from .kernels import elliptical

SWEEPS, WINDOW = 32, 256
LEVELS = ((0.9, 0.33), (1.0, 0.25))
"""For a lens and for a shake: the denoiser's first and last noise level, as shares of the picture's contrast."""
FALL = 0.6
"""The share of the sweeps in which it falls."""
LOST, DRAW = (1.6, 1.15), (0.6, 0.75)
"""The variance of the lost detail over Tweedie's, and the share of its uncertainty that is added to the scene. Either
widens the kernel. The second does so most in smooth pictures, where a wide kernel does most harm."""
MOMENTUM = 0.6
RIVALRY, AVERAGED = 0.375, 0.35
"""The shares of the sweeps that both chains take, and whose kernels are averaged at the end."""
PEAKED, FLAT_TOPPED = 0.3, 0.7
"""A guess with more than PEAKED in one entry tells too little to start the lens's chain from. It is like a disc if its
light lies on average at more than FLAT_TOPPED of its peak; for a Gaussian that share is a half."""
RINGS, PROBE_EVERY, SEED = 12, 4, 3 << 20
"""The bands of frequency in which the denoiser's loss is measured, and the sweeps between two measurements."""


@dataclass(frozen=True)
class Chain:
    scene: Tensor
    kernel: Tensor
    before: Tensor
    """The kernel of the sweep before."""
    passed: Tensor
    """The share of a small change that the denoiser passes, in each ring. Times sigma^2, it is the variance of the
    detail that the denoiser has lost (Tweedie's formula; Efron 2011)."""


class KernelSteps(JointSteps):
    def __init__(
        self,
        y: Tensor,
        first: Tensor,
        is_guessed: bool,
        is_circular: bool,
        noise: float,
        sweeps: int,
        denoise: TurningDenoiser,
        of_kernels: KernelDenoiser,
    ) -> None:
        """`first` is the kernel that the run starts from, which the user may have guessed."""
        super().__init__(sweeps, denoise)
        side = len(first)
        grey = busiest(y[0].mean(0), max(WINDOW, 6 * side))
        contrast, noise = float(grey.std(correction=0)), noise / y.shape[1] ** 0.5
        is_blank = contrast <= max(1.2 * noise, 1e-6 * float(grey.abs().max()))
        self.shows_blur = side > 1 and not is_blank and not (first.max() > 0.9999 and is_sharp(grey))
        self.grey = (grey - grey.mean()) / (contrast or 1.0)
        beyond = 0 if is_circular and grey.shape == y.shape[2:] else side - 1
        self.window = BlurredWindow(self.grey, beyond, noise / (contrast or 1.0))
        self.ring = (2 * RINGS * radii(self.window.size, y)).round().long().clamp_max(RINGS)
        self.of_kernels, self.evidence = of_kernels, Evidence(self.grey, side, self.window.noise)
        self.is_guessed, self.expects_shake = is_guessed, is_guessed and oddness(first) > ODD
        self.first_lens, self.may_be_disc = round_blur(self.grey, side, self.window.noise)
        if is_guessed and not (self.expects_shake or self.may_be_disc) and first.max() < PEAKED:
            self.first_lens, self.may_be_disc = first, bool(first.square().sum() > FLAT_TOPPED * first.max())

    def init(self, problem: Problem, start: Blocks) -> State:
        kernel, y = start["kernel"][0, 0], self.window.y
        chains = [Chain(y, first, first, y.new_ones(RINGS + 1)) for first in (self.first_lens, kernel)]
        return {**_stored(chains), "kernel": start["kernel"], "is_shake": y.new_zeros(1, 1)}

    def step(self, problem: Problem, state: State) -> State:
        if not self.shows_blur or self.is_over:
            return state
        chains, is_shake = _chains(state), bool(state["is_shake"])
        rivalry = max(1, round(RIVALRY * self.sweeps))
        for kind in (False, True) if self.sweep < rivalry else (is_shake,):
            chains[kind] = self._moved(problem, chains[kind], kind)
        if self.sweep == rivalry - 1:
            is_shake = self.evidence.favours(chains[True].kernel, chains[False].kernel, self.expects_shake)
        averaged = self.sweep + 1 - self.sweeps + round(AVERAGED * self.sweeps)
        kernel = state["kernel"].lerp(chains[is_shake].kernel, 1 / max(1, averaged))
        return {**_stored(chains), "kernel": kernel, "is_shake": torch.full_like(state["is_shake"], is_shake)}

    def result(self, state: State, start: Blocks) -> tuple[Blocks, str | None]:
        """A kernel that the picture does not bear out is not used, since no blur at all does less harm."""
        kernel, (lens, shaken) = state["kernel"][0, 0], (chain.kernel for chain in _chains(state))
        if not self.shows_blur or (state["is_shake"] and self.evidence.favours(kernel, lens, self.expects_shake)):
            return {**start, "kernel": state["kernel"]}, None
        lens, doubt = lens if state["is_shake"] else kernel, None
        objection, is_open = self.evidence.objection(lens), self.evidence.leaves_open(shaken, lens)
        if self.is_guessed and (objection or (is_open and self.expects_shake)):
            return start, f"{objection or 'The picture bears out no better kernel'}. The guess was kept as it is."
        if objection:
            lens, doubt = elliptical(lens.new_zeros(2, 2), len(lens)), f"{objection}."
        elif is_open:
            doubt = (
                "The picture does not settle whether its blur is a shake. Only a round blur was undone, so it may "
                "still be blurred. Give more of the picture, or a guess."
            )
        return {**start, "kernel": lens[None, None]}, doubt

    def _level(self, is_shake: bool) -> float:
        return self.falling(*LEVELS[is_shake], FALL)

    def _moved(self, problem: Problem, chain: Chain, is_shake: bool) -> Chain:
        window, sigma, passed = self.window, self._level(is_shake), chain.passed
        lost = LOST[is_shake] * sigma**2
        x, uncertainty = window.posterior(chain.kernel, chain.scene, lost * passed[self.ring])
        drawn, noise = noise_like(x.expand(2, -1, -1), SEED + self.sweep)
        x = x + DRAW[is_shake] * window.picture(uncertainty.sqrt() * window.spectrum(drawn))
        (scene,) = self.denoised(problem, (x + sigma * noise)[None], sigma)
        if self.sweep % PROBE_EVERY == 0:
            (opposite,) = self.denoised(problem, (x - sigma * noise)[None], sigma)
            passed = self._passed((scene - opposite) / (2 * sigma), noise)
        misfit = window.quadratic(chain.kernel, scene, lost * passed[self.ring])
        if self.sweep > 1:  # the first step may go to another kind of kernel, which is no trend
            misfit = replace(misfit, around=chain.kernel + MOMENTUM * (chain.kernel - chain.before))
        if is_shake:
            return Chain(scene, shake(misfit, chain.kernel, self.of_kernels), chain.kernel, passed)
        return Chain(scene, lens_blur(misfit, chain.kernel, self.may_be_disc), chain.kernel, passed)

    def _passed(self, response: Tensor, noise: Tensor) -> Tensor:
        window = self.window
        products = window.spectrum(torch.stack([response, noise]) * window.seen) * window.spectrum(noise).conj()
        out, into = in_rings(products.real, self.ring, RINGS + 1)
        return (out / into).nan_to_num(1).clamp(0.02, 1)


def _stored(chains: list[Chain]) -> State:
    return {
        f"{field.name}s": torch.stack([getattr(one, field.name) for one in chains])[None] for field in fields(Chain)
    }


def _chains(state: State) -> list[Chain]:
    return [Chain(*(state[f"{field.name}s"][0, kind] for field in fields(Chain))) for kind in (0, 1)]
