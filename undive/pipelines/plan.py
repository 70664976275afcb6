"""Which name each result of a folder run gets, and which files are enhanced together."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..errors import MediaError
from ..media.files import free_names, is_photo, is_video, natural
from ..options import Options
from .history import predecessors
from .inventory import Wanted
from .ledger import Ledger


class Job(NamedTuple):
    """One file, or the frames of one sequence."""

    sources: list[Path]
    targets: list[Path]
    earlier: Sequence[Path] = ()  # clips that this one may continue, the latest first

    @property
    def is_sequence(self) -> bool:
        return is_photo(self.sources[0]) and (len(self.sources) > 1 or is_video(self.targets[0]))

    def results(self) -> list[tuple[list[Path], Path]]:
        """Each target, after the sources that it shows."""
        if len(self.targets) == 1:
            return [(self.sources, self.targets[0])]
        return [([source], target) for source, target in zip(self.sources, self.targets, strict=True)]


def numbered_files(folder: Path) -> dict[str, list[Path]]:
    """`a_2.jpg` and `a_3.jpg` under `a.jpg`, and so on."""
    found = defaultdict(list)
    for file in sorted(folder.glob("*_[1-9]*.*"), key=natural):
        if parts := re.fullmatch(r"(.*)_\d+", file.stem):
            found[(parts[1] + file.suffix).casefold()].append(file)
    return found


def choose_names(wanted: list[Wanted], ledger: Ledger) -> dict[Path, Path]:
    """Each source's target. None is an input or another's target, even where letter case is not told apart."""
    real, numbered = cache(os.path.realpath), cache(numbered_files)

    def identity(path: Path) -> str:
        return os.path.join(real(path.parent), path.name).casefold()

    def own_result(file: Wanted) -> Iterator[Path]:
        if ledger.came_from(file.source, file.target):
            yield file.target

    def own_result_elsewhere(file: Wanted) -> Iterator[Path]:
        for usual in file.target, file.alone:
            for name in usual, *numbered(usual.parent).get(usual.name.casefold(), []):
                if ledger.came_from(file.source, name):
                    yield name

    def usual_name(file: Wanted) -> Iterator[Path]:
        if ledger.overwrite or ledger.record_in(file.target) is None:  # so it is not another input's result
            yield file.target

    def free_name(file: Wanted) -> Iterator[Path]:
        return free_names(file.target)

    taken = {identity(file.source) for file in wanted} | {os.path.realpath(file.source).casefold() for file in wanted}
    # Files that keep their extension choose first, so that a.mov is a.mov's result and not a.avi's.
    in_turn, chosen = sorted(wanted, key=lambda file: file.source.suffix != file.target.suffix), dict[Path, Path]()
    choices: list[Callable[[Wanted], Iterable[Path]]] = [own_result, own_result_elsewhere, usual_name, free_name]
    for choice in choices:
        for file in in_turn:
            if file.source in chosen:
                continue
            if name := next((name for name in choice(file) if identity(name) not in taken), None):
                chosen[file.source] = name
                taken.add(identity(name))
    return chosen


def group_frames(sources: list[Path], options: Options) -> list[list[Path]]:
    """With `sequence`, the photos of a folder whose names differ only in their numbers. Any other file is alone."""
    groups = defaultdict[tuple[Path, str], list[Path]](list)
    for source in sources:
        is_frame = options.sequence and is_photo(source) and not options.preview and re.search(r"\d", source.stem)
        pattern = re.sub(r"\d+", "/", source.name) if is_frame else source.name  # no real name holds a slash
        groups[source.parent, pattern].append(source)
    return list(groups.values())


def plan(wanted: list[Wanted], output: Path | None, options: Options, ledger: Ledger) -> list[Job]:
    groups = group_frames([file.source for file in wanted], options)
    if options.sequence and output and is_video(output):
        if len(groups) != 1 or not is_photo(groups[0][0]):
            raise MediaError(f"{output} can hold one run of numbered frames, but the input holds other media too")
        return [Job(groups[0], [output])]
    if output and not output.is_dir() and (output.exists() or is_photo(output) or is_video(output)):
        raise NotADirectoryError(f"several files need a folder for their results, not {output}")
    targets = choose_names(wanted, ledger)
    earlier = predecessors(file.source for file in wanted if not is_photo(file.source))
    return [Job(sources, [targets[source] for source in sources], earlier.get(sources[0], ())) for sources in groups]
