"""Many files: folders mirrored, finished work skipped, and one bad file never stopping the rest."""

import os
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, as_completed
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import torch
from tqdm import tqdm

from ..errors import BatchError, MediaError, log
from ..media.files import is_photo
from ..media.staging import refuse_dash, sweep
from ..model import UnDIVE, choose_model
from ..options import Loading, Options, PathLike, documented
from .image import write_image
from .inventory import take_inventory
from .ledger import Ledger
from .plan import Job, plan
from .record import Recipe, weights_hash
from .sequence import enhance_sequence
from .summary import Summary, by_extension
from .threads import worker_pool
from .video import write_video

PHOTOS_AT_ONCE = 8  # at most, which bounds memory


def write_file(path: Path, output: PathLike | None, model: UnDIVE | None, options: Options) -> Path:
    write = write_image if is_photo(path) else write_video
    return write(path, output, model, options)


@lru_cache(1)
def load_once(run: uuid.UUID, loading: Loading) -> tuple[UnDIVE, str]:
    """The model and its hash, once in each process of a run."""
    model = choose_model(None, loading)
    return model, weights_hash(model)


@dataclass(frozen=True)
class Run:
    """What every job of a run shares. It travels to a cluster's workers."""

    identity: uuid.UUID
    options: Options
    model: UnDIVE | None
    recipe: Recipe

    def work(self, job: Job, quiet: bool) -> None:
        # Look again: another run may have written the target, or a cluster may be repeating a dead worker's task.
        ledger = Ledger(self.recipe, self.options.overwrite)
        left = [target for sources, target in job.results() if not ledger.is_finished(sources, target)]
        if not left:
            return
        overwrite = self.options.overwrite or any(target.exists() for target in left)  # the ledger allows it
        model = self.model
        if model is None:
            model, weights = load_once(self.identity, Loading.among(vars(self.options)))
            if weights != self.recipe.weights:
                raise ValueError("this worker's weights differ from those of the machine that started the run")
        options = replace(self.options, weights=None, device=None, overwrite=overwrite, quiet=quiet)
        try:
            if job.is_sequence:
                enhance_sequence(job, set(left), model, options, self.recipe)
            elif is_photo(job.sources[0]):
                write_image(job.sources[0], job.targets[0], model, options, self.recipe)
            else:
                write_video(job.sources[0], job.targets[0], model, options, self.recipe, job.earlier)
        except FileExistsError:  # no fault, if another run has just written the very same result
            ledger = Ledger(self.recipe, self.options.overwrite)
            if not all(ledger.is_finished(*result) for result in job.results()):
                raise


def start_run(model: UnDIVE | None, options: Options, sources: list[Path], remote: bool) -> Run:
    """Bad weights are one error, not one for each file. With remote workers, the device need only exist there."""
    identity, loading = uuid.uuid4(), Loading.among(vars(options))
    if model is not None:
        return Run(identity, options, model, Recipe.of(choose_model(model, loading), options, sources))
    if remote and loading.device:
        loading = replace(loading, device="cpu")
    return Run(identity, options, None, Recipe.of(load_once(identity, loading)[0], options, sources))


def do_jobs(jobs: list[Job], run: Run, executor: Executor | None, summary: Summary) -> None:
    def settle(job: Job, wait: Callable[[], None]) -> None:
        try:
            wait()
        except Exception as error:  # whatever went wrong, it is this job's alone
            summary.fail(job.sources, error)
        progress.update()

    # A clip fills every core by itself, and on this thread it stops at once on Ctrl-C.
    shared, clips = list[Job](), list[Job]()
    for job in jobs:
        is_clip = job.is_sequence or not is_photo(job.sources[0])
        (clips if is_clip and not executor else shared).append(job)
    with tqdm(total=len(jobs), unit=" files", disable=run.options.quiet or None) as progress:
        with worker_pool(min(torch.get_num_threads(), PHOTOS_AT_ONCE)) as pool:
            futures = dict[Future[None], Job]()
            try:
                for job in shared:
                    futures[(executor or pool).submit(run.work, job, quiet=True)] = job
                for future in as_completed(futures):
                    settle(futures[future], future.result)
            finally:
                for future in futures:
                    future.cancel()
        for job in clips:
            settle(job, partial(run.work, job, run.options.quiet))


def write_folder(
    inputs: Iterable[PathLike],
    output: PathLike | None,
    executor: Executor | None,
    model: UnDIVE | None,
    options: Options,
) -> Summary:
    """Raises `BatchError` at the end if anything failed."""
    refuse_dash(output)
    paths = [Path(os.path.abspath(path)) for path in inputs]
    output = None if output is None else Path(os.path.abspath(output))
    found = take_inventory(paths, output, options)
    if not found.wanted and not found.failures:
        detail = f": {by_extension(found.unsupported)}" if found.unsupported else ""
        raise MediaError(f"no photos or videos to enhance in {', '.join(map(str, paths))}{detail}")
    run = start_run(model, options, [file.source for file in found.wanted], remote=executor is not None)
    ledger = Ledger(run.recipe, options.overwrite)
    jobs = plan(found.wanted, output, options, ledger)

    summary, left, finished = Summary(unsupported=found.unsupported), list[Job](), set[Path]()
    for path, fault in found.failures.items():
        summary.fail([path], fault)
    for job in jobs:
        try:
            finished |= {target for sources, target in job.results() if ledger.is_finished(sources, target)}
        except (OSError, MediaError) as error:
            summary.fail(job.sources, error)
            continue
        if not finished.issuperset(job.targets):
            left.append(job)
    do_jobs(left, run, executor, summary)

    summary.outputs = [target for job in jobs if job.sources[0] not in summary.failures for target in job.targets]
    summary.skipped = len(finished.intersection(summary.outputs))
    summary.renamed = len(set(summary.outputs) - finished - {file.target for file in found.wanted} - {output})
    summary.left_alone = len(set(found.results) - {target for job in jobs for target in job.targets})
    sweep(summary.outputs)
    if summary.failures:
        raise BatchError(summary.failures, summary.outputs, str(summary))
    return summary


@documented
def enhance_folder(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    executor: Executor | None = None,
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
    sequence: float | None = None,
) -> list[Path]:
    """Enhance a folder, or several files and folders, into `output`. Returns every result, earlier ones included.

    A result is skipped if its record shows this input, these options and these weights. With an `executor`, each file
    is one task. Files that fail are logged, and named by a `BatchError` at the end.
    """
    options = Options.among(locals())
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    summary = write_folder(given, output, executor, model, options)
    if summary.unsupported or not quiet:
        log.warning("%s", summary)
    return summary.outputs
