"""The line in a result's metadata that says how undive made it, and from what. It holds no path or name."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from .. import __version__
from ..media import photos
from ..media import record as videos
from ..media.files import find_media, is_photo, require_file
from ..model import UnDIVE
from ..options import Compression, Group, Loading, Options, Piece, Saving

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
    parts = [f"{model.size} {model.prior_size}"]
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


@dataclass(frozen=True)
class Recipe:
    """What the records of one run share: the weights' hash, and the options that are not at their defaults."""

    weights: str
    options: dict[str, str]

    @classmethod
    def of(cls, model: UnDIVE, options: Options) -> Self:
        """Every option counts but those of loading and saving. Text that is not one of a few choices is a path."""
        chosen, without_effect = {}, names(Loading, Saving)
        for declared in fields(options):
            value = getattr(options, declared.name)
            if declared.name in without_effect or value == declared.default:
                continue
            if isinstance(value, str | os.PathLike) and "choices" not in declared.metadata["argument"]:
                value = fingerprint(find_media(Path(value)))
            chosen[declared.name] = str(value)
        return cls(weights_hash(model), chosen)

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
