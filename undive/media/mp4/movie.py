"""A camera's MP4 or MOV with new pictures in it."""

import math
import struct
from dataclasses import replace
from fractions import Fraction
from typing import IO

from .. import boxes
from ..record import stamp
from . import layout
from .fragments import read_fragments
from .headers import Header
from .picture import in_place_of
from .track import STBL, Track, handler_of, number_of

# What a damaged index raises, wherever it is first noticed.
UNREADABLE = (ValueError, LookupError, ArithmeticError, struct.error)
KINDS = {b"vide": "video", b"soun": "audio", b"sbtl": "subtitle", b"subt": "subtitle"}
ORDINARY = (b"ftyp", b"moov", b"mdat", b"free", b"skip", b"wide", b"chpl", b"loci", *layout.FRAGMENTS)
TEXT_TAG = b"\xa9"
CHAPTER_TICKS = 10**7  # a second, in `chpl`


def cut_chapters(chpl: bytes, start: Fraction, end: Fraction) -> bytes:
    """Nero's list, which has each chapter's time and title, for a piece."""
    head = 8 if chpl[:1] == b"\1" else 4
    chapters, at = {}, head + 1
    for _ in range(chpl[head]):
        time, length = struct.unpack_from(">QB", chpl, at)
        if time < end * CHAPTER_TICKS:  # of those that begin before the piece, the last one stays
            chapters[max(time - round(start * CHAPTER_TICKS), 0)] = chpl[at + 8 : at + 9 + length]
        at += 9 + length
    return chpl[:head] + bytes([len(chapters)]) + b"".join(time.to_bytes(8) + title for time, title in chapters.items())


def cut_highlights(hmmt: bytes, start: Fraction, end: Fraction) -> bytes:
    """GoPro's list, which has the moments that the diver marked in milliseconds, for a piece."""
    times = struct.unpack_from(f">{int.from_bytes(hmmt[:4])}I", hmmt, 4)
    kept = [time - round(start * 1000) for time in times if start * 1000 <= time < end * 1000]
    return struct.pack(f">I{len(kept)}I", len(kept), *kept).ljust(len(hmmt), b"\0")


def without_references(track: Track, gone: set[int]) -> Track:
    """`track`, no longer naming tracks that are not in the file as its timecode, chapters or subject."""
    if not gone or not (references := boxes.parse(boxes.find(track.trak, b"tref"))):
        return track
    left = []
    for kind, numbers in references:
        each = (numbers[at : at + 4] for at in range(0, len(numbers), 4))
        if kept := b"".join(number for number in each if int.from_bytes(number) not in gone):
            left.append((kind, kept))
    trak = boxes.put(track.trak, [b"tref"], boxes.pack(left)) if left else boxes.without(track.trak, [b"tref"])
    return replace(track, trak=trak)


class Movie:
    """The index of a file. Tracks go by their numbers in it. Raises one of `UNREADABLE` if it cannot be used at all."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.moov = file, boxes.load(file, b"moov")
        self.header = Header.read(boxes.find(self.moov, b"mvhd"))
        traks = boxes.every(self.moov, b"trak")
        self.traks = {number_of(trak): trak for trak in traks}
        if len(self.traks) < len(traks) or not self.header.number:
            raise ValueError("the index is damaged")
        fragments = list(read_fragments(file, self.moov))
        self.tracks: dict[int, Track] = {}  # those that can be copied
        for number, trak in self.traks.items():
            own = [fragment for fragment in fragments if fragment.track == number]
            try:
                self.tracks[number] = Track.read(file, trak, self.header.number, own)
            except UNREADABLE:
                continue

    def name(self, number: int) -> str:
        """As in "data track 2 (gpmd)", counting from 0 as FFmpeg does."""
        trak = self.traks[number]
        coding = boxes.find(trak, *STBL, b"stsd")[12:16].decode("latin-1")
        label = f" ({coding})" if coding.isalnum() else ""
        return f"{KINDS.get(handler_of(trak), 'data')} track {list(self.traks).index(number)}{label}"

    def camera_data(self) -> list[str]:
        """What the file holds beside its tracks and tags, which only MP4 and MOV have a place for."""
        kinds = [span.kind for span in boxes.spans(self.file)]
        kinds += [kind for kind, _ in boxes.parse(boxes.find(self.moov, b"udta")) if kind != b"meta"]
        own = [kind.decode("latin-1") for kind in kinds if kind not in ORDINARY and not kind.startswith(TEXT_TAG)]
        found = [f"the camera's own boxes ({', '.join(filter(str.isalnum, dict.fromkeys(own)))})"] if own else []
        return [*found, "the camera's data at the end of the file"] if layout.trailer(self.file).length else found

    def replace_sound(self, number: int, sound: Track) -> None:
        """Give a track the samples and descriptions of `sound`, which is on the same clock."""
        trak = boxes.put(self.traks[number], STBL, boxes.find(sound.trak, *STBL))
        self.tracks[number] = replace(sound, trak=trak, changed=True)

    def write(
        self,
        output: IO[bytes],
        pictures: dict[int, Track],
        origin: Fraction,
        cut: bool,
        ftyp: bytes,
        record: str,
    ) -> list[str]:
        """Write the movie with new pictures in some of its tracks, and return what it loses.

        The pictures count their time from `origin`. If `cut`, so does the result, and it ends with the first of them.
        """
        end = origin + next(iter(pictures.values())).end
        tracks, lost = [], []
        for number, trak in self.traks.items():
            if number in pictures:
                track, losses = in_place_of(trak, pictures[number])
                lost += losses
                track = track if cut else track.moved(origin)
            else:
                try:
                    track = self.tracks[number].piece(origin, end) if cut else self.tracks[number]
                except UNREADABLE:
                    lost.append(f"{self.name(number)} (it is damaged, or in another file)")
                    continue
            if not track.changed or (track.samples.count and track.edits):
                tracks.append(track)
        gone = self.traks.keys() - {track.number for track in tracks}
        tracks = [without_references(track, gone) for track in tracks]

        moov = boxes.without(self.moov, [b"mvex"])
        if cut:
            for kind, cut_list in (b"chpl", cut_chapters), (b"HMMT", cut_highlights):
                if found := boxes.find(moov, b"udta", kind):
                    moov = boxes.put(moov, [b"udta", kind], cut_list(found, origin, end))
            if origin and layout.trailer(self.file).length:
                lost.append("the timing of the camera's data at the end of the file (it is the whole recording's)")
        header = self.header._replace(duration=max(map(self.length, tracks)))
        moov = stamp(boxes.put(moov, [b"mvhd"], header.packed()), record)
        layout.write(output, self.file, moov, tracks, ftyp)
        return lost

    def length(self, track: Track) -> int:
        """In the movie's ticks. A track that is as it was does not make the movie longer than it was."""
        length = math.ceil(track.end * self.header.number)
        return length if track.changed else min(length, self.header.duration)
