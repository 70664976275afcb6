"""What a container declares about itself, beside what it holds."""

import os
from contextlib import suppress
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path

import av
from av import VideoStream
from av.container import InputContainer

MATROSKA_SEGMENT = bytes.fromhex("1853806701")  # before its length in 7 bytes, which are all ones in a live recording
TRANSPORT_PACKETS = (188, 192, 204)  # the sizes in use, in bytes


def is_uneven(container: InputContainer, stream: VideoStream) -> bool:
    """Whether the frame rate varies, by the index if that lists every frame and else by the first frames."""
    entries, times = stream.index_entries, []
    if len(entries) >= stream.frames > 0:
        times = [entry.timestamp for entry in entries]
    else:
        with suppress(av.FFmpegError, IndexError):
            times += (packet.pts for packet in islice(container.demux(stream), 120) if packet.pts)
        times = sorted(times)[:100]  # the last few have gaps, where reordered frames are still to come
    steps = [later - earlier for earlier, later in pairwise(times)]
    return bool(steps) and max(steps) > 1.2 * min(steps) + 1


def matroska_is_cut(path: Path) -> bool:
    with path.open("rb") as file:
        before, found, after = file.read(256).partition(MATROSKA_SEGMENT)
    declared = len(before) + len(found) + 7 + int.from_bytes(after[:7])
    return bool(found) and path.stat().st_size < declared < 2**55


def gif_is_cut(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b";"


def ends_early(path: Path, container: InputContainer, stream: VideoStream, rate: Fraction, reached: float) -> bool:
    """A cut file often ends without any error. `reached` is the time at which its last packet ended."""
    name, size = container.format.name, path.stat().st_size
    if name.startswith("mov"):
        entries = (track.index_entries[-1] for track in container.streams if len(track.index_entries))
        return any(entry.pos + entry.size > size for entry in entries)
    if name == "gif":
        return gif_is_cut(path)
    if name == "mpegts":
        return all(size % packet for packet in TRANSPORT_PACKETS)
    if name == "mpeg":  # it declares nothing
        return False
    if name == "avi":
        declared = stream.frames * float(stream.time_base)
    else:
        declared = (container.duration or 0) / av.time_base
    return matroska_is_cut(path) or reached < declared - max(0.1, 1.5 / rate)
