"""One track of any kind. Its samples are never looked into, so a kind that we do not know is kept as well as any."""

import io
import struct
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import IO, Self

import numpy as np

from .. import boxes
from .fragments import Fragment, gathered
from .headers import Edit, Header, pack_edits, read_edits
from .samples import TABLES, Runs, Samples, read_table, table

STBL = [b"mdia", b"minf", b"stbl"]
PICTURE, SOUND, TIMECODE = b"vide", b"soun", b"tmcd"
CAPTIONS = (b"text", b"sbtl", b"subt")  # chapters too
# Hints about single samples, which decoders do without and which a cut would put out of step.
HINTS = (b"sdtp", b"stps", b"cslg", b"subs", b"stsh", b"stdp", b"padb")
IN_THIS_FILE = 1
WARM_UP = 2  # packets of compressed sound that a decoder needs before the first that is heard
ROUNDING = Fraction(1, 1000)  # seconds by which telemetry's clock may differ from the picture's


def handler_of(trak: bytes) -> bytes:
    return boxes.find(trak, b"mdia", b"hdlr")[8:12]


def number_of(trak: bytes) -> int:
    return Header.read(boxes.find(trak, b"tkhd"), of_track=True).number


def cut_group(sbgp: bytes, first: int, stop: int) -> bytes:
    """The table that says which samples need a warm-up, and the like."""
    start = sbgp[: 12 if sbgp[:1] == b"\1" else 8]
    return table(Runs(*read_table(sbgp[len(start) - 4 :], 2)).between(first, stop).rows(), start=start)


@dataclass(frozen=True)
class Track:
    file: IO[bytes]
    trak: bytes
    timescale: int
    samples: Samples
    edits: list[Edit]
    changed: bool = False  # or else `trak` is still true, but for where the chunks lie
    complete: bool = True  # or else the file lacks its later samples
    patch: bytes = b""  # replaces the start of the first sample

    @classmethod
    def read(cls, file: IO[bytes], trak: bytes, movie_timescale: int, fragments: list[Fragment]) -> Self:
        """As much of the track as the file holds."""
        places = boxes.parse(boxes.find(trak, b"mdia", b"minf", b"dinf", b"dref")[8:])
        if not all(int.from_bytes(place[:4]) & IN_THIS_FILE or not any(place) for _, place in places):
            raise ValueError("its samples are in another file")
        timescale = Header.read(boxes.find(trak, b"mdia", b"mdhd")).number or movie_timescale
        samples, start = Samples.read(boxes.find(trak, *STBL), handler_of(trak) == SOUND), 0
        if fragments:
            samples, start = gathered(samples, fragments)
        edits = read_edits(boxes.find(trak, b"edts", b"elst"), movie_timescale)
        if fragments or not edits:  # it plays to its end, and its ticks now count from its first sample
            at, _, media, _ = edits[0] if edits else Edit(Fraction(0), Fraction(0), 0)
            at, media = at + Fraction(max(start - media, 0), timescale), max(media - start, 0)
            shown = samples.duration + int(samples.delays.values[:1].sum())
            edits = [Edit(at, at + Fraction(max(shown - media, 0), timescale), media)]
        track = cls(file, trak, timescale, samples, edits, changed=bool(fragments))
        size = file.seek(0, io.SEEK_END)
        if (held := samples.within(size)) < samples.count:
            track = replace(track.between(0, held), complete=False)
        if track.samples.lengths().sum() > size:
            raise ValueError("its samples overlap")
        return track

    @property
    def handler(self) -> bytes:
        return handler_of(self.trak)

    @property
    def number(self) -> int:
        return number_of(self.trak)

    @property
    def end(self) -> Fraction:
        return max((edit.end for edit in self.edits), default=Fraction(0))

    @property
    def description(self) -> boxes.Box:
        return next(iter(boxes.parse(boxes.find(self.trak, *STBL, b"stsd")[8:])), (b"", b""))

    def between(self, first: int, stop: int) -> Self:
        """Only these samples, which play when they did."""
        samples, skipped = self.samples.between(first, stop), int(self.samples.durations.before(first))
        shown = samples.duration + int(samples.delays.values.max(initial=0))
        edits = []
        for edit in self.edits:
            zero = edit.start + Fraction(skipped - edit.media, self.timescale)  # when the first sample is due
            start, end = max(edit.start, zero), min(edit.end, zero + Fraction(shown, self.timescale))
            if start < end:
                edits.append(edit._replace(start=start, end=end, media=max(edit.media - skipped, 0)))
        tables = boxes.parse(boxes.without(boxes.find(self.trak, *STBL), HINTS))
        stbl = boxes.pack((kind, cut_group(box, first, stop) if kind == b"sbgp" else box) for kind, box in tables)
        return replace(self, trak=boxes.put(self.trak, STBL, stbl), samples=samples, edits=edits, changed=True)

    def moved(self, seconds: Fraction) -> Self:
        edits = [edit._replace(start=edit.start + seconds, end=edit.end + seconds) for edit in self.edits]
        return replace(self, edits=edits, changed=True)

    def ticks(self) -> tuple[int, int]:
        """The first of its own ticks that plays, and the one after the last."""
        ends = (edit.media + round((edit.end - edit.start) * self.timescale) for edit in self.edits)
        return min(edit.media for edit in self.edits), max(ends)

    def piece(self, start: Fraction, end: Fraction) -> Self:
        """What plays from `start` to `end` seconds, moved to 0. Its edits hide the extra that decoders need."""
        track, samples = self, self.samples
        if samples.count > 1 and not samples.duration:  # it has no times, so no part of it is the piece's
            return self
        if self.handler == TIMECODE and samples.count == 1:  # it holds throughout, however long it is said to be
            samples = replace(samples, durations=Runs.of(round(end * self.timescale) + 1))
            track = replace(self, samples=samples, edits=[Edit(Fraction(0), end, 0)])
        edits = []
        for edit in track.edits:
            begin, finish = max(edit.start, start), min(edit.end, end)
            if begin < finish:
                edits.append(Edit(begin, finish, edit.media + round((begin - edit.start) * self.timescale), edit.speed))
        if not edits or not samples.count:
            return self.between(0, 0)
        track = replace(track, edits=edits).moved(-start)

        low, high = track.ticks()
        slack = 0 if self.handler == SOUND else int(ROUNDING * self.timescale)
        first = samples.durations.reaching(low + slack - samples.delays.values.max())
        stop = min(samples.durations.reaching(high - 1 - slack - samples.delays.values.min()) + 1, samples.count)
        if self.handler == SOUND and samples.durations.values.max() > 1:
            first = max(first - WARM_UP, 0)
        first = samples.keyframes.reaching(samples.keyframes.before(first + 1) - 1)
        track = track.between(first - first % samples.packing, stop + -stop % samples.packing)
        return track.trimmed() if track.edits and self.handler not in (PICTURE, SOUND) else track

    def trimmed(self) -> Self:
        """With its first sample shortened to what plays: readers of telemetry, captions and timecode ignore edits."""
        (low, high), samples, patch = self.ticks(), self.samples, b""
        last = high if self.handler in (*CAPTIONS, TIMECODE) else None  # a shorter last sample would squeeze telemetry
        durations = Runs.of(np.diff(samples.durations.before(np.arange(samples.count + 1)).clip(low, last)))
        if self.description[0] == TIMECODE:  # a sample is the number of the frame at which it begins
            ticks_a_second, ticks_a_frame = struct.unpack_from(">16xII", self.description[1])
            frame = int.from_bytes(boxes.read(self.file, samples.offsets[0], samples.offsets[0] + 4), signed=True)
            frame += round(Fraction(low * ticks_a_second, self.timescale * ticks_a_frame))
            patch = frame.to_bytes(4, signed=True)
        edits = [edit._replace(media=edit.media - low) for edit in self.edits]
        return replace(self, samples=replace(samples, durations=durations), edits=edits, patch=patch)

    def packed(self, offsets: np.ndarray, wide: bool, movie_timescale: int) -> bytes:
        """The track's box, for a file in which its chunks lie at `offsets`."""
        trak, stbl = self.trak, boxes.find(self.trak, *STBL)
        if self.changed:
            stbl = boxes.pack([*(box for box in boxes.parse(stbl) if box[0] not in TABLES), *self.samples.tables()])
            elst, length = pack_edits(self.edits, movie_timescale)
            tkhd = Header.read(boxes.find(trak, b"tkhd"), of_track=True)._replace(duration=length)
            mdhd = Header.read(boxes.find(trak, b"mdia", b"mdhd"))
            mdhd = mdhd._replace(number=self.timescale, duration=self.samples.duration)
            start = boxes.pack([(b"tkhd", tkhd.packed()), (b"edts", boxes.pack([(b"elst", elst)]))])
            trak = boxes.put(start + boxes.without(trak, (b"tkhd", b"edts")), [b"mdia", b"mdhd"], mdhd.packed())
        kind, other, layout = (b"co64", b"stco", ">u8") if wide else (b"stco", b"co64", ">u4")
        return boxes.put(trak, STBL, boxes.put(boxes.without(stbl, [other]), [kind], table(offsets, layout)))
