"""Carrying a keyframe's nearness to another frame, so that it follows moving subjects without a trail.

Each cell takes the nearness of the keyframe's cells that are most like it, in colour first and then in place.
"""

import numpy as np

from ..nets.grid import CELLS

LIKENESS = 0.25  # of the spread of the keyframe's colours: cells further apart than this are not alike
REACH = 0.2  # of the frame
PLACES = np.indices((CELLS, CELLS), np.float32).reshape(2, -1) / np.float32(CELLS * REACH)
CHEQUERED = np.indices((CELLS, CELLS)).sum(0).flatten() % 2 == 0  # half of the cells do as well, in half of the time


class Landmarks:
    """A keyframe's cells (3, n), with their nearness (n,)."""

    def __init__(self, cells: np.ndarray, nearness: np.ndarray) -> None:
        self.scale = 1 / (LIKENESS * np.sqrt(cells.var(1).sum()) + 0.01)
        self.points = self.locate(cells)
        self.chosen, self.nearness = self.points[:, CHEQUERED], nearness[CHEQUERED]
        self.squares = np.square(self.chosen).sum(0)
        self.detail = nearness - self.look_up(self.points)  # what colour and place do not explain

    def locate(self, cells: np.ndarray) -> np.ndarray:
        return np.concatenate([self.scale * cells, PLACES], dtype=np.float32)

    def look_up(self, points: np.ndarray) -> np.ndarray:
        likeness = self.chosen.T @ (2 * points) - self.squares[:, None]  # the rest of the distance is the same for all
        likeness -= likeness.max(0)
        weights = np.exp(np.maximum(likeness, -30, out=likeness), out=likeness)  # smaller numbers are slow
        return self.nearness @ weights / weights.sum(0)

    def carried(self, cells: np.ndarray) -> np.ndarray:
        """The nearness (n,) of another frame's cells. For the keyframe's own, it is their own."""
        points = self.locate(cells)
        unchanged = 1 / (1 + np.square(points - self.points).sum(0) ** 2)
        return (self.look_up(points) + unchanged * self.detail).clip(0, 1)
