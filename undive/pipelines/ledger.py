"""What an existing output means for a folder run: finished, to be made again, or not ours to replace."""

import os
from functools import cache
from pathlib import Path

from ..errors import MediaError
from .record import Recipe, Record, fingerprint

CLOCK_STEP = 2  # seconds; FAT stores times no finer


class Ledger:
    """It reads each file once, so it knows them as they were when it first looked."""

    def __init__(self, recipe: Recipe, overwrite: bool) -> None:
        self.recipe, self.overwrite = recipe, overwrite
        self.record_in = cache(Record.read)
        self.fingerprint = cache(lambda *sources: fingerprint(list(sources)))

    def came_from(self, source: Path, result: Path) -> bool:
        """Whether `result` was made from this content, with any options and weights."""
        found = self.record_in(result)
        try:
            return found is not None and (found.input == self.fingerprint(source) or found.saw_only_start_of(source))
        except (OSError, MediaError):  # an unreadable input is reported when its turn comes
            return False

    def is_finished(self, sources: list[Path], target: Path) -> bool:
        """False if `target` may be written. Raises `FileExistsError` if it is neither finished nor ours to replace."""
        if self.overwrite or not os.path.lexists(target):
            return False
        found, wanted = self.record_in(target), self.recipe.record_for(self.fingerprint(*sources), sources[0], target)
        if found == wanted:
            return True
        if objection := objection_to_replacing(target, found, wanted, sources[0]):
            raise FileExistsError(f"{target} {objection}: move it away, or pass --overwrite (overwrite=True)")
        return False


def objection_to_replacing(target: Path, found: Record | None, wanted: Record, source: Path) -> str | None:
    if found is None:
        return "exists, and was not made by undive or has been cut short"
    if found.input != wanted.input:
        return None if found.saw_only_start_of(source) else "was made from another input"
    if wanted.is_piece and not found.is_piece:
        return "is the whole clip, which a piece does not replace"
    if abs(target.stat().st_mtime - source.stat().st_mtime) > CLOCK_STEP:  # a result starts with its input's time
        return "needs making again, but its date differs from its input's, so it may have been edited"
    return None
