"""A clip's frames on their way from a reader, through the steadier, to whatever finishes them."""

import math
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

from ..analysis.analyser import Analyser
from ..analysis.correction import Correction
from ..media.planes import Planes
from ..render.thumbnail import thumbnail
from .steady import Steadier
from .threads import ahead, mapped, single_threaded_torch

LEAD = 0.6  # seconds of frames held back, so that a correction can arrive with its scene
HELD_BYTES = 100e6  # and the most memory that they may take
T = TypeVar("T")


class Timed(NamedTuple):
    """A frame of any kind, with its pixels and its time in seconds."""

    frame: Any
    planes: Planes
    time: float


def steadied(
    frames: Generator[Timed, None, None], rate: float, analyser: Analyser
) -> Generator[tuple[Timed, Correction], None, None]:
    held, steadier = deque[Timed](), None
    together = 1 if analyser.device.type == "cpu" else 32  # frames whose keyframes are analysed at once
    with closing(frames):
        for item in frames:
            if steadier is None:
                room = max(HELD_BYTES // sum(array.nbytes for array in item.planes.arrays), 1)
                steadier = Steadier(analyser, min(LEAD, room / rate))
            steadier.push(thumbnail(item.planes, analyser.size), item.time)
            held.append(item)
            if len(held) >= min(room, steadier.lead * rate) + together:
                while len(held) > room or item.time - held[0].time >= steadier.lead:
                    yield held.popleft(), steadier.pop()
    while steadier and held:
        yield held.popleft(), steadier.pop()


def process(
    frames: Generator[Timed, None, None],
    rate: float,
    analyser: Analyser,
    finish: Callable[[Timed, Correction], T],
) -> Generator[T, None, None]:
    """`finish` each frame with its steady correction, in order. Reading, analysis and finishing each have threads."""
    with single_threaded_torch() as threads:
        workers = min(math.ceil(threads / 2), 4)
        with closing(ahead(steadied(ahead(frames, 1), rate, analyser), 1)) as corrected:
            yield from mapped(lambda both: finish(*both), corrected, workers, workers)
