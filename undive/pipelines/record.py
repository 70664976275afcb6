"""The line in a result's metadata that says how undive made it, and from what. It holds no path or name."""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from .. import __version__
from ..analysis.analyser import Analyser
from ..analysis.scene import Scene
from ..errors import MediaError
from ..media import photos
from ..media import record as videos
from ..media.files import find_media, is_photo, require_file
from ..model import UnDIVE
from ..options import Compression, Group, Loading, Look, Matching, Options, Piece, Saving
from .lock import PICTURES, measure, spread

SAMPLES, SAMPLE_BYTES = 16, 16_384  # what a fingerprint reads of a file
DIGITS = 16  # of each hash
LINE = re.compile(r"undive \S+; weights (\w+); input (\d+:\w+); options ([^;]+)(; input damaged)?")


def names(*groups: type[Group]) -> set[str]:
    return {declared.name for group in groups for declared in fields(group)}


def digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:DIGITS]


def file_fingerprint(path: Path, size: int | None = None) -> str:
    """`size:hash` of a file, or of its first `size` bytes. Samples run evenly from the first byte to the last."""
    require_file(path)
    size, hashed = path.stat().st_size if size is None else size, hashlib.sha256()
    length = min(size, SAMPLE_BYTES)
    count = min(size // SAMPLE_BYTES + 1, SAMPLES)
    with path.open("rb") as file:
        for index in range(count):
            file.seek((size - length) * index // max(count - 1, 1))
            hashed.update(file.read(length))
    return f"{size}:{hashed.hexdigest()[:DIGITS]}"


def fingerprint(files: list[Path]) -> str:
    """What tells one content from another, whatever its name and date."""
    if len(files) == 1:
        return file_fingerprint(files[0])
    return f"{sum(file.stat().st_size for file in files)}:{digest(map(file_fingerprint, files))}"


def weights_hash(model: UnDIVE) -> str:
    """Of the numbers as they are now, on any device: the caller may have trained the model since it was loaded."""
    parts = [json.dumps(asdict(model.config))]
    for name, value in model.state_dict().items():
        if value.ndim == 4:  # the order in which convolutions are stored, which saves a copy
            value = value.permute(0, 2, 3, 1)
        parts.append(f"{name} {zlib.crc32(np.ascontiguousarray(value.cpu().float()).data)}")
    return digest(parts)


@dataclass(frozen=True)
class Record:
    """Two are equal if they describe the same result. A new version of undive does not undo finished work."""

    weights: str
    input: str
    options: dict[str, str]
    damaged: bool = False  # only part of the input decoded

    def __str__(self) -> str:
        options = " ".join(f"{name}={value}" for name, value in self.options.items()) or "default"
        line = f"undive {__version__}; weights {self.weights}; input {self.input}; options {options}"
        return f"{line}; input damaged" if self.damaged else line

    @classmethod
    def read(cls, result: Path) -> Self | None:
        """None for a file that undive did not make, or that has been cut short."""
        reader = photos.read_record if is_photo(result) else videos.read_record
        if not (found := LINE.fullmatch(reader(result))):
            return None
        weights, source, options, damaged = found.groups()
        return cls(weights, source, dict(re.findall(r"(\w+)=(\S+)", options)), bool(damaged))

    @property
    def is_piece(self) -> bool:
        return bool(names(Piece) & self.options.keys())

    def saw_only_start_of(self, source: Path) -> bool:
        """Whether the input was `source` at a time when only part of it had been copied."""
        size = int(self.input.partition(":")[0])
        return size < source.stat().st_size and file_fingerprint(source, size) == self.input


def originals(path: Path) -> list[Path]:
    """The file, or the photos and clips in a folder that are not undive's own results."""
    files = [file for file in find_media(path) if file == path or Record.read(file) is None]
    if not files:
        raise MediaError(f"no original photos or videos in {path} to take a look from")
    return files


def analyser_for(model: UnDIVE, options: Options, sources: list[Path]) -> Analyser:
    """For a result that carries no record."""
    if options.lock or options.look:
        return Recipe.of(model, options, sources).analyser(model, options)
    return Analyser(model, options)


@dataclass(frozen=True)
class Recipe:
    """What the results of one run share: the weights' hash, the options that are not at their defaults, and a look."""

    weights: str
    options: dict[str, str]
    locked: Scene | None

    @classmethod
    def of(cls, model: UnDIVE, options: Options, sources: list[Path], watch: Callable[[], None] = lambda: None) -> Self:
        """Every option counts but those of loading and saving. A locked look is known by what it was measured on."""
        chosen, locked, apart = {}, None, names(Loading, Saving, Matching)
        for declared in fields(options):
            value = getattr(options, declared.name)
            if declared.name not in apart and value != declared.default:
                chosen[declared.name] = str(value)
        measured = originals(Path(options.look)) if options.look else sources
        if measured and (options.look or options.lock):
            locked = measure(measured, model, options, watch)
            readable = [
                file for file in spread(measured, PICTURES) if os.path.isfile(file) and os.access(file, os.R_OK)
            ]
            chosen["look" if options.look else "lock"] = digest(map(file_fingerprint, readable))
        return cls(weights_hash(model), chosen, locked)

    def analyser(self, model: UnDIVE, look: Look) -> Analyser:
        return Analyser(model, look, locked=self.locked)

    def record(self, sources: list[Path], target: Path) -> Record:
        """For one result. Make it before reading the sources, or one that is still being copied could pass as whole."""
        return self.record_for(fingerprint(sources), sources[0], target)

    def record_for(self, content: str, source: Path, target: Path) -> Record:
        """Without the options that do nothing to this kind of source and target."""
        unused = names(Piece) if is_photo(source) else {"sequence"}
        if is_photo(target):
            unused |= names(Compression)
        options = {name: value for name, value in self.options.items() if name not in unused}
        return Record(self.weights, content, options)
