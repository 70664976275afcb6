"""One look for many pictures: a single scene, measured on a sample of them all."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from ..analysis.analyser import Analyser
from ..analysis.scene import Scene
from ..errors import MediaError
from ..media.files import is_photo
from ..model import UnDIVE
from ..nets.head import content
from ..options import Look, Piece
from ..render.thumbnail import thumbnail
from .moments import Moment, moments

PICTURES = 64  # about how many are measured
OF_ONE_CLIP = 24  # at most


def spread(files: list[Path], count: int) -> list[Path]:
    """At most `count` of them, evenly from the first to the last."""
    return [files[index] for index in np.linspace(0, len(files) - 1, min(count, len(files))).round().astype(int)]


def sample(files: list[Path], count: int, piece: Piece) -> Iterator[Moment]:
    """About `count` moments from across the files. One that cannot be read is left out, unless none can."""
    chosen, faults = spread(files, count), []
    clips = sum(not is_photo(file) for file in chosen)
    each = min(1 + (count - len(chosen)) // max(clips, 1), OF_ONE_CLIP)
    for file in chosen:
        try:
            yield from moments(file, each, piece)
        except (OSError, MediaError) as error:
            faults.append(error)
    if len(faults) == len(chosen):
        raise faults[0]


@torch.no_grad()
def measure(files: list[Path], model: UnDIVE, look: Look, watch: Callable[[], None] = lambda: None) -> Scene:
    """The files' mean scene, the same at every place. It is on the CPU, so that it can travel to a cluster.

    `watch` is called before each picture is analysed. It may raise, to stop the work.
    """
    scenes, weights = [], []
    for moment in sample(files, PICTURES, Piece()):
        watch()
        analyser = Analyser(model, look, moment.planes.orientation)
        small = thumbnail(moment.planes, analyser.size).to(model.device)
        scenes.append(analyser.analyse(small).uniform())
        weights.append(content(small).item() + 1e-3)  # empty water and a lens cap say nothing about the look
    mean = scenes[0].filled(np.average([scene.numbers() for scene in scenes], 0, weights))
    return Scene(*(field.cpu().clone() for field in mean))
