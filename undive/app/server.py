"""Starting the page, and leaving nothing behind when it stops."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import gradio as gr

from ..model import UnDIVE, choose_model
from ..options import Loading, PathLike
from .events import REFRESH
from .page import build
from .site import Limits, Site

MEGABYTE = 10**6
THEME = gr.themes.Default(primary_hue="sky", font=["system-ui"], font_mono=["monospace"]).set(  # no fonts to fetch
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_dark="*primary_700",
    button_primary_background_fill_hover="*primary_800",
    button_primary_background_fill_hover_dark="*primary_800",
    body_text_color_subdued="*neutral_600",
    block_title_text_color="*neutral_700",
)


@contextmanager
def private_folder() -> Iterator[Path]:
    """One folder for every copy of the footage. Gradio receives uploads with `tempfile`, and serves from its cache."""
    with tempfile.TemporaryDirectory(prefix="undive-") as folder:
        usual, environment = tempfile.tempdir, os.environ.copy()
        tempfile.tempdir, os.environ["GRADIO_TEMP_DIR"] = folder, os.path.join(folder, "served")
        try:
            yield Path(folder, "served")
        finally:
            tempfile.tempdir = usual
            del os.environ["GRADIO_TEMP_DIR"]
            os.environ.update(environment)


@contextmanager
def launched(model: UnDIVE, host: str | None, port: int | None, limits: Limits | None) -> Iterator[gr.Blocks]:
    with private_folder() as folder, ExitStack() as stack:
        site = Site(model, folder, limits)
        page = build(site)
        stack.callback(page.close, verbose=False)
        stack.callback(time.sleep, 2 * REFRESH)  # open pages hear that their work is over, and hang up
        stack.callback(site.close)
        page.launch(
            server_name=host,
            server_port=port,
            max_file_size=limits.megabytes * MEGABYTE if limits else None,
            theme=THEME,
            css_paths=Path(__file__).with_name("page.css"),
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            share=False,
            ssr_mode=False,
            prevent_thread_lock=True,
            quiet=True,
        )
        yield page


def wait(page: gr.Blocks) -> None:
    """For Ctrl-C. Gradio's own wait would close the server while the work and the pages still use it."""
    with suppress(KeyboardInterrupt):
        while page.is_running:
            time.sleep(REFRESH)


def serve(*, port: int | None = None, weights: PathLike | None = None, device: str | None = None) -> None:
    """The page for this machine alone, until Ctrl-C."""
    with launched(choose_model(None, Loading(weights=weights, device=device)), "127.0.0.1", port, None) as page:
        print(f"Open {page.local_url} in your browser.")
        print("Download what you want to keep before you press Ctrl-C, which deletes the app's copies.", flush=True)
        wait(page)


def serve_space(
    *,
    megabytes: int = 200,
    files: int = 50,
    hours: float = 2,
    weights: PathLike | None = None,
    device: str | None = None,
) -> None:
    """The page for strangers, at the address that a Hugging Face Space sets in Gradio's environment variables.

    A visitor may upload so many `files` at a time, each of up to `megabytes`. A result is deleted after `hours`.
    """
    model = choose_model(None, Loading(weights=weights, device=device))
    with launched(model, None, None, Limits(megabytes, hours, files)) as page:
        print(f"Serving at {page.local_url}", flush=True)
        wait(page)
