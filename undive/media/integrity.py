"""What a container declares about itself, beside what it holds."""

import os
from fractions import Fraction
from typing import IO

import av
from av import VideoStream
from av.container import InputContainer

from .boxes import read

MATROSKA_SEGMENT = bytes.fromhex("1853806701")  # before its length in 7 bytes, which are all ones in a live recording
UNKNOWN_LENGTH = 2**55
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
ASF_FILE_SIZE = slice(24, 32)  # after that
HEAD = 2**16  # the bytes in which those are looked for
TRANSPORT_PACKETS = (188, 192, 204)  # the sizes in use, in bytes
GIF_END = b";"
SHORTFALL_SECONDS, SHORTFALL_FRAMES = 0.1, 1.5  # by which a whole file may miss its declared duration


def matroska_is_cut(file: IO[bytes], size: int) -> bool:
    before, found, after = read(file, 0, HEAD).partition(MATROSKA_SEGMENT)
    declared = len(before) + len(found) + 7 + int.from_bytes(after[:7])
    return bool(found) and size < declared < UNKNOWN_LENGTH


def ends_early(file: IO[bytes], container: InputContainer, stream: VideoStream, rate: Fraction, reached: float) -> bool:
    """A cut file often ends without any error. `reached` is the time at which its last packet ended."""
    size = file.seek(0, os.SEEK_END)
    allowed = reached + max(SHORTFALL_SECONDS, SHORTFALL_FRAMES / rate)
    short = allowed < (container.duration or 0) / av.time_base
    match container.format.name.partition(",")[0]:
        case "mov":
            entries = (track.index_entries[-1] for track in container.streams if len(track.index_entries))
            return any(entry.pos + entry.size > size for entry in entries)
        case "gif":
            return read(file, size - 1, size) != GIF_END
        case "mpegts":
            return all(size % packet for packet in TRANSPORT_PACKETS)
        case "asf":
            return size < int.from_bytes(read(file, 0, HEAD).partition(ASF_PROPERTIES)[2][ASF_FILE_SIZE], "little")
        case "avi":
            return allowed < stream.frames * float(stream.time_base)
        case "matroska":
            return short or matroska_is_cut(file, size)
        case "mxf" | "flv":
            return short
    return False  # the others declare nothing
