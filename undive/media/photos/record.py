"""Finding undive's record in a result, without decoding its pixels."""

import mmap
from pathlib import Path
from typing import BinaryIO

from .. import boxes
from . import jpeg, png, tiff, xmp
from .formats import HEAD, recognise

LONGEST = 2**16  # bytes of a record


def find(kind: str, data: mmap.mmap) -> str:
    if kind == "JPEG":
        packets = (contents for _, contents, _ in jpeg.segments(data) if contents.startswith(jpeg.XMP[1]))
        return xmp.value(next(packets, b""), xmp.RECORD)
    start = data.find(b"undive:Record", 0)  # every other format stores its XMP whole, as plain text
    return xmp.value(data[start - 1 : start + LONGEST], xmp.RECORD) if start > 0 else ""


def is_whole(kind: str, file: BinaryIO, data: mmap.mmap) -> bool:
    if kind == "TIFF":
        import tifffile

        file.seek(0)
        with tifffile.TiffFile(file) as opened:
            return tiff.is_whole(opened.pages.first, len(data))
    if kind in ("AVIF", "HEIF"):
        return max(span.end for span in boxes.spans(file)) == len(data)
    if kind == "WEBP":
        return int.from_bytes(data[4:8], "little") + 8 <= len(data)
    return data[-HEAD:].endswith({"JPEG": jpeg.END, "PNG": png.END, "BMP": xmp.EMPTY[-8:]}[kind])


def read_record(path: Path) -> str:
    """What `write_photo` stored as `record`: empty if there is none, or the file is unreadable or cut short."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if kind := recognise(data[:HEAD]):
                record = find(kind, data)
                return record if record and is_whole(kind, file, data) else ""
            return ""
    except Exception:  # what parsers raise on damaged files has no common base
        return ""
