"""One picture: an array, a PIL image or a photo file."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image

from ..analysis.analyser import Analyser
from ..errors import MediaError, report_losses
from ..media.orientation import side_by_side
from ..media.photos import MAX_PIXELS, Photo, photo_format, write_photo
from ..media.planes import Planes
from ..media.staging import resolve, staging
from ..model import UnDIVE, check_range, choose_model
from ..options import Options, PathLike, documented
from ..render.frames import enhance_planes, render_planes
from .preview import write_preview
from .record import Recipe, analyser_for
from .study import Studied, study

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


def enhance_array(array: np.ndarray, analyser: Analyser) -> np.ndarray:
    source = checked(array)
    result = np.empty_like(source)
    enhance_planes(Planes.rgb(source), Planes.rgb(result), analyser)
    return result.astype(array.dtype, copy=False)


def enhance_pillow(picture: Image.Image, analyser: Analyser) -> Image.Image:
    photo = Photo.of_image(picture).without_previews()
    colour = np.empty_like(checked(photo.colour))
    enhance_planes(photo.planes(), Planes.rgb(colour), analyser)
    result = Image.fromarray(replace(photo, colour=colour).channels())
    stale = {"transparency", "background", "icc_profile"}  # `photo.tags` has the profile, unless it was CMYK's
    result.info = {name: value for name, value in picture.info.items() if name not in stale}
    result.info |= {name: photo.tags[name] for name in ("icc_profile", "exif", "xmp") if name in photo.tags}
    return result


@documented
def enhance(
    picture: Picture,
    *,
    strength: float = 1.0,
    exposure: float = 0.0,
    warmth: float = 0.0,
    tint: float = 0.0,
    saturation: float = 1.0,
    water: float = 1.0,
    clarity: float = 0.0,
    dehaze: float = 0.0,
    depth: str = "learned",
    look: PathLike | None = None,
    model: UnDIVE | None = None,
    weights: PathLike | None = None,
    device: str | None = None,
) -> Picture:
    """A PIL image, or an (H, W, 3) RGB array of uint8, uint16 or floats in [0, 1] -> a new one of the same kind."""
    options = Options.among(locals())
    analyser = analyser_for(choose_model(model, options), options, [])
    if not isinstance(picture, Image.Image):
        return enhance_array(picture, analyser)
    return enhance_pillow(picture, analyser)


def recoloured(photo: Photo, colour: np.ndarray, options: Options) -> Photo:
    """The photo with its new colours, alone or beside the old."""
    if not options.compare:
        return replace(photo, colour=colour)
    alpha = None if photo.alpha is None else side_by_side(photo.alpha, photo.alpha, photo.orientation)
    return replace(photo, colour=side_by_side(photo.colour, colour, photo.orientation), alpha=alpha)


def write_image(
    path: Path,
    output: PathLike | None,
    model: UnDIVE | None,
    options: Options,
    recipe: Recipe | None = None,
    studied: Studied | None = None,
) -> Path:
    if options.preview:
        return write_preview(path, output, model, options, recipe)
    model, target = choose_model(model, options), resolve(path, output, options.result_name(path.stem, path.suffix))
    recipe = recipe or Recipe.of(model, options, [path])
    record, photo, correction = studied or study([(path, target)], recipe.analyser(model, options), recipe)[0]
    photo_format(target)
    with staging(target, options.overwrite, path, dated=True) as part:
        colour = np.empty_like(photo.colour)
        render_planes(photo.planes(), Planes.rgb(colour), correction, model, torch.get_num_threads())
        lost = write_photo(part, recoloured(photo, colour, options), str(record))
    report_losses(target, lost)
    return target


@documented
def enhance_image(
    source: PathLike,
    output: PathLike | None = None,
    *,
    strength: float = 1.0,
    exposure: float = 0.0,
    warmth: float = 0.0,
    tint: float = 0.0,
    saturation: float = 1.0,
    water: float = 1.0,
    clarity: float = 0.0,
    dehaze: float = 0.0,
    depth: str = "learned",
    lock: bool = False,
    look: PathLike | None = None,
    model: UnDIVE | None = None,
    weights: PathLike | None = None,
    device: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    compare: bool = False,
    preview: bool = False,
) -> Path:
    """Restore a photo's colours and keep everything else. Returns the output, by default `NAME_enhanced` beside it.

    `output` is a file, whose extension chooses the format, or a folder.
    """
    return write_image(Path(source), output, model, Options.among(locals()))
