"""Boxes that point at data by its place in the file. That data has to move with them."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from .. import boxes

BY_PLACE_IN_FILE = 0


class Pointer(NamedTuple):
    """At `length` bytes from `start`. The box has that place in `field`, and a base to add to it in `base`."""

    start: int
    length: int
    field: slice
    base: slice = slice(0, 0)


def items(meta: bytes) -> Iterator[Pointer]:
    """The items of a `meta` box, such as a lens profile or a thumbnail."""
    stream = io.BytesIO(meta)
    first = len(boxes.VERSION) if meta.startswith(boxes.VERSION) else 0  # QuickTime's has no version
    iloc = next((span for span in boxes.spans(stream, first) if span.kind == b"iloc"), None)
    if not iloc:
        return

    def field(size: int) -> slice:
        if stream.tell() + size > iloc.end:
            raise ValueError("the list of items is cut short")
        return slice(stream.tell(), stream.seek(size, io.SEEK_CUR))

    def number(size: int) -> int:
        return int.from_bytes(meta[field(size)])

    stream.seek(iloc.contents)
    version = number(4) >> 24
    (offset_size, length_size), (base_size, index_size) = divmod(number(1), 16), divmod(number(1), 16)
    count_size = 4 if version == 2 else 2
    for _ in range(number(count_size)):
        field(count_size)  # the item's number
        method, other_file, base = number(2 if version else 0), number(2), field(base_size)
        for _ in range(number(2)):
            field(index_size if version else 0)
            offset, length = field(offset_size), number(length_size)
            if method == BY_PLACE_IN_FILE and not other_file and length and offset_size + base_size:
                start = int.from_bytes(meta[base]) + int.from_bytes(meta[offset])
                yield Pointer(start, length, offset, base) if offset_size else Pointer(start, length, base)


def pointers(box: boxes.Box) -> list[Pointer]:
    kind, contents = box
    if kind == b"meta":
        return list(items(contents))
    if kind == b"gps ":  # Novatek's cameras: a place and a length for each fix
        fields = ((slice(at, at + 4), slice(at + 4, at + 8)) for at in range(8, len(contents) - 7, 8))
        return [Pointer(int.from_bytes(contents[at]), int.from_bytes(contents[size]), at) for at, size in fields]
    return []


def repointed(box: boxes.Box, places: dict[tuple[int, int], int]) -> boxes.Box:
    """`places` says where the data of each start and length now lies."""
    contents = bytearray(box[1])
    for start, length, field, base in pointers(box):
        contents[base] = bytes(base.stop - base.start)
        contents[field] = places.get((start, length), 0).to_bytes(field.stop - field.start)
    return box[0], bytes(contents)
