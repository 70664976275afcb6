"""Steadying corrections over time.

Only keyframes are analysed, and each one's scene fades in over those before it. A keyframe's scene is applied as if the
frame had been exposed as that keyframe was. So the camera's own jumps cancel, with no delay.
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
from ..analysis.correction import Correction, restore
from ..analysis.scene import MATRIX, RED_LIMIT, Scene
from ..nets.grid import CELLS
from .carry import Landmarks
from .shots import DIM, WOBBLE, Camera, explained, follow, median


class Rule(NamedTuple):
    """When a frame becomes a keyframe."""

    wait: float  # seconds since the last one
    change: float  # of the scene since then, as a share of its brightness
    fade: float  # seconds that the new one takes to fade in


RULES = (Rule(wait=0.15, change=0.2, fade=0.6), Rule(wait=0.5, change=0.012, fade=1.5), Rule(wait=2, change=0, fade=16))
NEW_COLOURS = 0.5  # a change in the frame's mix of colours, against their spread, that calls for a look at it
TOO_FAR, FAR_TOO_FAR = 13 / 255, 24 / 255  # from its own still, over the frame or over a third: the look must catch up
CATCH_UP, EARLIEST = 0.3, 0.4  # seconds after that frame by which it has, and before it at which a file may begin to
FAILING_LIGHT = 0.1  # this far below its recent exposure, the picture is fading out
LONGEST_FADE = 3  # seconds
URGENCY = 20  # a limit on red is whole once its keyframe has the inverse of this weight
FAINT = 0.04  # a keyframe with less weight than this is not worth carrying nearness from


@dataclass
class Keyframe:
    camera: Camera
    start: float  # when it begins to fade in
    fade: float
    scene: Scene
    numbers: np.ndarray  # the scene's
    landmarks: Landmarks


@dataclass
class Shot:
    """What has been seen since a cut."""

    looked: Camera  # at the last frame that was analysed
    ruled: Camera  # at the last that a rule chose
    keyframes: list[Keyframe] = field(default_factory=list)  # those that still show


class Candidate(NamedTuple):
    """A frame that waits to be analysed."""

    shot: Shot
    camera: Camera
    thumbnail: Tensor
    previous: float  # the time of the frame before it
    fade: float | None  # None if it is to become a keyframe only where the look is too far from it


def showing(keyframes: list[Keyframe], time: float) -> list[Keyframe]:
    """Without those that a later one has wholly replaced by `time`."""
    whole = [place for place, key in enumerate(keyframes) if time - key.start >= key.fade]
    return keyframes[max(whole, default=0) :]


def weigh(keyframes: list[Keyframe], time: float) -> np.ndarray:
    """Each keyframe's weight at `time`. The first has what the others leave."""
    weights, left = [], 1.0
    for key in reversed(keyframes[1:]):
        x = min(max((time - key.start) / key.fade, 0), 1)
        weights.append(left * x * x * (3 - 2 * x))
        left -= weights[-1]
    return np.array([left, *reversed(weights)])


def fade_by_rule(last: Camera, now: Camera) -> float | None:
    """The fade of the keyframe that this frame should become, if it should."""
    drift = now.exposure - last.exposure
    # The median ignores a fish that crosses a still scene.
    moved = median(np.abs(now.cells - np.exp(drift)[:, None] * last.cells).mean(0)) / (now.cells.mean() + DIM)
    change = moved + max(np.abs(drift - (now.rebalanced - last.rebalanced)).max() - WOBBLE, 0)
    return next((rule.fade for rule in RULES if now.time - last.time >= rule.wait and change >= rule.change), None)


def has_new_colours(last: Camera, now: Camera) -> bool:
    """Whether something has come or gone. A pan moves every cell, but hardly changes their mix."""
    old, new = np.sort(last.cells * np.exp(now.exposure - last.exposure)[:, None]), np.sort(now.cells)
    largest = np.sort(np.abs(new - old).max(0))[-CELLS:]
    return largest.mean() > NEW_COLOURS * (min(old.std(1).max(), new.std(1).max()) + 0.02)


def steady_scene(keyframes: list[Keyframe], camera: Camera) -> tuple[Scene, float]:
    """The keyframes' scene for one frame, and how far the light has faded since them."""
    weights = weigh(keyframes, camera.time)
    drift = camera.exposure - np.array([key.camera.exposure for key in keyframes])
    undo = np.exp(-explained(drift))
    numbers = np.stack([key.numbers for key in keyframes])
    numbers[:, MATRIX] *= np.tile(undo, 3)
    mean = weights.astype(np.float32) @ numbers
    mean[RED_LIMIT] = (numbers[:, RED_LIMIT] * np.minimum(URGENCY * weights, 1)).max()
    scene = keyframes[0].scene.filled(mean)

    shares = np.maximum(weights - FAINT * weights.max(), 0)
    nearness = np.zeros(CELLS * CELLS)
    for index in shares.nonzero()[0]:
        nearness += shares[index] * keyframes[index].landmarks.carried(camera.cells * undo[index, :, None])
    scene.nearness.view(-1).copy_(torch.from_numpy(nearness / shares.sum()))
    return scene, weights @ np.exp(np.minimum(drift.mean(1) + WOBBLE, 0))


class Steadier:
    """`push` each frame's thumbnail, and `pop` their corrections in the same order.

    A keyframe begins to fade in `lead` seconds before its own time, so pop a frame once those up to `lead` seconds
    after it are pushed. With no lead it is causal. Frames that wait at a `pop` are analysed together.
    """

    def __init__(self, analyser: Analyser, lead: float = 0.0) -> None:
        self.analyser, self.lead = analyser, lead
        self.latest: tuple[Shot, Camera] | None = None
        self.waiting: deque[tuple[Shot, Camera, Tensor]] = deque()
        self.candidates: list[Candidate] = []
        self.settled = -math.inf  # frames up to this time are already written, so no fade may begin before it

    @torch.inference_mode()
    def push(self, thumbnail: Tensor, time: float) -> None:
        """`thumbnail` is (1, 3, n, n) on the CPU, and `time` in seconds."""
        cells = F.avg_pool2d(thumbnail, thumbnail.shape[2] // CELLS)[0].flatten(1).double().numpy()
        thumbnail = thumbnail.to(self.analyser.networks.device)
        camera = follow(self.latest[1] if self.latest else None, cells, time)
        if self.latest is None or camera.cut:
            shot = Shot(camera, camera)
            self.candidates.append(Candidate(shot, camera, thumbnail, time, math.inf))
        else:
            shot, previous = self.latest
            self.consider(Candidate(shot, camera, thumbnail, previous.time, None))
        self.latest = shot, camera
        self.waiting.append((shot, camera, thumbnail))

    def consider(self, frame: Candidate) -> None:
        shot, camera = frame.shot, frame.camera
        waited = camera.time - shot.looked.time
        failing = camera.exposure.mean() < camera.recent - FAILING_LIGHT and waited < LONGEST_FADE
        if waited < RULES[0].wait or failing or self.analyser.locked:  # analysis would undo a fade
            return
        fade = fade_by_rule(shot.ruled, camera)
        if fade:
            shot.ruled = camera
        if fade or has_new_colours(shot.looked, camera):
            shot.looked = camera
            self.candidates.append(frame._replace(fade=fade))

    def is_too_far(self, keyframes: list[Keyframe], camera: Camera, scene: Scene) -> bool:
        """Whether the steady look of a frame is plainly not what its own `scene` would give."""
        steady, brightness = steady_scene(showing(keyframes, camera.time), camera)
        cells = scene.matrix.new_tensor(camera.cells).view(1, 3, CELLS, CELLS).expand(2, -1, -1, -1)
        ours, own = restore(cells, Scene.join([steady, scene]).correction(), self.analyser.networks)[0]
        gaps = (brightness * ours - own).abs().mean(0).flatten()
        return gaps.mean().item() > TOO_FAR or gaps.topk(len(gaps) // 3).values.mean().item() > FAR_TOO_FAR

    def admit(self, frame: Candidate, scene: Scene) -> None:
        keyframes, camera, fade, lead = frame.shot.keyframes, frame.camera, frame.fade, self.lead
        if keyframes and self.is_too_far(keyframes, camera, scene):
            lead = min(lead, EARLIEST)
            fade = lead + CATCH_UP
        if fade is None:
            return
        start = camera.time
        if keyframes:
            start = max(min(camera.time - lead, frame.previous), keyframes[0].camera.time, self.settled)
        landmarks = Landmarks(camera.cells, scene.nearness.flatten().cpu().numpy())
        keyframes.append(Keyframe(camera, start, fade, scene, scene.numbers(), landmarks))

    def advance(self) -> tuple[Shot, Camera, Tensor]:
        """Take the next frame, with its shot's keyframes brought up to it."""
        if frames := self.candidates:
            self.candidates = []
            # The look goes on as if the camera's white balance had not jumped.
            thumbnails = torch.cat([frame.thumbnail for frame in frames])
            undo = thumbnails.new_tensor(np.exp([-frame.camera.rebalanced for frame in frames]))
            scenes = self.analyser.analyse((thumbnails * undo[..., None, None]).clamp(max=1))
            scenes = scenes._replace(matrix=scenes.matrix * undo[:, None], water=scenes.water / undo)
            for frame, scene in zip(frames, scenes.split(), strict=True):
                self.admit(frame, scene)
        shot, camera, thumbnail = self.waiting.popleft()
        shot.keyframes = showing(shot.keyframes, camera.time)
        return shot, camera, thumbnail

    @torch.inference_mode()
    def rehearse(self, thumbnail: Tensor, time: float) -> None:
        """Take in a frame from before the first that is wanted."""
        self.push(thumbnail, time)
        self.advance()

    @torch.inference_mode()
    def pop(self) -> Correction:
        shot, camera, thumbnail = self.advance()
        if self.analyser.locked:
            return self.analyser.correct(thumbnail)
        scene, brightness = steady_scene(shot.keyframes, camera)
        correction = self.analyser.correction(scene, thumbnail)
        return correction._replace(brightness=brightness * correction.brightness)
