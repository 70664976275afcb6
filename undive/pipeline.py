"""A video from file to file: decode, analyse, steady, render and encode, all at the same time."""

import math
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from av import VideoFrame
from tqdm import tqdm

from . import render
from .correction import Correction
from .errors import DamagedInputError, report_losses
from .media import colour, orientation
from .media.container import Container
from .media.encoder import Track, choose_codec, choose_format, encoder, losses
from .media.files import video_suffix
from .media.source import Source
from .model import UnDIVE, choose_model
from .options import Look, Options
from .output import PathLike, resolve, staging, sweep
from .overlap import ahead, mapped, single_threaded_torch
from .planes import Planes
from .preview import write_preview
from .temporal import Steady

LEAD = 0.6  # seconds of frames held back, so that a correction can arrive with its scene
HELD_BYTES = 100e6  # and the most memory that they may take
T = TypeVar("T")


class Timed(NamedTuple):
    """A frame of any kind, with its pixels and its time in seconds."""

    frame: Any
    planes: Planes
    time: float


def steadied(
    frames: Generator[Timed, None, None], rate: float, model: UnDIVE, look: Look
) -> Generator[tuple[Timed, Correction], None, None]:
    held, steady = deque[Timed](), None
    batch = 1 if model.device.type == "cpu" else 32  # frames let through together, whose keyframes are one batch
    with closing(frames):
        for item in frames:
            if steady is None:
                room = max(HELD_BYTES // sum(array.nbytes for array in item.planes.arrays), 1)
                steady = Steady(model, look, min(LEAD, room / rate))
            steady.push(render.thumbnail(item.planes, model.thumbnail_size(look)), item.time)
            held.append(item)
            if len(held) >= min(room, steady.lead * rate) + batch:
                while len(held) > room or item.time - held[0].time >= steady.lead:
                    yield held.popleft(), steady.pop()
    while steady and held:
        yield held.popleft(), steady.pop()


def process(
    frames: Generator[Timed, None, None],
    rate: float,
    model: UnDIVE,
    look: Look,
    finish: Callable[[Timed, Correction], T],
) -> Generator[T, None, None]:
    """`finish` each frame with its steady correction, in order. Reading, analysis and finishing each have threads."""
    with single_threaded_torch() as threads:
        workers = min(math.ceil(threads / 2), 4)
        with closing(ahead(steadied(ahead(frames, 1), rate, model, look), 1)) as corrected:
            yield from mapped(lambda both: finish(*both), corrected, workers, workers)


def compared(before: list[np.ndarray], after: VideoFrame, turn: int) -> VideoFrame:
    """One frame that shows both."""
    across, down = (1, 2) if turn in orientation.SIDEWAYS else (2, 1)
    both = after.reformat(after.width * across, after.height * down, interpolation="POINT")
    both.colorspace = after.colorspace if after.format.is_rgb else colour.matrix_of(after)  # its size no longer tells
    for plane, left, right, target in zip(after.planes, before, *map(colour.arrays, (after, both)), strict=True):
        joined = orientation.side_by_side(left[:, : plane.width], right[:, : plane.width], turn)
        target[:, : joined.shape[1]] = joined[: len(target), : target.shape[1]]
    return both


def transcode(source: Source, picture: Path, codec: str, model: UnDIVE, options: Options) -> tuple[int, float]:
    """Write the enhanced picture track. Returns its number of frames and the time at which it ends."""
    turn = orientation.of_matrix(source.display_matrix)

    def finish(item: Timed, correction: Correction) -> VideoFrame:
        before = [array.copy() for array in colour.arrays(item.frame)] if options.compare else None
        model.render_planes(item.planes, item.planes, correction, options.strength, 1)
        return compared(before, item.frame, turn) if before else item.frame

    def timed(frame: VideoFrame) -> Timed:
        frame.make_writable()  # the decoder still predicts from its own copy
        return Timed(frame, colour.planes(frame), frame.time)

    first = compared(colour.arrays(source.first), source.first, turn) if options.compare else source.first
    frames = (timed(frame) for frame in source.frames())
    total, count, end = round(source.duration * source.rate) or None, 0, 0.0
    with (
        encoder(picture, codec, first, Track.of(source), options) as write,
        closing(process(frames, float(source.rate), model, options, finish)) as finished,
        tqdm(finished, source.path.name, total, leave=None, unit=" frames", disable=options.quiet or None) as progress,
    ):
        for frame in progress:
            count, end = count + 1, frame.time + float(frame.duration * source.tick)
            write(frame)
    return count, end


def enhance_video(
    source: PathLike, output: PathLike | None = None, *, model: UnDIVE | None = None, **options: Any
) -> Path:
    """Restore a video's colours and keep everything else. Returns the output, by default `NAME_enhanced` beside it.

    `options` are those of `undive.options.Options`. A damaged recording is enhanced as far as it decodes; then
    `DamagedInputError` is raised, and that output is kept.
    """
    path, chosen = Path(source), Options(**options)
    if chosen.preview:
        return write_preview(path, output, model, chosen)
    target = resolve(path, output, chosen.name(path, video_suffix(path, chosen.codec)))
    with Source(path, chosen.start, chosen.end) as video:
        codec = choose_codec(target, chosen.codec, video.first, video.stream.codec_context.name)
        with staging(target, chosen.overwrite, path) as part:
            container = Container(video, part)
            picture = part.with_name("picture.mov" if codec == "prores" else "picture.mp4")
            count, end = transcode(video, picture, codec, choose_model(model, chosen), chosen)
            container.write(picture, end)
        sweep([target])
        report_losses(target, losses(video.first, choose_format(codec, video.first)) + container.lost)
        if video.damaged:
            declared = f" of a declared {video.duration:.1f} s" * (video.duration > end + 0.1)
            raise DamagedInputError(
                f"{path} is damaged: recovered {count} frames ({end:.1f} s{declared}) into {target}", target
            )
    return target
