"""Small pictures, and ways to pass a file through pnpkit unchanged."""

import numpy as np
import pydicom

import pnpkit
from pnpkit.experiment.inputs import read_inputs
from pnpkit.io.reader import Reader
from tests.helpers import picture

GREY = (255 * picture(12, 15)[0].numpy()).round().astype(np.uint8)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], axis=2)
STACK = np.stack([np.roll(GREY, shift, 1) for shift in range(6)])
EVERY_PIXEL = {"type": "inpainting", "mask": [[1]]}


def entries(file, operator="blur", kind="images", **data):
    return read_inputs(pnpkit.load(data={kind: file, **data}, operator=operator), Reader())


def slices(file, **data):
    """(slice, channel, height, width)."""
    (entry,) = entries(file, **data)
    return entry.truth.numpy()


def passed_through(file, out, operator=EVERY_PIXEL, kind="measurements", **data):
    """With the default operator, the result is the input."""
    solver = {"max_iter": 0}
    (item,) = pnpkit.solve(data={kind: file, **data}, operator=operator, prior="identity", solver=solver, out=out)
    return item


def dicom(pixels, photometric="MONOCHROME2", bits=12, **attributes):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SeriesInstanceUID = pydicom.uid.MRImageStorage, "1.2.3"
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(attributes)
    return dataset


def saved(dataset, file):
    file.parent.mkdir(exist_ok=True)
    dataset.save_as(file, enforce_file_format=True)
    return file


def item(**attributes):
    """A DICOM sequence of one item."""
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return [dataset]
