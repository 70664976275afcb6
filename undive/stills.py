"""One picture: an array, a PIL image or a photo file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from .errors import MediaError, report_losses
from .media.orientation import side_by_side
from .media.photos import MAX_PIXELS, Photo, photo_format, read_photo, write_photo
from .model import UnDIVE, check_range, choose_model
from .options import Look, Options
from .output import PathLike, resolve, staging
from .planes import Planes

Picture = TypeVar("Picture", Image.Image, np.ndarray)


def checked(array: np.ndarray) -> np.ndarray:
    """The array as the renderers take it: C-contiguous uint8, uint16 or float32."""
    if not isinstance(array, np.ndarray):
        raise ValueError(f"expected a PIL image or a numpy array, got {type(array).__name__}")
    if array.ndim != 3 or array.shape[2] != 3 or not array.size:
        raise ValueError(f"expected an RGB array of shape (H, W, 3), got shape {array.shape}")
    if array.size > 3 * MAX_PIXELS:
        raise MediaError(f"an array of shape {array.shape} is past the limit, {MAX_PIXELS // 10**6} megapixels")
    if array.dtype.kind == "f":
        check_range(float(array.min()), float(array.max()))
    elif array.dtype.kind != "u" or array.itemsize > 2:
        raise ValueError(f"expected uint8, uint16 or floats in [0, 1], got {array.dtype}")
    return np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("="))


def enhance_array(array: np.ndarray, model: UnDIVE, look: Look) -> np.ndarray:
    source = checked(array)
    result = np.empty_like(source)
    model.enhance_planes(Planes.rgb(source), Planes.rgb(result), look)
    return result.astype(array.dtype, copy=False)


def enhance(picture: Picture, *, model: UnDIVE | None = None, **options: Any) -> Picture:
    """A PIL image, or an (H, W, 3) RGB array of uint8, uint16 or floats in [0, 1] -> a new one of the same kind.

    `options` are those of `undive.options.Look`.
    """
    look = Look(**options)
    model = choose_model(model, look)
    if not isinstance(picture, Image.Image):
        return enhance_array(picture, model, look)
    photo = Photo.of_image(picture)
    result = Image.fromarray(replace(photo, colour=enhance_array(photo.colour, model, look)).channels())
    stale = {"transparency", "background", *["icc_profile"] * (picture.mode == "CMYK")}
    result.info = {name: value for name, value in picture.info.items() if name not in stale}
    return result


def finished(photo: Photo, colour: np.ndarray, options: Options) -> Photo:
    """The photo with its new colours, alone or beside the old."""
    if not options.compare:
        return replace(photo, colour=colour)
    alpha = None if photo.alpha is None else side_by_side(photo.alpha, photo.alpha, photo.orientation)
    return replace(photo, colour=side_by_side(photo.colour, colour, photo.orientation), alpha=alpha)


def enhance_image(
    source: PathLike, output: PathLike | None = None, *, model: UnDIVE | None = None, **options: Any
) -> Path:
    """Restore a photo's colours and keep everything else. Returns the output, by default `NAME_enhanced` beside it."""
    path, chosen = Path(source), Options(**options)
    if chosen.preview:
        from .preview import write_preview  # it loads PyAV, which photos do not need

        return write_preview(path, output, model, chosen)
    photo, target = read_photo(path), resolve(path, output, chosen.name(path, path.suffix))
    photo_format(target)
    with staging(target, chosen.overwrite, path) as part:
        colour = enhance_array(photo.colour, choose_model(model, chosen), chosen)
        lost = write_photo(part, finished(photo, colour, chosen))
    report_losses(target, lost)
    return target
