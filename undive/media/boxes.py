"""The boxes that MP4 and MOV files are made of. Whatever is not asked for is passed on byte for byte."""

import io
import struct
from collections.abc import Collection, Iterable, Iterator
from typing import IO, NamedTuple

Box = tuple[bytes, bytes]  # its type and contents
HEADER, LONG_HEADER = 8, 16
LARGEST_32_BIT = 2**32 - 1
VERSION = bytes(4)  # and flags, which many boxes begin with


class Span(NamedTuple):
    """Where a box lies."""

    kind: bytes
    start: int
    contents: int
    end: int


def read(file: IO[bytes], start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def spans(file: IO[bytes], start: int = 0, end: int | None = None) -> Iterator[Span]:
    """The boxes from `start` on, up to the first thing that is not a whole box."""
    end = file.seek(0, io.SEEK_END) if end is None else end
    while start + HEADER <= end:
        head = read(file, start, start + LONG_HEADER)
        size, kind, contents = int.from_bytes(head[:4]), head[4:HEADER], start + HEADER
        if size == 1:
            size, contents = int.from_bytes(head[HEADER:]), start + LONG_HEADER
        elif size == 0 and kind in (b"mdat", b"moov"):  # it runs to the end of the file
            size = end - start
        if not contents <= start + size <= end:
            return
        yield Span(kind, start, contents, start + size)
        start += size


def parse(data: bytes) -> list[Box]:
    return [(span.kind, data[span.contents : span.end]) for span in spans(io.BytesIO(data))]


def header(kind: bytes, length: int) -> bytes:
    """What goes before `length` bytes of contents."""
    if length + HEADER > LARGEST_32_BIT:
        return struct.pack(">I4sQ", 1, kind, length + LONG_HEADER)
    return struct.pack(">I4s", length + HEADER, kind)


def pack(boxes: Iterable[Box]) -> bytes:
    return b"".join(header(kind, len(contents)) + contents for kind, contents in boxes)


def every(data: bytes, kind: bytes) -> list[bytes]:
    return [contents for found, contents in parse(data) if found == kind]


def find(data: bytes, *path: bytes) -> bytes:
    """The contents of the first box down `path`, or nothing."""
    for step in path:
        data = next(iter(every(data, step)), b"")
    return data


def tail(data: bytes) -> bytes:
    """What follows the last whole box. QuickTime ends some lists with zeros, and cameras leave more."""
    return data[max((span.end for span in spans(io.BytesIO(data))), default=0) :]


def put(data: bytes, path: list[bytes], contents: bytes) -> bytes:
    """`data` with the first box down `path` replaced, or added."""
    if not path:
        return contents
    boxes = parse(data)
    place = next((index for index, (kind, _) in enumerate(boxes) if kind == path[0]), len(boxes))
    boxes[place : place + 1] = [(path[0], put(find(data, path[0]), path[1:], contents))]
    return pack(boxes) + tail(data)


def without(data: bytes, kinds: Collection[bytes]) -> bytes:
    return pack(box for box in parse(data) if box[0] not in kinds) + tail(data)


def locate(file: IO[bytes], *path: bytes) -> Span | None:
    """The first box down `path` in a file, of which only headers are read."""
    found: Span | None = Span(b"", 0, 0, file.seek(0, io.SEEK_END))
    for step in path:
        found = found and next((span for span in spans(file, found.contents, found.end) if span.kind == step), None)
    return found


def load(file: IO[bytes], *path: bytes) -> bytes:
    """The contents of the first box down `path` in a file, or nothing."""
    found = locate(file, *path)
    return read(file, found.contents, found.end) if found else b""


def replace_index(file: IO[bytes], moov: bytes) -> None:
    """In a file that ends with its index, as those that FFmpeg writes do."""
    file.seek(next(span.start for span in spans(file) if span.kind == b"moov"))
    file.write(pack([(b"moov", moov)]))
    file.truncate()
