"""A decoded frame on its way to an encoder: given its correction, and set beside its input for `compare`."""

import numpy as np
from av import VideoFrame

from ..analysis.correction import Correction
from ..media import colour, orientation
from ..media.source import time_of
from ..nets.enhancer import Networks
from ..render.frames import render_planes
from .conveyor import Timed


def timed(frame: VideoFrame, turn: int) -> Timed:
    frame.make_writable()  # the decoder still predicts from its own copy
    return Timed(frame, colour.planes(frame)._replace(orientation=turn), time_of(frame))


def compared(before: list[np.ndarray], after: VideoFrame, turn: int) -> VideoFrame:
    """One frame that shows both."""
    across, down = (1, 2) if turn in orientation.SIDEWAYS else (2, 1)
    both = after.reformat(after.width * across, after.height * down, interpolation="POINT")
    both.colorspace = after.colorspace if after.format.is_rgb else colour.matrix_of(after)  # its size no longer tells
    for plane, left, right, target in zip(after.planes, before, *map(colour.arrays, (after, both)), strict=True):
        joined = orientation.side_by_side(left[:, : plane.width], right[:, : plane.width], turn)
        target[:, : joined.shape[1]] = joined[: len(target), : target.shape[1]]
    return both


def like_result(frame: VideoFrame, turn: int, compare: bool) -> VideoFrame:
    """A frame of the size and kind that `finish` makes of this one."""
    return compared(colour.arrays(frame), frame, turn) if compare else frame


def finish(item: Timed, correction: Correction, networks: Networks, compare: bool, threads: int = 1) -> VideoFrame:
    before = [array.copy() for array in colour.arrays(item.frame)] if compare else None
    render_planes(item.planes, item.planes, correction, networks, threads)
    return compared(before, item.frame, item.planes.orientation) if before else item.frame
