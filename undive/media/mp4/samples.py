"""Where a track's samples lie and when they play. An hour of sound has 170 million, so equal values stay in runs."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .. import boxes
from ..boxes import VERSION

TABLES = (b"stts", b"ctts", b"stss", b"stsz", b"stsc", b"stco", b"co64")


class Runs(NamedTuple):
    """A value for each sample: `values[k]`, `counts[k]` times over."""

    counts: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, values: Any, counts: Any = 1) -> Self:
        values = np.array(values, np.int64, ndmin=1)
        return cls(np.full(len(values), counts, np.int64), values)

    @classmethod
    def joined(cls, parts: Iterable["Runs"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def each(self) -> np.ndarray:
        return np.repeat(self.values, self.counts)

    def before(self, sample: Any) -> Any:
        """The sum of the values before a sample, or before each of an array of samples."""
        starts, sums = starts_of(self.counts), starts_of(self.counts * self.values)
        run = np.searchsorted(starts, sample, "right") - 1
        return sums[run] + (sample - starts[run]) * np.append(self.values, 0)[run]

    def reaching(self, total: int) -> int:
        """The sample within which the sum passes `total`, or the number of samples if it never does."""
        starts, sums, total = starts_of(self.counts), starts_of(self.counts * self.values), max(total, 0)
        run = np.searchsorted(sums, total, "right") - 1
        return int(starts[run] + (total - sums[run]) // self.values[run] if run < len(self.values) else starts[run])

    def between(self, first: int, stop: int) -> "Runs":
        counts = np.diff(starts_of(self.counts).clip(first, stop))
        return Runs(counts[counts > 0], self.values[counts > 0])

    def rows(self) -> np.ndarray:
        """(count, value), with equal neighbours merged."""
        firsts = np.flatnonzero(np.diff(self.values, prepend=self.values[:1] - 1))
        return np.column_stack([np.add.reduceat(self.counts, firsts), self.values[firsts]])


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each begins when they are laid end to end, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def read_table(box: bytes, columns: int, kind: str = ">u4") -> np.ndarray:
    """The columns of a box that holds a version, a count and rows. A missing box has no rows."""
    count = int.from_bytes(box[4:8])
    return np.frombuffer(box[8:], kind, count * columns).reshape(count, columns).T.astype(np.int64)


def table(rows: np.ndarray, kind: str = ">u4", start: bytes = VERSION) -> bytes:
    return start + len(rows).to_bytes(4) + rows.astype(kind).tobytes()


def sound_packet(entry: boxes.Box) -> tuple[int, int]:
    """The bytes and samples in a packet of plain sound, whose size QuickTime gives as 1; (0, 0) if unsaid."""
    kind, contents = entry
    version, channels, bits = struct.unpack_from(">8xH6xHH", contents)
    if version == 1:
        samples, size = struct.unpack_from(">28xI4xI", contents)
        return size, samples
    if version == 2:
        return struct.unpack_from(">56xII", contents)
    if kind in (b"twos", b"sowt", b"raw ", b"NONE"):
        return channels * bits // 8, 1
    fixed = {b"ulaw": (1, 1), b"alaw": (1, 1), b"in24": (3, 1), b"in32": (4, 1), b"fl32": (4, 1), b"ima4": (34, 64)}
    size, samples = fixed.get(kind, (0, 0))
    return channels * size, samples


@dataclass(frozen=True)
class Samples:
    """Samples lie in chunks, one after another. Times are in the track's own ticks, from the first one's decoding."""

    offsets: np.ndarray  # of each chunk, in its file
    chunks: Runs  # which of the track's descriptions each chunk's samples follow
    sizes: Runs
    durations: Runs
    delays: Runs  # from decoding to showing
    keyframes: Runs  # 1 where decoding can begin
    stated_size: int = 0  # what the table says of every sample, if it says one thing
    packing: int = 1  # how many samples share each size

    @classmethod
    def read(cls, stbl: bytes, sound: bool) -> Self:
        """Raises ValueError or struct.error if the tables do not agree."""
        found = dict(boxes.parse(stbl))
        kind, width = (b"co64", ">u8") if b"co64" in found else (b"stco", ">u4")
        (offsets,) = read_table(found.get(kind, b""), 1, width)
        firsts, counts, descriptions = read_table(found.get(b"stsc", b""), 3)
        repeats = np.diff(np.append(firsts - 1, len(offsets)).clip(0, len(offsets)))
        chunks = Runs(np.repeat(counts, repeats), np.repeat(descriptions, repeats))
        durations = Runs(*read_table(found.get(b"stts", b""), 2))
        stated, count = struct.unpack_from(">4xII", found.get(b"stsz", b""))
        size, packing = stated, 1
        if sound and stated and (durations.values == 1).all():
            packet = sound_packet(boxes.parse(found.get(b"stsd", b"")[8:])[0])
            size, packing = packet if all(packet) else (stated, 1)
        sizes = Runs.of(size, count) if stated else Runs.of(read_table(found[b"stsz"][4:], 1)[0])
        if len(chunks.counts) != len(offsets) or chunks.counts.sum() < count or (offsets < 0).any():
            raise ValueError("the chunks do not hold the samples")

        keyframes = Runs.of(1, count)
        if b"stss" in found:  # runs of one keyframe, between runs of other frames
            keys = np.unique(read_table(found[b"stss"], 1)[0].clip(1, count))
            edges = np.concatenate([[0], np.column_stack([keys - 1, keys]).ravel(), [count]])
            keyframes = Runs(np.diff(edges), np.arange(len(edges) - 1) % 2)
        delays = Runs.joined([Runs(*read_table(found.get(b"ctts", b""), 2, ">i4")), Runs.of(0, count)])
        durations = Runs.joined([durations, Runs.of(durations.values[-1:], count)])  # both tables may end early
        return cls(offsets, chunks, sizes, durations, delays, keyframes, stated, packing).between(0, count)

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> Self:
        names = ("chunks", "sizes", "durations", "delays", "keyframes")
        runs: dict[str, Any] = {name: Runs.joined(getattr(part, name) for part in parts) for name in names}
        return cls(np.concatenate([part.offsets for part in parts]), **runs)

    @property
    def count(self) -> int:
        return int(self.chunks.counts.sum())

    @property
    def duration(self) -> int:
        return int(self.durations.before(self.count))

    def showing_times(self) -> np.ndarray:
        return self.durations.before(np.arange(self.count)) + self.delays.each()

    def lengths(self) -> np.ndarray:
        """The bytes in each chunk."""
        return np.diff(self.sizes.before(starts_of(self.chunks.counts))) // self.packing

    def between(self, first: int, stop: int) -> Self:
        starts = starts_of(self.chunks.counts)
        clipped = starts.clip(first, stop)
        skipped = (self.sizes.before(clipped[:-1]) - self.sizes.before(starts[:-1])) // self.packing
        runs: dict[str, Any] = {
            name: getattr(self, name).between(first, stop)
            for name in ("chunks", "sizes", "durations", "delays", "keyframes")
        }
        return replace(self, offsets=(self.offsets + skipped)[np.diff(clipped) > 0], **runs)

    def within(self, file_size: int) -> int:
        """How many samples come before the first that the file does not hold."""
        beyond = np.flatnonzero(self.offsets + self.lengths() > file_size)
        if not len(beyond):
            return self.count
        first = int(self.chunks.counts[: beyond[0]].sum())
        room = max(file_size - int(self.offsets[beyond[0]]), 0) * self.packing
        return self.sizes.reaching(self.sizes.before(first) + room) // self.packing * self.packing

    def tables(self) -> list[boxes.Box]:
        """All but the chunks' offsets, which are known only when the file is laid out."""
        found = [(b"stts", table(self.durations.rows()))]
        if self.delays.values.any():
            signed = bool(self.delays.values.min() < 0)
            found.append((b"ctts", table(self.delays.rows(), ">i4", bytes([signed, 0, 0, 0]))))
        if not self.keyframes.values.all():
            found.append((b"stss", table(np.flatnonzero(self.keyframes.each()) + 1)))
        chunks = np.column_stack([np.arange(len(self.offsets)) + 1, *self.chunks])
        found.append((b"stsc", table(chunks[np.diff(chunks[:, 1:], axis=0, prepend=-1).any(1)])))
        sizes = np.unique(self.sizes.values)
        if size := self.stated_size or (int(sizes[0]) if len(sizes) == 1 else 0):
            return [*found, (b"stsz", VERSION + struct.pack(">II", size, self.count))]
        return [*found, (b"stsz", table(self.sizes.each(), start=VERSION + bytes(4)))]
