"""The account that a folder run ends with. People erase a card on the strength of it."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import describe, log
from ..media.files import RAW_ADVICE, RAW_PHOTOS


def by_extension(files: list[Path]) -> str:
    """Such as `3 not supported (2 .arw, 1 .txt)`."""
    counts = Counter(file.suffix.lower() for file in files)
    kinds = ", ".join(f"{count} {suffix or 'with no extension'}" for suffix, count in counts.most_common())
    if not kinds:
        return "0 not supported"
    advice = f"; {RAW_ADVICE}" if counts.keys() & RAW_PHOTOS else ""
    return f"{len(files)} not supported ({kinds}{advice})"


@dataclass
class Summary:
    outputs: list[Path] = field(default_factory=list)  # every whole result, earlier ones included
    skipped: int = 0  # how many of those were finished already
    renamed: int = 0  # and how many of the new ones could not have their usual name
    failures: dict[Path, Exception] = field(default_factory=dict)
    unsupported: list[Path] = field(default_factory=list)
    left_alone: int = 0  # files among the inputs that are results, or lie in the output folder

    def fail(self, files: list[Path], error: Exception) -> None:
        """Log one line, which names the file."""
        self.failures |= dict.fromkeys(files, error)
        text = describe(error)
        log.error("%s", text if str(files[0]) in text else f"{files[0]}: {text}")

    def __str__(self) -> str:
        done = f"{len(self.outputs) - self.skipped} done"
        if self.renamed:
            done += f" ({self.renamed} with a number added to the name)"
        counts = [done, f"{self.skipped} skipped as finished", f"{len(self.failures)} failed"]
        counts.append(by_extension(self.unsupported))
        if self.left_alone:
            counts.append(f"{self.left_alone} left alone as earlier results or as part of the output folder")
        line = ", ".join(counts)
        if self.outputs:
            line += f"; results are in {os.path.commonpath([output.parent for output in self.outputs])}"
        return line
