"""Doing a folder's jobs, on this machine's threads or on a cluster. One bad file never stops the rest."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..media.files import PHOTOS, is_photo
from ..model import UnDIVE, choose_model
from ..options import Loading, Options
from .image import write_image
from .ledger import Ledger
from .plan import Job
from .record import Recipe, weights_hash
from .sequence import enhance_sequence
from .study import Studied, study
from .summary import Summary
from .threads import worker_pool
from .video import write_video

PHOTOS_AT_ONCE = 8  # threads at most, which bounds memory
BATCH, SMALL_BYTES = 8, 1e6  # files up to this size are analysed so many at a time
SLOW_TO_WRITE = ("HEIF", "AVIF", "WEBP")  # a batch of these would gain little, and keep Ctrl-C waiting
Faults = list[Exception | None]
Settle = Callable[[Job, Exception | None], None]


@lru_cache(1)
def load_once(run: uuid.UUID, loading: Loading) -> tuple[UnDIVE, str]:
    """The model and its hash, once in each process of a run."""
    model = choose_model(None, loading)
    return model, weights_hash(model)


def fault_of(work: Callable[[], object]) -> Exception | None:
    try:
        work()
    except Exception as error:  # whatever went wrong, it is this job's alone
        return error
    return None


@dataclass(frozen=True)
class Run:
    """What every job of a run shares. It travels to a cluster's workers."""

    identity: uuid.UUID
    options: Options
    model: UnDIVE | None
    recipe: Recipe

    def loaded(self) -> UnDIVE:
        if self.model is not None:
            return self.model
        model, weights = load_once(self.identity, Loading.among(vars(self.options)))
        if weights != self.recipe.weights:
            raise ValueError("this worker's weights differ from those of the machine that started the run")
        return model

    def work(self, job: Job, quiet: bool, studied: Studied | None = None) -> None:
        # Look again: another run may have written the target, or a cluster may be repeating a dead worker's task.
        ledger = Ledger(self.recipe, self.options.overwrite)
        left = [target for sources, target in job.results() if not ledger.is_finished(sources, target)]
        if not left:
            return
        overwrite = self.options.overwrite or any(target.exists() for target in left)  # the ledger allows it
        model = self.loaded()
        options = replace(self.options, weights=None, device=None, overwrite=overwrite, quiet=quiet)
        try:
            if job.is_sequence:
                enhance_sequence(job, set(left), model, options, self.recipe)
            elif is_photo(job.sources[0]):
                write_image(job.sources[0], job.targets[0], model, options, self.recipe, studied)
            else:
                write_video(job.sources[0], job.targets[0], model, options, self.recipe, job.earlier)
        except FileExistsError:  # no fault, if another run has just written the very same result
            ledger = Ledger(self.recipe, self.options.overwrite)
            if not all(ledger.is_finished(*result) for result in job.results()):
                raise

    def work_together(self, photos: list[Job]) -> Faults:
        studied = []
        if len(photos) > 1:
            with suppress(Exception):  # each is then read in its own turn, and the faulty one reported
                files = [(job.sources[0], job.targets[0]) for job in photos]
                studied = study(files, self.recipe.analyser(self.loaded(), self.options), self.recipe)
        return [fault_of(partial(self.work, job, True, own)) for job, own in zip_longest(photos, studied)]


def start_run(model: UnDIVE | None, options: Options, sources: list[Path], remote: bool) -> Run:
    """Bad weights are one error, not one for each file. With remote workers, the device need only exist there."""
    identity, loading = uuid.uuid4(), Loading.among(vars(options))
    if model is not None:
        return Run(identity, options, model, Recipe.of(choose_model(model, loading), options, sources))
    if remote and loading.device:
        loading = replace(loading, device="cpu")
    return Run(identity, options, None, Recipe.of(load_once(identity, loading)[0], options, sources))


def is_small(photo: Path) -> bool:
    with suppress(OSError):
        return photo.stat().st_size < SMALL_BYTES and PHOTOS[photo.suffix.lower()] not in SLOW_TO_WRITE
    return False


def batches(photos: list[Job], workers: int, options: Options) -> list[list[Job]]:
    small, alone = list[Job](), list[list[Job]]()
    for job in photos:
        if is_small(job.sources[0]) and not options.preview and options.depth != "slowtv":
            small.append(job)
        else:
            alone.append([job])
    size = max(min(math.ceil(len(small) / workers), BATCH), 1)
    return alone + [small[start : start + size] for start in range(0, len(small), size)]


@contextmanager
def cancelling(futures: Iterable[Future[Any]]) -> Iterator[None]:
    """However the block ends, no task that is still waiting will start."""
    try:
        yield
    finally:
        for future in futures:
            future.cancel()


def work_there(jobs: list[Job], run: Run, executor: Executor, settle: Settle) -> None:
    with cancelling(futures := dict[Future[None], Job]()):
        for job in jobs:
            futures[executor.submit(run.work, job, quiet=True)] = job
        for future in as_completed(futures):
            settle(futures[future], fault_of(future.result))


def work_here(jobs: list[Job], run: Run, settle: Settle) -> None:
    photos, clips = list[Job](), list[Job]()
    for job in jobs:
        (clips if job.is_sequence or not is_photo(job.sources[0]) else photos).append(job)
    workers = min(torch.get_num_threads(), PHOTOS_AT_ONCE)
    with worker_pool(workers) as pool, cancelling(futures := dict[Future[Faults], list[Job]]()):
        for batch in batches(photos, workers, run.options):
            futures[pool.submit(run.work_together, batch)] = batch
        for future in as_completed(futures):
            for job, fault in zip(futures[future], future.result(), strict=True):
                settle(job, fault)
    for job in clips:  # one fills every core by itself, and on this thread it stops at once on Ctrl-C
        settle(job, fault_of(partial(run.work, job, run.options.quiet)))


def do_jobs(jobs: list[Job], run: Run, executor: Executor | None, summary: Summary) -> None:
    def settle(job: Job, fault: Exception | None) -> None:
        if fault:
            summary.fail(job.sources, fault)
        progress.update()

    with tqdm(total=len(jobs), unit=" files", disable=run.options.quiet or None) as progress:
        if executor:
            work_there(jobs, run, executor, settle)
        else:
            work_here(jobs, run, settle)
