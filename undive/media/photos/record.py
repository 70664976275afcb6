"""Finding undive's record in a result, without decoding its pixels."""

import os
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from . import xmp

ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


def boxes_end(file: BinaryIO) -> int:
    """Where a HEIF or AVIF file ends, by its boxes' own account."""
    end = file.seek(0)
    while header := file.read(16):
        size, _, long_size = struct.unpack(">I4sQ", header.ljust(16))
        end = file.seek(end + max(long_size if size == 1 else size, 8))
    return end


def is_whole(file: BinaryIO, image: Any) -> bool:
    size = file.seek(0, os.SEEK_END)
    if ending := ENDINGS.get(image.format):
        file.seek(size - len(ending))
        return file.read() == ending
    if image.format == "TIFF":
        return image.tag_v2[ExifTags.Base.StripOffsets][-1] + image.tag_v2[ExifTags.Base.StripByteCounts][-1] <= size
    return image.format == "WEBP" or boxes_end(file) == size  # a WebP's XMP comes last


def read_record(path: Path) -> str:
    """What `write_photo` stored as `record`: empty if there is none, or the file is unreadable or cut short."""
    from . import register_heif

    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            head = file.read(8)
            if head.startswith(b"BM"):  # it has no place for tags, so the record follows the length that it declares
                file.seek(int.from_bytes(head[2:6], "little"))
                return xmp.value(file.read(), xmp.RECORD)
            if head[4:] == b"ftyp":
                register_heif(path)
            image = Image.open(file, formats=["HEIF"] if head[4:] == b"ftyp" else ["JPEG", "PNG", "TIFF", "WEBP"])
            record = xmp.value(image.info.get("xmp") or b"", xmp.RECORD)
            return record if record and is_whole(file, image) else ""
    except Exception:  # what decoders raise on damaged files has no common base
        return ""
