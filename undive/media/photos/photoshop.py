"""Photoshop's resources, in which JPEG and TIFF keep IPTC captions, paths and another thumbnail."""

import struct

THUMBNAILS = 0x0409, 0x040C


def without_thumbnail(resources: bytes) -> bytes:
    kept, start = b"", 0
    while resources.startswith(b"8BIM", start) and start + 12 <= len(resources):
        code, name_length = struct.unpack_from(">HB", resources, start + 4)
        contents = start + 12 + name_length // 2 * 2  # names and contents are padded to an even length
        length = int.from_bytes(resources[contents - 4 : contents])
        end = contents + length + length % 2
        if code not in THUMBNAILS:
            kept += resources[start:end]
        start = end
    return kept + resources[start:]
