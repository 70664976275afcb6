"""A fragmented file lists its samples as it goes. This gathers them into one ordinary index."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np

from .. import boxes
from .samples import Runs, Samples

# The optional fields of the two headers, in order: the flag that says that each is there, and its bytes.
TRACK_FIELDS = {"base": (0x1, 8), "description": (0x2, 4), "duration": (0x8, 4), "size": (0x10, 4), "flags": (0x20, 4)}
RUN_FIELDS = {"offset": (0x1, 4), "first_flags": (0x4, 4)}
SAMPLE_FIELDS = {"duration": 0x100, "size": 0x200, "flags": 0x400, "delay": 0x800}
BASE_IS_FRAGMENT, NOT_A_KEYFRAME = 0x20000, 0x10000


class Fragment(NamedTuple):
    track: int
    time: int | None  # of its first sample's decoding, if it says
    samples: Samples


def header(box: bytes, fields: dict[str, tuple[int, int]]) -> tuple[int, int, dict[str, int], bytes]:
    """A box's flags, the number after them, the fields that it has, and the rest of it."""
    stream = io.BytesIO(box)
    flags, number = int.from_bytes(stream.read(4)), int.from_bytes(stream.read(4))
    found = {
        name: int.from_bytes(stream.read(size), signed=name == "offset")
        for name, (flag, size) in fields.items()
        if flags & flag
    }
    return flags, number, found, stream.read()


def read_run(trun: bytes, defaults: dict[str, int], base: int, position: int) -> Samples:
    """One chunk. Unless it says how far it is from `base`, it lies at `position`."""
    flags, count, own, rest = header(trun, RUN_FIELDS)
    listed = [name for name, flag in SAMPLE_FIELDS.items() if flags & flag]
    columns = np.frombuffer(rest, ">i4", count * len(listed)).reshape(count, len(listed)).T
    runs = {name: Runs.of(defaults.get(name, 0), count) for name in SAMPLE_FIELDS}
    runs |= {name: Runs.of(column) for name, column in zip(listed, columns, strict=True)}
    if "first_flags" in own:
        runs["flags"] = Runs.joined([Runs.of(own["first_flags"], min(count, 1)), runs["flags"].between(1, count)])
    keyframes = Runs.of(runs["flags"].values & NOT_A_KEYFRAME == 0, runs["flags"].counts)
    offsets = np.array([base + own["offset"] if "offset" in own else position], np.int64)
    if offsets[0] < 0 or (runs["size"].values < 0).any() or (runs["duration"].values < 0).any():
        raise ValueError("a fragment is damaged")
    chunks = Runs.of(defaults.get("description", 1), count)
    return Samples(offsets, chunks, runs["size"], runs["duration"], runs["delay"], keyframes)


def read_fragments(file: IO[bytes], moov: bytes) -> Iterator[Fragment]:
    usual = {}
    for trex in boxes.every(boxes.find(moov, b"mvex"), b"trex"):
        _, track, *values = np.frombuffer(trex, ">u4", 6).tolist()
        usual[track] = dict(zip(("description", "duration", "size", "flags"), values, strict=True))
    for moof in (span for span in boxes.spans(file) if span.kind == b"moof"):
        position = moof.start
        for traf in boxes.every(boxes.read(file, moof.contents, moof.end), b"traf"):
            flags, track, own, _ = header(boxes.find(traf, b"tfhd"), TRACK_FIELDS)
            base = position = own.get("base", moof.start if flags & BASE_IS_FRAGMENT else position)
            time = int.from_bytes(tfdt[4:]) if (tfdt := boxes.find(traf, b"tfdt")) else None
            for trun in boxes.every(traf, b"trun"):
                samples = read_run(trun, usual.get(track, {}) | own, base, position)
                if samples.count:
                    yield Fragment(track, time, samples)
                    position, time = int(samples.offsets[0] + samples.lengths()[0]), None


def gathered(indexed: Samples, fragments: list[Fragment]) -> tuple[Samples, int]:
    """The samples of the index and then of a track's fragments, and the time at which they begin."""
    start = 0 if indexed.count else fragments[0].time or 0
    parts, clock = [indexed], start + indexed.duration
    durations = [indexed.durations]
    for _, time, samples in fragments:
        if time is not None and time != clock:  # the sample before a gap lasts until the next one
            count = parts[-1].count
            earlier, last = durations[-1].between(0, count - 1), int(durations[-1].values[-1])
            stretched = max(last + time - clock, 1)
            durations[-1], clock = Runs.joined([earlier, Runs.of(stretched)]), clock + stretched - last
        parts.append(samples)
        durations.append(samples.durations)
        clock += samples.duration
    return replace(Samples.joined(parts), durations=Runs.joined(durations)), start
