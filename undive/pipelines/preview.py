"""Judging a clip without enhancing it all: a few moments, and a contact sheet of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw

from ..media import colour, orientation
from ..media.files import is_photo
from ..media.photos import Photo, photo_format, read_photo, write_photo
from ..media.planes import Planes
from ..media.source import Source, time_of
from ..media.staging import resolve, staging
from ..model import UnDIVE, choose_model
from ..options import Options, PathLike, Piece
from ..render.thumbnail import fitted, to_bytes
from .record import Recipe

MOMENTS, STRENGTHS, TILE = 6, (0, 0.5, 0.75, 1), 480


class Moment(NamedTuple):
    planes: Planes
    turn: int
    aspect: float = 1.0
    time: float | None = None

    def shown(self, picture: torch.Tensor) -> Image.Image:
        """A (3, h, w) picture of this moment, upright and with square pixels."""
        image = Image.fromarray(orientation.upright(to_bytes(picture), self.turn))
        across, down = (1.0, self.aspect) if self.turn in orientation.SIDEWAYS else (self.aspect, 1.0)
        return image.resize((max(round(image.width * across), 1), max(round(image.height * down), 1)))


def moments(path: Path, count: int, options: Piece) -> Iterator[Moment]:
    """Frames from across a video, or the one that a photo is. Their pixels may be overwritten."""
    if is_photo(path):
        photo = read_photo(path)
        yield Moment(photo.planes(), photo.orientation)
        return
    with Source(path, options.start, options.end) as source:
        turn, aspect = orientation.of_matrix(source.display_matrix), float(source.stream.sample_aspect_ratio or 1)
        for frame in source.moments(count):
            frame.make_writable()
            yield Moment(colour.planes(frame), turn, aspect, max(time_of(frame) - source.zero, 0))


@torch.no_grad()
def write_preview(
    path: Path, output: PathLike | None, model: UnDIVE | None, options: Options, recipe: Recipe | None = None
) -> Path:
    """One row for each moment, and one column for each strength."""
    target = resolve(path, output, options.result_name(path.stem, path.suffix))
    photo_format(target)
    model, strengths, rows = choose_model(model, options), sorted({*STRENGTHS, options.strength}), []
    record = (recipe or Recipe.of(model, options)).record([path], target)
    for moment in moments(path, MOMENTS, options):
        before = fitted(moment.planes, TILE)
        after = model(before, dehaze=options.dehaze, depth=options.depth)
        rows.append([moment.shown(before.lerp(after, strength)[0]) for strength in strengths])
        when = "" if moment.time is None else f"{moment.time // 60:.0f}:{moment.time % 60:04.1f}   "
        for tile, strength in zip(rows[-1], strengths, strict=True):
            label = f"strength {strength:g}" if strength else f"{when}input"
            ImageDraw.Draw(tile).text((8, 6), label, "white", font_size=16, stroke_width=2, stroke_fill="black")
    with staging(target, options.overwrite, path, dated=True) as part:
        write_photo(
            part, Photo(np.vstack([np.hstack([np.asarray(tile) for tile in row]) for row in rows])), str(record)
        )
    return target
