"""The photo formats: how each is recognised, what it holds, and what is therefore lost on the way into it."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...errors import MediaError
from ..files import PHOTOS, refuse_raw, require_file
from . import avif, exif, heif, jpeg, plain, png, spaces, tiff, xmp
from .photo import MAX_PIXELS, Photo

# Tags whose loss is named. The rest either say how to encode, or give a colour space, which is converted.
NAMES = {
    "exif": "EXIF",
    "xmp": "XMP",
    "icc_profile": "the colour profile",
    "extended_xmp": "extended XMP",
    "photoshop": "IPTC and Photoshop's data",
    "comments": "JPEG comments",
    "segments": "the maker's JPEG segments",
    "chunks": "PNG text and other chunks",
    "heif_items": "the maker's HEIF data",
}
USUAL = "exif", "xmp", "icc_profile"
HEAD = 64  # bytes by which a format is recognised


class Format(NamedTuple):
    signature: bytes  # a regular expression
    read: Callable[[bytes], Photo]
    write: Callable[[Photo], bytes]
    tags: tuple[str, ...]
    depth: Callable[[Photo], int] = lambda _: 8
    alpha: bool = True
    longest_side: int = MAX_PIXELS


JPEG_TAGS = *USUAL, "extended_xmp", "photoshop", "comments", "segments"
FORMATS = {
    "JPEG": Format(rb"\xff\xd8\xff", jpeg.read, jpeg.write, JPEG_TAGS, alpha=False, longest_side=65_500),
    "PNG": Format(rb"\x89PNG", png.read, png.write, (*USUAL, "cicp", "gamma", "chunks"), lambda _: 16),
    "TIFF": Format(rb"II[*+]\0|MM\0[*+]", tiff.read, tiff.write, (*USUAL, "photoshop"), lambda _: 16),
    "WEBP": Format(rb"RIFF....WEBP", plain.read_webp, plain.write_webp, USUAL, longest_side=16_383),
    "AVIF": Format(rb"....ftyp(....)*?avi[fs]", avif.read, avif.write, (*USUAL, "cicp"), heif.stored_depth),
    "HEIF": Format(rb"....ftyp", heif.read, heif.write, (*USUAL, "cicp", "heif_items"), heif.stored_depth),
    "BMP": Format(rb"BM", plain.read_bmp, plain.write_bmp, (), alpha=False),
}


def recognise(head: bytes) -> str | None:
    return next((kind for kind, each in FORMATS.items() if re.match(each.signature, head, re.S)), None)


def photo_format(path: Path) -> str:
    if path.suffix.lower() not in PHOTOS:
        raise MediaError(f"cannot write a photo to {path}: name a file ending in {', '.join(PHOTOS)}")
    return PHOTOS[path.suffix.lower()]


def read_photo(path: Path) -> Photo:
    require_file(path)
    refuse_raw(path)
    with path.open("rb") as file:
        kind = recognise(file.read(HEAD))
    if kind is None:
        raise MediaError(f"cannot read {path}: not a JPEG, PNG, TIFF, WebP, AVIF, HEIC or BMP picture")
    data = path.read_bytes()
    try:
        photo = FORMATS[kind].read(data)
    except Exception as error:  # what decoders raise on damaged files has no common base
        raise MediaError(f"cannot read {path}: {error}") from error

    if kind in ("AVIF", "HEIF"):
        photo.lost += heif.unread(data)
    photo.orientation = exif.orientation(photo.tags.get("exif", b""))
    return photo.without_previews()


def fit(photo: Photo, kind: str) -> Photo:
    """The photo as that format can hold it, with all that this loses added to `lost`."""
    holds = FORMATS[kind]
    held = set(holds.tags)
    if kind == "WEBP" and photo.grey:  # it becomes RGB, which a grey profile does not describe
        held.remove("icc_profile")
    if kind in ("AVIF", "TIFF") and exif.is_damaged(photo.tags.get("exif", b"")):  # their readers depend on it
        held.remove("exif")
    space = spaces.of_tags(photo.tags)
    if space and space.tag not in held:
        photo = photo.in_srgb()

    tags = {name: value for name, value in photo.tags.items() if name in held or name not in NAMES}
    lost = photo.lost + [name for tag, name in NAMES.items() if tag in photo.tags and tag not in held]
    if "xmp" in tags and "extended_xmp" not in tags:
        tags["xmp"] = xmp.EXTENSION.sub(b"", tags["xmp"])
    if photo.alpha is not None and not holds.alpha and photo.alpha.min() < 256**photo.alpha.itemsize - 1:
        lost.append("transparency")
    if photo.depth > min(holds.depth(photo), 8 * photo.colour.itemsize):
        lost.append(f"{photo.depth} bits")
    return replace(photo, tags=tags, lost=list(dict.fromkeys(lost)))


def write_photo(path: Path, photo: Photo, record: str = "") -> list[str]:
    """`record` is a line of ASCII for `read_record` to find. Returns what the result does not keep."""
    kind, (height, width, _) = photo_format(path), photo.colour.shape
    if max(height, width) > FORMATS[kind].longest_side:
        raise MediaError(f"{kind} cannot hold a picture of {width}x{height}")
    photo = fit(photo, kind)
    if packet := xmp.with_record(photo.tags.pop("xmp", b""), record):
        photo.tags["xmp"] = packet
    try:
        data = FORMATS[kind].write(photo)
    except Exception as error:  # nor has what encoders raise, on a size or on damaged tags
        raise MediaError(f"cannot write this photo as {kind}: {error}") from error
    path.write_bytes(data)  # given the file itself, Pillow takes a short write to a full disk for success
    return photo.lost
