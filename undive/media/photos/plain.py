"""WebP and BMP, for which Pillow does all that is needed."""

import io
from dataclasses import replace

from PIL import BmpImagePlugin, Image, WebPImagePlugin

from ..orientation import upright
from .photo import Photo, check_single, check_size

QUALITY = 95


def read_webp(data: bytes) -> Photo:
    image = WebPImagePlugin.WebPImageFile(io.BytesIO(data))
    check_size(*image.size)
    check_single(image.n_frames)
    photo = Photo.of_image(image)
    return replace(photo, tags=photo.tags | {"lossless": b"VP8L" in data and b"VP8 " not in data})


def write_webp(photo: Photo) -> bytes:
    file = io.BytesIO()
    options = {name: photo.tags[name] for name in ("exif", "icc_profile", "xmp", "lossless") if name in photo.tags}
    Image.fromarray(photo.channels(8)).save(file, "WEBP", quality=QUALITY, **options)
    return file.getvalue()


def read_bmp(data: bytes) -> Photo:
    image = BmpImagePlugin.BmpImageFile(io.BytesIO(data))
    check_size(*image.size)
    return Photo.of_image(image)


def write_bmp(photo: Photo) -> bytes:
    """BMP has no place for tags. Readers ignore what follows the pixels, so undive's record goes there."""
    file, pixels = io.BytesIO(), upright(photo.channels(8, alpha=False), photo.orientation)
    Image.fromarray(pixels).save(file, "BMP", **{name: photo.tags[name] for name in photo.tags.keys() & {"dpi"}})
    return file.getvalue() + photo.tags.get("xmp", b"")
