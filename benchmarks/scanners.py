"""Tomography and radial MRI, against deepinv's projector, scikit-image's SART and SigPy."""

import importlib.util

import deepinv
import h5py
import numpy as np
import torch
from skimage.transform import iradon, iradon_sart

import pnpkit
from pnpkit.io.files import read_image
from pnpkit.plugins.operators.fourier import to_image
from pnpkit.plugins.operators.noncartesian.nufft import Nufft
from pnpkit.plugins.operators.noncartesian.trajectories import golden_spokes

from .harness import duration, measure, table
from .peer import image

TV_WEIGHTS = (1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4)


def projection(settings, side, size, views, is_adjoint):
    torch.set_grad_enabled(False)
    x = image(settings, size)
    if side == "ours":
        spec = {"type": "tomography", "angles": views, "bins": size}
        operator = pnpkit.build(data=x, operator=spec, prior="identity", device=settings.device).problem.operator
    else:
        operator = deepinv.physics.Tomography(views, size, circle=True, normalize=False, device=settings.device)
    y = operator.A(x)
    return lambda: float((operator.A_adjoint(y) if is_adjoint else operator.A(x)).sum())


def projector(settings):
    def rows():
        for size, views in ((128, 30), (256, 60), (512, 180)):
            cells = []
            for is_adjoint in (False, True):
                ours, theirs = (
                    measure(projection, settings, side, size, views, is_adjoint, repeats=5).seconds
                    for side in ("ours", "theirs")
                )
                cells += [duration(theirs), duration(ours), f"**{theirs / ours:.1f}x**"]
            yield f"{size}x{size}, {views} views", *cells

    table("The projector", ["Size", "deepinv's A", "pnpkit", "Ratio", "deepinv's A'", "pnpkit", "Ratio"], rows())


def tooth_sinogram(settings):
    """Row 0, with bins 2 to 589 averaged in fours, which puts the axis in the middle."""
    with h5py.File(settings.data / "ct/tooth.h5") as file:
        counts, flat, dark = (file[f"exchange/data{name}"][:, 0, 2:590] for name in ("", "_white", "_dark"))
        sinogram = -np.log((counts - dark.mean(0)) / (flat.mean(0) - dark.mean(0)))
        return sinogram.reshape(len(sinogram), -1, 4).mean(2), file["exchange/theta"][:]


def tooth(settings):
    sinogram, angles = tooth_sinogram(settings)
    reference = iradon(sinogram.T, angles)

    def error(x):
        return np.linalg.norm(x - reference) / np.linalg.norm(reference)

    def rows():
        for views in (15, 23):
            chosen = np.linspace(0, len(angles), views, endpoint=False).round().astype(int)
            y, at, sweep, sart = sinogram[chosen], angles[chosen], None, []
            for _ in range(20):
                sart.append(error(sweep := iradon_sart(y.T, at, image=sweep, clip=(0, np.inf))))
            parts = {"data": {"measurements": y}, "operator": {"type": "tomography", "angles": at}}
            ours = (
                error(pnpkit.solve(**parts, prior=prior, device=settings.device)[0].image[0].cpu().numpy())
                for prior in ("learned", "energy", "certified")
            )
            yield views, *(f"{value:.3f}" for value in (error(iradon(y.T, at)), min(sart), *ours))

    table("The tooth from few views", ["Views", "FBP", "SART", "`learned`", "`energy`", "`certified`"], rows())


def radial_brain(settings, spokes):
    """The trajectory, the samples, and the error of a reconstruction."""
    kspace = torch.from_numpy(read_image(settings.data / "kspace/brain_8coil_full.cfl").values.copy())
    images, trajectory = to_image(kspace, centred=True), golden_spokes(spokes, 460)
    samples = Nufft(torch.from_numpy(trajectory.reshape(-1, 2)), images.shape[1:]).forward(images)
    truth = images.abs().square().sum(0).sqrt().numpy()
    inside = truth > 0.1 * truth.max()

    def error(x):
        x = np.abs(x)[inside]
        return np.linalg.norm(x * (x @ truth[inside]) / (x @ x) - truth[inside]) / np.linalg.norm(truth[inside])

    return trajectory, samples.view(len(images), spokes, -1).numpy(), error


def our_radial(settings, spokes):
    trajectory, y, error = radial_brain(settings, spokes)
    parts = {"data": {"measurements": y, "shape": [230, 180]}, "device": settings.device}
    operator = {"type": "noncartesian_mri", "trajectory": trajectory}
    return lambda: error(pnpkit.solve(**parts, operator=operator)[0].image[0].cpu().numpy())


def sigpys_radial(settings, spokes, weight, iterations=100):
    """ESPIRiT from the gridded data, then TV. SigPy's default is 100 iterations."""
    import sigpy.mri

    trajectory, y, error = radial_brain(settings, spokes)
    y, points = y / np.abs(y).max(), (trajectory * [230, 180]).astype(np.float32)
    density = np.maximum(np.linalg.norm(trajectory, axis=-1), 0.25 / 460).astype(np.float32)
    sigpy.nufft(sigpy.nufft_adjoint(y, points, (8, 230, 180)), points)  # numba compiles these at their first call

    def work():
        gridded = sigpy.fft(sigpy.nufft_adjoint(y * density, points, (8, 230, 180)), axes=(1, 2))
        maps = sigpy.mri.app.EspiritCalib(gridded, show_pbar=False).run()
        solver = sigpy.mri.app.TotalVariationRecon(y, maps, weight, coord=points, max_iter=iterations, show_pbar=False)
        return error(solver.run())

    return work


def radial(settings):
    def cell(run):
        return f"{run.value:.3f} in {duration(run.seconds)}"

    def rows():
        for spokes in (24, 34):
            theirs = ["pip install sigpy"] * 2
            if importlib.util.find_spec("sigpy"):
                runs = {weight: measure(sigpys_radial, settings, spokes, weight, warm=False) for weight in TV_WEIGHTS}
                best = min(runs, key=lambda weight: runs[weight].value)
                theirs = [cell(runs[best]), cell(measure(sigpys_radial, settings, spokes, best, 300, warm=False))]
            yield spokes, *theirs, cell(measure(our_radial, settings, spokes))

    table("Radial MRI of a brain", ["Spokes", "SigPy, 100 iterations", "SigPy, 300", "pnpkit"], rows())
