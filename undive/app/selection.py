"""The files that one page has dropped in, and a before and after of any moment of them."""

import secrets
import shutil
from functools import lru_cache
from pathlib import Path

import torch
from PIL import Image

from ..analysis.analyser import Analyser
from ..analysis.scene import Scene
from ..media.files import free_names, is_photo, natural
from ..media.planes import Planes
from ..media.source import Source
from ..model import UnDIVE
from ..options import Look, Options, Piece
from ..pipelines.lock import measure
from ..pipelines.moments import Moment, moments
from ..render.thumbnail import fitted
from ..tools.sample import underwater

SHOWN = 1024  # pixels on the longer side
QUALITY = 92  # of the JPEGs that are shown


def free_name(path: Path) -> Path:
    """`path`, or the same with a number if that is taken."""
    return next(free_names(path)) if path.exists() else path


@lru_cache  # an upload never changes
def last_time(path: Path) -> float:
    """About when a clip's last frame begins, in seconds. 0 for a photo, and for a clip that does not say."""
    if is_photo(path):
        return 0
    with Source(path) as source:
        return max(source.duration - 1 / source.rate, 0)


def read_moment(path: Path | None, time: float) -> Moment:
    """Already at the size that is shown, so that a control never waits for the file. With no file, the sample."""
    if path is None:
        whole = Moment(Planes.rgb(underwater(0)))
    elif is_photo(path):
        whole = next(moments(path, 1, Piece()))
    else:
        with Source(path, min(time, last_time(path))) as source:
            whole = Moment.of(source, source.first)
    small = Planes.rgb(fitted(whole.planes, SHOWN)[0].numpy(), channels_first=True)
    return whole._replace(planes=small._replace(orientation=whole.planes.orientation))


class Selection:
    """The uploads are moved into `folder`. Being together there, a camera's chapters are joined as in a folder run."""

    def __init__(self, model: UnDIVE, folder: Path, uploads: list[Path]) -> None:
        self.model, self.folder = model, folder
        moved = [upload.rename(free_name(folder / upload.name)) for upload in dict.fromkeys(uploads)]
        self.files = sorted(moved, key=natural)
        # What the page calls each file. It differs from every earlier selection's, though the file's name may not.
        self.keys = {secrets.token_hex(): file for file in self.files}
        self.moment, self.locked = lru_cache(1)(read_moment), lru_cache(2)(self.measure)

    def measure(self, with_haze: bool) -> Scene:
        """The one look. No other control changes what is measured."""
        return measure(self.files, self.model, Look(dehaze=float(with_haze)))

    @torch.no_grad()
    def compare(self, path: Path | None, time: float, options: Options) -> tuple[Image.Image, Image.Image]:
        moment = self.moment(path, time)
        locked = self.locked(bool(options.dehaze)) if options.lock and path else None
        before, after = moment.before_and_after(Analyser(self.model, options, locked=locked), SHOWN)
        return moment.shown(before), moment.shown(after)

    def saved(self, picture: Image.Image) -> str:
        """As a file that the page can show, and that goes when the uploads do."""
        path = self.folder / f"{secrets.token_hex()}.jpg"
        picture.save(path, quality=QUALITY)
        return str(path)

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
