"""A live camera: each frame comes straight back, steadied by those before it."""

import math
from typing import Any

import numpy as np

from . import render
from .model import UnDIVE, choose_model
from .options import Look
from .overlap import single_threaded_torch
from .planes import Planes
from .stills import checked
from .temporal import Steady


class Stream:
    """Call it with each (H, W, 3) RGB frame. `options` are those of `undive.options.Look`."""

    def __init__(self, *, fps: float = 30.0, model: UnDIVE | None = None, **options: Any) -> None:
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be above 0, got {fps}")
        self.fps, self.look = fps, Look(**options)
        self.model = choose_model(model, self.look)
        self.reset()
        self(np.zeros((1, 1, 3), np.uint8))  # load the kernel now, not on the first live frame
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far. A cut or a change of size needs no such call."""
        self.steady, self.time, self.shape = Steady(self.model, self.look), -1 / self.fps, (0, 0, 0)

    def __call__(self, frame: np.ndarray, *, time: float | None = None) -> np.ndarray:
        """A new array like `frame`. `time` is in seconds, for an uneven rate; without it frames are 1 / fps apart."""
        source = checked(frame)
        if time is not None and not math.isfinite(time):
            raise ValueError(f"time must be a number of seconds, got {time}")
        if source.shape != self.shape:
            self.steady = Steady(self.model, self.look)
        self.time, self.shape = self.time + 1 / self.fps if time is None else time, source.shape
        planes, result = Planes.rgb(source), np.empty_like(source)
        with single_threaded_torch() as threads:
            self.steady.push(render.thumbnail(planes, self.model.thumbnail_size(self.look)), self.time)
            self.model.render_planes(planes, Planes.rgb(result), self.steady.pop(), self.look.strength, threads)
        return result.astype(frame.dtype, copy=False)
