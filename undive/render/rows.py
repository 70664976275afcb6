"""Rows of floats as the kernel needs them."""

import math

import numpy as np

CACHE_LINE = 64  # bytes


def padded_rows(*shape: int, width: int) -> np.ndarray:
    """Zeros that the kernel may read and write past `width`. Each row begins on a cache line, which is faster."""
    from .lanes import LANES

    length = width + -width % LANES + LANES
    size = math.prod(shape) * length
    room = np.zeros(size + CACHE_LINE, np.float32)
    start = -room.ctypes.data % CACHE_LINE // room.itemsize
    return room[start : start + size].reshape(*shape, length)
