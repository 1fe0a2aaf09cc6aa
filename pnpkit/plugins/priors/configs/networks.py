"""Configs of the priors that are networks."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from ....registry import AutoOrPositive, BuildContext, InputFile, OperatorConfig, PriorConfig
from ...networks import Weights, weights_file

if TYPE_CHECKING:
    from ....core.prior import Prior
    from ...networks.card import Card


def _takes_any_level(weights: Path | str) -> bool:
    if weights == "learned":  # which saves most specs the imports
        return True
    card = _card(weights)
    return card is not None and card.network.type == "unet" and card.sigma is None


def _card(weights: Path | str) -> Card | None:
    from ...networks.card import read_card

    with contextlib.suppress(Exception):  # `build` explains a file that cannot be read
        return read_card(weights_file(weights))
    return None


class LearnedConfig(PriorConfig):
    """The bundled U-Net, or any weights from `pnpkit train`. It sets its strength from the operator and the noise."""

    type: Literal["learned"] = "learned"
    strength = "sigma"
    weights: Weights = Field("learned", description="A file, or a bundled name: see the model cards.")
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told, in image units.")

    @property
    def wants_long_steps(self) -> bool:
        return self.sigma == "auto" and _takes_any_level(self.weights)

    @property
    def is_energy(self) -> bool:
        return self.weights != "learned" and (card := _card(self.weights)) is not None and card.network.type == "energy"

    def build(self, ctx: BuildContext) -> Prior:
        from ..learned import load_learned

        if self.is_energy:
            return EnergyConfig(weights=self.weights, sigma=self.sigma).build(ctx)
        return load_learned(ctx, weights_file(self.weights), None if self.sigma == "auto" else self.sigma)


class EnergyConfig(PriorConfig):
    """A bundled network that is the gradient of a smooth energy, so that `descent` is proved to converge."""

    type: Literal["energy"] = "energy"
    strength = "sigma"
    weights: Weights = Field("energy", description="A file from `pnpkit train`, with the network energy.")
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told, in image units.")
    views: int = Field(1, ge=1, le=32, description="Average the energy over this many turns, mirrors and shifts.")

    @property
    def is_energy(self) -> bool:
        return True

    def build(self, ctx: BuildContext) -> Prior:
        from ..learned import load_energy

        sigma = None if self.sigma == "auto" else self.sigma
        teacher = weights_file("learned") if self.weights == "energy" else None
        return load_energy(ctx, weights_file(self.weights), sigma, self.views, teacher)


class CertifiedConfig(PriorConfig):
    """A bundled network that is firmly nonexpansive by construction, at every image size and strength."""

    type: Literal["certified"] = "certified"
    strength = "sigma"
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told, in image units.")

    def build(self, ctx: BuildContext) -> Prior:
        return LearnedConfig(weights="certified", sigma=self.sigma).build(ctx)


class LearnedKernelConfig(PriorConfig):
    """For the block `kernel`: the likeliest of a Gaussian, a disc, and a shake that a bundled denoiser accepts."""

    type: Literal["learned_kernel"] = "learned_kernel"
    strength, for_images = "sigma", False
    weights: Weights = Field("kernel", description="A file from `pnpkit train`, or a bundled name.")
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told in the plain form.")

    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, options: Any) -> Any:
        """Every stored blind spec has the key `pull`, which now means nothing."""
        return {key: value for key, value in options.items() if key != "pull"} if isinstance(options, dict) else options

    def joins(self, operator: OperatorConfig, block: str) -> bool:
        return (operator.type.removeprefix("pnpkit:"), block) == ("blind_blur", "kernel")

    def build(self, ctx: BuildContext) -> Prior:
        from ..operator_priors import kernel_prior

        return kernel_prior(ctx, weights_file(self.weights), self.sigma)


class LearnedCoilsConfig(PriorConfig):
    """For the block `coils`: smooth maps of a few cosines, which in the plain form a bundled denoiser cleans."""

    type: Literal["learned_coils"] = "learned_coils"
    strength, for_images = "sigma", False
    cosines: int = Field(20, ge=1, le=48, description="The cosines along each axis that a map may hold.")
    weights: Weights = Field("coils", description="A file from `pnpkit train`, or a bundled name.")
    sigma: AutoOrPositive = Field("auto", description="The noise level that the network is told in the plain form.")

    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, options: Any) -> Any:
        """`frequencies` counted only the cosines that were added to calibrated maps, so the whole maps need more."""
        if not isinstance(options, dict) or not isinstance(added := options.get("frequencies"), int):
            return options
        others = {key: value for key, value in options.items() if key != "frequencies"}
        return {"cosines": max(added, cls.model_fields["cosines"].default), **others}

    def joins(self, operator: OperatorConfig, block: str) -> bool:
        return (operator.type.removeprefix("pnpkit:"), block) == ("blind_mri", "coils")

    def build(self, ctx: BuildContext) -> Prior:
        from ..operator_priors import coil_prior

        return coil_prior(ctx, weights_file(self.weights), self.sigma, self.cosines)


class DncnnConfig(PriorConfig):
    """A chain of convolutions with an activation between them, and batch norm where the checkpoint has it."""

    type: Literal["dncnn"] = "dncnn"
    weights: InputFile = Field(description="A state dict: .pth, .pt or .safetensors.")
    output: Literal["noise", "image"] = Field(
        "noise", description="What the network returns. For noise, D(x) = x - net(x)."
    )
    activation: Literal["relu", "leaky_relu", "elu", "tanh", "sigmoid"] = Field(
        "relu", description="The activation that it was trained with, which a state dict does not hold."
    )
    negative_slope: float = Field(0.01, ge=0, le=1, description="The slope of leaky_relu below zero.")
    eps: float = Field(
        1e-5,
        gt=0,
        description="The epsilon of batch norm, which a state dict does not hold. The toolbox KAIR uses 1e-4.",
    )

    @model_validator(mode="after")
    def _slope_needs_its_activation(self) -> Self:
        if self.activation != "leaky_relu" and self.negative_slope != 0.01:
            raise ValueError("negative_slope belongs to leaky_relu; add activation: leaky_relu")
        return self

    def build(self, ctx: BuildContext) -> Prior:
        from ....accel.layer import Activation
        from ..dncnn import load_dncnn

        stated = self.model_fields_set
        if self.activation == "leaky_relu" and "negative_slope" not in stated:
            ctx.infer("The slope of leaky_relu is taken to be 0.01; negative_slope states another.")
        activation = Activation(
            self.activation, {"leaky_relu": self.negative_slope, "elu": 1.0}.get(self.activation, 0)
        )
        return load_dncnn(
            ctx,
            self.weights,
            self.output if "output" in stated else None,
            activation if "activation" in stated else None,
            self.eps if "eps" in stated else None,
        )
