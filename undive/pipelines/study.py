"""Reading and analysing photos. A small one is mostly analysis, which takes half of the time in a batch."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from ..analysis.analyser import Analyser
from ..analysis.correction import Correction
from ..media.photos import Photo, read_photo
from ..render.thumbnail import thumbnail
from .record import Recipe, Record

HELD_BYTES = 30e6  # of pixels, after which no more photos join a batch


class Studied(NamedTuple):
    record: Record
    photo: Photo
    correction: Correction


@torch.inference_mode()
def correct(photos: list[Photo], analyser: Analyser) -> list[Correction]:
    """Each as a still."""
    found = dict[int, Correction]()
    for turn in {photo.orientation for photo in photos}:
        turned = replace(analyser, orientation=turn)
        places = [place for place, photo in enumerate(photos) if photo.orientation == turn]
        small = [thumbnail(photos[place].planes(), turned.size).to(turned.networks.device) for place in places]
        scenes = turned.analyse(torch.cat(small)).split()
        found |= zip(places, map(turned.correction, scenes, small), strict=True)
    return [found[place] for place in range(len(photos))]


def study(files: list[tuple[Path, Path]], analyser: Analyser, recipe: Recipe) -> list[Studied]:
    """The first of these sources, each given with its target, and as many of the next as there is room for."""
    records, photos = list[Record](), list[Photo]()
    for source, target in files:
        if sum(photo.colour.nbytes for photo in photos) < HELD_BYTES:
            records.append(recipe.record([source], target))
            photos.append(read_photo(source))
    return list(map(Studied, records, photos, correct(photos, analyser)))
