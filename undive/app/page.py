"""The page's parts, and which events join them. page.css lays them out."""

from typing import Any

import gradio as gr

from ..options import Options
from . import controls, markup
from .events import SAMPLE, TIME_STEP, Events
from .site import Site

# No event is a public API, and none waits behind another. Values arrive as typed: Gradio fails on an empty number box.
EVENT: dict[str, Any] = {
    "api_visibility": "private",
    "concurrency_limit": None,
    "show_progress": "hidden",
    "preprocess": False,
}
ASK_BEFORE_LEAVING = """() => addEventListener("beforeunload", (event) => {
    if (document.querySelector("#status progress")) event.preventDefault();
})"""
# After a moment, so that the second click of a double click does not land on something else.
INTO_SIGHT = """() => {
    setTimeout(() => document.querySelector("#enhance").scrollIntoView({behavior: "smooth"}), 400);
}"""


def build(site: Site) -> gr.Blocks:
    events, empty = Events(site), site.selection("")
    sample: Any = tuple(map(empty.saved, empty.compare(None, 0, Options())))
    with gr.Blocks(title="undive", analytics_enabled=False, fill_width=True) as page:
        visitor = gr.BrowserState("", storage_key="undive", secret="undive")  # fixed, to be read after a restart
        with gr.Column(elem_id="page"):
            gr.HTML(markup.introduction(site.limits), elem_id="introduction")
            with gr.Column(elem_id="files"):
                upload = gr.File(file_count="multiple", label="Photos and clips", show_label=False, elem_id="upload")
                refusal = gr.HTML()
                with gr.Row(visible=False, elem_id="chosen") as selected:
                    chosen = gr.Dropdown(label="File to show", container=False, filterable=False, interactive=True)
                    remove = gr.Button("Remove files", size="md", scale=0, min_width=140)
            with gr.Column(elem_id="grading"):
                picture = gr.ImageSlider(sample, label=SAMPLE, interactive=False, buttons=[], elem_id="picture")
                fault = gr.HTML(elem_id="fault")
                when = gr.Slider(0, 1, 0, step=TIME_STEP, label="Moment, in seconds", buttons=[], visible=False)
                with gr.Row(elem_id="controls"):
                    sliders = controls.sliders()
                with gr.Row(elem_id="look"):
                    lock = gr.Checkbox(label="Lock: one look for every file and moment", container=False)
                    reset = gr.Button("Reset sliders", size="md", scale=0, min_width=140)
            with gr.Column(elem_id="work"):
                with gr.Row(elem_id="buttons"):
                    enhance = gr.Button("Enhance", variant="primary", scale=3, min_width=180, elem_id="enhance")
                    stop = gr.Button("Stop", interactive=False, scale=1, min_width=80)
                status = gr.HTML(elem_id="status")
                results = gr.HTML(elem_id="outcome")
                clear = gr.Button("Clear results", size="md", visible=False)

        files, work = [upload, refusal, chosen, selected, enhance], [status, results, enhance, stop, clear]
        settings: list[Any] = [lock, *sliders]
        shown: list[Any] = [chosen, when, *settings]
        page.load(events.arrive, visitor, visitor, **EVENT).then(events.watch, visitor, work, **EVENT)
        page.load(None, js=ASK_BEFORE_LEAVING)
        page.unload(events.leave)
        upload.upload(events.select, upload, files, **EVENT)
        remove.click(events.select, None, files, **EVENT)
        chosen.change(events.timeline, chosen, when, trigger_mode="always_last", **EVENT)
        changes = [part.change for part in shown]
        pending = EVENT | {"show_progress": "minimal", "show_progress_on": fault}  # which page.css shows
        gr.on(changes, events.compare, shown, [picture, fault], trigger_mode="always_last", queue=False, **pending)
        reset.click(lambda: controls.DEFAULTS, None, sliders, **EVENT)
        enhance.click(events.enhance, [visitor, *settings], work, **EVENT).then(None, js=INTO_SIGHT)
        enhance.click(None, js=INTO_SIGHT)
        stop.click(events.stop, visitor, **EVENT)
        clear.click(events.clear, visitor, work, **EVENT)
    return page
