"""Which codec, pixel format and settings suit a picture, and what they give up."""

import os
import struct
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av import VideoFormat, VideoFrame
from av.codec import find_best_pix_fmt_of_list

from ..errors import MediaError
from ..options import PRESETS, Compression
from . import boxes, colour
from .files import CONTAINERS, HOLDS, family
from .source import side_data

ENCODERS = {"h264": "libx264", "hevc": "libx265", "av1": "libsvtav1", "prores": "prores_aw"}
DELIVERY = ("h264", "hevc")
EDITING = ("prores", "ffv1", "dnxhd", "cfhd", "huffyuv", "ffvhuff", "utvideo", "magicyuv", "rawvideo")
# What every card that has the encoder takes. FFmpeg also offers 4:2:2 and 10-bit H.264, which need a Blackwell.
NVENC_FORMATS = {
    "h264_nvenc": ("yuv420p", "yuv444p"),
    "hevc_nvenc": ("yuv420p", "p010le", "yuv444p", "yuv444p16le"),
    "av1_nvenc": ("yuv420p", "p010le"),
}
USUAL_CRF, HIGHEST_CRF = {"av1": 25, "h264": 18, "hevc": 18}, 51
FASTEST_AV1, SLOWEST_NVENC = 12, 7
SMALLEST_SLICED = 16  # pixels a side that FFV1 needs for its version 3
CHROMATICITY_UNITS, LUMINANCE_UNITS = 50_000, 10_000


def choose_codec(output: Path, asked: str | None, frame: VideoFrame, stored: str = "") -> str:
    """The one asked for; else the source's own if that is for editing; else what holds its bit depth and HDR."""
    container = CONTAINERS.get(output.suffix.lower())
    if not container:
        raise MediaError(f"cannot write video to {output}: name a file ending in {', '.join(CONTAINERS)}")
    deep = colour.depth(frame.format) > 8 or frame.color_trc in (colour.PQ, colour.HLG)
    usual = ["hevc" if deep else "h264", "av1"]
    if stored in ("prores", "ffv1"):
        usual.insert(0, stored)
    for codec in [asked] if asked else usual:
        if family(codec) in HOLDS[container]:
            return codec
    raise MediaError(f"{output.suffix} cannot hold {asked}; it holds {', '.join(HOLDS[container])}")


def choose_format(codec: str, frame: VideoFrame, stored: str = "") -> VideoFormat:
    """The encoder's format that loses least, except that H.264 and HEVC are 4:2:0 where they should play anywhere.

    That is for RGB, and for 8 bits from a codec, `stored`, that is not one for editing.
    """
    offered, wanted = av.Codec(ENCODERS.get(codec, codec), "w").video_formats or [], frame.format
    if codec in NVENC_FORMATS:
        offered = [VideoFormat(name) for name in NVENC_FORMATS[codec]]
    if codec != "ffv1":
        offered = [layout for layout in offered if not colour.is_rgb(layout)]
    if family(codec) in DELIVERY:  # which hold no alpha that players read, nor part of a chroma sample
        whole = [f for f in offered if not np.remainder((frame.width, frame.height), colour.subsampling(f)).any()]
        offered = [layout for layout in whole if not colour.has_alpha(layout)]
    deep = colour.depth(wanted) > 8
    for_players = wanted.is_rgb or codec in NVENC_FORMATS or not (deep or stored in EDITING)
    if for_players and codec not in ("ffv1", "prores") and wanted.name != "yuvj420p":
        wanted = VideoFormat("yuv420p10le" if deep else "yuv420p")
    wanted = VideoFormat(wanted.name.replace("yuvj", "yuv")) if wanted.name not in (f.name for f in offered) else wanted
    return find_best_pix_fmt_of_list(offered, wanted, has_alpha=colour.has_alpha(wanted))[0] or wanted


def losses(frame: VideoFrame, layout: VideoFormat) -> list[str]:
    """What writing the frame in this format gives up."""
    had, lost = frame.format, []
    if colour.depth(layout) < colour.depth(had):
        lost.append(f"{colour.depth(had)} bits (now {colour.depth(layout)})")
    has_chroma = not had.is_rgb and len(had.components) > 1
    if has_chroma and np.greater(colour.subsampling(layout), colour.subsampling(had)).any():
        lost.append(f"the chroma format {had.name} (now {layout.name})")
    if colour.has_alpha(had) and not colour.has_alpha(layout):
        if colour.arrays(frame)[3][:, : frame.width].min() < 2 ** colour.depth(had) - 1:
            lost.append("transparency")
    for kind, name in ("DOVI_RPU_BUFFER", "Dolby Vision"), ("DYNAMIC_HDR_PLUS", "HDR10+"):
        if frame.side_data.get(kind):
            lost.append(f"{name} (the HDR under it is kept)")
    return lost


def mastering_display(frame: VideoFrame, whole_units: bool = True) -> list[float]:
    """x and y of green, blue, red and white, then the most and the least light. Empty if the frame does not say."""
    ratios = side_data(frame, "MASTERING_DISPLAY_METADATA", "20i")
    if not ratios or not all(ratios[1::2]):
        return []
    values = np.divide(ratios[::2], ratios[1::2])[[2, 3, 4, 5, 0, 1, 6, 7, 9, 8]]
    units = [CHROMATICITY_UNITS] * 8 + [LUMINANCE_UNITS] * 2
    return ((values * units).round().astype(int) if whole_units else values).tolist()


def hdr10(frame: VideoFrame, codec: str) -> list[str]:
    """The mastering display and light levels, as each encoder spells them."""
    names = {"h264": ("mastering-display", "cll"), "hevc": ("master-display", "max-cll")}
    display, light = names.get(codec, ("mastering-display", "content-light"))
    found = []
    if values := mastering_display(frame, whole_units=codec != "av1"):
        found.append(display + "=G({},{})B({},{})R({},{})WP({},{})L({},{})".format(*values))
    if levels := side_data(frame, "CONTENT_LIGHT_LEVEL", "2I"):
        found.append(light + "={},{}".format(*levels))
    return found


def hdr10_boxes(frame: VideoFrame) -> list[boxes.Box]:
    """The same for the container, which is the only place for them with NVENC, ProRes and FFV1."""
    found = []
    with suppress(struct.error):  # there are none, or they are out of range
        found.append((b"mdcv", struct.pack(">8H2I", *mastering_display(frame))))
    with suppress(struct.error):
        found.append((b"clli", struct.pack(">2H", *side_data(frame, "CONTENT_LIGHT_LEVEL", "2I") or ())))
    return found


def settings(codec: str, options: Compression, frame: VideoFrame, layout: VideoFormat) -> dict[str, str]:
    if codec == "ffv1":
        return {"level": "3", "g": "1"} if min(frame.width, frame.height) >= SMALLEST_SLICED else {}
    if codec == "prores":
        return {"profile": "3" if colour.subsampling(layout) == (2, 1) else "4"}  # 422 HQ, or 4444
    crf = f"{USUAL_CRF[family(codec)] if options.crf is None else options.crf:g}"
    if family(codec) in DELIVERY and float(crf) > HIGHEST_CRF:
        raise ValueError(f"crf must be from 0 to {HIGHEST_CRF} for {codec}, got {crf}")
    slowness = PRESETS.index(options.preset)
    if codec == "av1":
        os.environ.setdefault("SVT_LOG", "0")  # its only switch for a banner of twenty lines
        return {"crf": crf, "preset": str(FASTEST_AV1 - slowness), "svtav1-params": ":".join(hdr10(frame, codec))}
    if codec in DELIVERY:
        name, more = ("x264-params", []) if codec == "h264" else ("x265-params", ["log-level=none"])
        return {"crf": crf, "preset": options.preset, name: ":".join(more + hdr10(frame, codec))}
    return {"rc": "vbr", "cq": crf, "b": "0", "preset": f"p{min(slowness + 1, SLOWEST_NVENC)}"}
