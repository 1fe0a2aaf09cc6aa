"""The one fast convolution. Features are indexed (height, width, batch, channel), whatever their order in memory."""

from collections.abc import Hashable, Iterator
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import conv2d, fold, linear, pad

from . import enabled, winograd


def swapped(x: Tensor) -> Tensor:
    """Images as features, or features as images."""
    return x.permute(2, 3, 0, 1)


class Convolution:
    """With zero padding and an (out, in, odd, odd) weight, so it keeps the size. It follows its input's precision.

    With `whole_batch`, which suits many small crops, it takes all images at once and is differentiable in its weight.
    """

    def __init__(self, weight: Tensor, whole_batch: bool = True) -> None:
        self.weight, self.whole_batch = weight, whole_batch
        self.reach = (weight.shape[2] // 2, weight.shape[3] // 2)
        self._narrows = 16 * weight.shape[0] <= weight.shape[1]
        self._forms: dict[Hashable, Tensor] = {}
        if weight.requires_grad:  # a recomputed pass must meet the same operations as the first
            self._weight(weight)
            if winograd.suits(weight):
                self._weight(weight, "transformed")

    def __call__(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        assert self.whole_batch
        strips = [values for _, values in self.parts(x, bias)]
        return strips[0] if len(strips) == 1 else torch.cat(strips)

    def parts(self, x: Tensor, bias: Tensor | None) -> Iterator[tuple[Any, Tensor]]:
        """The result in parts, each with its place."""
        outputs, inputs = self.weight.shape[:2]
        count = x.shape[2] if self.whole_batch else 1
        if winograd.pays_off(self.weight, x[:, :, :count]):
            kernel = self._weight(
                x, "packed" if count == 1 and winograd.is_for_onednn(self.weight, x) else "transformed"
            )
            for first in range(0, x.shape[2], count):
                images = slice(first, first + count)
                for rows, part in winograd.convolve(x[:, :, images], kernel, bias):
                    yield (rows, slice(None), images), part
        elif enabled() and self._narrows:
            yield ..., self._narrowing(x) if bias is None else self._narrowing(x) + bias
        elif enabled() and x.is_cpu and 16 * inputs <= outputs:
            yield from self._widening(x, bias)
        else:
            laid_out = swapped(x).contiguous(memory_format=self._memory_format(x))
            yield ..., swapped(conv2d(laid_out, self._weight(x), bias, padding=self.reach))

    def rectified(self, x: Tensor, bias: Tensor | None) -> Tensor | None:
        """With a ReLU after it, in one pass of oneDNN. None where `parts` is the quicker way."""
        if self._narrows or not winograd.is_for_onednn(self.weight, x) or winograd.pays_off(self.weight, x[:, :, :1]):
            return None
        options: tuple[object, ...] = (self.reach, [1, 1], [1, 1], 1, "relu", [], "")
        return swapped(torch.ops.mkldnn._convolution_pointwise(swapped(x), self._weight(x), bias, *options))

    def _memory_format(self, x: Tensor) -> torch.memory_format:
        """On one large image, a GPU's float32 kernels are faster with the channels first."""
        return torch.channels_last if x.is_cpu or self.whole_batch else torch.contiguous_format

    def _weight(self, like: Tensor, form: Literal["plain", "transformed", "packed"] = "plain") -> Tensor:
        if (key := (like.device, like.dtype, form)) not in self._forms:
            with torch.inference_mode(False):
                if form == "plain":
                    self._forms[key] = self.weight.to(like).clone(memory_format=self._memory_format(like))
                else:
                    kernel = winograd.transform_kernel(self.weight).to(like)
                    self._forms[key] = winograd.packed_kernel(kernel) if form == "packed" else kernel
        return self._forms[key]

    def __getstate__(self) -> dict[str, object]:
        """A packed weight cannot be copied, so a copy makes its own."""
        return vars(self) | {"_forms": {key: form for key, form in self._forms.items() if not form.is_mkldnn}}

    def _widening(self, x: Tensor, bias: Tensor | None) -> Iterator[tuple[Any, Tensor]]:
        """Few channels to many, where torch's kernel picks the other layout: one product for each strip."""
        weight, (down, across) = self._weight(x), self.reach
        padded = pad(x.permute(2, 0, 1, 3), (0, 0, across, across, down, down))
        patches = padded.unfold(1, weight.shape[2], 1).unfold(2, weight.shape[3], 1).permute(3, 4, 5, 0, 1, 2)
        rows = len(x) if self.whole_batch else max(1, winograd.STRIP_PIXELS // (x.shape[1] * x.shape[2]))
        for top in range(0, len(x), rows):
            strip = patches[..., top : top + rows, :]
            mixed = linear(strip.flatten(3).flatten(0, 2).T, weight.flatten(1), bias)
            yield slice(top, top + rows), mixed.view(*strip.shape[3:], -1).permute(1, 2, 0, 3)

    def _narrowing(self, x: Tensor) -> Tensor:
        """Many channels to few, where torch's kernel idles: mix the channels first, then add the shifts."""
        weight = self._weight(x)
        taps = weight.flip(2, 3).permute(0, 2, 3, 1).flatten(0, 2)
        mixed = taps @ x.flatten(0, 1).permute(1, 2, 0)
        mixed = mixed.float() if mixed.dtype == torch.bfloat16 else mixed
        return swapped(fold(mixed, (len(x), x.shape[1]), (weight.shape[2], weight.shape[3]), padding=self.reach))
