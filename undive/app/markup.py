"""The page's words, as HTML. Every name and message is escaped here."""

from html import escape
from pathlib import Path
from urllib.parse import quote

from .batch import Batch, Result
from .controls import in_words
from .site import Limits


def introduction(limits: Limits | None) -> str:
    privacy = "Your files stay on this machine."
    if limits:
        privacy = (
            f"Your files, {limits.files} at a time and up to {limits.megabytes} MB each, are uploaded to this server."
            f" Other visitors cannot see them. Results are deleted after {limits.hours:g} h."
        )
    return (
        "<h1>undive</h1><p>Restores the colour of underwater photos (JPEG, PNG, TIFF, HEIC and more) and clips"
        f" (MP4, MOV, MTS and more). <b>{privacy}</b></p>"
    )


def note(text: str) -> str:
    return f'<p class="note" role="status">{escape(text)}</p>' if text else ""


def address(file: Path) -> str:
    return f"gradio_api/file={quote(file.as_posix())}"


def link(file: Path, content: str, kind: str) -> str:
    return f'<a class="{kind}" href="{address(file)}" download="{escape(file.name)}">{content}</a>'


def progress(batch: Batch) -> str:
    done, count = len(batch.results), len(batch.files)
    words = f"{batch.activity}: {batch.share:.0%}" if batch.share else batch.activity
    if count > 1:
        words += f" ({done} of {count} done)"
    bar = f'<progress value="{done + batch.share:.3f}" max="{count}" aria-label="Progress"></progress>'
    return f"{bar}<p>{escape(words)}</p><p>{in_words(batch.options)}</p>"


def card(result: Result) -> str:
    """A photo's small copy leads to the full file, and the player offers no download of its own."""
    shown, kind = "", "wide"
    if result.file and result.copy and result.copy.suffix == ".jpg":
        picture = f'<img src="{address(result.copy)}" alt="{escape(result.file.name)}" loading="lazy">'
        shown, kind = link(result.file, picture, "picture"), "wide" if result.notes else "narrow"
    elif result.copy:
        shown = f'<video src="{address(result.copy)}" controls controlslist="nodownload" playsinline></video>'
    action = link(result.file, "Download", "download") if result.file else ""
    title = escape(result.name) if result.file else f"{escape(result.name)} failed"
    return f'<article class="{kind}"><h3>{title}</h3>{"".join(map(note, result.notes))}{shown}{action}</article>'


def section(batch: Batch) -> str:
    count, finished = len(batch.files), len(batch.finished)
    heading = f"<h2>{in_words(batch.options)}</h2>"
    if batch.over.is_set():
        if not batch.succeeded:
            subject = f"{finished} of {count} files were" if count > 1 else f"{batch.files[0].name} was not"
            heading += note(f"{batch.interruption} {subject} enhanced.")
        if finished > 1:
            heading += link(batch.archive, f"Download all {finished} as a zip", "download all")
    troubled_first = sorted(batch.results, key=lambda result: not result.notes)
    return f"<section>{heading}{''.join(map(card, troubled_first))}</section>"


def results(batches: list[Batch]) -> str:
    return "".join(section(batch) for batch in batches if batch.results or batch.over.is_set())
