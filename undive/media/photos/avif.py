"""AVIF. Pillow handles only 8 bits, and imagecodecs no tags. So Pillow reads the tags, and they are written here."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import boxes
from . import exif, spaces
from .heif import matrix_for, stored_depth
from .photo import Photo, check_single, check_size, tags_of, widened

QUALITY, SPEED = 85, 8
FULL_BOX = 4  # bytes of version and flags
ESSENTIAL = 0x80  # the flag on a property that a reader may not ignore
KEPT = b"clli", b"mdcv", b"amve", b"pasp"
TWELVE_BITS = 0x20  # a flag in the third byte of av1C
# Each EXIF orientation as quarter turns anticlockwise, and then a mirroring: 0 swaps top and bottom.
TURNS, MIRRORS = {3: 2, 5: 1, 6: 3, 7: 3, 8: 1}, {2: 1, 4: 0, 5: 0, 7: 0}
LOCATION = struct.Struct(">HHHII")  # as libavif writes it: an item, two constants, its offset and its length


def properties(meta: bytes) -> Iterator[boxes.Box]:
    """Those of the primary picture."""
    every, table = boxes.parse(boxes.find(meta, b"iprp", b"ipco")), io.BytesIO(boxes.find(meta, b"iprp", b"ipma"))
    primary = int.from_bytes(boxes.find(meta, b"pitm")[FULL_BOX:])
    version, flags, count = struct.unpack(">BxxBI", table.read(8))
    width = 2 if flags & 1 else 1
    for _ in range(count):
        item = int.from_bytes(table.read(4 if version else 2))
        for _ in range(table.read(1)[0]):
            place = int.from_bytes(table.read(width)) % 2 ** (8 * width - 1)
            if item == primary and place:
                yield every[place - 1]


def read(data: bytes) -> Photo:
    from imagecodecs import avif_decode
    from PIL.AvifImagePlugin import AvifImageFile

    image = AvifImageFile(io.BytesIO(data))
    check_size(*image.size)
    check_single(image.n_frames)
    meta, tags, lost = boxes.find(data, b"meta")[FULL_BOX:], tags_of(image.info), []
    for kind, contents in properties(meta):
        if kind == b"colr" and contents.startswith(b"nclx"):
            tags["cicp"] = struct.unpack_from(">HH", contents, 4)
        elif kind in KEPT:
            tags.setdefault("avif_properties", []).append((kind, contents))
        elif kind == b"clap":
            lost.append("the crop")
    pixels, bits = avif_decode(data), 8
    if pixels.itemsize > 1:
        configurations = boxes.every(boxes.find(meta, b"iprp", b"ipco"), b"av1C")  # a grid's are on its tiles
        bits = 12 if any(each[2] & TWELVE_BITS for each in configurations) else 10
    return replace(Photo.of_channels(widened(pixels, bits)), tags=tags, bits=bits, lost=lost)


def with_properties(meta: bytes, added: list[boxes.Box]) -> bytes:
    """The primary picture is the first in libavif's table of properties."""
    every, table = boxes.find(meta, b"iprp", b"ipco"), bytearray(boxes.find(meta, b"iprp", b"ipma"))
    first, count_at = len(boxes.parse(every)) + 1, FULL_BOX + 6
    flags = (ESSENTIAL if kind in (b"irot", b"imir") else 0 for kind, _ in added)
    end = count_at + 1 + table[count_at]
    table[end:end] = bytes(flag | place for place, flag in enumerate(flags, first))
    table[count_at] += len(added)
    return boxes.put(meta, [b"iprp"], boxes.pack([(b"ipco", every + boxes.pack(added)), (b"ipma", bytes(table))]))


def with_tags(data: bytes, added: list[boxes.Box], items: list[tuple[bytes, bytes]]) -> bytes:
    """libavif's file with more properties, and more items. An item is its type, as `infe` ends, and its contents."""
    old = boxes.find(data, b"meta")
    meta, pictures = with_properties(old[FULL_BOX:], added), boxes.find(data, b"mdat")
    table = boxes.find(meta, b"iloc")
    locations, end = list(LOCATION.iter_unpack(table[FULL_BOX + 4 :])), len(data)
    primary = boxes.find(meta, b"pitm")[FULL_BOX:]
    entries, references = boxes.find(meta, b"iinf")[FULL_BOX + 2 :], boxes.find(meta, b"iref") or bytes(FULL_BOX)
    for item, (kind, contents) in enumerate(items, len(locations) + 1):
        entries += boxes.pack([(b"infe", struct.pack(">B3xHH", 2, item, 0) + kind)])
        references += boxes.pack([(b"cdsc", struct.pack(">HH", item, 1) + primary)])
        locations.append((item, 0, 1, end, len(contents)))
        end += len(contents)
    count = len(locations).to_bytes(2)
    meta = boxes.put(meta, [b"iinf"], bytes(FULL_BOX) + count + entries)
    if items:
        meta = boxes.put(meta, [b"iref"], references)
    growth = FULL_BOX + len(meta) + len(items) * LOCATION.size - len(old)
    moved = b"".join(LOCATION.pack(*item, offset + growth, length) for *item, offset, length in locations)
    meta = boxes.put(meta, [b"iloc"], table[: FULL_BOX + 2] + count + moved)
    data = boxes.put(data, [b"meta"], old[:FULL_BOX] + meta)
    return boxes.put(data, [b"mdat"], pictures + b"".join(contents for _, contents in items))


def write(photo: Photo) -> bytes:
    from imagecodecs import avif_encode

    tags, bits = photo.tags, stored_depth(photo)
    primaries, transfer = spaces.code_points(tags)
    colour: dict[str, Any] = {"primaries": primaries, "transfer": transfer, "matrix": matrix_for(primaries)}
    data = avif_encode(photo.channels(bits), QUALITY, speed=SPEED, bitspersample=bits, **colour)

    added, items = list(tags.get("avif_properties", [])), []
    if "icc_profile" in tags:
        added.append((b"colr", b"prof" + tags["icc_profile"]))
    for kind, table in (b"irot", TURNS), (b"imir", MIRRORS):
        if photo.orientation in table:
            added.append((kind, bytes([table[photo.orientation]])))
    if "exif" in tags:
        items.append((b"Exif\0", len(exif.HEADER).to_bytes(4) + tags["exif"]))
    if "xmp" in tags:
        items.append((b"mime\0application/rdf+xml\0", tags["xmp"]))
    return with_tags(bytes(data), added, items)
