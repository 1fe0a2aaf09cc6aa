"""3x3 convolution by Winograd's F(6x6, 3x3) (Lavin and Gray 2016), with a fifth of the multiplications.

The transforms are sparse matrices acting on rows of channels. `embedding_bag` is torch's vectorised
kernel for exactly that product, and its indices absorb the tiling and the zero padding.
"""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sparse
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from . import enabled
from .linear_map import LinearMap
from .precision import bfloat16_pays_off

TILE, WINDOW = 6, 8
STRIP_PIXELS = 6144
"""Images go through in strips whose temporaries stay in the last-level cache."""


def _powers(count: int) -> np.ndarray:
    points = np.array([0, 1, -1, 0.5, -0.5, 2, -2])
    return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])


OUTPUT, KERNEL = _powers(TILE).T, _powers(3)
INPUT = np.linalg.inv(_powers(WINDOW)).T
INPUT[abs(INPUT) < 1e-12] = 0


def suits(weight: Tensor) -> bool:
    return (
        enabled()
        and weight.device.type == "cpu"
        and _is_x86()
        and weight.shape[2:] == (3, 3)
        and min(weight.shape[:2]) >= 32
    )


def pays_off(weight: Tensor, x: Tensor) -> bool:
    """Whether this beats torch's own convolution on `x`, which is laid out as for `convolve`.

    A fixed rule, since choosing by timing would make results depend on the machine's load.
    """
    is_exact = x.dtype in (torch.float32, torch.float64)  # under autocast, the transforms would leave no digits
    if not (x.is_cpu and is_exact and suits(weight) and min(x.shape[:2]) >= 12 and x[..., 0].numel() >= 1024):
        return False
    if torch.backends.cpu.get_cpu_capability() == "AVX2" or not is_for_onednn(weight, x):
        return True
    # With AVX-512 the direct way is so fast that the transforms pay only beside many products, done by oneDNN.
    outputs, inputs = weight.shape[:2]
    return x.shape[2] == 1 and outputs * inputs >= 32 * (outputs + inputs)


def transform_kernel(weight: Tensor) -> Tensor:
    """(out, in, 3, 3) to one (in, out) matrix for each point of the window."""
    taps = weight.permute(2, 3, 1, 0).reshape(9, -1)
    return (torch.from_numpy(np.kron(KERNEL, KERNEL)).to(weight) @ taps).view(-1, weight.shape[1], len(weight))


def packed_kernel(kernel: Tensor) -> Tensor:
    """A transformed kernel as the weight of a 1x1 convolution with a group for each point, in oneDNN's own layout."""
    weight = kernel.mT.reshape(-1, kernel.shape[1], 1, 1).contiguous(memory_format=torch.channels_last)
    usual = [1, WINDOW**2 * kernel.shape[1], STRIP_PIXELS // TILE**2, 1]
    return torch.ops.mkldnn._reorder_convolution_weight(weight, [0, 0], [1, 1], [1, 1], WINDOW**2, usual)


def is_for_onednn(weight: Tensor, x: Tensor) -> bool:
    """Whether its kernels may be called directly. They use every vector unit, as torch's BLAS does only on Intel's."""
    is_fixed = not (weight.requires_grad or x.requires_grad or torch.is_autocast_enabled("cpu"))
    has_kernels = x.is_cpu and (x.dtype == torch.float32 or (x.dtype == torch.bfloat16 and bfloat16_pays_off(x.device)))
    return is_fixed and has_kernels and enabled() and _is_x86()


@functools.cache
def _is_x86() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


def _products(windows: Tensor, kernel: Tensor, channels: int, bias: Tensor | None) -> Tensor:
    """The point (1, 1) goes to every output with weight 1, so it takes the bias."""
    if kernel.is_mkldnn:
        tiles = windows.view(1, -1, 1, WINDOW**2 * channels).permute(0, 3, 1, 2)
        plain: tuple[object, ...] = ([0, 0], [1, 1], [1, 1], WINDOW**2, "none", [], "")
        mixed = torch.ops.mkldnn._convolution_pointwise(tiles, kernel, None, *plain).permute(0, 2, 3, 1)
        products = mixed.reshape(tiles.shape[2], WINDOW**2, -1)
    else:
        products = torch.bmm(windows.view(WINDOW**2, -1, channels), kernel)
    if bias is not None:
        products.select(int(kernel.is_mkldnn), WINDOW + 1).add_(bias)
    return products.view(len(windows), -1)


def convolve(x: Tensor, kernel: Tensor, bias: Tensor | None) -> Iterator[tuple[slice, Tensor]]:
    """Correlate zero-padded (height, width, ..., channel) images. Yields rows and their values."""
    height, width, *batch, channels = x.shape
    # The gradient of a strip is as large as the image.
    strips = 1 if x.requires_grad else -(-x[..., 0].numel() // STRIP_PIXELS)
    rows = -(-height // (strips * TILE)) * TILE
    for top in range(0, height, rows):
        bottom = min(top + rows, height)
        above, below = int(top > 0), int(bottom < height)
        down, across, back_across, back_down = _plan(bottom - top, width, above, below, x.dtype, kernel.is_mkldnn)
        strip = x[top - above : bottom + below] if strips > 1 else x
        windows = across(down(strip.flatten(0, 1).flatten(1)))
        values = back_down(back_across(_products(windows, kernel, channels, bias)))
        yield slice(top, bottom), values.view(bottom - top, width, *batch, -1)


class _SparseMatrix:
    def __init__(self, matrix: sparse.spmatrix, dtype: torch.dtype) -> None:
        self.matrix = matrix = sparse.csr_matrix(matrix)
        self.columns = torch.tensor(matrix.indices, dtype=torch.int32)
        self.starts = torch.tensor(matrix.indptr, dtype=torch.int32)
        self.values = torch.tensor(matrix.data, dtype=dtype)

    @functools.cached_property
    def transposed(self) -> "_SparseMatrix":
        return _SparseMatrix(self.matrix.T, self.values.dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return LinearMap.apply(x, self._times, self.transposed._times) if x.requires_grad else self._times(x)

    def _times(self, x: Tensor) -> Tensor:
        x = x.detach().contiguous()
        return embedding_bag(
            self.columns, x, self.starts, mode="sum", per_sample_weights=self.values, include_last_offset=True
        )


def _axis(size: int, before: int, after: int) -> tuple[int, sparse.spmatrix, sparse.spmatrix]:
    """The number of tiles along one axis, and the transforms into and out of them."""
    tiles = -(-size // TILE)
    into = np.zeros((tiles, WINDOW, tiles * TILE + 2))
    for tile in range(tiles):
        into[tile, :, tile * TILE : tile * TILE + WINDOW] = INPUT
    inside = into.reshape(tiles * WINDOW, -1)[:, 1 - before : 1 + size + after]
    return tiles, sparse.csr_matrix(inside), sparse.csr_matrix(np.kron(np.eye(tiles), OUTPUT)[:size])


@functools.lru_cache(maxsize=128)
def _plan(height: int, width: int, above: int, below: int, dtype: torch.dtype, tile_first: bool) -> list[_SparseMatrix]:
    tall, down, back_down = _axis(height, above, below)
    wide, across, back_across = _axis(width, 0, 0)
    by_tile = np.arange(tall * wide * WINDOW**2).reshape(tall, WINDOW, wide, WINDOW)
    order = by_tile.transpose((0, 2, 1, 3) if tile_first else (1, 3, 0, 2)).ravel()
    each_column, each_row = sparse.identity(width), sparse.identity(tall * WINDOW)
    matrices = [
        sparse.kron(down, each_column, "csr"),
        sparse.kron(each_row, across, "csr")[order],
        sparse.kron(each_row, back_across, "csr")[:, order],
        sparse.kron(back_down, each_column, "csr"),
    ]
    # Freeing one large block makes glibc keep smaller ones, instead of faulting in fresh pages each time.
    torch.empty(31 << 20, dtype=torch.uint8)
    return [_SparseMatrix(matrix, dtype) for matrix in matrices]
