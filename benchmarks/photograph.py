"""A 12-megapixel colour JPEG through the command line, beside a small one."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from .harness import duration, table

SIZES = ((512, 384), (4000, 3000))
SECONDS = {"s": 1, "min": 60, "h": 3600}


def write_blurred(settings, file, width, height):
    with Image.open(settings.data / "images/colour/starfish.png") as sharp:
        tile = np.asarray(sharp.convert("RGB").filter(ImageFilter.GaussianBlur(1.6)))
    tile = np.clip(tile + np.random.default_rng(0).normal(0, 2, tile.shape), 0, 255).astype(np.uint8)
    whole = np.pad(tile, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]
    Image.fromarray(whole).save(file, quality=92)


def deblurred(settings, width, height):
    """The times of the command and of the solve, the peak in MB, and the first time left as told and as true."""
    with tempfile.TemporaryDirectory() as folder:
        write_blurred(settings, file := Path(folder, "photograph.jpg"), width, height)
        options = ["--set", "operator.type=blur", "--set", "operator.sigma=1.6", "--device", settings.device]
        command, began = [sys.executable, "-m", "pnpkit", "run", file, *options, "--out", f"{folder}/out"], time.time()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            told = [
                (time.time(), found) for line in process.stderr if (found := re.search(r"([\d.]+) (\w+) left", line))
            ]
            megabytes, ended = os.wait4(process.pid, 0)[2].ru_maxrss / 1024, time.time()
        (item,) = json.loads(Path(folder, "out/result.json").read_bytes())["items"]
    left = [(float(found[1]) * SECONDS[found[2]], ended - when) for when, found in told]
    return ended - began, item["seconds"], megabytes, left[:1]


def large(settings):
    def rows():
        for width, height in SIZES:
            whole, solving, megabytes, left = deblurred(settings, width, height)
            estimate = " / ".join(map(duration, left[0])) if left else "-"
            rate = f"{1e6 * solving / width / height:.1f}"
            yield f"{width}x{height}", duration(whole), duration(solving), rate, f"{megabytes:.0f}", estimate

    headers = ["Picture", "Command", "Solving", "Microseconds per pixel", "Peak MB", "Time left, first told / true"]
    table("Deblurring a colour JPEG with the defaults", headers, rows())
