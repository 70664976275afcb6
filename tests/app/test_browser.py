"""The main paths through the page, in headless Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from zipfile import ZipFile

import av
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from support import ENVIRONMENT, ROOT, TONE, ffmpeg, make_clip, reef
from undive.app.server import launched

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
PATIENCE = 90_000  # milliseconds
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture
def address(model):
    with launched(model, "127.0.0.1", None, None) as page:
        yield page.local_url


@pytest.fixture
def long_clip(clip, tmp_path):
    ffmpeg("-stream_loop 1000 -i", clip, "-an -c copy", tmp_path / "long.mp4")
    return tmp_path / "long.mp4"


@contextmanager
def visit(browser, address, screen):
    """As a new visitor. The page must ask nothing of any other host."""
    with browser.new_context(viewport=screen) as context:
        page, asked = context.new_page(), []
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: asked.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(address)
        expect(page.locator("#picture img").first).to_be_in_viewport()
        page.wait_for_function("localStorage.undive")
        yield page
        assert [url for url in asked if not url.startswith((address, "data:", "blob:"))] == []


def drop(page, *files):
    page.set_input_files("#upload input[type=file]", files)
    expect(page.get_by_label("File to show")).to_have_value(files[0].name)


def type_in(page, name, text):
    """And wait for the picture to follow."""
    after = page.locator("#picture img").last
    old = after.get_attribute("src")
    page.get_by_label(f"number input for {name}").fill(text)
    expect(after).not_to_have_attribute("src", old)


def download(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value


def test_a_clip_is_graded_played_and_outlasts_a_stop_and_a_reload(browser, address, long_clip, tmp_path):
    source = make_clip(tmp_path / "dive.mov", TONE, "-c:v libx265 -pix_fmt yuv420p -c:a ac3")
    with visit(browser, address, LAPTOP) as page:
        expect(page.get_by_text("Your files stay on this machine.")).to_be_in_viewport()
        drop(page, source)
        for name, text in ("Moment", "0.5"), ("Warmth", "0.5"), ("Tint", ""):
            type_in(page, name, text)
        page.dblclick("#enhance")
        expect(page.locator("a.download")).to_be_in_viewport(ratio=1)
        page.evaluate("document.querySelector('video').play()")
        page.wait_for_function("(v => v.videoWidth && v.webkitAudioDecodedByteCount)(document.querySelector('video'))")
        saved = download(page, page.locator("a.download"))
        with av.open(saved.path()) as result:
            assert result.streams.audio[0].codec_context.name == "ac3"
        assert saved.suggested_filename == "dive_enhanced.mov"

        drop(page, long_clip)
        page.click("#enhance")
        expect(page.get_by_text(re.compile(r"Enhancing long.mp4: \d+%"))).to_be_in_viewport()
        type_in(page, "Warmth", "-1")
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_text("You pressed Stop. long.mp4 was not enhanced.")).to_be_in_viewport()
        expect(page.locator("#outcome h2")).to_have_text(["Warmth 0.5", "Warmth 0.5"])

        page.click("#enhance")
        expect(page.locator("#status progress")).to_be_visible()
        page.reload()
        expect(page.get_by_text("the page was closed or reloaded")).to_be_visible()
        expect(page.locator("#outcome h3")).to_have_text(["dive.mov"])
        page.get_by_role("button", name="Clear results").click()
        expect(page.locator("#outcome section")).to_have_count(0)


def test_the_documented_space_serves_two_visitors_and_leaves_nothing(browser, long_clip, tmp_path):
    recipe = re.search(r"```python\n(from undive.app .*?)```", (ROOT / "docs/publishing.md").read_text(), re.DOTALL)
    (tmp_path / "app.py").write_text(recipe[1].replace("megabytes=200", "megabytes=20"))
    (tmp_path / "temporary").mkdir()
    photos = [tmp_path / "a #1.jpg", tmp_path / "b.tif"]
    for photo in photos:
        Image.fromarray(reef()).save(photo)
    (tmp_path / "notes.txt").write_text("30 m")
    (tmp_path / "large.mp4").touch()
    os.truncate(tmp_path / "large.mp4", 21_000_000)
    environment = ENVIRONMENT | {"TMPDIR": str(tmp_path / "temporary"), "GRADIO_SERVER_NAME": "127.0.0.1"}
    server = subprocess.Popen(
        [sys.executable, tmp_path / "app.py"],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    try:
        address = next(line.split()[-1] for line in server.stdout if line.startswith("Serving at"))
        with visit(browser, address, PHONE) as ann:
            expect(ann.get_by_text("up to 20 MB each")).to_be_in_viewport()
            ann.set_input_files("#upload input[type=file]", tmp_path / "large.mp4")
            expect(ann.get_by_text(re.compile("exceed", re.IGNORECASE)).first).to_be_visible()
            drop(ann, *photos, tmp_path / "notes.txt")
            expect(ann.get_by_text("1 not supported (1 .txt)")).to_be_visible()
            ann.get_by_label("Lock").check()
            ann.click("#enhance")
            expect(ann.locator("a.all")).to_be_in_viewport(ratio=1)
            assert len(ZipFile(download(ann, ann.locator("a.all")).path()).namelist()) == 2
            assert Image.open(download(ann, ann.locator("a.picture").first).path()).size == (160, 96)
            assert ann.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        with visit(browser, address, LAPTOP) as bob:
            drop(bob, long_clip)
            bob.click("#enhance")
            expect(bob.get_by_text(re.compile(r"Enhancing long.mp4: \d+%"))).to_be_visible()
            expect(bob.locator("#outcome section")).to_have_count(0)
            server.send_signal(signal.SIGINT)
            said = server.communicate(timeout=60)[0]
    finally:
        server.kill()
    assert server.returncode == 0 and "Traceback" not in said, said
    assert [path for path in (tmp_path / "temporary").rglob("*") if path.is_file()] == []
