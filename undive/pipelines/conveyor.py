"""A clip's frames on their way from a reader, through the steadier, to whatever finishes them."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from ..analysis.analyser import Analyser
from ..analysis.correction import Correction
from ..media.planes import Planes
from ..render.thumbnail import thumbnail
from .steady import Steadier
from .threads import ahead, mapped, single_threaded_torch

LEAD = 0.6  # seconds of frames held back, so that a correction can arrive with its scene
HELD_BYTES = 100e6  # and the most memory that they may take
LONGEST_BURST = 32  # frames whose keyframes are analysed at once, which is faster
HELD_TO_QUEUED = 6  # for so many that may be held, one more queues, to keep the encoder busy during a burst
T = TypeVar("T")


class Timed(NamedTuple):
    """A frame of any kind, with its pixels and its time in seconds."""

    frame: Any
    planes: Planes
    time: float


class History(NamedTuple):
    """Frames from before the first, at the clip's own rate."""

    frames: Iterable[Planes] = ()
    written: bool = False  # they are in a result already, which knew nothing of what follows


def prepared(analyser: Analyser, lead: float, rate: float, history: History) -> tuple[Steadier, float | None]:
    """A steadier that has seen the history, and the time on its clock of the frame that comes next, if it has one."""
    steadier, count = Steadier(analyser, lead), 0
    for planes in () if analyser.locked else history.frames:
        steadier.rehearse(thumbnail(planes, analyser.size), count / rate)
        count += 1
    if count and history.written:
        steadier.settled = (count - 1) / rate
    return steadier, count / rate if count else None


def room_for(planes: Planes) -> int:
    """How many such frames may be held back."""
    return max(int(HELD_BYTES) // sum(array.nbytes for array in planes.arrays), 1)


def steadied(
    first: Timed, rest: Iterable[Timed], rate: float, analyser: Analyser, history: History, burst: int
) -> Generator[tuple[Timed, Correction], None, None]:
    room, held = room_for(first.planes), deque[Timed]()
    analyser = replace(analyser, orientation=first.planes.orientation)
    steadier, begins = prepared(analyser, min(LEAD, room / rate), rate, history)
    offset = 0 if begins is None else begins - first.time
    for item in chain([first], rest):
        steadier.push(thumbnail(item.planes, analyser.size), item.time + offset)
        held.append(item)
        if len(held) >= min(room, steadier.lead * rate) + burst:
            while len(held) > room or item.time - held[0].time >= steadier.lead:
                yield held.popleft(), steadier.pop()
    while held:
        yield held.popleft(), steadier.pop()


def process(
    frames: Generator[Timed, None, None],
    rate: float,
    analyser: Analyser,
    finish: Callable[[Timed, Correction], T],
    history: History | None = None,
    adjust: Callable[[Timed, Correction], Correction] = lambda _, correction: correction,
) -> Generator[T, None, None]:
    """`finish` each frame with its steady correction, in order. Reading, analysis and finishing each have threads."""
    with single_threaded_torch() as threads, closing(ahead(frames, 1)) as read:
        if (first := next(read, None)) is None:
            return
        queued = min(math.ceil(room_for(first.planes) / HELD_TO_QUEUED), LONGEST_BURST)
        workers = min(math.ceil(threads / 2), 4)
        burst = queued if analyser.networks.device.type == "cpu" else LONGEST_BURST
        with closing(ahead(steadied(first, read, rate, analyser, history or History(), burst), queued)) as corrected:
            adjusted = ((item, adjust(item, correction)) for item, correction in corrected)  # in order, unlike finish
            yield from mapped(lambda both: finish(*both), adjusted, workers, workers)
