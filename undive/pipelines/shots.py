"""Following the camera from frame to frame: its exposure and white balance, its motion, and cuts."""

import math
from typing import NamedTuple

import numpy as np

WOBBLE = 0.15  # the largest loss of light that is put down to the camera, as a logarithm
REBALANCE = 0.35  # and the largest change of one channel against the others
CUT = 0.08  # of the frame's brightness: unexplained change from one frame to the next, beyond its recent motion
FASTEST_FADE = 0.1  # of white, in one frame
MEMORY = 0.5  # seconds over which `Camera.recent` and `Camera.motion` are averaged
DIM = 0.05  # added to a frame's brightness, so that a dark frame's noise is not taken for change
JUMP = 0.22  # one channel changes by this against another, in one frame, only if the white balance jumps
JUMP_MEMORY = 20  # seconds
OUTLIER = 20  # a cell that misses the frame's gain by this many medians has moved


class Camera(NamedTuple):
    """The state of a shot at one frame."""

    time: float
    cells: np.ndarray  # (3, n): the frame's mean colour in each cell
    exposure: np.ndarray = np.zeros(3)  # logarithms, relative to the shot's first frame
    recent: float = 0.0  # the mean of `exposure` lately
    motion: float = 0.0  # the mean of `surprise` lately
    rebalanced: np.ndarray = np.zeros(3)  # the part of `exposure` that came in sudden jumps of white balance
    cut: bool = True  # whether this is a shot's first frame


def median(values: np.ndarray) -> float:
    """The upper one. numpy's own takes ten times as long on so few values, and this runs for every frame."""
    return np.sort(values)[len(values) // 2]


def gain(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Each channel's factor (3,) between two sets of cells (3, n), leaving out those where something moved."""
    old, new = (cells + (0.02 * cells.mean() + 1e-4) for cells in (old, new))  # an empty channel follows the others
    rough = median(new.sum(0) / old.sum(0))
    miss = np.abs(new - rough * old).sum(0)
    weights = np.maximum(1 - (miss / (OUTLIER * median(miss) + 1e-4)) ** 2, 0) ** 2
    return (new @ weights) / (old @ weights)


def explained(drift: np.ndarray) -> np.ndarray:
    """A change of exposure (..., 3), in logarithms, less any change of colour that is too large to be the camera's."""
    light = drift.mean(-1, keepdims=True)
    return light + (drift - light).clip(-REBALANCE, REBALANCE)


def surprise(old: np.ndarray, new: np.ndarray, step: np.ndarray) -> float:
    """How far a frame is from the last, once that is allowed to change its balance, brighten a little or fade."""
    factor = min(max(math.exp(step.mean()), 1 - FASTEST_FADE / (old.mean() + 1e-3)), 1 + WOBBLE)
    expected = factor * np.exp(explained(step) - step.mean())[:, None] * old
    return np.abs(new - expected).mean() / (max(old.mean(), new.mean()) + DIM)


def follow(last: Camera | None, cells: np.ndarray, time: float) -> Camera:
    """The camera at the frame after `last`. A step back in time is taken as a cut."""
    if last is None or time < last.time:
        return Camera(time, cells)
    step = np.log(gain(last.cells, cells))
    change = surprise(last.cells, cells, step)
    if change > CUT + min(3 * last.motion, 2 * CUT):
        return Camera(time, cells, motion=change / 4)  # it may be a fast pan, whose next frame is then no cut
    pace, exposure = 1 - math.exp((last.time - time) / MEMORY), last.exposure + step
    recent = last.recent + pace * (exposure.mean() - last.recent)
    motion = last.motion + pace * (change - last.motion)
    rebalanced = last.rebalanced * math.exp((last.time - time) / JUMP_MEMORY)
    if np.ptp(step) > JUMP:
        rebalanced = (rebalanced + step).clip(-REBALANCE, REBALANCE)
    return Camera(time, cells, exposure, recent, motion, rebalanced, cut=False)
