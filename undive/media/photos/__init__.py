"""Photos, with their EXIF, profile, alpha and bit depth. Pixels stay as stored, so the orientation tag still holds."""

import io
import re
import struct
import warnings
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from ...errors import MediaError
from ..files import PHOTOS, require_file
from ..orientation import upright
from . import xmp
from .record import read_record as read_record

MAX_PIXELS = 150_000_000
KEPT = "exif", "icc_profile", "nclx_profile", "xmp", "dpi", "comment"
TAG, EXIF = ExifTags.Base, b"Exif\0\0"
# TIFF tags that say how the pixels are laid out, or that are kept elsewhere.
LAYOUT = {*range(254, 267), 273, *range(277, 282), 284, *range(317, 342), 347, *range(512, 533), 700, 34675, 37724}
# XMP that points to a gain map or a motion clip appended to the file, which is not carried over.
APPENDED = (
    rb"(?s)<(G?Container:Directory|(?:hdrgm|HDRGainMap):\w+)\b.*?</\1>"
    rb'|\s(?:xmlns:hdrgm|(?:hdrgm:|HDRGainMap:|G?Camera:MotionPhoto|GCamera:MicroVideo)\w*)="[^"]*"'
)


@dataclass
class Photo:
    colour: np.ndarray  # (H, W, 3), uint8 or uint16, C-contiguous
    alpha: np.ndarray | None = None
    grey: bool = False
    orientation: int = 1
    tags: dict[str, Any] = field(default_factory=dict)  # as Pillow's `save` takes them

    @classmethod
    def of_channels(cls, pixels: np.ndarray) -> Self:
        """From grey or RGB, with or without alpha."""
        pixels = np.atleast_3d(pixels)
        grey, alpha = pixels.shape[2] < 3, pixels[..., -1] if pixels.shape[2] in (2, 4) else None
        return cls(np.ascontiguousarray(pixels[..., [0, 0, 0]] if grey else pixels[..., :3]), alpha, grey)

    @classmethod
    def of_image(cls, image: Image.Image) -> Self:
        if image.mode in ("I", "F"):
            raise MediaError(f"pictures of mode {image.mode} (32 bits, with no fixed white) are not supported")
        if image.mode.startswith("I;16"):
            return cls.of_channels(np.asarray(image).astype(np.uint16))
        if image.mode == "CMYK" and image.info.get("icc_profile"):
            from PIL import ImageCms

            profile = io.BytesIO(image.info["icc_profile"])
            image = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
        mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
        image = image if image.mode == mode else image.convert(mode)
        pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
        for top in range(0, image.height, 32):  # strips stay in the cache, which is over three times as fast
            strip = image.crop((0, top, image.width, min(top + 32, image.height)))
            pixels[top : top + 32] = np.atleast_3d(np.asarray(strip))
        return cls.of_channels(pixels)

    def channels(self, bits: int = 16, alpha: bool = True) -> np.ndarray:
        """The inverse of `of_channels`, in at most `bits`."""
        pixels = self.colour
        if self.grey:
            pixels = (pixels @ np.array([0.299, 0.587, 0.114], np.float32)).round().astype(pixels.dtype)
        if alpha and self.alpha is not None:
            pixels = np.dstack([pixels, self.alpha])
        return ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8) if 8 * pixels.itemsize > bits else pixels


def register_heif(path: Path) -> Any:
    try:
        import pillow_heif
    except ImportError:
        raise MediaError(f"{path}: HEIC needs undive's heic extra (pip install pillow-heif)") from None
    pillow_heif.register_heif_opener(thumbnails=False)
    return pillow_heif


def read_deep(path: Path, image: Any) -> np.ndarray | None:
    """The pixels of a picture with more than 8 bits a channel, which Pillow would cut down."""
    if image.format == "HEIF" and image.info.get("bit_depth", 8) > 8:
        return np.asarray(register_heif(path).open_heif(path, convert_hdr_to_8bit=False))
    if image.format == "PNG":
        deep = ";16" in str(image.tile[0].args)
    else:
        deep = image.format == "TIFF" and np.max(image.tag_v2.get(TAG.BitsPerSample, 8)) == 16
    if not deep or image.mode not in ("RGB", "RGBA"):
        return None
    import av

    decoder: Any = av.CodecContext.create(image.format.lower(), "r")
    frame = (decoder.decode(av.Packet(path.read_bytes())) + decoder.decode(None))[0]
    return frame.to_ndarray(format="rgba64le" if image.mode == "RGBA" else "rgb48le")


def read_tags(image: Any) -> dict[str, Any]:
    tags = {name: image.info[name] for name in KEPT if image.info.get(name)}
    if image.format == "TIFF":
        exif = image.getexif()
        for tag in LAYOUT & exif.keys():
            del exif[tag]
        tags["exif"] = exif.tobytes()
    if "exif" in tags:  # WebP leaves out the header that JPEG needs
        tags["exif"] = EXIF + tags["exif"].removeprefix(EXIF)
    if image.mode == "CMYK":
        tags.pop("icc_profile", None)
    if "xmp" in tags:
        tags["xmp"] = re.sub(APPENDED, b"", tags["xmp"] if isinstance(tags["xmp"], bytes) else tags["xmp"].encode())
    if image.format in ("JPEG", "MPO") and image.mode == "RGB":
        tags["subsampling"] = max(JpegImagePlugin.get_sampling(image), 0)
        captions = (data for marker, data in image.applist if marker == "APP13")  # IPTC
        tags["extra"] = b"".join(b"\xff\xed" + (len(data) + 2).to_bytes(2) + data for data in captions)
    return tags


def read_photo(path: Path) -> Photo:
    require_file(path)
    formats = ["JPEG", "PNG", "TIFF", "WEBP", "BMP"]
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of size, and of makers' odd EXIF
        if file.read(8)[4:] == b"ftyp":
            register_heif(path)
            formats = ["HEIF"]
        try:
            image: Any = Image.open(file, formats=formats)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format in ("PNG", "WEBP", "TIFF") and getattr(image, "n_frames", 1) > 1 and not reduced(image):
                raise MediaError(f"it holds {image.n_frames} pictures; save them as separate files")
            deep = read_deep(path, image)
            photo = Photo.of_image(image) if deep is None else Photo.of_channels(deep)
            orientation = image.getexif().get(TAG.Orientation, 1)  # for PNG this also reads tags that follow the pixels
            photo.orientation, photo.tags = orientation, read_tags(image)
        except Image.DecompressionBombError:
            raise MediaError(f"{path} is past the limit for photos, {MAX_PIXELS // 10**6} megapixels") from None
        except Image.UnidentifiedImageError:
            raise MediaError(f"cannot read {path}: not a JPEG, PNG, TIFF, WebP, BMP or HEIC picture") from None
        except Exception as error:  # what decoders raise on damaged files has no common base
            raise MediaError(f"cannot read {path}: {error}") from error
    return photo


def reduced(image: Any) -> bool:
    """Whether a TIFF's second page is only a thumbnail of its first."""
    size = image.size
    image.seek(1)
    smaller = image.format == "TIFF" and image.width < size[0] and image.tag_v2.get(TAG.NewSubfileType, 0) & 1
    image.seek(0)
    return bool(smaller)


def write_tiff(path: Path, pixels: np.ndarray, tags: dict[str, Any]) -> None:
    """EXIF is itself a TIFF header, so a TIFF is that with the layout's tags and one strip after it."""
    exif, (height, width, count) = Image.Exif(), np.atleast_3d(pixels).shape
    exif.load(tags.get("exif", b""))
    exif.endian = exif.endian or "<"
    strip = zlib.compress(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(exif.endian)).data, 1)  # type: ignore[arg-type]
    exif.update({256: width, 257: height, 258: (8 * pixels.itemsize,) * count, 259: 8, 262: 1 + (count > 2), 273: 0})
    exif.update({277: count, 278: height, 279: len(strip)} | ({338: 2} if count in (2, 4) else {}))
    exif.update({tag: tags[name] for tag, name in ((34675, "icc_profile"), (700, "xmp")) if name in tags})
    with path.open("wb") as file:
        file.writelines([exif.tobytes().removeprefix(EXIF), strip])


def write_png(path: Path, pixels: np.ndarray, tags: dict[str, Any]) -> None:
    text = PngImagePlugin.PngInfo()
    if "xmp" in tags:
        text.add_itxt("XML:com.adobe.xmp", tags["xmp"].decode(errors="replace"))
    if pixels.dtype == np.uint8 or pixels.ndim == 2:
        Image.fromarray(pixels).save(path, "PNG", compress_level=2, pnginfo=text, **tags)
        return
    # Pillow cannot write 16-bit colour. It writes the tags around one pixel, whose place the real ones take.
    stand_in, (height, width, count) = io.BytesIO(), pixels.shape
    Image.new("RGB", (1, 1)).save(stand_in, "PNG", pnginfo=text, **tags)
    data, rows = stand_in.getvalue(), pixels.astype(">u2").reshape(height, -1).view(np.uint8)
    upward = np.pad(np.diff(rows, axis=0, prepend=np.uint8(0)), ((0, 0), (1, 0)), constant_values=2)  # filter 2
    with path.open("wb") as file:
        file.write(data[:8])
        PngImagePlugin.putchunk(
            file, b"IHDR", struct.pack(">2I5B", width, height, 16, {2: 4, 3: 2, 4: 6}[count], 0, 0, 0)
        )
        file.write(data[33 : data.rindex(b"IDAT") - 4])
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(upward.data, 2))
        PngImagePlugin.putchunk(file, b"IEND")


def photo_format(path: Path) -> str:
    if path.suffix.lower() not in PHOTOS:
        raise MediaError(f"cannot write a photo to {path}: name a file ending in {', '.join(PHOTOS)}")
    return PHOTOS[path.suffix.lower()]


def write_photo(path: Path, photo: Photo, record: str = "") -> list[str]:
    """`record` is a line of ASCII for `read_record` to find. Returns what the format could not hold."""
    kind, tags = photo_format(path), photo.tags
    if packet := xmp.with_record(tags.get("xmp", b""), record):
        tags = tags | {"xmp": packet}
    bits, alpha = 16 if kind in ("PNG", "TIFF", "HEIF") else 8, kind not in ("JPEG", "BMP")
    pixels = photo.channels(bits, alpha)
    if max(pixels.shape) > {"JPEG": 65_500, "WEBP": 16_383}.get(kind, MAX_PIXELS):
        raise MediaError(f"{kind} cannot hold a picture of {pixels.shape[1]}x{pixels.shape[0]}")
    if kind == "TIFF":
        write_tiff(path, pixels, tags)
    elif kind == "PNG":
        write_png(path, pixels, tags)
    elif kind == "HEIF":
        mode = ("L", "LA", "RGB", "RGBA")[np.atleast_3d(pixels).shape[2] - 1] + ";16" * (pixels.itemsize - 1)
        heif = register_heif(path).from_bytes(mode, pixels.shape[1::-1], pixels.tobytes())
        heif.info.update(tags)
        heif.save(path, quality=70)
    else:
        Image.fromarray(upright(pixels, photo.orientation) if kind == "BMP" else pixels).save(
            path, kind, quality=95, **tags
        )
    if kind == "BMP" and record:
        with path.open("ab") as file:
            file.write(xmp.with_record(b"", record))
    lost = ["transparency"] * (photo.alpha is not None and not alpha) + ["16 bits"] * (8 * photo.colour.itemsize > bits)
    return lost + ["EXIF and the colour profile"] * (kind == "BMP" and bool({"exif", "icc_profile"} & tags.keys()))
