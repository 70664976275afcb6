"""A photo in memory. Pixels stay as they were stored, so the orientation tag and the colour profile still hold."""

import io
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from ...errors import MediaError
from ..planes import Planes
from . import exif, spaces, xmp

MAX_PIXELS = 150_000_000
STRIP = 32  # rows that are converted at a time, to stay in the cache
GREY = np.array([0.299, 0.587, 0.114], np.float32)
PILLOW_TAGS = "exif", "icc_profile", "xmp", "dpi", "gamma", "chromaticity"


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(f"it is past the limit for photos, {MAX_PIXELS // 10**6} megapixels")


def check_single(count: int) -> None:
    if count > 1:
        raise MediaError(f"it holds {count} pictures; save them as separate files")


def tags_of(info: dict[Any, Any]) -> dict[str, Any]:
    """From what Pillow or pillow-heif found."""
    tags = {name: info[name] for name in PILLOW_TAGS if info.get(name)}
    if "exif" in tags:  # some formats leave the header out
        tags["exif"] = exif.HEADER + tags["exif"].removeprefix(exif.HEADER)
    if isinstance(tags.get("xmp"), str):
        tags["xmp"] = tags["xmp"].encode()
    if nclx := info.get("nclx_profile"):
        tags["cicp"] = nclx["color_primaries"], nclx["transfer_characteristics"]
    if "srgb" in info:  # a PNG's sRGB chunk overrides these
        tags.pop("gamma", None)
        tags.pop("chromaticity", None)
    return tags


def widened(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Values of 8 to 16 bits, scaled to fill their type."""
    spare = 8 * pixels.itemsize - bits
    return (pixels << spare) | (pixels >> (bits - spare)) if spare else pixels


@dataclass
class Photo:
    colour: np.ndarray  # (H, W, 3), uint8 or uint16, C-contiguous
    alpha: np.ndarray | None = None
    grey: bool = False
    orientation: int = 1
    tags: dict[str, Any] = field(default_factory=dict)  # `formats.FORMATS` says which of them a format holds
    bits: int | None = None  # of the file, where that is not the array's
    lost: list[str] = field(default_factory=list)  # what the file had, and no result will

    @classmethod
    def of_channels(cls, pixels: np.ndarray, premultiplied: bool = False) -> Self:
        """From grey or RGB, with or without alpha."""
        pixels = np.atleast_3d(pixels)
        grey, alpha = pixels.shape[2] < 3, pixels[..., -1] if pixels.shape[2] in (2, 4) else None
        colour = pixels[..., [0, 0, 0]] if grey else pixels[..., :3]
        if premultiplied:
            peak = np.float32(np.iinfo(pixels.dtype).max)
            colour = np.minimum(colour * (peak / np.maximum(pixels[..., -1:], 1)), peak).round()
        return cls(np.ascontiguousarray(colour, pixels.dtype), alpha, grey)

    @classmethod
    def of_image(cls, image: Image.Image) -> Self:
        if image.mode in ("I", "F"):
            raise MediaError(f"pictures of mode {image.mode} (32 bits, with no fixed white) are not supported")
        image.load()  # a PNG's tags may follow its pixels
        tags, lost = tags_of(image.info), []
        if image.mode.startswith("I;16"):
            return replace(cls.of_channels(np.asarray(image).astype(np.uint16)), tags=tags)
        if image.mode in ("CMYK", "LAB"):
            lost.append(f"{image.mode}, which becomes sRGB")
            if profile := tags.pop("icc_profile", None):
                from PIL import ImageCms

                srgb = ImageCms.createProfile("sRGB")
                image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:
            mode += "A"
        image = image if image.mode == mode else image.convert(mode)
        pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
        for top in range(0, image.height, STRIP):
            strip = image.crop((0, top, image.width, min(top + STRIP, image.height)))
            pixels[top : top + STRIP] = np.atleast_3d(np.asarray(strip))
        return replace(cls.of_channels(pixels), tags=tags, lost=lost)

    @property
    def depth(self) -> int:
        return self.bits or 8 * self.colour.itemsize

    def planes(self) -> Planes:
        """A view of the colours, with what their values mean."""
        planes, space = Planes.rgb(self.colour)._replace(orientation=self.orientation), spaces.of_tags(self.tags)
        if space is None:
            return planes
        return planes._replace(encoding=planes.encoding._replace(curves=space.curves, gamut=space.gamut))

    def without_previews(self) -> Self:
        """Thumbnails and previews would go on showing the old colours."""
        tags = dict(self.tags)
        if "exif" in tags:
            tags["exif"] = exif.without_previews(tags["exif"])
        if "xmp" in tags:
            tags["xmp"] = xmp.STALE.sub(b"", tags["xmp"])
        return replace(self, tags=tags)

    def in_srgb(self) -> Self:
        """For a format that cannot state this photo's colour space. What sRGB cannot show is clipped."""
        space = spaces.of_tags(self.tags)
        if space is None:
            return self
        colour, peak = np.empty_like(self.colour), np.float32(np.iinfo(self.colour.dtype).max)
        for top in range(0, len(colour), STRIP):
            colour[top : top + STRIP] = (peak * space.to_srgb(self.colour[top : top + STRIP] / peak)).round()
        tags = {name: value for name, value in self.tags.items() if name not in spaces.TAGS}
        return replace(self, colour=colour, tags=tags, lost=[*self.lost, f"{space.name}, which becomes sRGB"])

    def channels(self, bits: int = 16, alpha: bool = True) -> np.ndarray:
        """The inverse of `of_channels`, with values of at most `bits`."""
        pixels = self.colour
        if self.grey:
            pixels = (pixels @ GREY).round().astype(pixels.dtype)
        if alpha and self.alpha is not None:
            pixels = np.dstack([pixels, self.alpha])
        if bits >= 8 * pixels.itemsize:
            return pixels
        scaled = pixels * np.float32((2**bits - 1) / np.iinfo(pixels.dtype).max)
        return scaled.round(out=scaled).astype(np.uint8 if bits == 8 else np.uint16)
