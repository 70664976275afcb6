"""A picture as it lies in memory, and what its numbers mean. The media code and the renderers meet here."""

from functools import cache
from typing import NamedTuple

import numpy as np

# A curve is a straight line (intercept, slope) for each value of a float32's top 16 bits: 128 to the octave, from 2^-40
# to 64. Finding the line then takes one shift.
CURVE_STEPS = range((127 - 40) << 7, ((127 + 6) << 7) + 2)
CURVE_KNOTS = (np.array(CURVE_STEPS, np.uint32) << 16).view(np.float32)
LUMINANCE = (0.2627, 0.6780, 0.0593)  # of BT.2020 light
# Below this share of a pixel's brightest channel, another is mostly the rounding error of the gamut's conversion. The
# steep foot of the SDR curve would turn that into blotches, so it is squared toward zero.
FAINT_CHANNEL = 0.025
IN_GAMUT = 0.25  # a channel that lay below BT.709's zero forgets that, once enhancing has raised it this far


class Encoding(NamedTuple):
    """How stored values become the RGB in [0, 1] that the model knows, and back. All arrays are float32."""

    matrices: np.ndarray  # (2, 3, 4): stored values to RGB signal, and its inverse
    peak: float  # the largest stored value
    # HDR only. Signal to light, the gain that light's luminance calls for, light to SDR; then the three inverses.
    curves: np.ndarray = np.zeros((0, len(CURVE_KNOTS) - 1, 2), np.float32)
    gamut: np.ndarray = np.zeros((2, 3, 3), np.float32)  # HDR only: light to BT.709 primaries, and its inverse

    @classmethod
    def of(cls, from_rgb: np.ndarray, peak: float) -> "Encoding":
        """From the (3, 4) affine map of RGB to stored values."""
        inverse = np.linalg.inv(np.vstack([from_rgb, [0, 0, 0, 1]]))[:3]
        return cls(np.array([inverse, from_rgb], np.float32), float(peak))


@cache
def plain_rgb(peak: int) -> Encoding:
    return Encoding.of(peak * np.eye(3, 4), peak)


class Planes(NamedTuple):
    """Three C-contiguous 2-D arrays of uint8, uint16 or float32, whose rows may be longer than the picture's."""

    arrays: tuple[np.ndarray, ...]
    width: int
    height: int
    encoding: Encoding
    chroma: tuple[int, int] = (1, 1)  # pixels across and down that share a sample of the second and third planes
    interlaced: bool = False  # rows that share a sample are then two apart
    packed: bool = False  # the three arrays are one, whose rows interleave the channels
    orientation: int = 1  # EXIF's: how it is turned for showing

    @property
    def patches(self) -> int:
        """How many chroma samples a row has."""
        return -(-self.width // self.chroma[0])

    @classmethod
    def rgb(cls, array: np.ndarray, channels_first: bool = False) -> "Planes":
        """A view of a C-contiguous (H, W, 3) or (3, H, W) array."""
        peak = 1 if array.dtype.kind == "f" else np.iinfo(array.dtype).max
        encoding = plain_rgb(peak)
        if channels_first:
            return cls(tuple(array), array.shape[2], array.shape[1], encoding)
        return cls((array.reshape(len(array), -1),) * 3, array.shape[1], len(array), encoding, packed=True)


def read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles again for a read-only array, so it is only ever given those to read."""
    view = array.view()
    view.flags.writeable = False
    return view
