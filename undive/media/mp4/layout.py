"""Writing a movie: the camera's boxes in their order, with all the samples, interleaved, in one `mdat`."""

import io
from typing import IO, NamedTuple

import numpy as np

from ...errors import MediaError
from .. import boxes
from .headers import Header
from .pointers import pointers, repointed
from .samples import starts_of
from .track import Track

BLOCK = 2**20  # bytes copied at a time
# The indexes of a fragmented file, which becomes an ordinary one.
FRAGMENTS = (b"moof", b"mfra", b"sidx", b"ssix", b"styp")


class Extent(NamedTuple):
    """Bytes of a file, which are not read until they are written."""

    file: IO[bytes]
    start: int
    length: int

    @classmethod
    def of(cls, data: bytes) -> "Extent":
        return cls(io.BytesIO(data), 0, len(data))

    def copy(self, output: IO[bytes]) -> None:
        left = self.length
        self.file.seek(self.start)
        while left:
            if not (data := self.file.read(min(left, BLOCK))):
                raise MediaError("the input became shorter while it was being read")
            left -= output.write(data)


def trailer(file: IO[bytes]) -> Extent:
    """What follows the last box, as Insta360's gyro data does. A box that was cut off is not that."""
    start, size = max(span.end for span in boxes.spans(file)), file.seek(0, io.SEEK_END)
    cut_off = boxes.read(file, start + 4, start + boxes.HEADER) in (b"mdat", b"moov", *FRAGMENTS)
    return Extent(file, start, 0 if cut_off else size - start)


def chunk_times(track: Track) -> np.ndarray:
    ticks = track.samples.durations.before(starts_of(track.samples.chunks.counts)[:-1])
    return sum(float(edit.start) - edit.media / track.timescale for edit in track.edits[:1]) + ticks / track.timescale


def with_tracks(moov: bytes, traks: list[bytes]) -> list[boxes.Box]:
    """The boxes of an index, with these tracks where its own were."""
    found = boxes.parse(moov)
    place = [kind for kind, _ in found].index(b"trak")
    others = [box for box in found if box[0] != b"trak"]
    return [*others[:place], *((b"trak", trak) for trak in traks), *others[place:]]


def write(output: IO[bytes], file: IO[bytes], moov: bytes, tracks: list[Track], ftyp: bytes) -> None:
    """`file`, with this index and these tracks in it. `ftyp`, unless it is empty, replaces the file's own."""
    timescale = Header.read(boxes.find(moov, b"mvhd")).number
    skipped = (*FRAGMENTS, b"ftyp") if ftyp else FRAGMENTS
    spans = [span for span in boxes.spans(file) if span.kind not in skipped]
    size = file.seek(0, io.SEEK_END)
    metas = {span: (span.kind, boxes.read(file, span.contents, span.end)) for span in spans if span.kind == b"meta"}
    pointing = [*metas.values(), *boxes.parse(moov)]
    pointed = sorted({(p.start, p.length) for box in pointing for p in pointers(box) if p.start + p.length <= size})
    pointed_starts = starts_of(np.array([length for _, length in pointed]))

    counts = [len(track.samples.offsets) for track in tracks]
    owners, firsts = np.repeat(np.arange(len(tracks)), counts), starts_of(np.array(counts))
    sources = np.concatenate([track.samples.offsets for track in tracks])
    lengths = np.concatenate([track.samples.lengths() for track in tracks])
    order = np.argsort(np.concatenate([chunk_times(track) for track in tracks]), kind="stable")
    starts = pointed_starts[-1] + starts_of(lengths[order])
    offsets, total = np.split(starts[np.argsort(order)], firsts[1:-1]), int(starts[-1])

    def around(base: int, wide: bool) -> tuple[list[Extent], list[Extent]]:
        """What goes before the samples and after them, if they begin at `base`."""
        places = {key: base + int(start) for key, start in zip(pointed, pointed_starts, strict=False)}
        traks = [track.packed(base + own, wide, timescale) for track, own in zip(tracks, offsets, strict=True)]
        index = boxes.pack(repointed(box, places) for box in with_tracks(moov, traks)) + boxes.tail(moov)
        before = [Extent.of(boxes.pack([(b"ftyp", ftyp)]))] if ftyp else []
        after: list[Extent] = []
        side = before
        for span in spans:
            if span.kind == b"mdat":
                side = after
            elif span.kind == b"moov":  # only the first counts
                side.append(Extent.of(boxes.pack([(b"moov", index)]) if index else b""))
                index = b""
            elif span in metas:
                side.append(Extent.of(boxes.pack([repointed(metas[span], places)])))
            else:
                side.append(Extent(file, span.start, span.end - span.start))
        return [*before, Extent.of(boxes.header(b"mdat", total))], [*after, trailer(file)]

    def start_of_samples(wide: bool) -> int:
        return sum(extent.length for extent in around(0, wide)[0])

    wide = start_of_samples(wide=True) + total > boxes.LARGEST_32_BIT
    before, after = around(start_of_samples(wide), wide)
    for extent in [*before, *(Extent(file, *key) for key in pointed)]:
        extent.copy(output)
    for chunk in order:
        track = tracks[owners[chunk]]
        patch = track.patch[: lengths[chunk]] if chunk == firsts[owners[chunk]] else b""
        output.write(patch)
        Extent(track.file, int(sources[chunk]) + len(patch), int(lengths[chunk]) - len(patch)).copy(output)
    for extent in after:
        extent.copy(output)
