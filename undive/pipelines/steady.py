"""Steadying corrections over time.

Only keyframes are analysed, and each one's correction fades in over those before it. A keyframe's correction is applied
as if the frame had been exposed as that keyframe was. So the camera's own jumps cancel, with no delay.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..analysis.analyser import Analyser
from ..analysis.correction import Correction
from .shots import DIM, WOBBLE, Camera, follow


class Rule(NamedTuple):
    """When a frame becomes a keyframe."""

    wait: float  # seconds since the last one
    change: float  # of the scene since then, as a share of its brightness
    fade: float  # seconds that the new one takes to fade in


RULES = (Rule(wait=0.15, change=0.2, fade=0.6), Rule(wait=0.5, change=0.012, fade=1.5), Rule(wait=2, change=0, fade=30))
CELLS = 16
HAZE_EVERY = 0.1  # seconds; haze follows objects, so it must not linger
FAILING_LIGHT = 0.1  # this far below its recent exposure, the picture is fading out
LONGEST_FADE = 3  # seconds


@dataclass
class Keyframe:
    camera: Camera
    start: float  # when it begins to fade in
    fade: float
    thumbnail: Tensor
    haze: Tensor | None = None
    correction: Correction | None = None


@dataclass
class Shot:
    """The keyframes since a cut that still show."""

    keyframes: list[Keyframe] = field(default_factory=list)
    hazes: list[Keyframe] = field(default_factory=list)


def showing(keyframes: list[Keyframe], time: float) -> list[Keyframe]:
    """Without those that a later one has wholly replaced by `time`."""
    whole = [place for place, key in enumerate(keyframes) if time - key.start >= key.fade]
    return keyframes[max(whole, default=0) :]


def weigh(keyframes: list[Keyframe], time: float) -> list[float]:
    """The weights, in order, of the keyframes that have begun by `time`. The first has what the others leave."""
    weights, left = [], 1.0
    for key in reversed(keyframes[1:]):
        if key.start < time:
            x = min((time - key.start) / key.fade, 1)
            weights.append(left * x * x * (3 - 2 * x))
            left -= weights[-1]
    return [left, *reversed(weights)]


def due(last: Camera, now: Camera) -> float:
    """The fade of the keyframe that this frame should become, or 0 if it should not."""
    waited, drift = now.time - last.time, now.exposure - last.exposure
    if waited < RULES[0].wait or (now.exposure.mean() < now.recent - FAILING_LIGHT and waited < LONGEST_FADE):
        return 0  # while the light is failing, analysis would undo a fade
    # The median ignores a fish that crosses a still scene.
    moved = np.median(np.abs(now.cells - np.exp(drift)[:, None] * last.cells).mean(0)) / (now.cells.mean() + DIM)
    change = moved + max(np.abs(drift).max() - WOBBLE, 0)
    return next((rule.fade for rule in RULES if waited >= rule.wait and change >= rule.change), 0)


class Steadier:
    """`push` each frame's thumbnail, and `pop` their corrections in the same order.

    A keyframe begins to fade in `lead` seconds before its own time, so pop a frame once those up to `lead` seconds
    after it are pushed. With no lead it is causal. Keyframes that wait at a `pop` are analysed as one batch.
    """

    def __init__(self, analyser: Analyser, lead: float = 0.0) -> None:
        self.analyser, self.lead = analyser, lead
        self.camera: Camera | None = None
        self.shot = Shot()
        self.waiting: deque[tuple[Shot, Camera]] = deque()
        self.unanalysed: list[Keyframe] = []

    @torch.no_grad()
    def push(self, thumbnail: Tensor, time: float) -> None:
        """`thumbnail` is (1, 3, n, n) on the CPU, and `time` in seconds."""
        cells = F.avg_pool2d(thumbnail, thumbnail.shape[2] // CELLS)[0].flatten(1).double().numpy()
        previous = self.camera.time if self.camera else time
        camera = self.camera = follow(self.camera, cells, time)
        shot = self.shot = Shot() if camera.cut else self.shot

        def keyframe(lead: float, fade: float) -> Keyframe:
            earliest = shot.keyframes[0].camera.time if shot.keyframes else time
            return Keyframe(camera, max(min(time - lead, previous), earliest), fade, thumbnail.to(self.analyser.device))

        if self.analyser.look.dehaze and (camera.cut or time - shot.hazes[-1].camera.time >= 0.99 * HAZE_EVERY):
            shot.hazes.append(keyframe(min(self.lead, HAZE_EVERY), HAZE_EVERY))
            shot.hazes[-1].haze = self.analyser.haze(shot.hazes[-1].thumbnail)
        if fade := math.inf if camera.cut else due(shot.keyframes[-1].camera, camera):
            shot.keyframes.append(keyframe(self.lead, fade))
            shot.keyframes[-1].haze = shot.hazes[-1].haze if shot.hazes else None
            self.unanalysed.append(shot.keyframes[-1])
        self.waiting.append((shot, camera))

    def analyse_waiting(self) -> None:
        keys, self.unanalysed = self.unanalysed, []
        hazes = [key.haze for key in keys if key.haze is not None]
        found = self.analyser.analyse(torch.cat([key.thumbnail for key in keys]), torch.cat(hazes) if hazes else None)
        for key, correction in zip(keys, found.split(), strict=True):
            key.correction = correction

    @torch.no_grad()
    def pop(self) -> Correction:
        if self.unanalysed:
            self.analyse_waiting()
        shot, camera = self.waiting.popleft()
        shot.keyframes, shot.hazes = showing(shot.keyframes, camera.time), showing(shot.hazes, camera.time)
        weights = weigh(shot.keyframes, camera.time)
        keys = shot.keyframes[: len(weights)]
        joined = Correction.join([key.correction for key in keys if key.correction])

        drift = camera.exposure - np.array([key.camera.exposure for key in keys])
        light = drift.mean(1, keepdims=True)
        undo = joined.matrix.new_tensor(np.exp(-light - (drift - light).clip(-WOBBLE, WOBBLE)))
        dimming = joined.matrix.new_tensor(np.exp(np.minimum(light[:, 0] + WOBBLE, 0)))
        joined = joined._replace(matrix=joined.matrix * undo[:, None], brightness=dimming)
        correction = joined.average(undo.new_tensor(weights))
        if not shot.hazes:
            return correction
        hazes = [
            key.haze * undo.new_tensor(share * np.exp(camera.exposure - key.camera.exposure)[:, None, None])
            for share, key in zip(weigh(shot.hazes, camera.time), shot.hazes, strict=False)
            if key.haze is not None
        ]
        return correction.dehazed(torch.stack(hazes).sum(0))
