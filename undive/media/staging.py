"""Writing a result without risk to the input, to an earlier result or to the disk."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import blame
from ..options import PathLike


def resolve(source: Path, output: PathLike | None, name: str) -> Path:
    """`output` itself; or a file called `name` in it, if it is a folder, or beside the source, if there is none."""
    if output is None:
        return source.with_name(name)
    folder = Path(output).is_dir() or not Path(output).suffix or str(output).endswith(("/", os.sep))
    return Path(output, name) if folder else Path(output)


def refuse_existing(target: Path, overwrite: bool, source: Path | None) -> None:
    if source and target.exists() and target.samefile(source):
        raise shutil.SameFileError(f"{target} is the input, which is never written to: choose another output")
    if os.path.lexists(target) and not overwrite:
        raise FileExistsError(f"{target} exists: pass --overwrite (overwrite=True) to replace it")
    if target.exists() and not target.is_file():
        raise FileExistsError(f"{target} exists and is not an ordinary file")


def stamp(target: Path) -> str:
    return f".undive-{zlib.crc32(os.fsencode(target.name)):08x}-"


def sweep(targets: Iterable[Path]) -> None:
    """Remove what runs that were killed outright left of these files, which are now finished."""
    stamps = {(target.parent, stamp(target)) for target in targets}
    for folder in {folder for folder, _ in stamps}:
        for stale in folder.glob(".undive-*"):
            if (folder, stale.name[: len(stamp(stale))]) in stamps:
                shutil.rmtree(stale, ignore_errors=True)


@contextmanager
def staging(target: Path, overwrite: bool, source: Path | None = None) -> Iterator[Path]:
    """A path in a hidden folder beside `target`. It becomes `target` if the block succeeds; the folder always goes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    refuse_existing(target, overwrite, source)
    with blame(target), tempfile.TemporaryDirectory(prefix=stamp(target), dir=target.parent) as folder:
        part = Path(folder, "part" + target.suffix)
        yield part
        refuse_existing(target, overwrite, source)
        part.replace(target)
