"""Whose files are whose. Uploads belong to one open page; results belong to a browser, and so outlast a reload."""

import secrets
import threading
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ..model import UnDIVE
from ..options import Options
from .batch import Batch
from .selection import Selection

HOUR = 3600


class Limits(NamedTuple):
    """For a public page."""

    megabytes: int  # of one uploaded file
    hours: float  # for which a result is kept
    files: int  # at a time


class Site:
    """A `tab` names an open page and a `visitor` a browser. Both are secrets, as is the name of every folder."""

    def __init__(self, model: UnDIVE, folder: Path, limits: Limits | None = None) -> None:
        self.model, self.folder, self.limits = model, folder, limits
        self.selections: dict[str, Selection] = {}
        self.batches = defaultdict[str, list[Batch]](list)  # each visitor's, the latest first
        self.turn = threading.Lock()  # one batch fills every core, so they take turns
        self.changing = threading.RLock()
        self.closed = False

    def new_folder(self) -> Path:
        folder = self.folder / secrets.token_hex()
        folder.mkdir(parents=True)
        return folder

    def selection(self, tab: str) -> Selection:
        with self.changing:
            if tab not in self.selections:
                self.select(tab, [])
            return self.selections[tab]

    def select(self, tab: str, uploads: list[Path]) -> Selection:
        """These files take the place of the tab's earlier ones."""
        if self.limits and len(uploads) > self.limits.files:
            for upload in uploads:
                upload.unlink(missing_ok=True)
            raise ValueError(f"This page takes up to {self.limits.files} files at a time, not {len(uploads)}.")
        with self.changing:
            chosen = Selection(self.model, self.new_folder(), uploads)
            earlier, self.selections[tab] = self.selections.get(tab), chosen
        if earlier:
            self.drop(earlier, "Stopped, because you changed the files.")
        return chosen

    def leave(self, tab: str) -> None:
        if selection := self.selections.pop(tab, None):
            self.drop(selection, "Stopped, because the page was closed or reloaded.")

    def drop(self, selection: Selection, reason: str) -> None:
        """Stop the work on these files, and delete them."""
        for batch in self.every_batch():
            if batch.files is selection.files:
                batch.stop(reason)
        selection.delete()

    def every_batch(self) -> list[Batch]:
        with self.changing:
            return [batch for own in list(self.batches.values()) for batch in own]

    def running(self, visitor: str) -> Batch | None:
        return next((batch for batch in self.batches[visitor] if not batch.over.is_set()), None)

    def start(self, tab: str, visitor: str, options: Options) -> None:
        """Enhance the tab's files. A second click does nothing, whether the first is still at work or has finished."""
        with self.changing:
            files, own = self.selection(tab).files, self.batches[visitor]
            if not visitor:
                raise ValueError("The page is still loading. Try again.")
            if not files:
                raise ValueError("Drop in a photo or a clip first.")
            if self.running(visitor) or self.closed:
                return
            if any(batch.files is files and batch.options == options and batch.succeeded for batch in own):
                raise ValueError("The result with these settings is ready below.")
            for empty in [batch for batch in own if not batch.results]:  # stopped before it made anything
                self.clear(visitor, empty)
            batch = Batch(self.model, files, options, self.new_folder())
            own.insert(0, batch)
            threading.Thread(target=self.work, args=[visitor, batch], daemon=True).start()

    def work(self, visitor: str, batch: Batch) -> None:
        batch.run(self.turn)
        if self.limits and not batch.deleted.wait(self.limits.hours * HOUR):
            self.clear(visitor, batch)

    def clear(self, visitor: str, only: Batch | None = None) -> None:
        """Delete the visitor's results, but for those of a batch that is at work."""
        with self.changing:
            for batch in list(self.batches[visitor]):
                if batch.over.is_set() and only in (None, batch):
                    self.batches[visitor].remove(batch)
                    batch.delete()

    def close(self) -> None:
        """Afterwards no work is writing to the folder."""
        self.closed = True
        for batch in self.every_batch():
            batch.stop("The app was closed.")
