"""The small boxes that say how long a movie or a track is, and which part of a track plays when."""

import math
import struct
from fractions import Fraction
from typing import NamedTuple, Self

from ..boxes import LARGEST_32_BIT

NORMAL_SPEED = 0x10000
EMPTY = -1  # an edit during which nothing plays
EDIT_LAYOUTS = (">Iii", ">Qqi")  # by version


class Header(NamedTuple):
    """`mvhd`, `mdhd` or `tkhd`."""

    flags: bytes
    created: int
    modified: int
    number: int  # the ticks in a second; in `tkhd`, the track's number
    reserved: bytes
    duration: int
    rest: bytes

    @classmethod
    def read(cls, box: bytes, of_track: bool = False) -> Self:
        time = "Q" if box[:1] == b"\1" else "I"
        layout = f">x3s{time}{time}I{4 if of_track else 0}s{time}"
        return cls._make([*struct.unpack_from(layout, box), box[struct.calcsize(layout) :]])

    def packed(self) -> bytes:
        wide = max(self.created, self.modified, self.duration) >= LARGEST_32_BIT
        time = "Q" if wide else "I"
        return struct.pack(f">B3s{time}{time}I{len(self.reserved)}s{time}", wide, *self[:-1]) + self.rest


class Edit(NamedTuple):
    """From `start` to `end` seconds of the movie, a track plays from its own tick `media` on."""

    start: Fraction
    end: Fraction
    media: int
    speed: int = NORMAL_SPEED


def read_edits(elst: bytes, timescale: int) -> list[Edit]:
    layout, edits, clock = EDIT_LAYOUTS[elst[:1] == b"\1"], [], Fraction(0)
    rows = elst[8 : 8 + int.from_bytes(elst[4:8]) * struct.calcsize(layout)]
    for length, media, speed in struct.iter_unpack(layout, rows):
        start, clock = clock, clock + Fraction(length, timescale)
        if media != EMPTY:
            edits.append(Edit(start, clock, media, speed))
    return edits


def pack_edits(edits: list[Edit], timescale: int) -> tuple[bytes, int]:
    """An `elst` box, and its length in the movie's ticks. That is rounded up, so that no sample falls outside it."""
    rows, clock = [], 0
    for edit in edits:
        if (start := round(edit.start * timescale)) > clock:
            rows.append((start - clock, EMPTY, NORMAL_SPEED))
            clock = start
        length = math.ceil((edit.end - edit.start) * timescale)
        rows.append((length, edit.media, edit.speed))
        clock += length
    wide = any(max(length, media) > LARGEST_32_BIT // 2 for length, media, _ in rows)
    entries = b"".join(struct.pack(EDIT_LAYOUTS[wide], *row) for row in rows)
    return struct.pack(">B3xI", wide, len(rows)) + entries, clock
