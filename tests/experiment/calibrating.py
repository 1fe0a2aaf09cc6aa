"""A quick calibrated run."""

from PIL import Image

import pnpkit
from tests.helpers import smooth, tiles

BLUR = {"type": "blur", "sigma": 1}
QUICK = {"operator": BLUR, "prior": smooth, "solver": {"max_iter": 4}}


def solve(data=None, calibration=None, **parts):
    data, calibration = tiles(1, first=200) if data is None else data, tiles(9) if calibration is None else calibration
    return pnpkit.solve(data=data, calibration=calibration, **QUICK | parts)


def saved(images, folder, ending="png", **options):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray((255 * image[0]).round().byte().numpy()).save(folder / f"{number:02}.{ending}", **options)
    return folder
