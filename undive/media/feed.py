"""A live stream from a pipe. Nothing is read before it is needed, and nothing can be read twice."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from itertools import chain
from types import SimpleNamespace
from typing import Any, Self

import av
from av import Packet, VideoFrame

from ..errors import MediaError, log
from . import colour
from .encoder import Track
from .source import MAX_PIXELS, USUAL_RATE, Clock, fraction, refuse_large, side_data

# By the first byte, because FFmpeg would wait for 2 KB to tell. A transport stream may be joined at any byte.
FORMS, OTHER_FORM = {b"\x1a": "matroska", b"n": "nut"}, "mpegts"
NO_PROBING = {"probesize": "32", "max_pixels": str(MAX_PIXELS)}
EARLY_SOUND = 500  # packets that are kept while the first frame is awaited
UNREADABLE = "standard input is not a Matroska, NUT or MPEG-TS stream with video: pass it through ffmpeg -f matroska"


def length_of(sound: Packet) -> int:
    """In ticks, for a packet that does not say."""
    seconds = 0.0
    with suppress(av.FFmpegError):
        seconds = sum(frame.samples / frame.sample_rate for frame in sound.decode())
    return max(round(seconds / fraction(sound.time_base)), 1)


class Feed:
    """Its frames come planar and all of the size of `first`, among its packets of sound, on the stream's own clock."""

    def __init__(self, pipe: BufferedReader) -> None:
        self.form, self.damaged = FORMS.get(pipe.peek(1)[:1], OTHER_FORM), False
        try:
            self.container = av.open(SimpleNamespace(read=pipe.read1), "r", self.form, NO_PROBING)
        except av.FFmpegError as error:
            raise MediaError(UNREADABLE) from error
        streams = self.container.streams
        if not streams.video or not streams.video[0].codec_context:
            raise MediaError(UNREADABLE)
        self.stream = streams.video[0]
        self.sounds = [stream for stream in streams.audio if stream.codec_context]
        self.others = [stream for stream in streams if stream not in (self.stream, *self.sounds)]
        decoder: Any = self.stream.codec_context
        decoder.thread_type, decoder.options = "SLICE", {"max_pixels": str(MAX_PIXELS)}  # frame threads hold frames

        self.rest, self.early = self.decode(), deque[Packet](maxlen=EARLY_SOUND)
        for item in self.rest:
            if isinstance(item, VideoFrame):
                break
            self.early.append(item)
        else:
            raise MediaError("standard input has no frame that can be decoded")
        refuse_large("standard input", item.width, item.height)
        self.first = item.reformat(format=colour.planar(item.format))
        self.track = Track(
            rate=fraction(self.stream.average_rate or decoder.framerate) or USUAL_RATE,
            tick=fraction(self.stream.time_base),
            aspect=fraction(self.stream.sample_aspect_ratio or decoder.sample_aspect_ratio),
            display_matrix=side_data(item, "DISPLAYMATRIX", "9i"),
            field_order=decoder.field_order,
            stored=decoder.name,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def decode(self) -> Iterator[VideoFrame | Packet]:
        started = False  # a stream may rightly begin between keyframes
        try:
            for packet in self.container.demux(self.stream, *self.sounds):
                if packet.stream is not self.stream:
                    if packet.size:
                        yield packet
                    continue
                try:
                    for frame in self.stream.decode(packet):
                        started = True
                        yield frame
                except av.FFmpegError:
                    if started and not self.damaged:
                        self.damaged = True
                        log.warning("standard input is damaged: frames that do not decode are left out")
        except av.FFmpegError as error:
            with suppress(av.FFmpegError):
                yield from self.stream.decode(None)
            raise MediaError(f"cannot read standard input any further: {error.strerror}") from error

    def __iter__(self) -> Iterator[VideoFrame | Packet]:
        """With times that always rise, also where a camera's clock starts again."""
        first, track, jumps = self.first, self.track, self.form == "mpegts"
        step = max(round(1 / track.rate / track.tick), 1)
        clocks = {stream.index: Clock(fraction(stream.time_base), jumps) for stream in (self.stream, *self.sounds)}
        for item in chain(self.early, [first], self.rest):
            if isinstance(item, VideoFrame):
                item.duration, item.time_base = item.duration or step, track.tick
                item.pts = clocks[self.stream.index].time(item.pts, item.duration)
                yield item.reformat(first.width, first.height, first.format.name)
            else:
                # In MPEG-TS, only the packet that opens a block has a time of its own, and a place.
                stated = None if jumps and item.pos is None else item.pts
                item.duration = item.duration or length_of(item)
                item.pts = item.dts = clocks[item.stream_index].time(stated, item.duration)
                yield item
