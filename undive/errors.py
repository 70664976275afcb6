"""The exceptions that are undive's own. Other faults raise ValueError or the usual OSError."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("undive")
STAGING_PREFIX = ".undive-"  # of the hidden folders that results are written in


class MediaError(ValueError):
    """A file cannot be decoded, is past a limit, or cannot be written in the form asked for."""


class DamagedInputError(MediaError):
    """Only part of a recording decoded. That part was enhanced, and is at `output`."""

    def __init__(self, message: str, output: Path | None = None) -> None:
        super().__init__(message)
        self.output = output


class BatchError(ValueError):
    """Some files failed. The others were finished."""

    def __init__(self, failures: dict[Path, Exception], outputs: list[Path], summary: str) -> None:
        super().__init__(failures, outputs, summary)
        self.failures, self.outputs, self.summary = failures, outputs, summary

    def __str__(self) -> str:
        return self.summary


def report_losses(output: Path | str, lost: list[str]) -> None:
    if lost:
        log.warning("%s does not keep: %s", output, "; ".join(lost))


@contextmanager
def blame(path: Path) -> Iterator[None]:
    """Make a system error name the user's output, not a temporary file or none."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename and STAGING_PREFIX not in str(error.filename)):
            raise
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error


def describe(error: BaseException) -> str:
    """One line."""
    text = str(error) or type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(text.split())
