"""Steadying corrections over time.

Only keyframes are analysed, and each one's correction fades in over those before it. Every frame is also compared with
the last, to follow the camera's exposure and white balance: a keyframe's correction is applied as if the frame had been
exposed as that keyframe was. So the camera's own jumps cancel, with no delay.
"""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .correction import Correction
from .model import UnDIVE
from .options import Look

CELLS = 16
# Seconds since the last keyframe, the change of scene since then that calls for another, and the seconds it fades in.
KEYFRAMES = ((0.15, 0.2, 0.6), (0.5, 0.012, 1.5), (2.0, 0.0, 30.0))
HAZE_EVERY = 0.1  # seconds; haze follows objects, so it must not linger
WOBBLE = 0.15  # the largest change of white balance, or loss of light, that is put down to the camera
CUT = 0.08  # of the frame's brightness: unexplained change from one frame to the next, beyond its recent motion


@dataclass
class Keyframe:
    time: float
    start: float  # when it begins to fade in
    fade: float
    cells: np.ndarray
    exposure: np.ndarray
    thumbnail: Tensor
    haze: Tensor | None = None
    correction: Correction | None = None


@dataclass
class Shot:
    """The keyframes between two cuts, and the state of the latest frame."""

    time: float
    cells: np.ndarray
    exposure: np.ndarray = field(default_factory=lambda: np.zeros(3))  # logarithms, relative to the first frame
    recent: float = 0.0  # the mean of `exposure` over the last half second
    motion: float = 0.0
    keyframes: list[Keyframe] = field(default_factory=list)
    hazes: list[Keyframe] = field(default_factory=list)


def gain(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Each channel's factor (3,) between two sets of cells (3, n), leaving out those where something moved."""
    lift = [0.02 * cells.mean() + 1e-4 for cells in (old, new)]  # an empty channel follows the others
    old, new = old + lift[0], new + lift[1]
    rough = np.median(new.sum(0) / old.sum(0))
    miss = np.abs(new - rough * old).sum(0)
    weights = np.maximum(1 - (miss / (20 * np.median(miss) + 1e-4)) ** 2, 0) ** 2
    return (new @ weights) / (old @ weights)


def surprise(old: np.ndarray, new: np.ndarray, factor: float) -> float:
    """How far a frame is from the last, once that is allowed to brighten a little or to fade."""
    factor = min(max(factor, 1 - 0.1 / (old.mean() + 1e-3)), 1 + WOBBLE)
    return np.abs(new - factor * old).mean() / (max(old.mean(), new.mean()) + 0.05)


def weigh(keyframes: list[Keyframe], time: float) -> list[float]:
    """The weights, in order, of the keyframes that have begun by `time`. Those that no longer show are dropped."""
    weights, left = [], 1.0
    for key in reversed([key for key in keyframes[1:] if key.start < time]):
        x = min((time - key.start) / key.fade, 1)
        weights.append(left * x * x * (3 - 2 * x))
        left -= weights[-1]
        if x == 1:
            del keyframes[: next(i for i, other in enumerate(keyframes) if other is key)]
            return weights[::-1]
    return [left, *weights[::-1]]


class Steady:
    """`push` each frame's thumbnail, and `pop` their corrections in the same order.

    A keyframe begins to fade in `lead` seconds before its own time, so pop a frame once those up to `lead` seconds
    after it are pushed. With no lead it is causal. Keyframes that wait at a `pop` are analysed as one batch.
    """

    def __init__(self, model: UnDIVE, look: Look, lead: float = 0.0) -> None:
        self.model, self.look, self.lead = model, look, lead
        self.shot: Shot | None = None
        self.waiting: deque[tuple[Shot, float, np.ndarray]] = deque()
        self.unanalysed: list[Keyframe] = []

    @torch.no_grad()
    def push(self, thumbnail: Tensor, time: float) -> None:
        """`thumbnail` is (1, 3, n, n) on the CPU, and `time` in seconds. A step back in time is taken as a cut."""
        cells = F.avg_pool2d(thumbnail, thumbnail.shape[2] // CELLS)[0].flatten(1).double().numpy()
        previous = self.shot.time if self.shot else time
        shot = self.shot = self.follow(cells, time)

        def keyframe(lead: float, fade: float) -> Keyframe:
            start = max(min(time - lead, previous), shot.keyframes[0].time if shot.keyframes else time)
            return Keyframe(time, start, fade, cells, shot.exposure, thumbnail.to(self.model.device))

        if self.look.dehaze and (not shot.hazes or time - shot.hazes[-1].time >= 0.99 * HAZE_EVERY):
            shot.hazes.append(keyframe(min(self.lead, HAZE_EVERY), HAZE_EVERY))
            shot.hazes[-1].haze = self.model.haze(shot.hazes[-1].thumbnail, self.look)
        if fade := self.due(shot):
            shot.keyframes.append(keyframe(self.lead, fade))
            shot.keyframes[-1].haze = shot.hazes[-1].haze if shot.hazes else None
            self.unanalysed.append(shot.keyframes[-1])
        self.waiting.append((shot, time, shot.exposure))

    def follow(self, cells: np.ndarray, time: float) -> Shot:
        """The current shot brought up to this frame, or a new one."""
        shot = self.shot
        if shot is None or time < shot.time:
            return Shot(time, cells)
        step = np.log(gain(shot.cells, cells))
        change = surprise(shot.cells, cells, math.exp(step.mean()))
        if change > CUT + min(3 * shot.motion, 2 * CUT):
            return Shot(time, cells, motion=change / 4)
        pace = 1 - math.exp((shot.time - time) / 0.5)
        shot.time, shot.cells, shot.exposure = time, cells, shot.exposure + step
        shot.recent += pace * (shot.exposure.mean() - shot.recent)
        shot.motion += pace * (change - shot.motion)
        return shot

    @staticmethod
    def due(shot: Shot) -> float:
        """The fade of the keyframe that the latest frame should become, or 0 if it should not."""
        if not shot.keyframes:
            return math.inf
        key = shot.keyframes[-1]
        waited, drift = shot.time - key.time, shot.exposure - key.exposure
        if waited < KEYFRAMES[0][0] or (shot.exposure.mean() < shot.recent - 0.1 and waited < 3):
            return 0  # while the light is failing, analysis would undo a fade
        # The median ignores a fish that crosses a still scene.
        moved = np.median(np.abs(shot.cells - np.exp(drift)[:, None] * key.cells).mean(0)) / (shot.cells.mean() + 0.05)
        change = moved + max(np.abs(drift).max() - WOBBLE, 0)
        return next((fade for wait, least, fade in KEYFRAMES if waited >= wait and change >= least), 0)

    @torch.no_grad()
    def pop(self) -> Correction:
        if keys := self.unanalysed:
            hazes = [key.haze for key in keys if key.haze is not None]
            found = self.model.analyse(torch.cat([key.thumbnail for key in keys]), torch.cat(hazes) if hazes else None)
            for key, correction in zip(keys, found.split(), strict=True):
                key.correction = correction
            self.unanalysed = []
        shot, time, exposure = self.waiting.popleft()
        weights = weigh(shot.keyframes, time)
        keys = shot.keyframes[: len(weights)]
        joined = Correction.join([key.correction for key in keys if key.correction])

        drift = exposure - np.array([key.exposure for key in keys])
        light = drift.mean(1, keepdims=True)
        undo = joined.matrix.new_tensor(np.exp(-light - (drift - light).clip(-WOBBLE, WOBBLE)))
        dimming = joined.matrix.new_tensor(np.exp(np.minimum(light[:, 0] + WOBBLE, 0)))
        joined = joined._replace(matrix=joined.matrix * undo[:, None], brightness=dimming)
        correction = joined.average(undo.new_tensor(weights))
        if not shot.hazes:
            return correction
        shares = zip(weigh(shot.hazes, time), shot.hazes, strict=False)
        scaled = [
            (key.haze, share * np.exp(exposure - key.exposure)[:, None, None])
            for share, key in shares
            if key.haze is not None
        ]
        return correction.dehazed(torch.stack([haze * undo.new_tensor(scale) for haze, scale in scaled]).sum(0))
