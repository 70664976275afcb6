"""Numbered frames in a folder, enhanced as one steady clip."""

from collections import deque
from contextlib import closing
from pathlib import Path

import numpy as np

from ..analysis.correction import Correction
from ..errors import report_losses
from ..media.encoder import write_clip
from ..media.files import is_video
from ..media.orientation import upright
from ..media.photos import Photo, read_photo, write_photo
from ..media.planes import Planes
from ..media.staging import staging
from ..model import UnDIVE
from ..options import Options
from ..render.frames import render_planes
from .conveyor import Timed, process
from .image import recoloured
from .plan import Job
from .record import Recipe


def enhance_sequence(job: Job, left: set[Path], model: UnDIVE, options: Options, recipe: Recipe) -> None:
    """Into one target for each frame, or into one video. Frames that are not `left` still steady their neighbours."""
    sources, targets = job.sources, job.targets
    rate, as_video = options.sequence or 1, is_video(targets[0])
    records = {target: str(recipe.record(shown, target)) for shown, target in job.results() if target in left}

    def read(index: int) -> Timed:
        photo = read_photo(sources[index])
        return Timed((index, photo), photo.planes(), index / rate)

    def finish(item: Timed, correction: Correction) -> Photo:
        (index, photo), colour = item.frame, np.empty_like(item.frame[1].colour)
        render_planes(item.planes, Planes.rgb(colour), correction, model, 1)
        photo = recoloured(photo, colour, options)
        if not as_video and targets[index] in left:
            with staging(targets[index], options.overwrite, sources[index], dated=True) as part:
                report_losses(targets[index], write_photo(part, photo, records[targets[index]]))
        return photo

    frames = (read(index) for index in range(len(sources)))
    with closing(process(frames, rate, recipe.analyser(model, options), finish)) as photos:
        if not as_video:
            deque(photos, 0)
            return
        pictures = (np.ascontiguousarray(upright(photo.in_srgb().colour, photo.orientation)) for photo in photos)
        with staging(targets[0], options.overwrite, sources[0], dated=True) as part:
            write_clip(part, pictures, rate, options, records[targets[0]])
