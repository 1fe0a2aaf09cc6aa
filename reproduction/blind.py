"""Blind problems on real data, whose errors no spec can compute."""

import importlib.util
import time
from statistics import fmean

import numpy as np
import torch
from scipy import ndimage

import pnpkit
from benchmarks.harness import duration, table
from pnpkit.experiment.metrics import psnr
from pnpkit.io.files import read_image
from pnpkit.plugins.operators.fourier import to_image

from .sweeps import DATA


def espirit_tv(kspace, lines, weight):
    import sigpy.mri

    maps = sigpy.mri.app.EspiritCalib(kspace, calib_width=lines, show_pbar=False).run()
    return sigpy.mri.app.TotalVariationRecon(kspace, maps, weight, show_pbar=False).run()


def real_kspace(folder):
    full = read_image(DATA / "kspace/brain_8coil_full.cfl").values
    reference = to_image(torch.tensor(full), centred=True).abs().square().sum(0).sqrt().numpy()
    inside = reference > 0.1 * reference.max()

    def scored(reconstruct):
        began = time.perf_counter()
        a, b = np.abs(np.asarray(reconstruct())).squeeze()[inside], reference[inside]
        return np.linalg.norm(a * (a @ b) / (a @ a) - b) / np.linalg.norm(b), time.perf_counter() - began

    def ours(kspace, **parts):
        return scored(lambda: pnpkit.solve(data={"measurements": kspace}, **parts)[0].image)

    def rows():
        for factor, lines in ((4, 16), (6, 24), (6, 12), (8, 12)):
            offsets = np.arange(full.shape[2]) - full.shape[2] // 2
            kspace = full * ((offsets % factor == 0) | ((offsets >= -lines // 2) & (offsets < lines // 2)))
            solvers = ({}, {"max_iter": 26}, {"hold": ["coils"]})
            results = [ours(kspace, operator="blind_mri", solver=solver) for solver in solvers]
            peer = "-"
            if importlib.util.find_spec("sigpy"):
                peer = duration(scored(lambda k=kspace, n=lines: espirit_tv(k, n, 0.002 * reference.max()))[1])
            yield f"{factor}, {lines}", *(f"{error:.4f} in {duration(seconds)}" for error, seconds in results), peer

    table("Real k-space", ["R, central lines", "BC-PnP", "In 26 sweeps", "Maps held", "SigPy's time"], rows())
    pnpkit.solve(data={"measurements": DATA / "kspace/brain_8coil_undersampled.npy"}, operator="blind_mri", out=folder)


def psnr_up_to_a_shift(image, sharp, reach=10, border=15):
    """The best over whole-pixel shifts, then over quarters of a pixel around it."""

    def at(shift):
        moved = ndimage.shift(image, shift, order=1, mode="nearest")
        return psnr(moved[border:-border, border:-border], sharp[border:-border, border:-border])

    whole = max((np.subtract(shift, reach) for shift in np.ndindex(2 * reach + 1, 2 * reach + 1)), key=at)
    return max(at(whole + np.subtract(shift, 3) / 4) for shift in np.ndindex(7, 7))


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
