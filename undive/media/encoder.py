"""Encoding the picture alone, with the source's timing, geometry and colour tags."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av import VideoFrame
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.frame import PictureType

from ..errors import MediaError
from ..options import Compression
from . import colour
from .codecs import DELIVERY, ENCODERS, choose_codec, choose_format, hdr10_boxes, settings
from .files import CONTAINERS, family
from .mp4.picture import settle
from .record import TAG, stamp_file
from .source import Source, fraction, url

TIMESCALE = {"movie_timescale": "720000"}  # the default rounds the picture's start to a millisecond
BT2020 = 9
TOO_FEW_TO_REORDER = 2  # frames
HIGHEST_RATE = Fraction(240)
LIVE_KEYFRAMES = 2  # seconds between them, which is how long someone who joins a stream waits for a picture


class Track(NamedTuple):
    """What a picture track keeps that its frames do not say."""

    rate: Fraction
    tick: Fraction
    aspect: Fraction | None = None
    display_matrix: list[int] | None = None
    field_order: int = 0
    stored: str = ""  # the codec that the frames came from

    @classmethod
    def of(cls, source: Source) -> "Track":
        aspect, context = fraction(source.stream.sample_aspect_ratio), source.stream.codec_context
        return cls(source.rate, source.tick, aspect, source.display_matrix, context.field_order, context.name)


def without_delay(codec: str, chosen: dict[str, str], rate: Fraction) -> dict[str, str]:
    """Settings with which an encoder waits for no later frame."""
    if codec in ("ffv1", "prores"):
        return chosen
    chosen = chosen | {"g": str(math.ceil(LIVE_KEYFRAMES * min(rate, HIGHEST_RATE)))}
    if codec == "av1":
        return chosen | {"svtav1-params": f"pred-struct=1:{chosen['svtav1-params']}".rstrip(":")}
    if codec in DELIVERY:
        return chosen | {"tune": "zerolatency"}
    return chosen | {"zerolatency": "1", "delay": "0", "bf": "0", "rc-lookahead": "0"}


@contextmanager
def explained(codec: str, first: VideoFrame) -> Iterator[None]:
    """Give an encoder's or muxer's fault in the user's terms."""
    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        size = f"{first.width}x{first.height}"
        raise MediaError(f"{codec} could not encode this {size} video: {error.strerror}") from None


def add_picture(
    container: OutputContainer, codec: str, first: VideoFrame, track: Track, options: Compression, live: bool = False
) -> Callable[[VideoFrame | None], None]:
    """A function that encodes frames like `first` into a new track, and is given None after the last."""
    layout = choose_format(codec, first, track.stored)
    convert: dict[str, Any] = {"format": layout.name}
    matrix, levels = first.colorspace, first.color_range
    if layout.name != first.format.name and not layout.is_rgb:
        full = colour.is_full_range(first)
        levels = colour.FULL if full and not first.format.is_rgb and codec != "prores" else levels and colour.LIMITED
        convert["src_color_range"] = colour.FULL if full else colour.LIMITED
        convert["dst_color_range"] = levels or colour.LIMITED
        if first.format.is_rgb:
            matrix = BT2020 if first.color_primaries == BT2020 else colour.BT709
            convert["dst_colorspace"], levels = matrix, colour.LIMITED

    chosen = settings(codec, options, first, layout)
    if live:
        chosen = without_delay(codec, chosen, track.rate)
    stream: Any = container.add_stream(ENCODERS.get(codec, codec), min(track.rate, HIGHEST_RATE), chosen)
    context = stream.codec_context
    context.width, context.height, context.pix_fmt = first.width, first.height, layout.name
    stream.time_base = context.time_base = track.tick
    context.colorspace, context.color_range = matrix, levels
    context.thread_type = "SLICE" if live else "AUTO"  # a thread for each frame holds that many frames
    context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
    if track.aspect:
        context.sample_aspect_ratio = track.aspect
    if first.interlaced_frame:
        context.flags, context.field_order = context.flags | Flags.interlaced_dct, track.field_order
    if family(codec) == "hevc" and not live:
        context.codec_tag = "hvc1"
    stream.set_display_matrix(track.display_matrix)
    try:
        context.open()
    except av.FFmpegError as error:
        what = f"{first.width}x{first.height} {layout.name}"
        raise MediaError(f"the {codec} encoder cannot start on {what} here: {error.strerror}") from error

    durations: dict[int, int] = {}  # of the frames that are still in the encoder
    count = 0

    def encode(frame: VideoFrame | None) -> None:
        nonlocal count
        if frame is not None:
            frame = frame.reformat(**convert)
            frame.pict_type = PictureType.NONE  # or the encoder would repeat the camera's choice of frame types
            durations[frame.pts or 0], count = frame.duration, count + 1
        for packet in stream.encode(frame):
            packet.duration = durations.pop(packet.pts, packet.duration)
            if frame is None and count <= TOO_FEW_TO_REORDER:  # x265 leaves their decoding times unset
                packet.dts = packet.pts
            container.mux(packet)

    return encode


@contextmanager
def encoder(
    path: Path, codec: str, first: VideoFrame, track: Track, options: Compression, record: str = ""
) -> Iterator[Callable[[VideoFrame], None]]:
    """A function that encodes frames like `first` into `path`. What the codec cannot do is refused on entry."""
    start: int | None = None
    end = 0

    def write(frame: VideoFrame) -> None:
        nonlocal start, end
        time = frame.pts or 0
        start, end = time if start is None else start, time + frame.duration
        encode(frame)

    form = CONTAINERS[path.suffix.lower()]
    tagged = {"movflags": "write_colr"} if codec == "ffv1" else {}  # it has no colour tags of its own
    container = av.open(url(path), "w", form, options=TIMESCALE | tagged if form in ("mp4", "mov") else {})
    if record and form not in ("mp4", "mov"):
        container.metadata[TAG] = record
    try:
        with explained(codec, first):
            encode = add_picture(container, codec, first, track, options)
            yield write
            encode(None)
            container.close()
    finally:
        with suppress(av.FFmpegError):  # after a fault, which this must not hide
            container.close()
    if start is not None and form in ("mp4", "mov"):
        settle(path, start * track.tick, end * track.tick, hdr10_boxes(first))
        stamp_file(path, record)


def write_clip(path: Path, pictures: Iterable[np.ndarray], rate: float, options: Compression, record: str = "") -> None:
    """Encode (H, W, 3) RGB arrays at an even rate."""
    frames = (VideoFrame.from_ndarray(p, "rgb24" if p.dtype == np.uint8 else "rgb48le") for p in pictures)
    first, exact = next(frames), Fraction(rate).limit_denominator(1001)
    codec = choose_codec(path, options.codec, first)
    with encoder(path, codec, first, Track(exact, 1 / exact), options, record) as write:
        for index, frame in enumerate(chain([first], frames)):
            frame.pts, frame.duration, frame.time_base = index, 1, 1 / exact
            write(frame.reformat(first.width, first.height))
