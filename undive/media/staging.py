"""Writing a result without risk to the input, to an earlier result or to the disk."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..errors import STAGING_PREFIX, blame
from ..options import PathLike

NOT_LOCKED = OSError, NotImplementedError  # another run has the lock, or the drive has no locks


def refuse_dash(output: PathLike | None) -> None:
    if output is not None and str(output) == "-":
        raise ValueError("only `undive enhance - -o -` writes to standard output: name a file or folder")


def resolve(source: Path, output: PathLike | None, name: str) -> Path:
    """`output` itself; or a file called `name` in it, if it is a folder, or beside the source, if there is none."""
    refuse_dash(output)
    if output is None:
        return source.with_name(name)
    folder = Path(output).is_dir() or not Path(output).suffix or str(output).endswith(("/", os.sep))
    return Path(output, name) if folder else Path(output)


def refuse_existing(target: Path, overwrite: bool, source: os.stat_result | None) -> None:
    if source and target.exists() and os.path.samestat(target.stat(), source):
        raise shutil.SameFileError(f"{target} is the input, which is never written to: choose another output")
    if os.path.lexists(target) and not overwrite:
        raise FileExistsError(f"{target} exists: pass --overwrite (overwrite=True) to replace it")
    if target.exists() and not target.is_file():
        raise FileExistsError(f"{target} exists and is not an ordinary file")


def stamp(target: Path) -> str:
    """How the names of `target`'s hidden folders begin."""
    return f"{STAGING_PREFIX}{zlib.crc32(os.fsencode(target.name)):08x}-"


def lock(folder: Path) -> FileLock:
    """What a run holds while it uses a hidden folder. The system frees it when that run dies."""
    return FileLock(folder / "lock", timeout=0)


def flush_name(path: Path) -> None:
    """Make the name of a file in a hidden folder outlast a power cut."""
    for folder in path.parents[:2]:
        with suppress(OSError), ExitStack() as stack:  # Windows and some network drives cannot
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            os.fsync(descriptor)


def inherit(target: Path, heir: Path, job: str) -> None:
    """Move the files whose names begin with `job` from a killed run's hidden folder into `heir`, and remove the rest.

    The old folder is not used again, because an ffmpeg that outlived its run may still be writing there.
    """
    for folder in {file.parent for file in target.parent.glob(f"{stamp(target)}*/{job}*")}:
        with suppress(*NOT_LOCKED):
            with lock(folder):
                for file in list(folder.glob(f"{job}*")):
                    flush_name(file.replace(heir / file.name))
            shutil.rmtree(folder)
            return


def sweep(targets: Iterable[Path]) -> None:
    """Remove what runs that were killed outright left of these files, which are now finished."""
    stamps = {(target.parent, stamp(target)) for target in targets}
    for parent in {parent for parent, _ in stamps}:
        for folder in parent.glob(f"{STAGING_PREFIX}*"):
            if (parent, folder.name[: len(stamp(folder))]) in stamps:
                with suppress(*NOT_LOCKED):
                    with lock(folder):
                        pass  # so nobody is using it
                    shutil.rmtree(folder)


@contextmanager
def staging(target: Path, overwrite: bool, source: Path | None = None, dated: bool = False) -> Iterator[Path]:
    """A path in a hidden folder beside `target`. It becomes `target` if the block succeeds; the folder always goes.

    If `dated`, `target` takes the source's modification time.
    """
    original = source.stat() if source else None  # by the end, it may have another name
    target.parent.mkdir(parents=True, exist_ok=True)
    refuse_existing(target, overwrite, original)
    folder = target.with_name(stamp(target) + secrets.token_hex(4))
    with blame(target), ExitStack() as stack:
        folder.mkdir()  # not mkdtemp, whose owner-only access the result would inherit on Windows
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with suppress(*NOT_LOCKED):
            stack.enter_context(lock(folder))
        part = folder / f"part{target.suffix}"
        yield part
        with part.open("r+b") as file:
            os.fsync(file)  # the input may be erased as soon as this returns
        if dated and original:
            with suppress(OSError):  # some network drives refuse, which is no reason to lose the result
                os.utime(part, ns=(original.st_atime_ns, original.st_mtime_ns))
        refuse_existing(target, overwrite, original)
        part.replace(target)
