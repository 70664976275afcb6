"""Writing a movie: the camera's boxes in their order, with all the samples, interleaved, in one `mdat`."""

import io
from collections.abc import Callable
from typing import IO, NamedTuple

import numpy as np

from ...errors import MediaError
from .. import boxes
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


def write(
    output: IO[bytes],
    file: IO[bytes],
    ftyp: bytes,
    tracks: list[Track],
    index: Callable[[list[bytes]], bytes],
    scale: int,
) -> None:
    """`index` makes the `moov` box from the tracks' boxes; `scale` is its timescale. `ftyp`, if any, is a new one."""
    skipped = (*FRAGMENTS, b"ftyp") if ftyp else FRAGMENTS
    spans = [span for span in boxes.spans(file) if span.kind not in skipped]
    size = file.seek(0, io.SEEK_END)
    metas = {span: (span.kind, boxes.read(file, span.contents, span.end)) for span in spans if span.kind == b"meta"}
    pointing = [*metas.values(), *boxes.parse(index([]))]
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
        moov = index([track.packed(base + own, wide, scale) for track, own in zip(tracks, offsets, strict=True)])
        moov = boxes.pack(repointed(box, places) for box in boxes.parse(moov)) + boxes.tail(moov)
        before = [Extent.of(boxes.pack([(b"ftyp", ftyp)]))] if ftyp else []
        after: list[Extent] = []
        side = before
        for span in spans:
            if span.kind == b"mdat":
                side = after
            elif span.kind == b"moov":  # only the first counts
                side.append(Extent.of(boxes.pack([(b"moov", moov)]) if moov else b""))
                moov = b""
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
