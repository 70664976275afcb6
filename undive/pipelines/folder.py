"""Many files: folders mirrored, finished work skipped, and one bad file never stopping the rest."""

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path

from ..errors import BatchError, MediaError, log
from ..media.files import is_photo
from ..media.staging import refuse_dash, sweep
from ..model import UnDIVE
from ..options import Options, PathLike, documented
from .image import write_image
from .inventory import take_inventory
from .ledger import Ledger
from .plan import Job, plan
from .run import do_jobs, start_run
from .summary import Summary, by_extension
from .video import write_video


def write_file(path: Path, output: PathLike | None, model: UnDIVE | None, options: Options) -> Path:
    write = write_image if is_photo(path) else write_video
    return write(path, output, model, options)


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
