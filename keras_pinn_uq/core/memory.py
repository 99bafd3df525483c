"""Refusing a job that cannot fit in memory, before any of it is done."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

import psutil

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available() -> float:
    """Bytes that this process can still take."""
    limits, own = [psutil.virtual_memory().available], psutil.Process().memory_info().rss
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a limit
        limits.append(int(CONTAINER_LIMIT.read_text()) - own)
    return min(limits)


def require(needs: Mapping[str, float]) -> None:
    """`needs` maps the parts of a job, in the user's terms, to their bytes."""
    total, free = sum(needs.values()), available()
    if total > free:
        largest = max(needs, key=needs.__getitem__)
        raise ValueError(
            f"The job needs about {total / 2**30:,.1f} GiB of memory, but {free / 2**30:,.1f} GiB "
            f"is free. The largest part, {needs[largest] / 2**30:,.1f} GiB, is for {largest}."
        )
