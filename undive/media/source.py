"""Decoding: every frame once, at its own time, and an account of any damage."""

import math
import os
import struct
from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Self

import av
from av import VideoFrame
from av.container import InputContainer
from av.stream import Disposition

from ..errors import MediaError
from . import colour
from .files import require_file

MAX_PIXELS, MAX_SIDE = 8192 * 8192, 16384
# Playlists and the like are not among the formats, so a file can never open another.
GUARDS = {"protocol_whitelist": "file", "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mxf,gif"}
MATROSKA_SEGMENT = bytes.fromhex("1853806701")  # before its length in 7 bytes, which are all ones in a live recording
LONGEST_GAP = 10  # seconds; in a transport stream, a longer one is a jump of the clock


def url(path: Path) -> str:
    return f"file:{path.absolute()}"


def side_data(frame: VideoFrame, name: str, layout: str) -> list[int] | None:
    found: Any = frame.side_data.get(name)
    return list(struct.unpack_from(layout, found)) if found else None


class Source:
    """A video file, or the piece of it from `start` to `end` seconds.

    Frames come planar and all of the first one's size. Their times count from `origin` on the file's clock.
    """

    def __init__(self, path: Path, start: float | None = None, end: float | None = None) -> None:
        require_file(path)
        self.path, self.start, self.end = path, start or 0.0, math.inf if end is None else end
        self.cut = bool(start) or end is not None
        self.damaged = self.restarted = False
        self.container = self.open()  # describes the file; each pass over the frames opens it again
        try:
            self.describe()
        except BaseException:
            self.container.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def open(self) -> InputContainer:
        try:
            return av.open(url(self.path), options=GUARDS | {"max_pixels": str(MAX_PIXELS)}, metadata_errors="replace")
        except av.FFmpegError as error:
            with self.path.open("rb") as file:  # raises, if the fault is the system's
                cut_off = file.read(8)[4:] == b"ftyp"
            cause = "its index is missing or damaged, as when a recording is cut off" if cut_off else "not a video file"
            raise MediaError(f"cannot read {self.path}: {cause}") from error

    def describe(self) -> None:
        videos = [video for video in self.container.streams.video if not video.disposition & Disposition.attached_pic]
        if not videos or not videos[0].codec_context:
            raise MediaError(f"{self.path} has no video that can be decoded")
        self.stream = stream = max(videos, key=lambda video: (video.codec_context is not None, video.frames != 1))
        width, height = stream.codec_context.width, stream.codec_context.height
        if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
            raise MediaError(f"{self.path} is {width}x{height}; video may have 67 megapixels, and {MAX_SIDE} a side")
        self.streamed = self.container.format.name in ("mpegts", "mpeg")
        self.tick = stream.time_base or Fraction(1, 90_000)
        self.rate = stream.average_rate or stream.guessed_rate or Fraction(25)

        self.zero = self.origin = max(self.container.start_time or 0, 0) / av.time_base
        whole = stream.duration * float(self.tick) if stream.duration else (self.container.duration or 0) / av.time_base
        self.duration = max(min(whole, self.end) - self.start, 0)

        first = next(self.decode(self.start, threaded=False), None)
        if first is None:
            piece = (
                f" from {self.start:g} to {self.end:g} s; it lasts {whole:.2f} s"
                if self.cut
                else " that can be decoded"
            )
            raise MediaError(f"{self.path} has no frame{piece}")
        self.stored, self.origin = first.format, first.time if self.cut else self.zero
        self.first = first.reformat(format=colour.planar(first.format))
        self.display_matrix, self.variable = side_data(first, "DISPLAYMATRIX", "9i"), self.uneven()

    def uneven(self) -> bool:
        """Whether the frame rate varies, by the index if that lists every frame and else by the first frames."""
        entries, times = self.stream.index_entries, []
        if len(entries) >= self.stream.frames > 0:
            times = [entry.timestamp for entry in entries]
        else:
            with suppress(av.FFmpegError, IndexError):
                times += (packet.pts for packet in islice(self.container.demux(self.stream), 120) if packet.pts)
            times = sorted(times)[:100]  # the last few have gaps, where reordered frames are still to come
        steps = [later - earlier for earlier, later in pairwise(times)]
        return bool(steps) and max(steps) > 1.2 * min(steps) + 1

    def decode(self, start: float, threaded: bool, exact: bool = True) -> Iterator[VideoFrame]:
        """Frames from `start` (unless `exact`, from a keyframe near it), with times that always rise."""
        step, offset, last = max(round(1 / self.rate / self.tick), 1), 0, None
        with self.open() as container:
            container.streams[self.stream.index].codec_context.thread_type = "AUTO" if threaded else "SLICE"
            container.streams[self.stream.index].codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            target = start - LONGEST_GAP * (self.streamed and exact)  # such a stream has no index of keyframes
            if target > 0 and container.format.name != "gif":
                try:
                    container.seek(int((self.zero + target) / self.tick), stream=container.streams[self.stream.index])
                except av.FFmpegError:  # past the end, or no index: read from the start
                    pass
            for frame in self.salvage(container, from_start=target <= 0):
                pts = frame.dts if container.format.name == "avi" else frame.pts  # AVI stores no presentation times
                if pts is None:
                    pts = 0 if last is None else last + step
                elif last is not None:
                    gap = (pts + offset - last) * self.tick
                    if self.streamed and not 0 <= gap < LONGEST_GAP:
                        offset, self.restarted = last + step - pts, True
                    pts = max(pts + offset, last + 1)
                frame.pts, frame.time_base, frame.duration, last = pts, self.tick, frame.duration or step, pts
                time = frame.time - self.zero + min(0.001, 0.25 / self.rate)  # times are rounded, to 1 ms at worst
                if time >= self.end:
                    return
                if not start or time >= (start if exact else self.start):
                    yield frame

    def salvage(self, container: InputContainer, from_start: bool) -> Iterator[VideoFrame]:
        """Whatever decodes, past any packets that do not."""
        stream, reached = container.streams.video[self.container.streams.video.index(self.stream)], 0.0
        started = from_start and not self.streamed  # a stream may rightly begin between keyframes
        try:
            for packet in container.demux():
                if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                    reached = max(reached, float((time + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index != stream.index or (not packet.size and packet.pos not in (None, -1)):
                    continue
                self.damaged |= started and packet.is_corrupt and not self.streamed
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    frames, self.damaged = [], self.damaged or started
                for frame in frames:
                    self.damaged, started = self.damaged or (started and frame.is_corrupt), True
                    yield frame
        except (av.FFmpegError, IndexError):  # IndexError: damage that reads as a new stream
            self.damaged = True
            yield from stream.decode(None)
        self.damaged |= self.ends_early(container, reached)

    def ends_early(self, container: InputContainer, reached: float) -> bool:
        """A cut file often ends without any error, so compare it with what it declares."""
        name, stream, size = container.format.name, container.streams[self.stream.index], self.path.stat().st_size
        if name.startswith("mov"):
            entries = (track.index_entries[-1] for track in container.streams if len(track.index_entries))
            return any(entry.pos + entry.size > size for entry in entries)
        with self.path.open("rb") as file:
            head, _, last = file.read(256), file.seek(-1, os.SEEK_END), file.read()
        if name in ("gif", "mpegts"):  # the one ends with a semicolon, and the other with a whole packet
            return last != b";" if name == "gif" else all(size % packet for packet in (188, 192, 204))
        if (at := head.find(MATROSKA_SEGMENT) + 5) > 4 and size < at + 7 + int.from_bytes(head[at : at + 7]) < 2**55:
            return True
        declared = stream.frames * self.tick if name == "avi" else (container.duration or 0) / av.time_base
        return not self.streamed and reached < declared - max(0.1, 1.5 / self.rate)

    def frames(self) -> Generator[VideoFrame, None, None]:
        """Threaded decoding loses good frames beside bad ones, so at the first damage this goes on without it."""
        done, first, self.damaged = 0, self.first, False
        for threaded in (True, False):
            for frame in islice(self.decode(self.start, threaded), done, None):
                if threaded and self.damaged:
                    break
                if self.stream.duration and not self.streamed:  # Apple's edit lists end partway through the last frame
                    left = (self.stream.start_time or 0) + self.stream.duration - (frame.pts or 0)
                    frame.duration = min(frame.duration, left) if left > 0 else frame.duration
                frame.pts = (frame.pts or 0) - round(self.origin / self.tick)
                done += 1
                yield frame.reformat(first.width, first.height, first.format.name)
            if not self.damaged:
                break

    def moments(self, count: int) -> Iterator[VideoFrame]:
        """Up to `count` frames spread over the piece. In a long one, each is the keyframe before its time."""
        first, spacing = self.first, self.duration / count
        if spacing < 4:  # keyframes may be further apart than that
            step = max(round(spacing * self.rate), 1)
            found = islice(self.decode(self.start, threaded=True), step // 2, None, step)
        else:
            times = (self.start + spacing * (index + 0.5) for index in range(count))
            found = (frame for time in times for frame in islice(self.decode(time, False, exact=False), 1))  # type: ignore[assignment]
        for frame in list(islice(found, count)) or [first]:
            yield frame.reformat(first.width, first.height, first.format.name)
