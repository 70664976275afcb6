"""A long video is encoded in stretches, so that the run after a killed one goes on from the last that was finished."""

import json
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, dataclass
from itertools import dropwhile
from pathlib import Path

import av
from av import VideoFrame

from ..analysis.correction import Correction
from ..media.mp4 import stretches
from ..media.source import Reading, Source, time_of
from ..media.staging import flush_name
from .history import REMEMBERED
from .record import Record, digest
from .seam import Seam, as_text

STRETCH = 30  # seconds: the most footage that a killed run loses
Encoder = Callable[[Path], AbstractContextManager[Callable[[VideoFrame], None]]]
Finished = tuple[VideoFrame, Correction]


def job_name(record: Record, source: Path) -> str:
    """The same for two runs only if one can finish the other's picture.

    The input's date shows an edit that the record's samples miss, and another encoder may describe its picture
    differently.
    """
    return digest([str(record), str(source.stat().st_mtime_ns), av.__version__, str(av.library_versions)])


@dataclass(frozen=True)
class Stretch:
    """The note that is kept with each. Times are in the source's ticks."""

    start: int
    last: int  # when its last frame begins
    time: float  # the same in seconds
    end: int
    count: int  # of its frames
    correction: dict[str, str]  # of its last frame
    width: int  # that the source's frames were given
    height: int
    damaged: bool  # the `Reading` so far
    restarted: bool
    sizes: list[list[int]]


class Picture:
    """A source's new picture track at `path`. If a killed run began it, `source` and `reading` become as they were."""

    def __init__(self, path: Path, source: Source, reading: Reading) -> None:
        self.path, self.source, self.reading = path, source, reading
        notes = stretches.recover(path) if path.exists() else []
        self.written = [Stretch(**json.loads(note)) for note in notes]
        self.seam = Seam(-math.inf, {})
        if self.written:
            latest = self.written[-1]
            self.seam = Seam(latest.time, latest.correction)
            source.first = source.first.reformat(latest.width, latest.height)
            reading.damaged, reading.restarted = latest.damaged, latest.restarted
            reading.sizes = {(width, height) for width, height in latest.sizes}

    @property
    def count(self) -> int:
        return sum(stretch.count for stretch in self.written)

    @property
    def end(self) -> float:
        return float(self.written[-1].end * self.source.tick)

    def frames(self) -> Generator[VideoFrame, None, None]:
        """Those that are left to write, after enough of the others to bring the steadier back to where it was."""
        if not self.written:
            yield from self.source.frames(self.reading)
            return
        last = self.written[-1].last
        since = self.seam.time - REMEMBERED
        with closing(self.source.frames(self.reading, since if self.seeks_truly(since, last) else 0)) as frames:
            yield from dropwhile(lambda frame: time_of(frame) < since, frames)

    def seeks_truly(self, since: float, last: int) -> bool:
        """Whether reading from `since` seconds comes to the frame at tick `last`, as reading from the start did."""
        if not self.source.indexed or self.reading.damaged:
            return False
        with closing(self.source.frames(trial := Reading(), since)) as frames:
            reached = next((frame.pts for frame in frames if (frame.pts or 0) >= last), None)
        return reached == last and not trial.damaged

    def note(self, start: int, last: Finished, count: int) -> Stretch:
        (frame, correction), first, reading = last, self.source.first, self.reading
        return Stretch(
            start=start,
            last=frame.pts or 0,
            time=time_of(frame),
            end=(frame.pts or 0) + frame.duration,
            count=count,
            correction=as_text(correction),
            width=first.width,
            height=first.height,
            damaged=reading.damaged,
            restarted=reading.restarted,
            sizes=list(map(list, reading.sizes.copy())),  # another thread is still reading
        )

    def write(self, frames: Iterator[Finished], encoder: Encoder) -> None:
        """Encode the frames that are left, and finish the track."""
        source, newest, coming = self.source, self.path.with_stem("picture"), next(frames, None)
        while coming:
            start, count = coming[0].pts or 0, 0
            with encoder(newest) as write:
                while coming and ((coming[0].pts or 0) - start) * source.tick < STRETCH:
                    write(coming[0])
                    last, coming, count = coming, next(frames, None), count + 1
            self.written.append(stretch := self.note(start, last, count))
            if not coming and len(self.written) == 1:  # a short clip is whole as it is
                newest.replace(self.path)
                return
            stretches.append(self.path, newest, json.dumps(asdict(stretch)).encode())
            newest.unlink()
            if len(self.written) == 1:
                flush_name(self.path)
        if self.written:
            starts = [stretch.start * source.tick for stretch in self.written]
            stretches.join(self.path, starts, self.written[-1].end * source.tick)
