"""Small copies of stored pixels, as the SDR RGB that the model knows."""

import numpy as np
import torch
from torch import Tensor

from ..media.planes import Planes, read_only


def thumbnail(planes: Planes, height: int, width: int | None = None) -> Tensor:
    """Area means in [0, 1]: (1, 3, height, width or height), on the CPU."""
    from . import kernel

    means = np.empty((3, height, width or height), np.float32)
    if planes.packed:
        kernel.shrink(read_only(planes.arrays[0]), planes.width, 3, means)
    else:
        for c, across in enumerate((1, planes.chroma[0], planes.chroma[0])):
            kernel.shrink(read_only(planes.arrays[c]), -(-planes.width // across), 1, means[c : c + 1])
    encoding, rows = planes.encoding, means.reshape(3, -1)
    kernel.affine(encoding.matrices[0], rows)
    if len(encoding.curves):
        kernel.hdr_to_sdr(encoding.curves, encoding.gamut[0], rows, np.empty_like(rows), rows)
    return torch.from_numpy(means.clip(0, 1))[None]


def fitted(planes: Planes, longest: int | None = None) -> Tensor:
    """The same in the picture's own proportions, with no side past `longest`."""
    scale = min(longest / max(planes.width, planes.height), 1) if longest else 1
    return thumbnail(planes, max(round(planes.height * scale), 1), max(round(planes.width * scale), 1))


def to_bytes(picture: Tensor) -> np.ndarray:
    """(3, H, W) in [0, 1] -> (H, W, 3) uint8."""
    return (255 * picture.clamp(0, 1)).round().byte().permute(1, 2, 0).cpu().numpy()
