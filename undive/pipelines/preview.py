"""Judging a clip without enhancing it all: a contact sheet of a few moments."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import ImageDraw

from ..media.photos import Photo, photo_format, write_photo
from ..media.staging import resolve, staging
from ..model import UnDIVE, choose_model
from ..options import Options, PathLike
from .moments import moments
from .record import Recipe

MOMENTS, STRENGTHS, TILE = 6, (0, 0.5, 0.75, 1), 480


@torch.no_grad()
def write_preview(
    path: Path, output: PathLike | None, model: UnDIVE | None, options: Options, recipe: Recipe | None = None
) -> Path:
    """One row for each moment, and one column for each strength."""
    target = resolve(path, output, options.result_name(path.stem, path.suffix))
    photo_format(target)
    model, strengths, rows = choose_model(model, options), sorted({*STRENGTHS, options.strength}), []
    recipe = recipe or Recipe.of(model, options, [path])
    record, analyser = recipe.record([path], target), recipe.analyser(model, replace(options, strength=1))
    for moment in moments(path, MOMENTS, options):
        before, after = moment.before_and_after(analyser, TILE)
        rows.append([moment.shown(before.lerp(after, strength)) for strength in strengths])
        when = "" if moment.time is None else f"{moment.time // 60:.0f}:{moment.time % 60:04.1f}   "
        for tile, strength in zip(rows[-1], strengths, strict=True):
            label = f"strength {strength:g}" if strength else f"{when}input"
            ImageDraw.Draw(tile).text((8, 6), label, "white", font_size=16, stroke_width=2, stroke_fill="black")
    sheet = np.vstack([np.hstack([np.asarray(tile) for tile in row]) for row in rows])
    with staging(target, options.overwrite, path, dated=True) as part:
        write_photo(part, Photo(sheet), str(record))
    return target
