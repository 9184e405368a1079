"""Keeping a training step's memory for the next step."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# glibc's mallopt parameters, each with its value while training and afterwards.
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
OPTIONS = {
    TRIM_THRESHOLD: (-1, 2**27),
    MMAP_THRESHOLD: (2**25, 2**25),
    MMAP_MAX: (0, 2**16),
}


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands each large tensor back to the kernel, and faulting it in again costs a third."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option, (training, _) in OPTIONS.items():
        libc.mallopt(option, training)
    try:
        yield
    finally:
        for option, (_, usual) in OPTIONS.items():
            libc.mallopt(option, usual)
        libc.malloc_trim(0)
