"""One press of the button: some files, enhanced with the settings of that moment."""

import logging
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from ..errors import DamagedInputError, describe, log
from ..media.files import is_photo, video_suffix
from ..model import UnDIVE
from ..options import Options
from ..pipelines.history import predecessors
from ..pipelines.image import write_image
from ..pipelines.record import Recipe
from ..pipelines.video import write_video
from .copies import write_copy
from .selection import free_name

PATIENCE = 0.2  # seconds between looks at the Stop button, while waiting for a turn


class StoppedError(Exception):
    pass


@dataclass
class Result:
    name: str  # of the input
    file: Path | None = None  # None if it failed
    copy: Path | None = None  # a small one that browsers show
    notes: list[str] = field(default_factory=list)  # losses, damage or the reason for failing


def plainly(text: str, *folders: Path) -> str:
    """Without the app's folders, which mean nothing to the user."""
    for folder in folders:
        text = text.replace(f"{folder}{os.sep}", "")
    return text


@contextmanager
def overheard(notes: list[str]) -> Iterator[None]:
    """Collect the warnings that this thread logs. Other threads' are about other people's files."""
    thread = threading.get_ident()

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                notes.append(record.getMessage())

    log.addHandler(listener := Listener(logging.WARNING))
    try:
        yield
    finally:
        log.removeHandler(listener)


class Batch:
    """`run` works on one thread, while others read how far it is."""

    def __init__(self, model: UnDIVE, files: list[Path], options: Options, folder: Path) -> None:
        self.model, self.files, self.options, self.folder = model, files, options, folder
        self.archive = folder / "undive.zip"
        self.results: list[Result] = []
        self.activity, self.share = "Starting", 0.0
        self.interruption = ""  # why it ended early
        self.over, self.deleted = threading.Event(), threading.Event()

    @property
    def finished(self) -> list[Path]:
        return [result.file for result in self.results if result.file]

    @property
    def succeeded(self) -> bool:
        return len(self.finished) == len(self.files)

    def stop(self, reason: str) -> None:
        """Returns when the work has ended. What was finished stays."""
        if not self.over.is_set():
            self.interruption, self.activity = reason, "Stopping"
        self.over.wait()

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.deleted.set()

    def report(self, activity: str, share: float = 0) -> None:
        """`share` is of the present file. Work can stop wherever it reports."""
        if self.interruption:
            raise StoppedError
        self.activity, self.share = activity, min(share, 1)

    def run(self, turn: threading.Lock) -> None:
        try:
            while not turn.acquire(timeout=PATIENCE):
                self.report("Waiting for another visitor's files")
            try:
                self.enhance_all()
            finally:
                turn.release()
        except StoppedError:
            pass
        except Exception as error:  # the page is the only place where the user would see it
            self.interruption = plainly(describe(error), self.files[0].parent, self.folder)
        finally:
            self.over.set()

    def enhance_all(self) -> None:
        measuring = partial(self.report, "Measuring one look for all the files")
        self.report("Starting")
        recipe = Recipe.of(self.model, self.options, self.files, measuring)
        earlier = predecessors(file for file in self.files if not is_photo(file))
        for source in self.files:
            self.report(f"Enhancing {source.name}")
            result = Result(source.name)
            try:
                with overheard(result.notes):
                    self.enhance(source, result, recipe, earlier.get(source, ()))
            except StoppedError:
                raise
            except Exception as error:  # whatever went wrong, it is this file's alone
                result.notes.append(describe(error))
            finally:
                self.keep(source, result)

    def enhance(self, source: Path, result: Result, recipe: Recipe, earlier: Sequence[Path]) -> None:
        def enhancing(share: float) -> None:
            self.report(f"Enhancing {source.name}", share)

        def copying(share: float) -> None:
            self.report(f"Making a copy of {source.name} to play here", share)

        suffix = source.suffix if is_photo(source) else video_suffix(source, None)
        target = free_name(self.folder / self.options.result_name(source.stem, suffix))
        try:
            if is_photo(source):
                write_image(source, target, self.model, self.options, recipe)
            else:
                write_video(source, target, self.model, self.options, recipe, earlier, enhancing)
        except DamagedInputError as error:
            result.notes.append(describe(error))
        result.file = target
        result.copy = write_copy(target, self.folder / f"copy{len(self.results)}", copying)

    def keep(self, source: Path, result: Result) -> None:
        """The archive grows file by file, so that it is whole whenever the work stops."""
        result.notes = [plainly(note, source.parent, self.folder) for note in result.notes]
        if result.file or result.notes:
            self.results.append(result)
        if result.file and len(self.files) > 1:
            with ZipFile(self.archive, "a") as archive:
                archive.write(result.file, result.file.name)
