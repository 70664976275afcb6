"""HEIF with HEVC inside: `.heic` from phones, `.HIF` from cameras. libheif turns the pixels upright as it reads."""

import io
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import MediaError
from .. import boxes
from . import spaces
from .photo import Photo, check_size, tags_of, widened

QUALITY, PRESET = 70, "fast"  # the default preset takes twice as long for the same fidelity
HEVC_PIXELS, TILE = 35_651_584, 1024  # a picture past HEVC's highest level is stored as tiles
BT601, BT2020 = 6, 9  # as H.273 numbers matrices; the second is also its number for those primaries
SETTINGS = (
    "chroma",
    "pixel_aspect_ratio",
    "content_light_level",
    "mastering_display_colour_volume",
    "ambient_viewing_environment",
    "nominal_diffuse_white_luminance",
)


def library() -> Any:
    try:
        import pillow_heif
    except ImportError:
        raise MediaError("HEIC and HIF need undive's heic extra (pip install pillow-heif)") from None
    return pillow_heif


def read(data: bytes) -> Photo:
    if boxes.tail(data)[4:8] == b"mdat":  # libheif passes over tags that were cut off
        raise MediaError("it is truncated")
    file = library().open_heif(data, convert_hdr_to_8bit=False)
    check_size(*file.size)
    pixels, info = np.array(file), file.info
    if pixels.dtype == np.uint16:  # the low bits are zero, so white falls short of the top
        pixels >>= 16 - info["bit_depth"]
        pixels = widened(pixels, info["bit_depth"])
    library().set_orientation(info)
    tags = tags_of(info) | {"heif_settings": {name: info[name] for name in SETTINGS if name in info}}
    if info["metadata"]:
        tags["heif_items"] = info["metadata"]

    auxiliary = [kind for kind in info.get("aux", {}) if "alpha" not in kind and not kind.endswith("auxid:1")]
    lost = ["the HDR gain map" if "gainmap" in kind else "portrait mattes" for kind in auxiliary]
    if info["depth_images"]:
        lost.append("the depth map")
    if len(file) > 1:
        lost.append("further pictures in the file")
    return replace(Photo.of_channels(pixels, file.premultiplied_alpha), tags=tags, bits=info["bit_depth"], lost=lost)


def unread(data: bytes) -> list[str]:
    """What a HEIF or AVIF file holds that the decoders pass over."""
    top = dict(boxes.parse(data))
    lost = ["the HDR gain map"] if b"tmap" in top.get(b"ftyp", b"") else []
    if b"mpvd" in top or b"moov" in top:
        lost.append("the motion clip")
    if b"sefd" in top:
        lost.append("the maker's data after the picture")
    return lost


def matrix_for(primaries: int) -> int:
    return BT2020 if primaries == BT2020 else BT601


def stored_depth(photo: Photo) -> int:
    """Few decoders take 12 bits, so only a photo that had just that many gets them."""
    return photo.depth if photo.depth == 12 else min(photo.depth, 10)


def write(photo: Photo) -> bytes:
    pixels, tags, file = np.atleast_3d(photo.channels()), photo.tags, io.BytesIO()
    height, width, count = pixels.shape
    options: dict[str, Any] = {name: tags[name] for name in ("exif", "xmp", "icc_profile") if name in tags}
    options |= tags.get("heif_settings", {}) | {"metadata": tags.get("heif_items", [])}
    mode = ("L", "LA", "RGB", "RGBA")[count - 1]
    if pixels.dtype == np.uint16:
        mode += ";16"
        options["bit_depth"] = stored_depth(photo)
    primaries, transfer = spaces.code_points(tags)
    options |= {"color_primaries": primaries, "transfer_characteristics": transfer}
    options |= {"matrix_coefficients": matrix_for(primaries), "full_range_flag": 1}
    if width * height > HEVC_PIXELS:
        options["tile_size"] = TILE
    image = library().from_bytes(mode, (width, height), pixels.tobytes())
    image.save(file, quality=QUALITY, enc_params={"preset": PRESET}, **options)
    return file.getvalue()
