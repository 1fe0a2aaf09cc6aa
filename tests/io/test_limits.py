"""Input past a limit is refused from its header, before it is allocated."""

import struct
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import pnpkit
from pnpkit.registry import OperatorConfig
from tests.helpers import picture

HUGE = {"descr": "<f4", "fortran_order": False, "shape": (100_000, 100_000)}


def npy(file):
    with file.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, HUGE)


def npz(file):
    with zipfile.ZipFile(file, "w") as archive, archive.open("a.npy", "w") as stream:
        np.lib.format.write_array_header_1_0(stream, HUGE)


def hdf5(file):
    with h5py.File(file, "w") as store:
        store.create_dataset("a", HUGE["shape"], "f4", chunks=True)


def bart(file):
    file.with_suffix(".hdr").write_text("100000 100000 1 1")
    file.write_bytes(b"0")


def png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    return lambda file: file.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"") + chunk(b"IEND", b""))


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.npy", npy), ("a.npz", npz), ("a.h5", hdf5), ("a.cfl", bart), ("a.png", png(11_000)), ("b.png", png(10**6))],
)
def test_a_huge_file_is_refused(cli, name, write):
    write(Path(name))
    Path("run.yaml").write_text(f"data: {name}\noperator: blur")
    status, output = cli("run", "run.yaml")
    assert status == 2 and name in output and "over the limit" in output


class Greedy(OperatorConfig):
    type: str = "greedy"

    def build(self, ctx):
        return torch.randn(10**7, 10**6, generator=ctx.generator())


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"data": {"measurements": np.ones(3), "shape": [10**6, 10**6]}, "operator": "block_cs"}, "100,000,000 pixels"),
        ({"operator": Greedy()}, "the operator needs 40,000.0 GB for 10000000x1000000"),
        ({"operator": {"type": "deepinv", "name": "CompressedSensing", "args": {"m": 10**10}}}, "the operator needs"),
        ({"data": torch.zeros(1, 2000, 2000), "prior": {"type": "subspace", "frequencies": 2000}}, "the basis needs"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_with_its_size(parts, message):
    with pytest.raises(pnpkit.InputError, match=message):
        pnpkit.solve(**{"data": picture(), "operator": "inpainting"} | parts)
