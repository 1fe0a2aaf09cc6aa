"""Simulated microscopy: a widefield PSF, the stack that it records, and Richardson-Lucy to compare with."""

import numpy as np
from scipy.signal import fftconvolve


def widefield(shape=(15, 15, 15), bandwidth=0.7, defocus=2.6):
    """By scalar diffraction. `bandwidth` is the pupil's diameter in cycles per pixel, and `defocus` is per slice."""
    radius = 2 / bandwidth * np.hypot(*np.meshgrid(np.fft.fftfreq(96), np.fft.fftfreq(96)))
    z = np.arange(shape[0])[:, None, None] - shape[0] // 2
    light = np.fft.fftshift(np.abs(np.fft.ifft2((radius <= 1) * np.exp(1j * defocus * z * radius**2))) ** 2, (1, 2))
    psf = light[:, 48 - shape[1] // 2 :, 48 - shape[2] // 2 :][:, : shape[1], : shape[2]]
    return psf / psf.sum()


def recorded(specimen, psf, peak=300, background=10):
    """Counts, and the specimen in their units."""
    clean = fftconvolve(specimen, psf, "same").clip(0)
    photons = peak / clean.max()
    return np.random.default_rng(0).poisson(photons * clean + background).astype(np.float32), photons * specimen


def error(estimate, truth):
    return float(np.linalg.norm(np.asarray(estimate).reshape(truth.shape) - truth) / np.linalg.norm(truth))


def best_richardson_lucy(counts, psf, background, truth):
    """The least error at any iteration. It is told that the specimen is dark beyond the stack."""
    mirrored, x, errors = np.flip(psf), np.full(counts.shape, counts.mean()), []
    seen = fftconvolve(np.ones(counts.shape), mirrored, "same")
    while len(errors) < 20 or np.argmin(errors) > 0.8 * len(errors):
        x = x * fftconvolve(counts / (fftconvolve(x, psf, "same") + background), mirrored, "same") / seen
        errors.append(error(x, truth))
    return min(errors)
