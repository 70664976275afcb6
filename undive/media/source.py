"""Decoding: every frame once, at its own time, and an account of any damage."""

import copy
import math
import os
import struct
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, Self

import av
from av import VideoFrame
from av.container import InputContainer
from av.stream import Disposition

from ..errors import MediaError
from . import boxes, colour
from .files import refuse_raw, require_file
from .integrity import ends_early

MAX_PIXELS, MAX_SIDE = 8192 * 8192, 16384
# Playlists and the like are not among the formats, so a file can never open another.
FORMATS = "mov,matroska,avi,mpegts,mpeg,mxf,gif,asf,flv,dv,ogg,rm,nut,mpegvideo,h264,hevc,yuv4mpegpipe"
GUARDS = {"protocol_whitelist": "fd", "format_whitelist": FORMATS}
BARE = ("h264", "hevc", "mpegvideo")  # streams with no container: a frame's time is found by counting from the start
USUAL_TICK, USUAL_RATE = Fraction(1, 90_000), Fraction(25)  # for a file that does not say
ROUNDING = 0.001  # seconds by which a file may round a frame's time
SAME_SHAPE = 0.02  # sizes are rounded to whole blocks
KEYFRAME_SPACING = 4  # seconds; keyframes are seldom further apart
LONGEST_GAP = 10  # seconds; in a transport stream, a longer one is a jump of the clock


def url(path: Path) -> str:
    return f"file:{path.absolute()}"


def side_data(frame: VideoFrame, name: str, layout: str) -> list[int] | None:
    found: Any = frame.side_data.get(name)
    return list(struct.unpack_from(layout, found)) if found else None


def fraction(ratio: av.AVRational | None) -> Fraction:
    """0 where a file does not say."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def time_of(frame: VideoFrame) -> float:
    """In seconds. Every frame that a `Source` gives has one."""
    return frame.time or 0.0


def refuse_large(name: Path | str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise MediaError(f"{name} is {width}x{height}; video may have 67 megapixels, and {MAX_SIDE} a side")


@dataclass
class Clock:
    """Makes a track's times always rise."""

    tick: Fraction
    may_jump: bool  # as a transport stream's does, whose times then go on from where they were
    jumped: bool = False
    offset: int = 0
    last: int | None = None

    def time(self, stated: int | None, step: int) -> int:
        """Of the next frame or packet, which would usually come `step` ticks after the last."""
        if self.last is None:
            self.last = stated or 0
        elif stated is None:
            self.last += step
        else:
            gap = (stated + self.offset - self.last) * self.tick
            if self.may_jump and not 0 <= gap < LONGEST_GAP:
                self.offset, self.jumped = self.last + step - stated, True
            self.last = max(stated + self.offset, self.last + 1)
        return self.last


@dataclass
class Reading:
    """What one pass over a file has met so far."""

    damaged: bool = False
    restarted: bool = False  # the clock of a transport stream jumped
    sizes: set[tuple[int, int]] = field(default_factory=set)  # of the frames, as they were stored


class Source:
    """A video file, or the piece of it from `start` to `end` seconds.

    Frames come planar and all of the size of `first`. Their times count from `origin` on the file's clock.
    The file is opened once, so it may be renamed meanwhile; only one thread at a time may read from it.
    """

    def __init__(self, path: Path, start: float | None = None, end: float | None = None) -> None:
        require_file(path)
        refuse_raw(path)
        self.path, self.start, self.end = path, start or 0.0, math.inf if end is None else end
        self.cut = bool(start) or end is not None
        with ExitStack() as stack:
            self.file = stack.enter_context(path.open("rb", buffering=0))
            self.container = stack.enter_context(self.open())  # describes the file; each pass has its own
            self.describe()
            self.opened = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.opened.close()

    def open(self) -> InputContainer:
        name, options = "fd:", GUARDS | {"fd": str(self.file.fileno())}
        if os.name == "nt":  # where libraries may not share descriptors, and an open file cannot be renamed
            name, options = url(self.path), GUARDS | {"protocol_whitelist": "file"}
        self.file.seek(0)
        try:
            return av.open(name, options=options | {"max_pixels": str(MAX_PIXELS)})
        except av.FFmpegError as error:
            cut_off = boxes.read(self.file, 4, boxes.HEADER) == b"ftyp"  # raises, if the fault is the system's
            cause = "its index is missing or damaged, as when a recording is cut off" if cut_off else "not a video file"
            raise MediaError(f"cannot read {self.path}: {cause}") from error

    def describe(self) -> None:
        videos = [video for video in self.container.streams.video if not video.disposition & Disposition.attached_pic]
        if not videos or not videos[0].codec_context:
            raise MediaError(f"{self.path} has no video that can be decoded")
        self.stream = stream = max(videos, key=lambda video: (video.codec_context is not None, video.frames != 1))
        refuse_large(self.path, stream.codec_context.width, stream.codec_context.height)
        self.streamed = self.container.format.name in ("mpegts", "mpeg")
        # Otherwise a frame's time is known only by reading up to it: the clock may jump, or there may be none.
        self.indexed = not self.streamed and self.container.format.name not in ("gif", *BARE)
        self.tick = fraction(stream.time_base) or USUAL_TICK
        stated = stream.codec_context.framerate if self.container.format.name in BARE else stream.average_rate
        self.rate = fraction(stated or stream.guessed_rate) or USUAL_RATE

        self.zero = self.origin = max(self.container.start_time or 0, 0) / av.time_base
        whole = stream.duration * float(self.tick) if stream.duration else (self.container.duration or 0) / av.time_base
        self.duration = max(min(whole, self.end) - self.start, 0)

        first = self.first_frame()
        if first is None and self.cut:
            raise MediaError(f"{self.path} has no frame from {self.start:g} to {self.end:g} s; it lasts {whole:.2f} s")
        if first is None:
            raise MediaError(f"{self.path} has no frame that can be decoded")
        if self.cut:
            self.origin = time_of(first)
        self.first, self.display_matrix = first, side_data(first, "DISPLAYMATRIX", "9i")

    def first_frame(self) -> VideoFrame | None:
        first = next(self.decode(self.start, Reading(), threaded=False), None)
        return first and first.reformat(format=colour.planar(first.format))

    def other_lenses(self) -> Iterator[Self]:
        """The further videos of the same size and clock, as a 360-degree camera records them."""
        for stream in self.container.streams.video:
            if stream is self.stream or stream.frames == 1 or stream.disposition & Disposition.attached_pic:
                continue
            ours, theirs = self.stream.codec_context, stream.codec_context
            if theirs and (theirs.width, theirs.height, stream.time_base) == (ours.width, ours.height, self.tick):
                lens = copy.copy(self)
                lens.stream = stream
                if (first := lens.first_frame()) and first.format.name == self.first.format.name:
                    lens.first, lens.display_matrix = first, side_data(first, "DISPLAYMATRIX", "9i")
                    yield lens

    def outgrown(self, reading: Reading) -> bool:
        """Whether a frame was larger than `first`, and so lost detail."""
        return any(width * height > self.first.width * self.first.height for width, height in reading.sizes)

    def stretched(self, reading: Reading) -> list[str]:
        """What giving every frame one size has lost."""
        width, height = self.first.width, self.first.height
        same = all(math.isclose(w / h, width / height, rel_tol=SAME_SHAPE) for w, h in reading.sizes)
        return [] if same else [f"the changes of shape (every frame is now {width}x{height})"]

    def grow(self, seen: Reading) -> None:
        """From now on, give every frame at the size of the largest. This decodes the whole piece."""
        reading = Reading(sizes=set(seen.sizes))
        for _ in self.frames(reading):
            pass
        self.first = self.first.reformat(*max(reading.sizes, key=math.prod))

    def decode(self, start: float, reading: Reading, threaded: bool, exact: bool = True) -> Iterator[VideoFrame]:
        """Frames from `start` (unless `exact`, from a keyframe near it), with times that always rise."""
        step, clock = max(round(1 / self.rate / self.tick), 1), Clock(self.tick, self.streamed)
        with self.open() as container:
            decoder: Any = container.streams[self.stream.index].codec_context
            decoder.thread_type = "AUTO" if threaded else "SLICE"
            decoder.options = {"max_pixels": str(MAX_PIXELS)}
            target = start - LONGEST_GAP if self.streamed and exact else start  # a stream has no index of keyframes
            if target > 0 and container.format.name not in ("gif", *BARE):
                with suppress(av.FFmpegError):  # past the end, or no index: read from the start
                    container.seek(int((self.zero + target) / self.tick), stream=container.streams[self.stream.index])
            for frame in self.salvage(container, reading, from_start=target <= 0):
                pts = frame.dts if container.format.name == "avi" else frame.pts  # AVI stores no presentation times
                frame.pts, frame.time_base, frame.duration = clock.time(pts, step), self.tick, frame.duration or step
                reading.restarted |= clock.jumped
                time = time_of(frame) - self.zero + min(ROUNDING, 0.25 / self.rate)
                if time >= self.end:
                    return
                if not start or time >= (start if exact else self.start):
                    position = self.file.tell()  # another pass may move it
                    yield frame
                    self.file.seek(position)

    def salvage(self, container: InputContainer, reading: Reading, from_start: bool) -> Iterator[VideoFrame]:
        """Whatever decodes, past any packets that do not."""
        stream, reached = container.streams.video[self.container.streams.video.index(self.stream)], 0.0
        started = from_start and not self.streamed  # a stream may rightly begin between keyframes
        try:
            for packet in container.demux():
                if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                    reached = max(reached, float((time + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index != stream.index or (not packet.size and packet.pos not in (None, -1)):
                    continue
                reading.damaged |= started and packet.is_corrupt and not self.streamed
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    frames, reading.damaged = [], reading.damaged or started
                for frame in frames:
                    reading.damaged, started = reading.damaged or (started and frame.is_corrupt), True
                    yield frame
        except (av.FFmpegError, IndexError):  # IndexError: damage that reads as a new stream
            reading.damaged = True
            yield from stream.decode(None)
        reading.damaged |= ends_early(self.file, container, stream, self.rate, reached)

    def frames(self, reading: Reading, since: float = 0) -> Generator[VideoFrame, None, None]:
        """All of them, or those from `since` seconds after `origin`.

        Threaded decoding loses good frames beside bad ones, so at the first damage this goes on without it.
        """
        start = self.origin - self.zero + since if since > 0 else self.start
        done, first = 0, self.first
        for threaded in (True, False):
            for frame in islice(self.decode(start, reading, threaded), done, None):
                if threaded and reading.damaged:
                    break
                if self.stream.duration and not self.streamed:  # Apple's edit lists end partway through the last frame
                    left = (self.stream.start_time or 0) + self.stream.duration - (frame.pts or 0)
                    frame.duration = min(frame.duration, left) if left > 0 else frame.duration
                frame.pts = (frame.pts or 0) - round(self.origin / self.tick)
                done += 1
                if not frame.is_corrupt:  # damage can read as any size
                    reading.sizes.add((frame.width, frame.height))
                yield frame.reformat(first.width, first.height, first.format.name)
            if not reading.damaged:
                break

    def moments(self, count: int) -> Iterator[VideoFrame]:
        """Up to `count` frames spread over the piece. In a long one, each is the keyframe before its time."""
        first, spacing = self.first, self.duration / count
        if spacing < KEYFRAME_SPACING:
            step = max(round(spacing * self.rate), 1)
            found = islice(self.decode(self.start, Reading(), threaded=True), step // 2, None, step)
        else:
            times = (self.start + spacing * (index + 0.5) for index in range(count))
            passes = (self.decode(time, Reading(), threaded=False, exact=False) for time in times)
            found = (frame for frames in passes for frame in islice(frames, 1))  # type: ignore[assignment]
        for frame in list(islice(found, count)) or [first]:
            yield frame.reformat(first.width, first.height, first.format.name)
