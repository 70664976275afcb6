"""JPEG. Pillow sees only the picture; the segments around it are sorted here, and kept unless they no longer hold."""

import hashlib
import io
import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from PIL import Image, JpegImagePlugin

from . import exif, photoshop, xmp
from .photo import Photo, check_size

QUALITY = 95
START, END = b"\xff\xd8", b"\xff\xd9"
APP0, APP1, APP2, APP11, APP13, APP14, APP15, COMMENT, SCAN = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE, 0xEF, 0xFE, 0xDA
MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.S)
ROOM = 65533  # bytes in one segment
# A kind of segment is its marker and what it begins with.
EXIF, XMP = (APP1, exif.HEADER), (APP1, b"http://ns.adobe.com/xap/1.0/\0")
EXTENDED_XMP, PHOTOSHOP = (APP1, b"http://ns.adobe.com/xmp/extension/\0"), (APP13, b"Photoshop 3.0\0")
INDEX, CREDENTIALS = (APP2, b"MPF\0"), (APP11, b"JP")
FOR_DECODER = (APP0, b"JFIF\0"), (APP2, b"ICC_PROFILE\0"), (APP14, b"Adobe")
STALE = (APP0, b"JFXX\0"), (APP2, b"urn:iso:std:iso:ts:21496")  # a thumbnail, and the note that a gain map follows
GAIN_MAP = re.compile(rb"hdrgm:|HDRGainMap|hdrgainmap|urn:iso:std:iso:ts:21496")
CLIP = re.compile(rb"ftyp(?:mp4|iso|qt)")
PREVIEW_TYPE = 1  # in an index's entry
PADDING = 256  # so few bytes, apart from filler, hold nothing of worth

Segment = tuple[int, bytes]  # a marker and its contents


def segments(data: bytes | mmap.mmap) -> Iterator[tuple[int, bytes, int]]:
    """Each one's marker, contents and end, up to the first scan."""
    end = len(START)
    while (found := MARKER.search(data, end)) and found[1][0] != SCAN:
        end = found.start(2) + int.from_bytes(found[2])
        yield found[1][0], data[found.end() : end], end


def pack(found: list[Segment]) -> bytes:
    return b"".join(struct.pack(">BBH", 0xFF, marker, len(contents) + 2) + contents for marker, contents in found)


def take(found: list[Segment], kind: Segment) -> list[bytes]:
    """Remove the segments of a kind. Returns what follows their common beginning."""
    taken = [segment for segment in found if segment[0] == kind[0] and segment[1].startswith(kind[1])]
    for segment in taken:
        found.remove(segment)
    return [contents[len(kind[1]) :] for _, contents in taken]


def spread(kind: Segment, data: bytes) -> list[Segment]:
    room = ROOM - len(kind[1])
    return [(kind[0], kind[1] + data[start : start + room]) for start in range(0, len(data), room)]


def has_further_pictures(index: bytes) -> bool:
    """Whether a multi-picture index lists more than the photo and its previews."""
    index = exif.HEADER + index
    order = exif.byte_order(index)
    listing = re.search(re.escape(struct.pack(order + "HH", 0xB002, exif.UNDEFINED)) + b"(.{8})", index, re.S)
    length, start = struct.unpack(order + "II", listing[1]) if listing else (0, 0)
    entries = re.findall(b"(.{4}).{12}", index[len(exif.HEADER) + start :][:length], re.S)
    return any(struct.unpack(order + "I", entry)[0] >> 16 & 0xFF != PREVIEW_TYPE for entry in entries[1:])


def holds_more_than_previews(data: bytes) -> bool:
    """A preview may hold a thumbnail, so previews are taken to run from the first one's start to the last one's end."""
    if preview := exif.JPEG_START.search(data):
        data = data[: preview.start()] + data.rpartition(END)[2]
    return len(data.translate(None, b"\0\xff")) > PADDING


def appended(trailer: bytes, indexes: list[bytes]) -> list[str]:
    """What follows the picture, other than previews."""
    known = [name for name, sign in (("the HDR gain map", GAIN_MAP), ("the motion clip", CLIP)) if sign.search(trailer)]
    if known or not trailer:
        return known
    if any(map(has_further_pictures, indexes)):
        return ["further pictures in the file"]
    return ["the maker's data after the picture"] if holds_more_than_previews(trailer) else []


def without_previews(found: list[Segment], lost: list[str]) -> list[Segment]:
    """A maker's preview may fill several segments, so all with its marker go."""
    for marker in {marker for marker, contents in found if exif.JPEG_START.search(contents)}:
        if holds_more_than_previews(b"".join(take(found, (marker, b"")))):
            lost.append(f"the maker's APP{marker - APP0} segments, which hold a picture in the old colours")
    return found


def read(data: bytes) -> Photo:
    found, coding, scan = list[Segment](), list[Segment](), 0
    for marker, contents, end in segments(data):
        describes = APP0 <= marker <= APP15 or marker == COMMENT
        needed = not describes or any(marker == code and contents.startswith(name) for code, name in FOR_DECODER)
        (coding if needed else found).append((marker, contents))
        scan = end
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(b"".join([START, pack(coding), memoryview(data)[scan:]])))
    check_size(*image.size)
    photo = Photo.of_image(image)
    if image.mode == "RGB":
        photo.tags["subsampling"] = max(JpegImagePlugin.get_sampling(image), 0)

    end = data.find(END, scan)
    photo.lost += appended(data[end + len(END) :] if end > 0 else b"", take(found, INDEX))
    if any(marker == CREDENTIALS[0] and b"c2pa" in contents for marker, contents in found):
        take(found, CREDENTIALS)
        photo.lost.append("Content Credentials, which sign the old pixels")
    for kind in STALE:
        take(found, kind)
    if parts := take(found, EXIF):
        photo.tags["exif"] = exif.HEADER + b"".join(parts)
    tags: dict[str, Any] = {
        "xmp": next(iter(take(found, XMP)), b""),
        "extended_xmp": take(found, EXTENDED_XMP),
        "photoshop": photoshop.without_thumbnail(b"".join(take(found, PHOTOSHOP))),
        "comments": take(found, (COMMENT, b"")),
        "segments": without_previews(found, photo.lost),
    }
    return replace(photo, tags=photo.tags | {name: value for name, value in tags.items() if value})


def xmp_segments(packet: bytes, extension: list[bytes]) -> list[Segment]:
    """A packet that is too long for a segment becomes the extension of a short one."""
    room = ROOM - len(XMP[1])
    if len(packet) > room:
        packet = re.sub(rb"(?<=>)\s+(?=<\?xpacket end)", b"", packet)
    if len(packet) > room:
        record, long = xmp.value(packet, xmp.RECORD), xmp.with_record(packet, "")
        digest = hashlib.md5(long, usedforsecurity=False).hexdigest().upper().encode()
        packet = xmp.with_record(xmp.with_description(b"", xmp.NOTE % digest), record)
        step = ROOM - len(EXTENDED_XMP[1] + digest) - 8
        places = range(0, len(long), step)
        extension = extension + [digest + struct.pack(">II", len(long), at) + long[at : at + step] for at in places]
    return spread(XMP, packet) + [(APP1, EXTENDED_XMP[1] + part) for part in extension]


def write(photo: Photo) -> bytes:
    tags, file = photo.tags, io.BytesIO()
    found = [
        *spread(EXIF, tags.get("exif", b"").removeprefix(exif.HEADER)),
        *xmp_segments(tags.get("xmp", b""), tags.get("extended_xmp", [])),
        *spread(PHOTOSHOP, tags.get("photoshop", b"")),
        *tags.get("segments", []),
        *((COMMENT, comment) for comment in tags.get("comments", [])),
    ]
    options = {name: tags[name] for name in ("icc_profile", "dpi", "subsampling") if name in tags}
    Image.fromarray(photo.channels(8, alpha=False)).save(file, "JPEG", quality=QUALITY, extra=pack(found), **options)
    return file.getvalue()
