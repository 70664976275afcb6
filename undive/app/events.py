"""What the page does when the user acts."""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import gradio as gr

from ..errors import describe
from ..media.files import is_photo, is_video
from ..pipelines.summary import by_extension
from . import controls, markup
from .batch import plainly
from .selection import last_time
from .site import Site

REFRESH = 0.25  # seconds between reports of progress
TIME_STEP = 0.1  # seconds
SAMPLE = "A simulated dive: before | after"


def tab(request: gr.Request) -> str:
    return str(request.session_hash)


def unchanged(message: str) -> tuple[Any, ...]:
    """What `Events.select` returns when the earlier files stay."""
    return None, message, gr.skip(), gr.skip(), gr.skip()


class Events:
    """Each returns values for its outputs, in the order in which `page.build` lists them."""

    def __init__(self, site: Site) -> None:
        self.site = site

    def arrive(self, visitor: str) -> str:
        return visitor or secrets.token_hex()

    def leave(self, request: gr.Request) -> None:
        self.site.leave(tab(request))

    def select(self, request: gr.Request, dropped: list[dict[str, Any]] | None = None) -> tuple[Any, ...]:
        """With nothing dropped, this removes the files. With nothing usable, it leaves them as they are."""
        uploads = [Path(file["path"]) for file in dropped or []]
        refused = [file for file in uploads if not is_photo(file) and not is_video(file)]
        for file in refused:
            file.unlink(missing_ok=True)
        message = markup.note(f"Left out: {by_extension(refused)}." if refused else "")
        if uploads and refused == uploads:
            return unchanged(message)
        try:
            selection = self.site.select(tab(request), [file for file in uploads if file not in refused])
        except OSError as error:
            return unchanged(markup.note(f"The files did not arrive: {error.strerror}."))
        except ValueError as error:
            return unchanged(markup.note(str(error)))
        choices = [(file.name, key) for key, file in selection.keys.items()]
        label = f"Enhance {len(choices)} files" if len(choices) > 1 else "Enhance"
        chosen = gr.update(choices=choices, value=next(iter(selection.keys), None))
        return None, message, chosen, gr.update(visible=bool(choices)), label

    def timeline(self, request: gr.Request, key: str | None) -> Any:
        path, last = self.site.selection(tab(request)).keys.get(key or ""), 0.0
        with suppress(OSError, ValueError):  # `compare` says what is wrong
            last = last_time(path) if path else 0
        return gr.update(value=0, maximum=max(round(last, 1), TIME_STEP), visible=last > 0)

    def compare(self, request: gr.Request, key: str | None, when: Any, lock: bool, *values: Any) -> tuple[Any, str]:
        selection = self.site.selection(tab(request))
        path, options = selection.keys.get(key or ""), controls.chosen_options(lock, values)
        try:
            pair = tuple(map(selection.saved, selection.compare(path, controls.number(when, 0, math.inf, 0), options)))
        except (OSError, ValueError) as error:
            return gr.update(value=None, label="No picture"), markup.note(plainly(describe(error), selection.folder))
        return gr.update(value=pair, label=f"{path.name}: before | after" if path else SAMPLE), ""

    def enhance(self, request: gr.Request, visitor: str, lock: bool, *values: Any) -> Iterator[tuple[Any, ...]]:
        message = ""
        try:
            self.site.start(tab(request), visitor, controls.chosen_options(lock, values))
        except ValueError as error:
            message = markup.note(str(error))
        yield from self.watch(visitor, message)

    def watch(self, visitor: str, message: str = "") -> Iterator[tuple[Any, ...]]:
        """The progress and the results, until the visitor's work is over."""
        shown = None
        while True:
            batch, results = self.site.running(visitor), markup.results(self.site.batches[visitor])
            status = markup.progress(batch) if batch else message
            enhance, stop = gr.update(interactive=not batch), gr.update(interactive=bool(batch))
            clear = gr.update(visible=bool(results) and not batch)
            yield status, gr.skip() if results == shown else results, enhance, stop, clear  # a player plays on
            shown = results
            if not batch:
                return
            time.sleep(REFRESH)

    def stop(self, visitor: str) -> None:
        if batch := self.site.running(visitor):
            batch.stop("You pressed Stop.")

    def clear(self, visitor: str) -> Iterator[tuple[Any, ...]]:
        self.site.clear(visitor)
        yield from self.watch(visitor)
