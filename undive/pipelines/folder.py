"""Many files: folders mirrored, finished work skipped, and one bad file never stopping the rest."""

import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, as_completed
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ..errors import BatchError, MediaError, describe, log
from ..media.files import find_media, is_photo, is_video, video_suffix
from ..media.staging import sweep
from ..model import UnDIVE, choose_model
from ..options import Loading, Options, PathLike, documented
from .image import write_image
from .sequence import enhance_sequence
from .threads import single_threaded_torch, worker_pool
from .video import write_video

OURS = re.compile(r".*_(enhanced|compare|preview)(_\d+)?")


class Job(NamedTuple):
    """One file, or the frames of one sequence."""

    sources: list[Path]
    targets: list[Path]


def write_file(path: Path, output: PathLike | None, model: UnDIVE | None, options: Options) -> Path:
    write = write_image if is_photo(path) else write_video
    return write(path, output, model, options)


def wanted(inputs: list[Path], output: Path | None, options: Options) -> Iterator[tuple[Path, Path]]:
    """Each file, and where its result would go."""
    for given in inputs:
        files, home = [given], output or given.parent
        if given.is_dir():
            home = output / given.name if output and len(inputs) > 1 else output or Path(f"{given}_enhanced")
            ours = home.resolve() if given.resolve() in home.resolve().parents else None
            files = [
                file
                for file in find_media(given)
                if not any(map(OURS.fullmatch, file.relative_to(given).with_suffix("").parts))
                and not (ours and ours in file.resolve().parents)
            ]
        for file in files:
            suffix = file.suffix if is_photo(file) else video_suffix(file, options.codec)
            folder = home / file.parent.relative_to(given) if given.is_dir() else home
            mirrored = given.is_dir() and home.resolve() != given.resolve() and not (options.preview or options.compare)
            yield file, folder / (file.stem + suffix if mirrored else options.result_name(file.stem, suffix))


def plan(inputs: list[Path], output: Path | None, options: Options) -> list[Job]:
    """No target is an input or another's target, even where letter case is not told apart."""
    found = {
        (source.parent.resolve(), source.name): (source, target) for source, target in wanted(inputs, output, options)
    }
    taken, jobs = {str(source.resolve()).casefold() for source, _ in found.values()}, dict[Any, Job]()
    # Files that keep their extension choose first, so that a.mov is a.mov's result and not a.avi's.
    for source, first in sorted(found.values(), key=lambda both: both[0].suffix != both[1].suffix):
        names = (first.with_stem(f"{first.stem}_{number}") if number > 1 else first for number in count(1))
        target = next(name for name in names if str(name.resolve()).casefold() not in taken)
        taken.add(str(target.resolve()).casefold())
        framed = options.sequence and is_photo(source) and not options.preview and re.search(r"\d", source.stem)
        job = jobs.setdefault((source.parent, re.sub(r"\d+", "#", source.name)) if framed else source, Job([], []))
        job.sources.append(source)
        job.targets.append(target)
    if not jobs:
        raise MediaError(f"no photos or videos to enhance in {', '.join(map(str, inputs))}")
    if options.sequence and output and is_video(output):
        if len(jobs) > 1 or not is_photo(job.sources[0]):
            raise MediaError(f"{output} can hold one run of numbered frames, but the input holds other media too")
        return [Job(job.sources, [output])]
    if output and not output.is_dir() and (output.exists() or is_photo(output) or is_video(output)):
        raise NotADirectoryError(f"several files need a folder for their results, not {output}")
    return list(jobs.values())


@lru_cache(1)
def worker_model(run: uuid.UUID, loading: Loading) -> UnDIVE:
    """Loaded once in each process of a run."""
    return choose_model(None, loading)


def is_clip(job: Job) -> bool:
    return len(job.sources) > 1 or not is_photo(job.sources[0]) or is_video(job.targets[0])


def finished(job: Job, options: Options) -> bool:
    return not options.overwrite and all(target.is_file() for target in job.targets)


def work(job: Job, options: Options, model: UnDIVE | None, run: uuid.UUID) -> None:
    if finished(job, options):  # a cluster repeats the task of a worker that died before it could report
        return
    model = choose_model(model, options) if model else worker_model(run, Loading.among(vars(options)))
    options = replace(options, weights=None, device=None)
    if is_clip(job) and is_photo(job.sources[0]):
        enhance_sequence(job.sources, job.targets, model, options)
    else:
        write_file(job.sources[0], job.targets[0], model, options)


@documented
def enhance_folder(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    executor: Executor | None = None,
    strength: float = 1.0,
    dehaze: float = 0.0,
    depth: str = "colour",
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
    sequence: float | None = None,
) -> list[Path]:
    """Enhance a folder, or several files and folders, into `output`. Returns every result, earlier ones included.

    With an `executor`, each file is one task. Files that fail are logged, and named by a `BatchError` at the end.
    """
    chosen, run = Options.among(locals()), uuid.uuid4()
    paths = [Path(os.path.abspath(path)) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    jobs = plan(paths, None if output is None else Path(os.path.abspath(output)), chosen)
    left, failures = [job for job in jobs if not finished(job, chosen)], dict[Path, Exception]()
    if len(left) < len(jobs) and not chosen.quiet:
        log.warning(
            "skipping %d of %d, which are finished; --overwrite does them again", len(jobs) - len(left), len(jobs)
        )
    if left and not model:
        worker_model(run, Loading.among(vars(chosen)))  # bad weights are one error, not one for each file

    def settle(job: Job, wait: Callable[[], None]) -> None:
        try:
            wait()
        except Exception as error:  # whatever went wrong, it is this file's alone
            failures[job.sources[0]], text = error, describe(error)
            log.error("%s", text if str(job.sources[0]) in text else f"{job.sources[0]}: {text}")
        progress.update()

    # A clip fills every core by itself, and on this thread it stops at once on Ctrl-C.
    shared = [job for job in left if executor or not is_clip(job)]
    with tqdm(total=len(left), unit=" files", disable=chosen.quiet or None) as progress:
        with single_threaded_torch() as threads, worker_pool(min(threads, 8)) as pool:
            futures, silent = dict[Future[None], Job](), replace(chosen, quiet=True)
            try:
                for job in shared:
                    futures[(executor or pool).submit(work, job, silent, model, run)] = job
                for future in as_completed(futures):
                    settle(futures[future], future.result)
            finally:
                for future in futures:
                    future.cancel()
        for job in left:
            if not executor and is_clip(job):
                settle(job, partial(work, job, chosen, model, run))
    outputs = [target for job in jobs if job.sources[0] not in failures for target in job.targets]
    sweep(outputs)
    if failures:
        raise BatchError(failures, outputs)
    return outputs
