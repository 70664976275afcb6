"""A few frames from across a file, for the work that does not need them all."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import torch
from PIL import Image

from ..analysis.analyser import Analyser
from ..media import orientation
from ..media.files import is_photo
from ..media.photos import read_photo
from ..media.planes import Planes
from ..options import Piece
from ..render.frames import enhance_planes
from ..render.thumbnail import fitted, to_bytes

if TYPE_CHECKING:
    from av import VideoFrame

    from ..media.source import Source


class Moment(NamedTuple):
    planes: Planes
    aspect: float = 1.0
    time: float | None = None

    @classmethod
    def of(cls, source: "Source", frame: "VideoFrame") -> Self:
        from ..media import colour  # these load PyAV, which photos do not need
        from ..media.source import time_of

        frame.make_writable()
        turn, aspect = orientation.of_matrix(source.display_matrix), float(source.stream.sample_aspect_ratio or 1)
        return cls(colour.planes(frame)._replace(orientation=turn), aspect, max(time_of(frame) - source.zero, 0))

    def shown(self, picture: torch.Tensor) -> Image.Image:
        """A (3, h, w) picture of this moment, upright and with square pixels."""
        turn = self.planes.orientation
        image = Image.fromarray(orientation.upright(to_bytes(picture), turn))
        across, down = (1.0, self.aspect) if turn in orientation.SIDEWAYS else (self.aspect, 1.0)
        return image.resize((max(round(image.width * across), 1), max(round(image.height * down), 1)))

    def before_and_after(self, analyser: Analyser, longest: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Each (3, h, w), with no side past `longest`."""
        before = fitted(self.planes, longest)[0]
        after = torch.empty_like(before)
        source, target = (Planes.rgb(picture.numpy(), channels_first=True) for picture in (before, after))
        enhance_planes(source._replace(orientation=self.planes.orientation), target, analyser)
        return before, after


def moments(path: Path, count: int, piece: Piece) -> Iterator[Moment]:
    """Frames from across a video, or the one that a photo is. Their pixels may be overwritten."""
    if is_photo(path):
        yield Moment(read_photo(path).planes())
        return
    from ..media.source import Source

    with Source(path, piece.start, piece.end) as source:
        for frame in source.moments(count):
            yield Moment.of(source, frame)
