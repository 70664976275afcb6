"""A picture that grows a stretch at a time, so that a run which is killed keeps the stretches that it finished.

Each stretch is a whole MP4 or MOV from an encoder of its own, stored as the contents of an `mdat`. After it comes a
`free` box with the caller's note, and a checksum of both. At the end, one index of all the samples makes the file an
ordinary picture. That index is never relied on, so the file may be cut off anywhere.
"""

import io
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import IO

import numpy as np

from .. import boxes
from .headers import Header
from .layout import BLOCK
from .picture import index_of
from .samples import Samples
from .track import Track

STRETCH, NOTE = b"mdat", b"free"
CHECKSUM_BYTES = 4


def blocks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    for position in range(start, end, BLOCK):
        yield boxes.read(file, position, min(position + BLOCK, end))


def sealed(file: IO[bytes], start: int, end: int, note: bytes) -> bytes:
    """A note, after a checksum of it and of the file from `start` to `end`."""
    checksum = zlib.crc32(note)
    for block in blocks(file, start, end):
        checksum = zlib.crc32(block, checksum)
    return checksum.to_bytes(CHECKSUM_BYTES) + note


def append(picture: Path, stretch: Path, note: bytes) -> None:
    """Add a settled picture as the next stretch. It is on the disk when this returns."""
    with picture.open("a+b") as file, stretch.open("rb") as new:
        start, length = file.seek(0, io.SEEK_END), new.seek(0, io.SEEK_END)
        if not start:
            file.write(boxes.pack([(b"ftyp", boxes.load(new, b"ftyp"))]))
        file.write(boxes.header(STRETCH, length))
        file.writelines(blocks(new, 0, length))
        file.write(boxes.pack([(NOTE, sealed(file, start, file.tell(), note))]))
        file.flush()
        os.fsync(file)


def recover(picture: Path) -> list[bytes]:
    """Cut a picture back to the stretches that are whole, and return their notes."""
    notes, end = [], 0
    with picture.open("r+b") as file:
        for span in boxes.spans(file):
            if span.kind != NOTE:
                continue
            found = boxes.read(file, span.contents, span.end)
            if found != sealed(file, end, span.start, found[CHECKSUM_BYTES:]):
                break
            notes.append(found[CHECKSUM_BYTES:])
            end = span.end
        file.truncate(end)
    return notes


def read_stretch(file: IO[bytes], stretch: boxes.Span) -> tuple[bytes, Track]:
    """Its own index, and its track."""
    index = next(span for span in boxes.spans(file, stretch.contents, stretch.end) if span.kind == b"moov")
    moov = boxes.read(file, index.contents, index.end)
    track = Track.read(file, boxes.find(moov, b"trak"), Header.read(boxes.find(moov, b"mvhd")).number, [])
    return moov, replace(track, samples=replace(track.samples, offsets=track.samples.offsets + stretch.contents))


def join(picture: Path, starts: Sequence[Fraction], end: Fraction) -> None:
    """Index stretches that begin at `starts` seconds as one settled picture, which lasts until `end`."""
    with picture.open("r+b") as file:
        indexes, tracks = zip(*(read_stretch(file, s) for s in boxes.spans(file) if s.kind == STRETCH), strict=True)
        shown = []
        for track, start in zip(tracks, starts, strict=True):
            own = track.samples.showing_times()
            shown.append(own - own.min() + round(start * track.timescale))
        samples = Samples.joined([track.samples for track in tracks])
        first = tracks[0].between(0, tracks[0].samples.count)  # without its hints, which cover no other stretch
        moov = index_of(indexes[0], replace(first, samples=samples), np.concatenate(shown), starts[0], end)
        file.seek(0, io.SEEK_END)
        file.write(boxes.pack([(b"moov", moov)]))
