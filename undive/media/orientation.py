"""Pixels stay as they are stored. This is for the few results that depend on how they are shown.

Orientations are EXIF's, from 1 to 8, for video too.
"""

import numpy as np

# The signs of a display matrix's top-left 2x2, for each orientation.
SIGNS = [(1, 0, 0, 1), (-1, 0, 0, 1), (-1, 0, 0, -1), (1, 0, 0, -1)]
SIGNS += [(0, 1, 1, 0), (0, 1, -1, 0), (0, -1, -1, 0), (0, -1, 1, 0)]
SIDEWAYS, RIGHT_TO_LEFT, BOTTOM_UP = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)


def of_matrix(matrix: list[int] | None) -> int:
    signs = tuple(np.sign(matrix)[[0, 1, 3, 4]]) if matrix else None
    return SIGNS.index(signs) + 1 if signs in SIGNS else 1


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation in SIDEWAYS else pixels
    return pixels[:: -1 if orientation in BOTTOM_UP else 1, :: -1 if orientation in RIGHT_TO_LEFT else 1]


def side_by_side(left: np.ndarray, right: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels that are shown as `left` beside `right`."""
    both = (right, left) if orientation in RIGHT_TO_LEFT else (left, right)
    return np.concatenate(both, 0 if orientation in SIDEWAYS else 1)
