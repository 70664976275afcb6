"""Quality metrics of files and folders."""

import math
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from .. import metrics
from ..errors import MediaError
from ..media import colour, orientation
from ..media.files import find_media, is_photo
from ..media.photos import read_photo
from ..media.planes import Planes
from ..media.source import Reading, Source
from ..options import PathLike
from ..render.thumbnail import fitted, thumbnail

FRAMES = 16  # of a clip that get the per-picture metrics
Scores = dict[str, float]


def pictures(path: Path) -> Iterator[tuple[Planes, int, bool]]:
    """Every frame, its orientation, and whether it is one of those to score."""
    if is_photo(path):
        photo = read_photo(path)
        yield photo.planes(), photo.orientation, True
        return
    with Source(path) as source:
        step = math.ceil(source.duration * source.rate / FRAMES) or 30
        turn, reading = orientation.of_matrix(source.display_matrix), Reading()
        for index, frame in enumerate(source.frames(reading)):
            yield colour.planes(frame), turn, index % step == 0
        if reading.damaged:
            raise MediaError(f"{path} is damaged, so it has no score")


def shown(planes: Planes, turn: int) -> Tensor:
    pixels = orientation.upright(fitted(planes)[0].permute(1, 2, 0).numpy(), turn)
    return torch.from_numpy(pixels.transpose(2, 0, 1).copy())[None]


def average(scores: list[Scores]) -> Scores:
    names = dict.fromkeys(name for each in scores for name in each)
    return {name: fmean(each[name] for each in scores if name in each) for name in names}


def score_file(path: Path, reference: Path | None) -> Scores:
    rows, thumbnails = [], []
    for item, other in zip_longest(pictures(path), pictures(reference) if reference else ()):
        if reference and not (item and other):
            raise MediaError(f"{path} and {reference} have different numbers of frames")
        planes, turn, scored = item
        thumbnails.append(thumbnail(planes, 128).mean((2, 3), keepdim=True))
        if scored:
            picture = shown(planes, turn)
            found = {"uciqe": metrics.uciqe(picture)} | metrics.uiqm_parts(picture)
            if other:
                if (truth := shown(*other[:2])).shape != picture.shape:
                    sizes = ("{3}x{2}".format(*each.shape) for each in (picture, truth))
                    raise MediaError("{} is {}, but its reference is {}".format(path, *sizes))
                found = {"psnr": metrics.psnr(picture, truth), "ssim": metrics.ssim(picture, truth)} | found
            rows.append({name: value.item() for name, value in found.items()})
    return average(rows) | ({"flicker": metrics.flicker(torch.cat(thumbnails)).item()} if len(thumbnails) > 2 else {})


def score_files(source: PathLike, reference: PathLike | None = None) -> dict[str, Scores]:
    """Each file's scores, by its path within `source`. In folders, files match by path and stem."""
    path, truth = Path(source), None if reference is None else Path(reference)
    if not path.is_dir():
        return {path.name: score_file(path, truth)}

    def key(file: Path, folder: Path) -> str:
        return file.relative_to(folder).with_suffix("").as_posix().casefold().removesuffix("_enhanced")

    files, matches = find_media(path), dict[str, Path]()
    if not files:
        raise MediaError(f"no photos or videos in {path}")
    if truth:
        if not truth.is_dir():
            raise NotADirectoryError(f"the reference for a folder must be a folder, not {truth}")
        for file in find_media(truth):
            if (other := matches.setdefault(key(file, truth), file)) != file:
                raise MediaError(f"the references {other} and {file} have the same stem")
        if alone := [file for file in files if key(file, path) not in matches]:
            raise MediaError(f"{len(alone)} of {len(files)} files have no reference in {truth}, among them {alone[0]}")
    return {file.relative_to(path).as_posix(): score_file(file, matches.get(key(file, path))) for file in files}


def score(source: PathLike, *, reference: PathLike | None = None) -> Scores:
    """The metrics of a photo or a clip, or their means over a folder. PSNR and SSIM need a `reference`."""
    return average(list(score_files(source, reference).values()))
