"""A video from file to file: decode, analyse, steady, render and encode, all at the same time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from tqdm import tqdm

from ..analysis.analyser import Analyser
from ..analysis.correction import Correction
from ..errors import DamagedInputError, log, report_losses
from ..media import orientation
from ..media.codecs import choose_codec, choose_format, losses
from ..media.container import Container
from ..media.encoder import Track, encoder
from ..media.files import video_suffix
from ..media.source import Reading, Source
from ..media.staging import inherit, resolve, staging, sweep
from ..model import UnDIVE, choose_model
from ..options import Options, PathLike, documented
from .conveyor import History, Timed, process
from .finish import finish, like_result, timed
from .history import history
from .preview import write_preview
from .record import Recipe
from .resume import Finished, Picture, job_name

SHORTFALL = 0.1  # seconds missing from a damaged recording that are worth mentioning


def transcode(
    source: Source,
    reading: Reading,
    path: Path,
    codec: str,
    analyser: Analyser,
    options: Options,
    earlier: Sequence[Path] = (),
    watch: Callable[[float], None] | None = None,
) -> tuple[int, float]:
    """Write the enhanced picture track, or the rest of it. Returns its number of frames and the time when it ends."""
    picture, turn = Picture(path, source, reading), orientation.of_matrix(source.display_matrix)
    total, hidden = round(source.duration * source.rate) or None, options.quiet or None

    def finish_new(item: Timed, correction: Correction) -> Finished | None:
        if item.time <= picture.seam.time:
            return None
        return finish(item, correction, analyser.networks, options.compare), correction

    def counted(finished: Iterable[Finished | None]) -> Iterator[Finished]:
        for count, frame in enumerate(filter(None, finished), picture.count + 1):
            yield frame
            bar.update()
            if watch:
                watch(count / total if total else 0)

    first = like_result(source.first, turn, options.compare)
    frames = (timed(frame, turn) for frame in takewhile(lambda _: not source.outgrown(reading), picture.frames()))
    past = None if picture.written else History(history(source, earlier), written=not source.start)
    with (
        closing(process(frames, float(source.rate), analyser, finish_new, past, picture.seam.eased)) as finished,
        tqdm(None, source.path.name, total, leave=None, unit=" frames", disable=hidden, initial=picture.count) as bar,
    ):
        picture.write(counted(finished), lambda stretch: encoder(stretch, codec, first, Track.of(source), options))
    if source.outgrown(reading):  # too rare to look for beforehand, which takes a pass over the whole file
        path.unlink(missing_ok=True)
        source.grow(reading)
        return transcode(source, reading, path, codec, analyser, options, earlier, watch)
    return picture.count, picture.end


def write_video(
    path: Path,
    output: PathLike | None,
    model: UnDIVE | None,
    options: Options,
    recipe: Recipe | None = None,
    earlier: Sequence[Path] = (),
    watch: Callable[[float], None] | None = None,
) -> Path:
    """`watch` hears what share of a picture track is done, after each frame. It may raise, to stop the work."""
    if options.preview:
        return write_preview(path, output, model, options, recipe)
    target = resolve(path, output, options.result_name(path.stem, video_suffix(path, options.codec)))
    model = choose_model(model, options)
    recipe = recipe or Recipe.of(model, options, [path])
    record, analyser = recipe.record([path], target), recipe.analyser(model, options)
    job = job_name(record, path)
    with Source(path, options.start, options.end) as video:
        stored = video.stream.codec_context.name
        codec = choose_codec(target, options.codec, video.first, stored)
        with staging(target, options.overwrite, path, dated=True) as part:
            container, reading = Container(video, part), Reading()
            picture = part.with_name(job + (".mov" if codec == "prores" or container.form == "mov" else ".mp4"))
            inherit(target, part.parent, job)
            count, end = transcode(video, reading, picture, codec, analyser, options, earlier, watch)
            lenses = {lens: picture.with_stem(f"{job}-{lens.stream.index}") for lens in container.lenses}
            for lens, own_picture in lenses.items():
                transcode(lens, own_reading := Reading(), own_picture, codec, analyser, options, watch=watch)
                reading.damaged |= own_reading.damaged
            record = replace(record, damaged=reading.damaged)
            container.write(picture, end, reading, str(record), lenses)
            if reading.damaged and not record.damaged:  # the damage is in another track, and showed only now
                container.write(picture, end, reading, str(replace(record, damaged=True)), lenses)
        sweep([target])
        lost = losses(video.first, choose_format(codec, video.first, stored)) + video.stretched(reading)
        report_losses(target, list(dict.fromkeys(lost + container.lost)))
        if unenhanced := container.unenhanced():
            log.warning("%s has its old colours in %s", target, " and ".join(unenhanced))
        if reading.damaged:
            declared = f" of a declared {video.duration:.1f} s" if video.duration > end + SHORTFALL else ""
            raise DamagedInputError(
                f"{path} is damaged: recovered {count} frames ({end:.1f} s{declared}) into {target}", target
            )
    return target


@documented
def enhance_video(
    source: PathLike,
    output: PathLike | None = None,
    *,
    strength: float = 1.0,
    exposure: float = 0.0,
    warmth: float = 0.0,
    tint: float = 0.0,
    saturation: float = 1.0,
    water: float = 1.0,
    clarity: float = 0.0,
    dehaze: float = 0.0,
    depth: str = "learned",
    lock: bool = False,
    look: PathLike | None = None,
    model: UnDIVE | None = None,
    weights: PathLike | None = None,
    device: str | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    codec: str | None = None,
    crf: float | None = None,
    preset: str = "veryfast",
    compare: bool = False,
    preview: bool = False,
) -> Path:
    """Restore a video's colours and keep everything else. Returns the output, by default `NAME_enhanced` beside it.

    `output` is a file, whose extension chooses the container, or a folder. A damaged recording is enhanced as far as it
    decodes; then `DamagedInputError` is raised, and that output is kept.
    """
    return write_video(Path(source), output, model, Options.among(locals()))
