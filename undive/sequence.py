"""Numbered frames in a folder, enhanced as one steady clip."""

from collections import deque
from contextlib import closing
from pathlib import Path

import numpy as np

from .correction import Correction
from .errors import report_losses
from .media.encoder import write_clip
from .media.files import is_video
from .media.orientation import upright
from .media.photos import Photo, read_photo, write_photo
from .model import UnDIVE
from .options import Options
from .output import staging
from .pipeline import Timed, process
from .planes import Planes
from .stills import finished


def enhance_sequence(sources: list[Path], targets: list[Path], model: UnDIVE, options: Options) -> None:
    """Into one target for each frame, or into one video. Frames that are finished still steady their neighbours."""
    rate, as_video = options.sequence or 1, is_video(targets[0])

    def read(index: int) -> Timed:
        photo = read_photo(sources[index])
        return Timed((index, photo), Planes.rgb(photo.colour), index / rate)

    def finish(item: Timed, correction: Correction) -> Photo:
        (index, photo), colour = item.frame, np.empty_like(item.frame[1].colour)
        model.render_planes(item.planes, Planes.rgb(colour), correction, options.strength, 1)
        photo = finished(photo, colour, options)
        if not as_video and (options.overwrite or not targets[index].exists()):
            with staging(targets[index], options.overwrite, sources[index]) as part:
                report_losses(targets[index], write_photo(part, photo))
        return photo

    with closing(process((read(index) for index in range(len(sources))), rate, model, options, finish)) as photos:
        if not as_video:
            deque(photos, 0)
            return
        with staging(targets[0], options.overwrite) as part:
            write_clip(part, (np.ascontiguousarray(upright(p.colour, p.orientation)) for p in photos), rate, options)
