"""TIFF and BigTIFF. tifffile handles the pixels. Pillow handles the tags, since tifffile writes no EXIF or GPS."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import IFD, Base

from ...errors import MediaError
from ..files import RAW_ADVICE
from . import exif, photoshop
from .photo import Photo, check_single, check_size, widened

ELSEWHERE = {"icc_profile": Base.InterColorProfile, "xmp": Base.XMLPacket, "photoshop": Base.ImageResources}
LAYERS = 37724
# Tags that say how the old pixels were stored.
LAYOUT = {*range(254, 267), 273, *range(277, 282), 284, 288, 289, *range(317, 342), 347, *range(512, 533)}
MIN_IS_WHITE, MIN_IS_BLACK, RGB = 0, 1, 2  # photometric interpretations
PREMULTIPLIED, ALPHA = 1, 2  # kinds of extra sample
UNSIGNED = 1


def read_pixels(page: Any, data: bytes) -> Photo:
    if page.bitspersample > 16 or page.sampleformat != UNSIGNED:
        raise MediaError("pictures of signed, floating-point or 32-bit values have no fixed white: save it in 16 bits")
    if page.photometric not in (MIN_IS_WHITE, MIN_IS_BLACK, RGB) or page.bitspersample < 8:
        photo = Photo.of_image(TiffImagePlugin.TiffImageFile(io.BytesIO(data)))  # palettes, CMYK and the like
        return replace(photo, bits=max(page.bitspersample, 8))

    planes = page.asarray(squeeze=False)[:, 0]  # samples lie along the first axis or along the last
    pixels = widened(np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1), page.bitspersample)
    used = 3 if page.photometric == RGB else 1
    if page.photometric == MIN_IS_WHITE:
        pixels[..., 0] = ~pixels[..., 0]
    extra = page.extrasamples[0] if page.extrasamples else ALPHA
    if extra in (PREMULTIPLIED, ALPHA):
        used += 1
    photo = Photo.of_channels(pixels[..., :used], extra == PREMULTIPLIED)
    photo.orientation = page.tags.valueof(Base.Orientation, 1)
    if pixels.shape[2] > used:
        photo.lost.append("extra channels")
    if profile := page.iccprofile:
        photo.tags["icc_profile"] = profile
    return photo


def read_tags(file: Any, data: bytes, photo: Photo) -> None:
    page, stored, kept = file.pages.first, Image.Exif(), Image.Exif()
    stored.bigtiff, stored.endian = file.is_bigtiff, file.byteorder
    stored.load_from_fp(io.BytesIO(data), page.offset)
    stale = {*LAYOUT, *ELSEWHERE.values(), LAYERS}
    if page.is_shaped:  # tifffile's note of the array's shape
        stale.add(Base.ImageDescription)
    kept.endian = file.byteorder  # a maker's note is in it
    kept.update({tag: stored[tag] for tag in stored.keys() - stale})
    kept.update({tag: stored.get_ifd(tag) for tag in (IFD.Exif, IFD.GPSInfo) if tag in kept})
    if IFD.Interop in kept.get(IFD.Exif, {}):
        kept[IFD.Exif][IFD.Interop] = stored.get_ifd(IFD.Interop)
    if Base.Orientation in kept:  # Pillow turns upright the pixels that it reads
        kept[Base.Orientation] = int(photo.orientation)
    photo.tags["exif"] = kept.tobytes()
    if packet := page.tags.valueof(Base.XMLPacket):
        photo.tags.setdefault("xmp", packet.encode() if isinstance(packet, str) else bytes(packet))
    if resources := page.tags.valueof(Base.ImageResources):
        photo.tags["photoshop"] = photoshop.without_thumbnail(resources)
    if LAYERS in page.tags:
        photo.lost.append("Photoshop's layers")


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
        photo = read_pixels(page, data)
        read_tags(file, data, photo)
    return photo


def is_whole(page: Any, size: int) -> bool:
    return max(np.add(page.dataoffsets, page.databytecounts)) <= size


def write(photo: Photo) -> bytes:
    import tifffile

    block, file, tags = photo.tags.get("exif", b""), io.BytesIO(), Image.Exif()
    tags.load(block)
    tags.endian = exif.byte_order(block) if block else "<"
    tifffile.imwrite(
        file,
        photo.channels(),
        byteorder="<" if tags.endian == "<" else ">",
        photometric=MIN_IS_BLACK if photo.grey else RGB,
        extrasamples=None if photo.alpha is None else [ALPHA],
        compression="zlib",
        compressionargs={"level": 1},
        predictor=True,
    )
    file.seek(0)
    layout = Image.Exif()
    layout.load_from_fp(file)
    for tag in LAYOUT & tags.keys():
        del tags[tag]
    tags.update({tag: layout[tag] for tag in LAYOUT & layout.keys()})
    tags.update({tag: photo.tags[name] for name, tag in ELSEWHERE.items() if name in photo.tags})
    if "dpi" in photo.tags and Base.XResolution not in tags:
        tags[Base.XResolution], tags[Base.YResolution] = photo.tags["dpi"]
    # EXIF is itself the head of a TIFF. Pillow moves the strips' offsets on by its length.
    return tags.tobytes().removeprefix(exif.HEADER) + file.getvalue()
