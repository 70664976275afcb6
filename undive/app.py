"""Before and after in the browser. This file, copied alone, is also the `app.py` of a Hugging Face Space."""

import html
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gradio as gr
import torch
from PIL import Image

from undive.errors import DamagedInputError, describe
from undive.media.files import CONTAINERS, PHOTOS, REWRAPPED, is_photo
from undive.model import UnDIVE, choose_model
from undive.options import Loading, Look, Options, Piece
from undive.pipelines.folder import write_file
from undive.pipelines.moments import moments
from undive.render.thumbnail import fitted

SHOWN = 1600  # pixels on the longer side
PROGRESS = gr.Progress(track_tqdm=True)


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        text = describe(error).replace(str(Path(path).parent) + "/", "")
        raise gr.Error(html.escape(text), print_exception=False) from error


def build(model: UnDIVE, results: str) -> gr.Blocks:
    """`results` is a folder for the finished files."""

    @torch.no_grad()
    def show(path: str | None, strength: float, dehaze: float) -> tuple[tuple[Image.Image, ...] | None, Any, Any]:
        stale = gr.update(value=None, visible=False)
        if not path:
            return None, stale, stale
        with explained(path):
            moment = next(moments(Path(path), 1, Piece()))
            before = fitted(moment.planes, SHOWN)
            after = model(before, strength=strength, dehaze=dehaze)
        return (moment.shown(before[0]), moment.shown(after[0])), stale, stale

    def export(path: str | None, strength: float, dehaze: float, _: Any = PROGRESS) -> tuple[Any, Any]:
        if not path:
            raise gr.Error("Drop in a photo or a clip first.", print_exception=False)
        with explained(path):
            try:
                options = Options(strength=strength, dehaze=dehaze)
                result = write_file(Path(path), tempfile.mkdtemp(dir=results), model, options)
            except DamagedInputError as error:
                gr.Warning("The recording is damaged. This is as much of it as could be recovered.")
                result = error.output or Path()
        playable = not is_photo(result) and result.suffix.lower() in (".mp4", ".webm")
        return gr.update(value=str(result), visible=True), gr.update(
            value=str(result) if playable else None, visible=playable
        )

    with gr.Blocks(title="UnDIVE", analytics_enabled=False, delete_cache=(3600, 86400)) as page:
        gr.Markdown("# UnDIVE\nRestore the colour of an underwater photo or clip.")
        with gr.Row():
            with gr.Column(scale=1):
                upload = gr.File(label="Photo or clip", file_types=[*PHOTOS, *CONTAINERS, *REWRAPPED])
                strength = gr.Slider(0, 1, Look.strength, step=0.05, label="Strength")
                dehaze = gr.Slider(0, 1, Look.dehaze, step=0.05, label="Dehaze")
                button = gr.Button("Enhance the whole file", variant="primary")
                download = gr.File(label="Download", visible=False)
            with gr.Column(scale=3):
                slider = gr.ImageSlider(label="Before and after", format="jpeg", interactive=False, max_height=640)
                video = gr.Video(label="Result", visible=False)
        inputs = [upload, strength, dehaze]
        changes = [upload.change, strength.change, dehaze.change]
        gr.on(changes, show, inputs, [slider, download, video], trigger_mode="always_last", show_progress="minimal")
        button.click(export, inputs, [download, video])
    return page


def serve(weights: str | None = None, device: str | None = None, **launch: Any) -> None:
    theme = gr.themes.Default(primary_hue="sky", font=["system-ui"], font_mono=["monospace"])  # no fonts from Google
    with tempfile.TemporaryDirectory(prefix="undive-") as results:
        build(choose_model(None, Loading(weights=weights, device=device)), results).launch(theme=theme, **launch)


if __name__ == "__main__":
    serve()
