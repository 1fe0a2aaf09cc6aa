"""Making torch fast, and following what a module computes. Nothing here knows the rest of pnpkit."""

import os


def enabled() -> bool:
    """With PNPKIT_ACCEL=0, networks run whole and as written, on torch's own kernels, with no CUDA graphs."""
    return os.environ.get("PNPKIT_ACCEL") != "0"
