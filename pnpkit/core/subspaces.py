"""Subspaces of images, as users give them."""

import math

import torch
from torch import Tensor

from .errors import InputError, times
from .tensors import Shape, unit


def orthonormal_images(vectors: Tensor, shape: Shape) -> Tensor:
    """An orthonormal basis, (k, *shape), for the span of a stack of images or of a matrix's columns."""
    entries = math.prod(shape)
    if vectors.ndim == 2 and len(vectors) == entries:
        vectors = vectors.T
    if vectors.is_complex() or entries not in (vectors.numel(), vectors[0].numel()) or not vectors.any():
        raise InputError(
            f"the basis is {times(vectors.shape)}; give real, non-zero {times(shape)} images, "
            f"or a matrix with {entries} rows"
        )
    _, values, rows = torch.linalg.svd(unit(vectors.reshape(-1, entries)), full_matrices=False)
    # Files often hold float32, in which a dependent vector looks independent at the level of 1e-7.
    return rows[values > 1e-6 * values[0]].reshape(-1, *shape)
