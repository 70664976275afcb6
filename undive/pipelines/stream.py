"""A live camera: each frame comes straight back, steadied by those before it."""

import math

import numpy as np

from ..media.planes import Planes
from ..model import UnDIVE, choose_model
from ..options import Options, PathLike, documented
from ..render.frames import render_planes
from ..render.thumbnail import thumbnail
from .image import checked
from .record import analyser_for
from .steady import Steadier
from .threads import single_threaded_torch


class Stream:
    """Call it with each (H, W, 3) RGB frame of a live camera."""

    @documented
    def __init__(
        self,
        *,
        fps: float = 30.0,
        strength: float = 1.0,
        exposure: float = 0.0,
        warmth: float = 0.0,
        tint: float = 0.0,
        saturation: float = 1.0,
        water: float = 1.0,
        clarity: float = 0.0,
        dehaze: float = 0.0,
        depth: str = "learned",
        look: PathLike | None = None,
        model: UnDIVE | None = None,
        weights: PathLike | None = None,
        device: str | None = None,
    ) -> None:
        """`fps` is the camera's rate, in frames a second."""
        options = Options.among(locals())
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be above 0, got {fps}")
        self.fps, self.analyser = fps, analyser_for(choose_model(model, options), options, [])
        self.reset()
        self(np.zeros((1, 1, 3), np.uint8))  # load the kernel now, not on the first live frame
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far. A cut or a change of size needs no such call."""
        self.steadier, self.time, self.shape = Steadier(self.analyser), -1 / self.fps, (0, 0, 0)

    def __call__(self, frame: np.ndarray, *, time: float | None = None) -> np.ndarray:
        """A new array like `frame`. `time` is in seconds, for an uneven rate; without it frames are 1 / fps apart."""
        source = checked(frame)
        if time is not None and not math.isfinite(time):
            raise ValueError(f"time must be a number of seconds, got {time}")
        if source.shape != self.shape:
            self.steadier = Steadier(self.analyser)
        self.time, self.shape = self.time + 1 / self.fps if time is None else time, source.shape
        planes, result = Planes.rgb(source), np.empty_like(source)
        with single_threaded_torch() as threads:
            self.steadier.push(thumbnail(planes, self.analyser.size), self.time)
            correction, analyser = self.steadier.pop(), self.analyser
            render_planes(planes, Planes.rgb(result), correction, analyser.networks, threads)
        return result.astype(frame.dtype, copy=False)
