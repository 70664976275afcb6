"""TIFF and BigTIFF. tifffile handles the pixels. It writes no EXIF or GPS, so those are copied here."""

import io
import struct
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import TiffImagePlugin
from PIL.ExifTags import IFD, Base

from ...errors import MediaError
from ..files import RAW_ADVICE
from . import exif, photoshop
from .photo import Photo, check_single, check_size, widened

ELSEWHERE = {"icc_profile": Base.InterColorProfile, "xmp": Base.XMLPacket, "photoshop": Base.ImageResources}
LAYERS = 37724
POINTERS = {IFD.Exif, IFD.GPSInfo, IFD.Interop}  # to further directories
# Tags that say how the old pixels were stored.
LAYOUT = {*range(254, 267), 273, *range(277, 282), 284, 288, 289, *range(317, 342), 347, *range(512, 533)}
MIN_IS_WHITE, MIN_IS_BLACK, RGB = 0, 1, 2  # photometric interpretations
PREMULTIPLIED, ALPHA = 1, 2  # kinds of extra sample
UNSIGNED = 1
HEADER_SIZE = 8


def read_pixels(page: Any) -> Photo:
    planes = page.asarray(squeeze=False)[:, 0]  # samples lie along the first axis or along the last
    pixels = widened(np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1), page.bitspersample)
    used = 3 if page.photometric == RGB else 1
    if page.photometric == MIN_IS_WHITE:
        pixels[..., 0] = ~pixels[..., 0]
    extra = page.extrasamples[0] if page.extrasamples else ALPHA
    if extra in (PREMULTIPLIED, ALPHA):
        used += 1
    photo = Photo.of_channels(pixels[..., :used], extra == PREMULTIPLIED)
    if pixels.shape[2] > used:
        photo.lost.append("extra channels")
    return photo


def copy_directory(file: Any, data: bytes, source: int, start: int, stale: Collection[int]) -> bytes:
    """The directory at `source` and those under it, with their types and values, to lie at `start` in a plain TIFF."""
    from tifffile import TIFF

    form, order = file.tiff, file.byteorder
    row_format = order + ("HHQ8s" if file.is_bigtiff else "HHI4s")
    try:
        first, (length,) = source + form.tagnosize, struct.unpack_from(form.tagnoformat, data, source)
        rows = [struct.unpack_from(row_format, data, first + row * form.tagsize) for row in range(length)]
    except struct.error:  # some programs copy the pointer to EXIF without the EXIF
        rows = []
    kept = [row for row in rows if row[0] not in stale and row[1] in TIFF.DATA_FORMATS]
    entries, values = [], b""
    values_start = start + len(pack_directory([bytes(exif.ENTRY)] * len(kept), order))
    for tag, kind, count, field in kept:
        size = count * struct.calcsize(order + TIFF.DATA_FORMATS[kind])
        (offset,) = struct.unpack(form.offsetformat, field)
        value, place = field[:size] if size <= len(field) else data[offset : offset + size], values_start + len(values)
        if tag in POINTERS:
            inner = int.from_bytes(value, "little" if order == "<" else "big")
            kind, value = exif.LONG, copy_directory(file, data, inner, place, {*stale, tag} & POINTERS)
        if len(value) > 4:
            values += value + bytes(len(value) % 2)
            value = struct.pack(order + "I", place)
        entries.append(struct.pack(order + "HHI4s", tag, kind, count, value))
    return pack_directory(entries, order) + values


def pack_directory(entries: list[bytes], order: str) -> bytes:
    return struct.pack(order + "H", len(entries)) + b"".join(entries) + bytes(4)


def header(order: str, first_directory: int = HEADER_SIZE) -> bytes:
    return (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, first_directory)


def read_tags(file: Any, data: bytes, turned: bool) -> dict[str, Any]:
    page, stale = file.pages.first, {*LAYOUT, *ELSEWHERE.values(), LAYERS}
    if page.is_shaped:  # tifffile's note of the array's shape
        stale.add(Base.ImageDescription)
    if turned:
        stale.add(Base.Orientation)
    tags = {"exif": exif.HEADER + header(file.byteorder) + copy_directory(file, data, page.offset, HEADER_SIZE, stale)}
    for name, code in ELSEWHERE.items():
        if tag := page.tags.get(code):
            tags[name] = data[tag.valueoffset : tag.valueoffset + tag.valuebytecount]
    if "photoshop" in tags:
        tags["photoshop"] = photoshop.without_thumbnail(tags["photoshop"])
    return tags


def read(data: bytes) -> Photo:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if page.is_dng:
            raise MediaError(RAW_ADVICE)
        check_size(page.imagewidth, page.imagelength)
        check_single(page.imagedepth + sum(not other.aspage().is_reduced for other in file.pages[1:]))
        if not is_whole(page, len(data)):
            raise MediaError("it is truncated")
        if page.bitspersample > 16 or page.sampleformat != UNSIGNED:
            raise MediaError("signed, floating-point and 32-bit values have no fixed white: save it in 16 bits")
        if page.photometric in (MIN_IS_WHITE, MIN_IS_BLACK, RGB) and page.bitspersample >= 8:
            photo = replace(read_pixels(page), tags=read_tags(file, data, turned=False))
        else:  # Pillow makes RGB of palettes, CMYK and the like. It turns them upright, and mends their XMP to match.
            photo = Photo.of_image(TiffImagePlugin.TiffImageFile(io.BytesIO(data)))
            tags = read_tags(file, data, turned=True)
            tags.pop("icc_profile", None)
            photo = replace(photo, tags=tags | photo.tags, bits=max(page.bitspersample, 8))
        if LAYERS in page.tags:
            photo.lost.append("Photoshop's layers")
    return photo


def is_whole(page: Any, size: int) -> bool:
    return max(np.add(page.dataoffsets, page.databytecounts)) <= size


def write(photo: Photo) -> bytes:
    """EXIF is itself a TIFF without pixels. They are appended as a second page, and the two are then made one."""
    import tifffile

    block = photo.tags.get("exif", b"")
    order, camera = exif.byte_order(block), exif.first_directory(block)[0]
    # The header is pointed at a directory that tifffile accepts, whatever state the camera's is in.
    head = block[len(exif.HEADER) + HEADER_SIZE :] + bytes(len(block) % 2)
    strip = [struct.pack(order + "HHII", tag, exif.LONG, 1, 0) for tag in (Base.StripOffsets, Base.StripByteCounts)]
    stand_in = pack_directory(strip, order)
    file = io.BytesIO(header(order, HEADER_SIZE + len(head)) + head + stand_in)
    blocks = {code: photo.tags[name] for name, code in ELSEWHERE.items() if name in photo.tags}
    tifffile.imwrite(
        file,
        photo.channels(),
        append=True,
        photometric=MIN_IS_BLACK if photo.grey else RGB,
        extrasamples=None if photo.alpha is None else [ALPHA],
        compression="zlib",
        compressionargs={"level": 1},
        predictor=True,
        resolution=photo.tags.get("dpi"),
        iccprofile=blocks.pop(Base.InterColorProfile, None),
        extratags=[(code, "B", len(contents), contents, True) for code, contents in blocks.items()],
        metadata=None,
        software=False,
    )
    data = file.getvalue()
    (second,) = struct.unpack_from(order + "I", data, HEADER_SIZE + len(head) + len(stand_in) - 4)
    ours = exif.directory(data, second, order)
    entries = ours | {tag: entry for tag, entry in camera.items() if tag not in {*LAYOUT, *ELSEWHERE.values()}}
    file.seek(end := len(data) + len(data) % 2)
    file.write(pack_directory([entries[tag] for tag in sorted(entries)], order))
    file.seek(0)
    file.write(header(order, end))
    return file.getvalue()
