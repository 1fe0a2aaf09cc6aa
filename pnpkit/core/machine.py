"""The cores and the memory that this process may use, which in a container or a batch job are not the machine's."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([allowed, *(math.ceil(quota / period) for quota, period in quotas)])


@functools.cache
def memory() -> int:
    """In bytes."""
    import psutil

    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for our cgroup and each above it that sets them. Version 2 names no controller."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            files = [CGROUPS / controller / folder / name for name in names]
            if all(os.access(file, os.R_OK) for file in files):
                words = [word for file in files for word in file.read_text().split()]
                if words and all(map(str.isdecimal, words)):  # no limit is "max" or -1
                    yield list(map(int, words))
