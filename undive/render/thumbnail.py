"""Small copies of stored pixels, as the SDR RGB that the model knows."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..media.planes import Planes, read_only
from .rows import padded_rows


@lru_cache(16)
def spans(length: int, count: int) -> np.ndarray:
    """(count, 2): each mean's first pixel and the one past its last, as `adaptive_avg_pool2d` takes them."""
    index = np.arange(count)
    return np.stack([index * length // count, -(-(index + 1) * length // count)], 1)


def thumbnail(planes: Planes, height: int, width: int | None = None) -> Tensor:
    """Area means in [0, 1]: (1, 3, height, width or height), on the CPU."""
    from . import kernel

    width = width or height
    rows = padded_rows(3, width=height * width)
    channels = 3 if planes.packed else 1  # in each plane
    for first in range(0, 3, channels):
        plane, length = read_only(planes.arrays[first]), planes.patches if first else planes.width
        sums, means = np.empty(channels * length, np.float32), rows[first : first + channels]
        kernel.shrink(plane, spans(len(plane), height), spans(length, width), sums, means)
    kernel.to_sdr(planes.encoding, rows, rows[None], rows[None])
    return torch.from_numpy(rows[:, : height * width].clip(0, 1)).view(1, 3, height, width)


def fitted(planes: Planes, longest: int | None = None) -> Tensor:
    """The same in the picture's own proportions, with no side past `longest`."""
    scale = min(longest / max(planes.width, planes.height), 1) if longest else 1
    return thumbnail(planes, max(round(planes.height * scale), 1), max(round(planes.width * scale), 1))


def to_bytes(picture: Tensor) -> np.ndarray:
    """(3, H, W) in [0, 1] -> (H, W, 3) uint8."""
    return (255 * picture.clamp(0, 1)).round().byte().permute(1, 2, 0).cpu().numpy()
