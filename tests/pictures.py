"""Writes docs/pictures/ by running the examples on the manual's pages. Arguments pick pictures by name."""

import contextlib
import sys
import tempfile
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.io import imread
from skimage.transform import iradon

import pnpkit
from tests.helpers import ROOT
from tests.pages import run_commands, run_python

FOLDER = ROOT / "docs/pictures"
SIDE, GAP, HEADING = 256, 8, 26
"""In pixels. Panels are enlarged by a whole factor towards SIDE."""


class Panel(NamedTuple):
    title: str
    image: np.ndarray
    psnr: float | None = None


def compared(truth, estimates, view=lambda image: image):
    """Each estimate with its PSNR, and then the truth. The scores are of whole images in [0, 1]."""
    errors = {title: np.mean((image.clip(0, 1) - truth) ** 2) for title, image in estimates.items()}
    panels = [Panel(title, view(image), -10 * np.log10(errors[title])) for title, image in estimates.items()]
    return [*panels, Panel("Truth", view(truth))]


def grey(image):
    return image[0].cpu().numpy()


def demo():
    spec = ROOT / "examples/demo.yaml"
    problem, (item,) = pnpkit.build(spec).problem, pnpkit.solve(spec)
    estimates = {"Zero-filled": grey(problem.operator.A_adjoint(problem.y)[0]), "pnpkit": grey(item.image)}
    return compared(grey(item.truth), estimates, lambda image: image[24:152, 56:184])


def choosing():
    results = run_python("docs/choosing.md")["results"]
    return compared(grey(results["tv"].truth), {name: grey(item.image) for name, item in results.items()})


def photograph():
    sharp = run_python("docs/photographs.md")["scene"] / 255
    run_commands("docs/photographs.md")
    kernel = np.load("out/kernel/shaken.npy")[0]
    truth = sharp[20:148, 20:148]

    def aligned(image):
        """A blind method cannot tell a shift of the picture from one of the kernel."""
        crops = (image[top : top + 128, left : left + 128] for top in range(17, 24) for left in range(17, 24))
        return min(crops, key=lambda crop: np.mean((crop - truth) ** 2))

    panels = compared(truth, {name: aligned(imread(name) / 255) for name in ("shaken.png", "out/shaken.png")})
    return [*panels, Panel("Estimated kernel", kernel / kernel.max())]


def mri():
    names = run_python("docs/mri.md")
    run_commands("docs/mri.md")
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(names["kspace"], (1, 2)), norm="ortho"), (1, 2))
    estimates = {"Zero-filled": np.linalg.norm(coils, axis=0), "pnpkit": np.abs(np.load("out/kspace.npy")[0])}
    return compared(names["head"], estimates)


def tomography():
    names = run_python("docs/tomography.md")
    estimates = {"FBP": iradon(names["sinogram"], names["angles"]), "pnpkit": grey(names["item"].image)}
    return compared(names["truth"], estimates)


def stack():
    """Seen from the side, where a microscope blurs most: the brightest voxel along y."""
    spec = pnpkit.load(ROOT / "examples/volume.yaml")
    problem, (item,) = pnpkit.build(spec).problem, pnpkit.solve(spec)
    estimates = {"Recorded": grey(problem.fidelity.signal[0]), "pnpkit": grey(item.image)}
    return compared(grey(item.truth), estimates, lambda volume: volume.max(1))


def own_denoiser():
    item = run_python("docs/own-denoiser.md")["item"]
    return compared(grey(item.truth), {"Start": grey(item.start), "Wiener prior": grey(item.image)})


PICTURES = {draw.__name__: draw for draw in (demo, choosing, photograph, mri, tomography, stack, own_denoiser)}


def sheet(panels):
    """The panels side by side under their titles, with no smoothing that could hide or add detail."""
    tiles = []
    for panel in panels:
        factor = max(1, SIDE // panel.image.shape[1])
        levels = (255 * panel.image.clip(0, 1)).round().astype("uint8")
        tiles.append(Image.fromarray(levels.repeat(factor, 0).repeat(factor, 1)))
    width, height = (max(sizes) for sizes in zip(*(tile.size for tile in tiles), strict=True))
    whole = Image.new(tiles[0].mode, (len(tiles) * (width + GAP) + GAP, HEADING + height + GAP), "white")
    for position, (panel, tile) in enumerate(zip(panels, tiles, strict=True)):
        middle = GAP + position * (width + GAP) + width // 2
        title = panel.title if panel.psnr is None else f"{panel.title}, {panel.psnr:.1f} dB"
        ImageDraw.Draw(whole).text((middle, HEADING // 2), title, "black", ImageFont.load_default(16), anchor="mm")
        whole.paste(tile, (middle - tile.width // 2, HEADING + (height - tile.height) // 2))
    return whole


if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            sheet(PICTURES[name]()).save(FOLDER / f"{name}.png", optimize=True)
