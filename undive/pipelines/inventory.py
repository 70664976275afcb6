"""What the inputs of a folder run hold: every file is to be enhanced, is accounted for, or is a sidecar."""

import os
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..errors import MediaError
from ..media.files import RAW_PHOTOS, is_photo, is_sidecar, is_video, video_suffix, walk
from ..media.source import Source
from ..options import Options
from .record import Record

RESULT_NAME = re.compile(r".*_(enhanced|compare|preview)(_\d+)?")


class Wanted(NamedTuple):
    """A file to enhance, and where its result goes unless that name is taken."""

    source: Path
    target: Path
    alone: Path  # where it would go if its folder were the only input


def decodes(file: Path) -> bool:
    """By its extension if that is known, so that a broken file counts as a failure; otherwise by trying."""
    if is_photo(file) or is_video(file):
        return True
    if file.suffix.lower() in RAW_PHOTOS:  # some hold a small picture that would pass for a video
        return False
    try:
        with Source(file):
            return True
    except MediaError:
        return False


def result_suffix(source: Path, options: Options) -> str:
    return source.suffix if is_photo(source) else video_suffix(source, options.codec)


def is_earlier_result(file: Path, given: Path) -> bool:
    """The name alone is not enough: `wreck_preview.mp4` may be the user's own."""
    parts = file.relative_to(given).with_suffix("").parts
    return any(map(RESULT_NAME.fullmatch, parts)) and Record.read(file) is not None


@dataclass
class Inventory:
    wanted: list[Wanted] = field(default_factory=list)
    unsupported: list[Path] = field(default_factory=list)
    results: list[Path] = field(default_factory=list)  # earlier ones, and whatever else is in the output folder
    failures: dict[Path, Exception] = field(default_factory=dict)

    def add_file(self, given: Path, output: Path | None, options: Options) -> None:
        target = (output or given.parent) / options.result_name(given.stem, result_suffix(given, options))
        self.wanted.append(Wanted(given, target, target))

    def add_folder(self, given: Path, output: Path | None, options: Options, among_others: bool) -> None:
        output = output or Path(f"{given}_enhanced")
        home = output / given.name if among_others else output
        real = cache(lambda folder: Path(os.path.realpath(folder)))
        keeps_names = real(home) != real(given) and not (options.preview or options.compare)
        # A folder of results may lie inside the input, or be linked from it.
        output_is_apart = not real(given).is_relative_to(real(output))
        in_output = cache(lambda folder: output_is_apart and real(folder).is_relative_to(real(output)))

        files, unreadable = walk(given)
        self.failures |= unreadable
        for file in files:
            if is_sidecar(file):
                continue
            try:
                if in_output(file.parent) or is_earlier_result(file, given):
                    self.results.append(file)
                elif not decodes(file):
                    self.unsupported.append(file)
                else:
                    suffix = result_suffix(file, options)
                    name = file.stem + suffix if keeps_names else options.result_name(file.stem, suffix)
                    place = file.relative_to(given).with_name(name)
                    self.wanted.append(Wanted(file, home / place, output / place))
            except OSError as error:
                self.failures[file] = error


def take_inventory(inputs: list[Path], output: Path | None, options: Options) -> Inventory:
    found = Inventory()
    for given in inputs:
        if os.path.isdir(given):
            found.add_folder(given, output, options, among_others=output is not None and len(inputs) > 1)
        elif len(inputs) > 1 and is_earlier_result(given, given.parent):  # as a second `*.mp4` brings in
            found.results.append(given)
        else:
            found.add_file(given, output, options)
    real = cache(os.path.realpath)
    found.wanted = list({(real(each.source.parent), each.source.name): each for each in found.wanted}.values())
    return found
