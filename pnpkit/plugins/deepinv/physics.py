"""A deepinv physics as an operator: native complex tensors, one tensor of measurements, no state."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from deepinv.physics import DynamicMRI, LinearPhysics, SequentialMRI, Tomography
from deepinv.utils import TensorList
from deepinv.utils.mixins import MRIMixin
from torch import Tensor

from ...core.errors import InputError, one_line, times
from ...core.operator import Operator
from ...core.tensors import noise_like
from ...registry import BuildContext
from .sinograms import require_its_geometry


class PhysicsOperator(Operator):
    def __init__(self, physics: Any, ctx: BuildContext, autograd: bool = False) -> None:
        name = type(physics).__name__
        if not isinstance(physics, LinearPhysics):
            raise InputError(f"{name} is not a linear physics, and the solvers and checks need one")
        self.physics, self._autograd = physics, autograd
        # MRI takes real and imaginary parts as two channels. Our channels are then its frames or slices.
        self._split = isinstance(physics, MRIMixin) and not (ctx.shape[0] == 2 and not ctx.complex_images)
        self._framed = getattr(physics, "three_d", False) or type(physics) is DynamicMRI
        self._x = torch.zeros(
            1, *ctx.shape, dtype=ctx.dtype.to_complex() if self._split else ctx.dtype, device=ctx.device
        )
        try:
            if getattr(physics, "dtype", ctx.dtype).is_complex:
                self._x = self._x + 0j
            y = physics.A(self._their_image(self._x))
            self._parts = [part.shape[1:] for part in y] if isinstance(y, TensorList) else None
            if not self._split and physics.A_adjoint(y).is_complex():
                self._x = self._x + 0j
        except Exception as error:
            raise InputError(
                f"{name} does not take a {times(ctx.shape)} image ({one_line(error)}); "
                "match its arguments to the image, or try adjoint: autograd"
            ) from error
        self.complex_images = self._x.is_complex()
        self.is_ill_conditioned = isinstance(physics, Tomography)

    def A(self, x: Tensor) -> Tensor:
        return self._each(lambda x: self._our_measurements(self.physics.A(self._their_image(x))), x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        if not self._autograd:
            return self._each(lambda y: self._our_image(self.physics.A_adjoint(self._their_measurements(y))), y)
        with torch.enable_grad():
            x = self._x.new_zeros(len(y), *self._x.shape[1:], requires_grad=True)
            return torch.autograd.grad(self.A(x.clone()), x, y)[0]

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor | None:
        return self._prox(self.physics, z, y, gamma) if self._has_closed_form else None

    def measured(self, y: Tensor) -> Tensor:
        return y * self._support

    def prepare(self, y: Tensor) -> Tensor:
        if isinstance(self.physics, Tomography) and not self.physics.fan_beam:
            require_its_geometry(y, self.A, self._x, self.physics.angles)
        return self.measured(y)

    @cached_property
    def _support(self) -> Tensor:
        return sum(self.A(noise_like(self._x, seed)).abs() for seed in range(2)) != 0  # type: ignore[return-value]

    @cached_property
    def _has_closed_form(self) -> bool:
        """An iterative prox shows itself by depending on its iteration limit. Ours is then the better one."""
        if self._autograd or type(self.physics).prox_l2 is LinearPhysics.prox_l2:
            return False
        z, y, results = noise_like(self._x, 0), self.A(noise_like(self._x, 1)), []
        for limit in (1, 2):
            physics = copy.deepcopy(self.physics)
            for part in physics.modules():
                part.max_iter = limit
            try:
                results.append(self._prox(physics, z, y, 1.0))
            except Exception:  # several raise for sizes and filters that they do not cover
                return False
        return torch.equal(*results)

    def _prox(self, physics: Any, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        def one(z: Tensor, y: Tensor) -> Tensor:
            return self._our_image(physics.prox_l2(self._their_image(z), self._their_measurements(y), gamma))

        return self._each(one, z, y)

    def _each(self, function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
        if not isinstance(self.physics, SequentialMRI):  # the one physics that takes no batch
            return function(*batches)
        return torch.cat([function(*rows) for rows in zip(*(batch.split(1) for batch in batches), strict=True)])

    def _their_image(self, x: Tensor) -> Tensor:
        return _two_channels(x if self._framed else x.squeeze(1)) if self._split else x

    def _our_image(self, x: Tensor) -> Tensor:
        if self._split:
            x = torch.complex(x[:, 0], x[:, 1])
            return x if x.ndim == 4 else x[:, None]
        return x

    def _our_measurements(self, y: Any) -> Tensor:
        if self._parts:
            return torch.cat([part.flatten(1) for part in y], dim=1)
        return torch.complex(y[:, 0], y[:, 1]) if self._split else y

    def _their_measurements(self, y: Tensor) -> Any:
        if self._parts:
            pieces = y.split([shape.numel() for shape in self._parts], dim=1)
            return TensorList([piece.reshape(-1, *shape) for piece, shape in zip(pieces, self._parts, strict=True)])
        return _two_channels(y) if self._split else y


def _two_channels(x: Tensor) -> Tensor:
    return torch.stack([x.real, x.imag], dim=1)
