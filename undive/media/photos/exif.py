"""EXIF, edited in place. Makers' notes hold offsets that nobody else knows, so nothing in it may move.

It always begins with `HEADER` here.
"""

import re
import struct

from PIL.ExifTags import Base

HEADER = b"Exif\0\0"
ENTRY = 12  # bytes: a tag, a type, a count, and a value or its offset
SHORT, LONG, UNDEFINED = 3, 4, 7
# The start of a JPEG, up to the length of its first segment, and the rest of it.
JPEG_START = re.compile(
    rb"\xff\xd8\xff(?:\xdb\x00[\x43\x84\xc5]|\xc4\x01\xa2|\xc0\x00\x11|\xe0\x00\x10|\xe1..Exif)", re.S
)
JPEG = re.compile(JPEG_START.pattern + rb"(?>.*?\xff\xda\x00[\x08\x0c]).*?\xff\xd9", re.S)
# How makers' notes point to a preview: by a run of single numbers, such as its start and length...
PREVIEW_NUMBERS: dict[tuple[bytes, ...], list[tuple[int, ...]]] = {
    (b"OLYMP", b"OM Digital"): [(0x0100, 0x0101, 0x0102), (0x1035, 0x1036, 0x1037), (0x0088, 0x0089)],
    (b"NIKON", b"SAMSUNG"): [(0x0201, 0x0202)],
    (b"PENTAX", b"RICOH", b"CASIO"): [(0x0003, 0x0004)],
    (b"MINOLTA",): [(0x0088, 0x0089)],
}
# ...or by one tag, of this type, that holds or describes it.
PREVIEW_BLOCKS = {
    (b"OLYMP", b"OM Digital"): [(0x0100, UNDEFINED), (0x0280, UNDEFINED)],
    (b"SONY",): [(0x2001, UNDEFINED)],
    (b"CASIO",): [(0x2000, UNDEFINED)],
    (b"Canon",): [(0x00B6, LONG)],
}


def byte_order(exif: bytes) -> str:
    return "<" if exif.startswith(HEADER + b"II") else ">"


def directory(data: bytes, start: int, order: str) -> dict[int, bytes]:
    """Its entries, by their tags."""
    end = start + 2 + ENTRY * struct.unpack_from(order + "H", data, start)[0]
    rows = struct.iter_unpack(f"{ENTRY}s", data[start + 2 : end])
    return {struct.unpack_from(order + "H", entry)[0]: entry for (entry,) in rows}


def first_directory(exif: bytes) -> tuple[dict[int, bytes], int]:
    """Its entries, and where the link to the thumbnail's directory lies. Damaged EXIF has neither."""
    order = byte_order(exif)
    try:
        start = len(HEADER) + struct.unpack_from(order + "I", exif, len(HEADER) + 4)[0]
        return directory(exif, start, order), start + 2 + ENTRY * struct.unpack_from(order + "H", exif, start)[0]
    except struct.error:
        return {}, len(exif)


def is_damaged(exif: bytes) -> bool:
    return first_directory(exif)[1] >= len(exif)


def orientation(exif: bytes) -> int:
    entry, order = first_directory(exif)[0].get(Base.Orientation, bytes(ENTRY)), byte_order(exif)
    (kind,) = struct.unpack_from(order + "H", entry, 2)
    (found,) = struct.unpack_from(order + ("I" if kind == LONG else "H"), entry, 8)
    return found if 1 <= found <= 8 else 1


def preview_fields(exif: bytes, order: str) -> list[int]:
    """Where the four-byte fields lie that must be zero for a maker's note to have no preview."""

    def entry(layout: str, *values: int) -> bytes:
        return re.escape(struct.pack(order + layout, *values))

    any_entry = rb"..[\x01-\x0d]\x00" if order == "<" else rb"..\x00[\x01-\x0d]"
    patterns = []
    for makers, runs in PREVIEW_NUMBERS.items():
        if any(maker in exif for maker in makers):
            patterns += [b"".join(entry("HHI", tag, LONG, 1) + b"(....)" for tag in run) for run in runs]
    for makers, blocks in PREVIEW_BLOCKS.items():
        if any(maker in exif for maker in makers):
            patterns += [entry("HH", *block) + b"(....)(....)" + any_entry for block in blocks]
    matches = (match for pattern in patterns for match in re.finditer(pattern, exif, re.S))
    return [match.start(group + 1) for match in matches for group in range(match.re.groups)]


def without_previews(exif: bytes) -> bytes:
    """With zeros in place of every embedded JPEG, and of what points to one."""
    exif = JPEG.sub(lambda found: bytes(len(found[0])), exif)
    edited = bytearray(exif)
    for start in first_directory(exif)[1], *preview_fields(exif, "<"), *preview_fields(exif, ">"):
        edited[start : start + 4] = bytes(4)
    return bytes(edited[: len(exif)])
