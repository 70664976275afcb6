"""Finding and reading training pictures and clips, alone or paired with references."""

import re
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from undive.media.colour import planes
from undive.media.files import find_media, is_video
from undive.media.orientation import upright
from undive.media.photos import Photo, read_photo
from undive.media.source import Reading, Source
from undive.render.thumbnail import fitted, to_bytes

RAW = {"raw", "raw-890", "input", "blur", "frames"}
REFERENCE = {"reference", "reference-890", "ref", "gt"}
NEARNESS = {"nearness"}

Still = Callable[[], Image.Image]


class Pair(NamedTuple):
    name: str  # frames of one clip share it, so that they are held out together
    raw: Still
    reference: Still
    nearness: Still | None = None  # white is nearest, and black open water


def tensor(picture: Image.Image) -> Tensor:
    """(3, H, W) in [0, 1]."""
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1).contiguous() / 255


def crop_box(size: tuple[int, int], rng: np.random.Generator, smallest: float) -> tuple[float, float, float, float]:
    """A random rectangle whose sides are from about `smallest` of the picture's to all of them."""
    width, height = size * np.minimum(rng.uniform(smallest, 1.1) * rng.uniform(0.85, 1.15, 2), 1)
    left, top = rng.uniform(0, size[0] - width), rng.uniform(0, size[1] - height)
    return left, top, left + width, top + height


def shrunk(picture: Image.Image, side: int | None) -> Image.Image:
    return ImageOps.contain(picture, (side, side)) if side and max(picture.size) > side else picture


@lru_cache(8192)
def load(path: Path, side: int | None) -> Image.Image:
    photo = read_photo(path).in_srgb()
    return shrunk(Image.fromarray(upright(Photo(photo.colour).channels(8), photo.orientation)), side)


def frames(path: Path, side: int | None, every: int = 1, count: int | None = None) -> list[Still]:
    """A photo, read when first used, or the frames of a clip, which are held in memory. None is longer than `side`."""
    if not is_video(path):
        return [partial(load, path, side)]
    with Source(path) as source:
        pictures = (fitted(planes(frame), side)[0] for frame in islice(source.frames(Reading()), 0, count, every))
        return [Image.fromarray(to_bytes(picture)).copy for picture in pictures]


def files(paths: Iterable[Path]) -> list[Path]:
    """The photos and clips at or under `paths`, less any references."""
    found = [
        file
        for path in paths
        for file in find_media(path)
        if not (REFERENCE | NEARNESS) & {part.lower() for part in file.relative_to(path).parts[:-1]}
    ]
    if not found:
        raise ValueError(f"no pictures or clips in {', '.join(map(str, paths))}")
    return found


def stills(paths: Iterable[Path], side: int) -> list[Still]:
    """Every photo, and every tenth frame of every clip."""
    return [still for file in files(paths) for still in frames(file, side, every=10)]


def neighbours(paths: Iterable[Path], side: int) -> list[list[Pair]]:
    """Each clip's consecutive frames. A clip is a video file or a folder of numbered pictures."""
    clips: dict[Path, list[Still]] = {}
    for file in files(paths):
        if is_video(file) or re.search(r"\d$", file.stem):
            clips.setdefault(file if is_video(file) else file.parent, []).extend(frames(file, side))
    found = [[Pair(str(path), *both) for both in pairwise(clip)] for path, clip in clips.items() if len(clip) > 1]
    if not found:
        raise ValueError(f"no clip of two frames or more in {', '.join(map(str, paths))}")
    return found


def named(folder: Path, names: set[str]) -> dict[str, Path]:
    """The files in folders with one of these names, by the rest of their path and their stem."""
    found: dict[str, Path] = {}
    for file in find_media(folder):
        *parents, stem = file.relative_to(folder).with_suffix("").as_posix().lower().split("/")
        roles = [name for name in parents if name in RAW | REFERENCE | NEARNESS]
        if len(roles) > 1 and "frames" in roles:  # beside another role it is only a folder of frames
            roles.remove("frames")
        if names & set(roles):
            key = "/".join([*(name for name in parents if name not in roles), stem])
            if found.setdefault(key, file) != file:
                raise ValueError(f"{found[key]} and {file} have the same stem: remove or rename one")
    return found


def pairs(folder: Path, side: int | None, every: int = 1) -> list[Pair]:
    """Match the files under `raw/` with those under `reference/` by path and stem, whatever the extension or case."""
    raws, references, maps = (named(folder, names) for names in (RAW, REFERENCE, NEARNESS))
    for key in sorted(raws.keys() ^ references.keys()):
        print(f"left out, because it has no match: {raws.get(key) or references[key]}", file=sys.stderr)

    matched = []
    for key in (key for key in raws if key in references):
        raw, reference = frames(raws[key], side, every), frames(references[key], side, every)
        if len(raw) != len(reference):
            raise ValueError(f"{raws[key]} and {references[key]} have different numbers of frames")
        nearness = partial(load, maps[key], side) if key in maps else None
        matched += [Pair(key.rpartition("/")[0] or key, *both, nearness) for both in zip(raw, reference, strict=True)]
    if not matched:
        raise ValueError(f"no pairs in {folder}: it needs raw/ and reference/ folders whose files share their stems")
    return matched
