"""Encoding the picture alone, with the source's timing, geometry and colour tags."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av import VideoFormat, VideoFrame
from av.codec import find_best_pix_fmt_of_list
from av.codec.context import Flags
from av.video.frame import PictureType

from ..errors import MediaError
from ..options import PRESETS, Compression
from . import colour
from .files import CONTAINERS, HOLDS, family
from .integrity import is_uneven
from .record import TAG, stamp_file
from .source import Source, fraction, side_data, url

ENCODERS = {"h264": "libx264", "hevc": "libx265", "av1": "libsvtav1", "prores": "prores_aw"}
TIMESCALE = {"movie_timescale": "720000"}  # the default rounds the picture's start to a millisecond


class Track(NamedTuple):
    """What a picture track keeps that its frames do not say."""

    rate: Fraction
    tick: Fraction
    variable: bool = False
    aspect: Fraction | None = None
    display_matrix: list[int] | None = None
    field_order: int = 0

    @classmethod
    def of(cls, source: Source) -> "Track":
        aspect, fields = source.stream.sample_aspect_ratio, source.stream.codec_context.field_order
        variable = is_uneven(source.container, source.stream)
        return cls(source.rate, source.tick, variable, fraction(aspect), source.display_matrix, fields)


def choose_codec(output: Path, asked: str | None, frame: VideoFrame, stored: str = "") -> str:
    """The one asked for; else the source's own if that is for editing; else what holds its bit depth and HDR."""
    container = CONTAINERS.get(output.suffix.lower())
    if not container:
        raise MediaError(f"cannot write video to {output}: name a file ending in {', '.join(CONTAINERS)}")
    deep = colour.depth(frame.format) > 8 or frame.color_trc in (colour.PQ, colour.HLG)
    usual = [stored] * (stored in ("prores", "ffv1")) + ["hevc" if deep else "h264", "av1"]
    for codec in [asked] if asked else usual:
        if family(codec) in HOLDS[container]:
            return codec
    raise MediaError(f"{output.suffix} cannot hold {asked}; it holds {', '.join(HOLDS[container])}")


def choose_format(codec: str, frame: VideoFrame) -> VideoFormat:
    """The encoder's format that loses least. RGB becomes 4:2:0 for the delivery codecs, so that it plays everywhere."""
    offered, wanted = av.Codec(ENCODERS.get(codec, codec), "w").video_formats or [], frame.format
    if codec != "ffv1":
        offered = [layout for layout in offered if not colour.is_rgb(layout)]
    if family(codec) in ("h264", "hevc"):  # which hold no alpha that players read, nor part of a chroma sample
        whole = [f for f in offered if not np.remainder((frame.width, frame.height), colour.subsampling(f)).any()]
        offered = [layout for layout in whole if not colour.has_alpha(layout)]
    if wanted.is_rgb and codec not in ("ffv1", "prores"):
        wanted = VideoFormat("yuv420p10le" if colour.depth(wanted) > 8 else "yuv420p")
    wanted = VideoFormat(wanted.name.replace("yuvj", "yuv")) if wanted.name not in (f.name for f in offered) else wanted
    return find_best_pix_fmt_of_list(offered, wanted, has_alpha=colour.has_alpha(wanted))[0] or wanted


def losses(frame: VideoFrame, layout: VideoFormat) -> list[str]:
    """What writing the frame in this format gives up."""
    had, lost = frame.format, []
    if colour.depth(layout) < colour.depth(had):
        lost.append(f"{colour.depth(had)} bits (now {colour.depth(layout)})")
    if not had.is_rgb and colour.subsampling(layout) != colour.subsampling(had):
        lost.append(f"the chroma format {had.name} (now {layout.name})")
    if colour.has_alpha(had) and not colour.has_alpha(layout):
        lost += ["transparency"] * bool(colour.arrays(frame)[3][:, : frame.width].min() < 2 ** colour.depth(had) - 1)
    return lost + ["Dolby Vision (the HDR under it is kept)"] * bool(frame.side_data.get("DOVI_RPU_BUFFER"))


def hdr10(frame: VideoFrame, codec: str) -> list[str]:
    """The mastering display and light levels, as each encoder spells them."""
    names = {"h264": ("mastering-display", "cll"), "hevc": ("master-display", "max-cll")}
    display, light = names.get(codec, ("mastering-display", "content-light"))
    found = []
    if (ratios := side_data(frame, "MASTERING_DISPLAY_METADATA", "20i")) and all(ratios[1::2]):
        values = np.divide(ratios[::2], ratios[1::2])[[2, 3, 4, 5, 0, 1, 6, 7, 9, 8]]
        values = values if codec == "av1" else (values * ([50_000] * 8 + [10_000] * 2)).round().astype(int)
        found.append(display + "=G({},{})B({},{})R({},{})WP({},{})L({},{})".format(*values))
    if levels := side_data(frame, "CONTENT_LIGHT_LEVEL", "2I"):
        found.append(light + "={},{}".format(*levels))
    return found


def settings(
    codec: str, options: Compression, frame: VideoFrame, layout: VideoFormat, variable: bool
) -> dict[str, str]:
    """B-frames are off at a variable rate, where they make the container declare too short a duration."""
    crf = f"{(25 if family(codec) == 'av1' else 18) if options.crf is None else options.crf:g}"
    if family(codec) in ("h264", "hevc") and float(crf) > 51:
        raise ValueError(f"crf must be from 0 to 51 for {codec}, got {crf}")
    slowness, rest = PRESETS.index(options.preset), {"bf": "0"} if variable else {}
    if codec == "ffv1":
        return {"level": "3", "g": "1"} if min(frame.width, frame.height) >= 16 else {}
    if codec == "prores":
        return {"profile": "3" if colour.subsampling(layout) == (2, 1) else "4"}  # 422 HQ, or 4444
    if codec == "av1":
        os.environ.setdefault("SVT_LOG", "0")  # its only switch for a banner of twenty lines
        return {"crf": crf, "preset": str(12 - slowness), "svtav1-params": ":".join(hdr10(frame, codec))}
    if codec in ("h264", "hevc"):
        name, more = ("x264-params", []) if codec == "h264" else ("x265-params", ["log-level=none"])
        return {"crf": crf, "preset": options.preset, name: ":".join(more + hdr10(frame, codec))} | rest
    return {"rc": "vbr", "cq": crf, "b": "0", "preset": f"p{min(slowness + 1, 7)}"} | rest


@contextmanager
def encoder(
    path: Path, codec: str, first: VideoFrame, track: Track, options: Compression, record: str = ""
) -> Iterator[Callable[[VideoFrame], None]]:
    """A function that encodes frames like `first` into `path`. What the codec cannot do is refused on entry."""
    layout = choose_format(codec, first)
    convert: dict[str, Any] = {"format": layout.name}
    matrix, levels = first.colorspace, first.color_range
    if layout.name != first.format.name and not layout.is_rgb:
        full = colour.is_full_range(first)
        levels = colour.FULL if full and not first.format.is_rgb and codec != "prores" else levels and colour.LIMITED
        convert |= {"src_color_range": 1 + full, "dst_color_range": levels or colour.LIMITED}
        if first.format.is_rgb:
            matrix = 9 if first.color_primaries == 9 else colour.BT709
            convert["dst_colorspace"], levels = matrix, colour.LIMITED

    form = CONTAINERS[path.suffix.lower()]
    tagged = {"movflags": "write_colr"} if codec == "ffv1" else {}  # it has no colour tags of its own
    container = av.open(url(path), "w", form, options=TIMESCALE | tagged if form in ("mp4", "mov") else {})
    if record and form not in ("mp4", "mov"):
        container.metadata[TAG] = record
    try:
        chosen = settings(codec, options, first, layout, track.variable)
        stream: Any = container.add_stream(ENCODERS.get(codec, codec), min(track.rate, Fraction(240)), chosen)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = first.width, first.height, layout.name
        stream.time_base = context.time_base = track.tick
        context.colorspace, context.color_range, context.thread_type = matrix, levels, "AUTO"
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        if track.aspect:
            context.sample_aspect_ratio = track.aspect
        if first.interlaced_frame:
            context.flags, context.field_order = context.flags | Flags.interlaced_dct, track.field_order
        if family(codec) == "hevc":
            context.codec_tag = "hvc1"
        stream.set_display_matrix(track.display_matrix)
        try:
            context.open()
        except av.FFmpegError as error:
            what = f"{first.width}x{first.height} {layout.name}"
            raise MediaError(f"the {codec} encoder cannot start on {what} here: {error.strerror}") from error

        durations: dict[int | None, int] = {}

        def write(frame: VideoFrame | None) -> None:
            if frame is not None:
                durations[frame.pts], frame = frame.duration, frame.reformat(**convert)
                frame.pict_type = PictureType.NONE  # or the encoder would repeat the camera's choice of frame types
            for packet in stream.encode(frame):
                packet.duration = durations.pop(packet.pts, packet.duration)
                container.mux(packet)

        yield write
        write(None)
        container.close()
        if form in ("mp4", "mov"):
            stamp_file(path, record)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise MediaError(
            f"{codec} could not encode this {first.width}x{first.height} video: {error.strerror}"
        ) from None
    finally:
        with suppress(av.FFmpegError):  # after a fault, which this must not hide
            container.close()


def write_clip(path: Path, pictures: Iterable[np.ndarray], rate: float, options: Compression, record: str = "") -> None:
    """Encode (H, W, 3) RGB arrays at an even rate."""
    frames = (VideoFrame.from_ndarray(p, "rgb24" if p.dtype == np.uint8 else "rgb48le") for p in pictures)
    first, exact = next(frames), Fraction(rate).limit_denominator(1001)
    codec = choose_codec(path, options.codec, first)
    with encoder(path, codec, first, Track(exact, 1 / exact), options, record) as write:
        for index, frame in enumerate(chain([first], frames)):
            frame.pts, frame.duration, frame.time_base = index, 1, 1 / exact
            write(frame.reformat(first.width, first.height))
