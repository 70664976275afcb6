"""The frames before the first that is wanted: the rest of a clip before a piece, or a camera's earlier chapters.

The steadier takes them in first, so that the look goes on from where it was.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from av import VideoFrame

from ..errors import MediaError
from ..media import colour
from ..media.files import natural
from ..media.planes import Planes
from ..media.source import Reading, Source
from ..nets.grid import CELLS
from ..render.thumbnail import thumbnail
from .shots import follow

REMEMBERED = 12  # seconds; the steadier has all but forgotten what came before that
LONGEST_CHAIN = 6  # earlier chapters that are looked at, if they are short
GOPRO = re.compile(r"G(?:OPR|[A-Z](?P<chapter>\d\d))(?P<recording>\d{4})", re.IGNORECASE)


def recording_order(clip: Path) -> list[str | int]:
    """GoPro puts the chapter before the recording's number, so GX010078 sorts between GX010077 and GX020077."""
    if parts := GOPRO.fullmatch(clip.stem):
        return natural(Path(f"G{parts['recording']}_{parts['chapter'] or 0}"))
    return natural(Path(clip.name))


def predecessors(clips: Iterable[Path]) -> dict[Path, list[Path]]:
    """For each clip, those of its folder and kind that were recorded before it, the latest first."""
    folders, found = defaultdict[tuple[Path, str], list[Path]](list), {}
    for clip in sorted(clips, key=recording_order):
        earlier = folders[clip.parent, clip.suffix.lower()]
        found[clip] = earlier[: -LONGEST_CHAIN - 1 : -1]
        earlier.append(clip)
    return found


def last_frames(clip: Path, seconds: float) -> Iterator[VideoFrame]:
    with Source(clip) as whole:
        start = max(whole.duration - seconds - 1 / whole.rate, 0)
    with Source(clip, start) as end:
        yield from end.frames(Reading())


def goes_on(last: VideoFrame, first: VideoFrame) -> bool:
    """Whether there is no cut between two frames."""
    if (last.width, last.height) != (first.width, first.height):
        return False
    old, new = (thumbnail(colour.planes(frame), CELLS)[0].flatten(1).double().numpy() for frame in (last, first))
    camera = follow(None, old, 0)._replace(motion=1)  # it may be in the middle of a fast pan
    return not follow(camera, new, 0).cut


def chapters_before(source: Source, earlier: Sequence[Path]) -> Iterator[VideoFrame]:
    chain, first, left = list[tuple[Path, float]](), source.first, float(REMEMBERED)
    with suppress(OSError, MediaError):  # a faulty neighbour is reported when its own turn comes
        for clip in earlier:
            ending = deque(last_frames(clip, 0.2), 1) if left > 0 else None
            if not ending or not goes_on(ending[0], first):
                break
            chain.append((clip, left))
            with Source(clip) as chapter:
                first, left = chapter.first, left - chapter.duration
    for clip, seconds in reversed(chain):
        with suppress(OSError, MediaError):
            yield from last_frames(clip, seconds)


def rest_before(source: Source) -> Iterator[VideoFrame]:
    with suppress(MediaError):  # there may be no frame before it
        with Source(source.path, max(source.start - REMEMBERED, 0), source.start) as before:
            yield from before.frames(Reading())


def history(source: Source, earlier: Sequence[Path]) -> Iterator[Planes]:
    """`earlier` are the source's `predecessors`, which need not be its chapters."""
    return map(colour.planes, rest_before(source) if source.start else chapters_before(source, earlier))
