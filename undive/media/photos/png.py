"""PNG. Its chunks are kept, known or not, unless they depend on the old pixels."""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace

from PIL import PngImagePlugin

from . import exif, spaces
from .photo import Photo, check_single, check_size, tags_of

SIGNATURE, END = b"\x89PNG\r\n\x1a\n", b"IEND\xaeB`\x82"
AFTER_HEADER, DEPTH = 33, 24  # places in every file
LEVEL = 2  # higher ones take much longer, and gain little on a photo
INCH = 0.0254  # metres
FULL_RANGE_RGB = b"\0\1"  # the second half of cICP
XMP, RAW_EXIF = b"XML:com.adobe.xmp\0", (b"Raw profile type exif\0", b"Raw profile type APP1\0")
PIXELS = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"
LAYOUT = b"bKGD", b"sBIT", b"hIST", b"sPLT", b"iDOT", b"acTL", b"fcTL"  # these describe how the old pixels were stored
REWRITTEN = b"iCCP", b"eXIf", b"cICP", b"pHYs"
HINTS = b"sRGB", b"gAMA", b"cHRM", b"mDCV", b"cLLI", b"mDCv", b"cLLi", b"tIME"  # kept, but no loss in another format
TEXT = b"tEXt", b"zTXt", b"iTXt"
STILL_TRUE = b"sCAL", b"sTER", b"oFFs"

Chunk = tuple[bytes, bytes]  # its type and contents


def chunks(data: bytes) -> Iterator[Chunk]:
    start, kind = len(SIGNATURE), b""
    while start + 8 <= len(data) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, data[start + 8 : start + 8 + length]
        start += length + 12


def pack(found: list[Chunk]) -> bytes:
    file = io.BytesIO()
    for chunk in found:
        PngImagePlugin.putchunk(file, *chunk)
    return file.getvalue()


def read(data: bytes) -> Photo:
    image = PngImagePlugin.PngImageFile(io.BytesIO(data))
    check_size(*image.size)
    check_single(image.n_frames)
    photo, found = Photo.of_image(image), list(chunks(data))
    if data[DEPTH] == 16:  # Pillow cuts these down to 8 bits
        from imagecodecs import png_decode

        deep = png_decode(SIGNATURE + pack([chunk for chunk in found if chunk[0] in PIXELS]))
        photo = replace(Photo.of_channels(deep), tags=photo.tags)

    for kind, contents in found:
        if kind == b"cICP":
            photo.tags["cicp"] = tuple(contents[:2])
            photo.tags["cicp_chunk"] = contents
        elif kind == b"pHYs":
            photo.tags["density"] = contents
        elif kind in TEXT and contents.startswith(RAW_EXIF):  # ImageMagick's: a name, a length, and then hexadecimal
            text = image.info[contents.partition(b"\0")[0].decode()]
            photo.tags = tags_of({"exif": bytes.fromhex("".join(text.split()[2:]))}) | photo.tags
        elif kind in PIXELS + LAYOUT + REWRITTEN or contents.startswith(XMP):
            continue
        elif kind in HINTS:
            photo.tags.setdefault("png_hints", []).append((kind, contents))
        elif kind in STILL_TRUE or kind[3:].islower():  # the last letter says whether it outlives a change of pixels
            photo.tags.setdefault("chunks", []).append((kind, contents))
        else:
            photo.lost.append(f"the {kind.decode('latin1')} chunk, which depends on the old pixels")
    return photo


def write(photo: Photo) -> bytes:
    from imagecodecs import PNG, png_encode

    tags, found = photo.tags, []
    if "cicp_chunk" in tags:
        found.append((b"cICP", tags["cicp_chunk"]))
    elif "cicp" in tags and spaces.UNSPECIFIED not in spaces.code_points(tags):
        found.append((b"cICP", bytes(tags["cicp"]) + FULL_RANGE_RGB))
    if "icc_profile" in tags:
        found.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(tags["icc_profile"])))
    if "density" in tags:
        found.append((b"pHYs", tags["density"]))
    elif "dpi" in tags:
        found.append((b"pHYs", struct.pack(">IIB", *(round(dots / INCH) for dots in tags["dpi"]), 1)))
    if "exif" in tags:
        found.append((b"eXIf", tags["exif"].removeprefix(exif.HEADER)))
    if "xmp" in tags:
        found.append((b"iTXt", XMP + bytes(4) + tags["xmp"]))  # not compressed, and in no language
    found += tags.get("png_hints", []) + tags.get("chunks", [])
    data = png_encode(photo.channels(), LEVEL, filter=PNG.FILTER.PAETH)
    return b"".join([data[:AFTER_HEADER], pack(found), data[AFTER_HEADER:]])
