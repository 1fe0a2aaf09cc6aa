"""Blind problems whose guesses or errors no spec can compute."""

import importlib.util
import time
from statistics import fmean

import numpy as np
import torch
from scipy import ndimage, optimize
from scipy.io import loadmat

import pnpkit
from benchmarks.harness import duration, table
from pnpkit.experiment.metrics import psnr
from pnpkit.io.files import read_image
from pnpkit.plugins.operators import coils
from pnpkit.plugins.operators.fourier import to_image
from pnpkit.plugins.operators.kernels import elliptical, spread_of

from .sweeps import DATA

WRONG = 0.275
"""The relative error of each guess."""


def wrong(truth, changed, far):
    """`changed(amount)` for the amount between 0 and `far` that makes it so wrong."""
    return changed(optimize.brentq(lambda a: float((changed(a) - truth).norm() / truth.norm()) - WRONG, 0, far))


def solved(data, operator, **parts):
    return pnpkit.solve(data=data, operator=operator, dtype="float32", **parts)[0]


def from_a_guess(data, blind, block):
    """The start held, plain gradient steps, and BC-PnP."""
    methods = ({"solver": {"hold": [block]}}, {"prior": {block: "identity"}}, {})
    return [solved(data, blind, **method) for method in methods]


def four_methods(title, runs):
    held, _, joint, oracle = errors = [fmean(item.rmse for item in items) for items in zip(*runs, strict=True)]
    row = [*(f"{error:.4f}" for error in errors), f"{(held - joint) / (held - oracle):.0%}"]
    table(title, ["Start held", "Plain gradient steps", "BC-PnP", "Oracle", "Gap closed"], [row])


def gaussian_blur(folder):
    """Pair n has picture n mod 11 and kernel n mod 8. The first eleven also start from a guess."""
    files = sorted((DATA / "images/set11").iterdir())
    kernels = loadmat(DATA / "operators/kernels_12.mat")["kernels"][0]
    rows, guessed = [], []
    for n in range(22):
        data, kernel = {"images": files[n % 11], "noise": 0.01, "crop": 256}, torch.tensor(kernels[n % 8]).double()
        blind = {"type": "blind_blur", "kernel": kernel}
        item, oracle = solved(data, blind, out=folder / str(n)), solved(data, {**blind, "type": "blur"})
        rows.append((files[n % 11].stem, n % 8, item.start_psnr, item.psnr, oracle.psnr))
        if n < 11:  # too wide and too narrow in turn
            spread = spread_of(kernel)
            guess = wrong(kernel, lambda a, s=spread, k=kernel: elliptical(2**a * s, len(k)), (-1) ** n)
            guessed.append([*from_a_guess(data, {**blind, "guess": guess}, "kernel"), oracle])
    rows.append(("mean", "", *(fmean(row[column] for row in rows) for column in (2, 3, 4))))
    cells = [(name, index, *(f"{score:.2f}" for score in scores)) for name, index, *scores in rows]
    table("Gaussian blur", ["Picture", "Kernel", "Blurred", "blind_blur", "blur"], cells)
    four_methods("Gaussian blur from a guess", guessed)


def simulated_mri(folder):
    """The guess is the true maps, as if the head had been scanned at another place."""
    maps = coils.simulated(8, (256, 256))

    def moved(pixels):
        return torch.tensor(ndimage.shift(maps.numpy(), (0, pixels, pixels), order=1, mode="nearest"))

    blind = {"type": "blind_mri", "pattern": "cartesian", "ratio": 0.167}
    guess, runs = wrong(maps, moved, 120), []
    for file in sorted((DATA / "images/brain25").glob("*.png"))[::9]:
        data = {"images": file, "noise": 0.005}
        oracle = solved(data, {**blind, "type": "parallel_mri"})
        runs.append([*from_a_guess(data, {**blind, "guess": guess}, "coils"), oracle])
    four_methods("Simulated MRI from a guess", runs)


def espirit_tv(kspace, lines, weight):
    import sigpy.mri

    maps = sigpy.mri.app.EspiritCalib(kspace, calib_width=lines, show_pbar=False).run()
    return sigpy.mri.app.TotalVariationRecon(kspace, maps, weight, show_pbar=False).run()


def real_kspace(folder):
    full = read_image(DATA / "kspace/brain_8coil_full.cfl").values
    reference = to_image(torch.tensor(full), centred=True).abs().square().sum(0).sqrt().numpy()
    inside = reference > 0.1 * reference.max()

    def scored(reconstruct):
        began = time.process_time()
        a, b = np.abs(np.asarray(reconstruct())).squeeze()[inside], reference[inside]
        return np.linalg.norm(a * (a @ b) / (a @ a) - b) / np.linalg.norm(b), time.process_time() - began

    def ours(kspace, **parts):
        return scored(lambda: pnpkit.solve(data={"measurements": kspace}, **parts)[0].image)

    def rows():
        for factor, lines in ((4, 16), (6, 24), (6, 12), (8, 12), (4, 6), (4, 2), (4, 0)):
            offsets = np.arange(full.shape[2]) - full.shape[2] // 2
            kspace = full * ((offsets % factor == 0) | ((offsets >= -lines // 2) & (offsets < lines // 2)))
            solvers = ({}, {"hold": ["coils"]})
            results = [ours(kspace, operator="blind_mri", solver=solver) for solver in solvers]
            peer = "-"
            if importlib.util.find_spec("sigpy") and lines > 6:
                peer = duration(scored(lambda k=kspace, n=lines: espirit_tv(k, n, 0.002 * reference.max()))[1])
            yield f"{factor}, {lines}", *(f"{error:.4f} in {duration(seconds)}" for error, seconds in results), peer

    ours(full, operator="blind_mri", solver={"max_iter": 4})  # so that no time counts loading or compiling
    if importlib.util.find_spec("sigpy"):
        espirit_tv(full[:, 99:131, 74:106], 16, 0.002 * reference.max())
    table("Real k-space", ["R, central lines", "BC-PnP", "Maps held", "SigPy's time"], rows())
    pnpkit.solve(data={"measurements": DATA / "kspace/brain_8coil_undersampled.npy"}, operator="blind_mri", out=folder)


def psnr_up_to_a_shift(image, sharp, reach=10, border=15):
    """The best over whole-pixel shifts, then over quarters of a pixel around it."""

    def score(moved):
        return psnr(moved[border:-border, border:-border], sharp[border:-border, border:-border])

    shifts = (np.subtract(shift, reach) for shift in np.ndindex(2 * reach + 1, 2 * reach + 1))
    whole = max(shifts, key=lambda shift: score(np.roll(image, shift, (0, 1))))
    shifts = (whole + np.subtract(shift, 3) / 4 for shift in np.ndindex(7, 7))
    return max(score(ndimage.shift(image, shift, order=1, mode="nearest")) for shift in shifts)


def camera_shake(folder):
    files = sorted((DATA / "camera_shake").glob("*kernel*.png"))
    rows = []
    for file, item in zip(
        files, pnpkit.solve(data={"measurements": files}, operator="blind_blur", out=folder), strict=True
    ):
        sharp = read_image(file.with_name(f"{file.stem[:3]}_sharp.png")).values / 255
        rows.append(
            (file.stem, *(psnr_up_to_a_shift(x, sharp) for x in (read_image(file).values / 255, item.image[0].numpy())))
        )
    rows.append(("mean", *(fmean(row[column] for row in rows) for column in (1, 2))))
    table("Camera shake", ["Picture", "As it came", "Deblurred"], [(n, f"{a:.2f}", f"{b:.2f}") for n, a, b in rows])
