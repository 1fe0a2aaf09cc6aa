"""Deconvolving a stack, against Richardson-Lucy."""

import numpy as np
import tifffile
import torch
from scipy.signal import fftconvolve

import pnpkit
from pnpkit.experiment.metrics import rmse
from pnpkit.experiment.phantom import beads_and_filaments
from pnpkit.plugins.operators.convolution import convolution

from .harness import duration, measure, table

SHAPE, BACKGROUND = (40, 64, 64), 10
CASES = [(100, True), (1000, True), (1000, False)]
"""The counts in the brightest voxel, and whether the spec states that they are counts on a background."""


def recorded(settings, peak):
    """The PSF, the counts, and the specimen in their units."""
    psf = tifffile.imread(settings.data / "microscopy/bead_psf.tif").astype(float)
    specimen = beads_and_filaments(SHAPE, seed=100 + peak)
    full = fftconvolve(specimen, psf := psf / psf.sum()).clip(0)
    clean = full[tuple(slice(k // 2, k // 2 + n) for k, n in zip(psf.shape, SHAPE, strict=True))]
    counts = np.random.default_rng(peak).poisson(peak / clean.max() * clean + BACKGROUND)
    return psf, counts.astype(np.float32), peak / clean.max() * specimen


def richardson_lucy(settings, peak):
    """It is told the background and that the specimen ends with the stack, and stops where its error is least."""
    psf, counts, truth = recorded(settings, peak)
    blur = convolution(torch.from_numpy(psf), (1, *SHAPE), "constant")
    y = torch.from_numpy(counts)[None, None].to(settings.device)

    def work():
        x, seen, errors = torch.full_like(y, y.mean()), blur.A_adjoint(torch.ones_like(y)), []
        while len(errors) < 20 or np.argmin(errors) > len(errors) - 10:
            x = (x * blur.A_adjoint(y / (blur.A(x) + BACKGROUND)) / seen).clamp_min(1e-20)
            errors.append(rmse(x[0, 0].cpu().numpy(), truth))
        return min(errors), int(np.argmin(errors)) + 1

    return work


def default_run(settings, peak, is_stated):
    _, counts, truth = recorded(settings, peak)
    operator = {"type": "blur", "kernel": settings.data / "microscopy/bead_psf.tif"}
    parts = {"fidelity": {"type": "poisson", "background": BACKGROUND}} if is_stated else {}

    def work():
        (item,) = pnpkit.solve(data={"measurements": counts}, operator=operator, device=settings.device, **parts)
        return rmse(item.image[0].cpu().numpy() - BACKGROUND * (not is_stated), truth)

    return work


def deconvolution(settings):
    def rows():
        classic = {peak: measure(richardson_lucy, settings, peak, warm=False) for peak in dict(CASES)}
        for peak, is_stated in CASES:
            ours, theirs = measure(default_run, settings, peak, is_stated, warm=False), classic[peak]
            (error, iterations), spec = theirs.value, "`poisson`" if is_stated else "`data` and `operator` alone"
            cells = f"{error:.3f}, at {iterations}", f"{ours.value:.3f}", f"**{1 - ours.value / error:.0%}**"
            yield peak, spec, *cells, f"{duration(theirs.seconds)} / {duration(ours.seconds)}"

    headers = ["Peak count", "Spec", "Richardson-Lucy", "pnpkit", "Less error", "Time, theirs / ours"]
    table("Deconvolving a stack of 40x64x64", headers, rows())
