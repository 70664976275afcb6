"""The app's logic, with no browser."""

import shutil
import threading
from zipfile import ZipFile

import av
import numpy as np
import pytest
from PIL import Image

import undive
from support import TONE, difference, ffmpeg, make_clip, psnr, read, reef
from undive.app import controls, markup
from undive.app.batch import Batch
from undive.app.copies import write_copy
from undive.app.site import Limits, Site
from undive.options import Options

DEFAULT = Options(quiet=True)


@pytest.fixture
def site(model, tmp_path):
    site = Site(model, tmp_path / "site")
    yield site
    site.close()


def photo(path, light=1.0):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray((reef() * light).astype(np.uint8)).save(path)
    return path


def copy(clip, folder):
    return folder / shutil.copy(clip, folder)


def finish(site, uploads, options=DEFAULT, who="ann"):
    site.select(who, uploads)
    site.start(who, who, options)
    assert site.batches[who][0].over.wait(120)
    return site.batches[who][0]


def footage(site):
    return [path.name for path in site.folder.rglob("*") if path.is_file()]


def test_locked_photos_come_singly_and_together_as_previewed(site, tmp_path):
    uploads = [photo(tmp_path / "card/a.png"), photo(tmp_path / "card/b.png", 0.6)]
    expected = undive.enhance_folder(tmp_path / "card", tmp_path / "out", lock=True, warmth=0.5, quiet=True)
    options = Options(lock=True, warmth=0.5, quiet=True)
    batch, selection = finish(site, uploads, options), site.selection("ann")
    with ZipFile(batch.archive) as archive:
        assert archive.namelist() == ["a_enhanced.png", "b_enhanced.png"]
        for source, result, wanted in zip(selection.files, batch.finished, expected, strict=True):
            assert archive.read(result.name) == result.read_bytes()
            assert difference(Image.open(result), Image.open(wanted)).max() == 0
            assert psnr(selection.compare(source, 0, options)[1], Image.open(result)) > 40
    assert "Warmth 0.5, one look" in markup.results([batch])


def test_files_of_one_name_are_all_kept(site, tmp_path):
    batch = finish(site, [photo(tmp_path / "monday/a.jpg"), photo(tmp_path / "tuesday/a.jpg", 0.5)])
    assert len({result.read_bytes() for result in batch.finished}) == 2


def test_faults_stand_beside_their_files_as_text(site, tmp_path):
    whole = make_clip(tmp_path / "whole.mp4", "-pix_fmt yuv420p -g 2 -movflags faststart").read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    (tmp_path / "<b>junk.jpg").write_text("junk")
    Image.fromarray(reef()).save(tmp_path / "two.jpg", "MPO", save_all=True, append_images=[Image.new("L", (160, 96))])
    batch = finish(site, [tmp_path / name for name in ("cut.mp4", "<b>junk.jpg", "two.jpg")])
    junk, cut, lossy = batch.results
    assert junk.file is None and "cannot read <b>junk.jpg" in junk.notes[0]
    assert cut.notes[0].startswith("cut.mp4 is damaged") and 0 < len(read(cut.file)) < 20
    assert lossy.notes[0].startswith("two_enhanced.jpg does not keep")
    shown = markup.results([batch])
    assert "<b>" not in shown and "2 of 3 files were enhanced" in shown


@pytest.mark.parametrize(
    ("name", "coding", "size"),
    [
        ("a.mov", f"{TONE} -c:v libx265 -pix_fmt yuv420p10le -c:a ac3 -ac 6", (160, 96)),
        ("a.mov", f"{TONE} -c:v prores -vf setsar=2 -c:a pcm_s24le", (320, 96)),
        ("a.mkv", f"{TONE} -c:v ffv1 -vf scale=1921:97 -aspect 1921:97 -c:a flac", (960, 48)),
    ],
)
def test_the_copy_is_one_that_browsers_play(name, coding, size, tmp_path):
    source = make_clip(tmp_path / name, coding, frames=[reef()] * 3)
    with av.open(write_copy(source, tmp_path / "copy", lambda share: None)) as made:
        picture, sound = (stream.codec_context for stream in made.streams)
        assert (picture.name, picture.pix_fmt, sound.name, sound.channels) == ("h264", "yuv420p", "aac", 2)
        assert (picture.width, picture.height) == size


def test_any_moment_of_a_clip_is_shown_upright(site, tmp_path):
    frames = [(reef() * light).astype(np.uint8) for light in np.linspace(0.3, 1, 20)]
    flat = make_clip(tmp_path / "flat.mp4", frames=frames)
    ffmpeg("-display_rotation 90 -i", flat, "-c copy", tmp_path / "turned.mp4")
    selection = site.select("ann", [tmp_path / "turned.mp4"])
    for time, index in (0, 0), (0.5, 10), (99, 19):
        assert psnr(selection.compare(selection.files[0], time, DEFAULT)[0], np.rot90(frames[index])) > 28


def test_an_empty_or_wild_number_box_is_harmless():
    options = controls.chosen_options(False, [None, 9, *controls.DEFAULTS[2:]])
    assert options == Options(exposure=2, quiet=True)


def test_a_second_click_runs_nothing_and_new_settings_keep_the_old_result(site, tmp_path):
    site.select("ann", [photo(tmp_path / "a.png")])
    with site.turn:
        site.start("ann", "ann", DEFAULT)
        site.start("ann", "ann", DEFAULT)
    (first,) = site.batches["ann"]
    first.over.wait()
    with pytest.raises(ValueError, match="ready"):
        site.start("ann", "ann", DEFAULT)
    site.start("ann", "ann", Options(strength=0, quiet=True))
    site.batches["ann"][0].over.wait()
    plain, restored = (Image.open(batch.finished[0]) for batch in site.batches["ann"])
    assert difference(plain, reef()).max() <= 1 < difference(restored, reef()).mean()


def test_stopping_within_a_clip_keeps_only_what_was_finished(model, clip, tmp_path):
    class Impatient(Batch):
        def report(self, activity, share=0):
            if share:
                self.interruption = "Enough."
            super().report(activity, share)

    (tmp_path / "out").mkdir()
    batch = Impatient(model, [photo(tmp_path / "a.jpg"), clip], DEFAULT, tmp_path / "out")
    batch.run(threading.Lock())
    assert {path.name for path in batch.folder.iterdir()} == {"a_enhanced.jpg", "copy0.jpg", "undive.zip"}
    assert "Enough. 1 of 2 files were enhanced." in markup.results([batch])


@pytest.mark.parametrize("act", [lambda site: site.leave("ann"), lambda site: site.select("ann", [])])
def test_work_and_uploads_end_when_the_files_go(act, site, clip, tmp_path):
    site.select("ann", [copy(clip, tmp_path)])
    with site.turn:
        site.start("ann", "ann", DEFAULT)
        act(site)
    assert site.running("ann") is None and footage(site) == []


def test_visitors_have_their_own_results(site, tmp_path):
    finish(site, [photo(tmp_path / "ann.jpg")])
    finish(site, [photo(tmp_path / "bob.jpg")], who="bob")
    assert "ann.jpg" not in markup.results(site.batches["bob"])
    site.clear("bob")
    site.leave("bob")
    site.leave("ann")
    assert sorted(footage(site)) == ["ann_enhanced.jpg", "copy0.jpg"]


def test_a_public_sites_results_expire(model, tmp_path):
    site = Site(model, tmp_path / "site", Limits(megabytes=1, hours=0, files=1))
    site.select("ann", [photo(tmp_path / "a.jpg")])
    with site.turn:
        site.start("ann", "ann", DEFAULT)
        (batch,) = site.batches["ann"]
    assert batch.deleted.wait(120) and footage(site) == ["a.jpg"]


def test_a_public_site_refuses_too_many_files_and_keeps_none(model, tmp_path):
    site = Site(model, tmp_path / "site", Limits(megabytes=1, hours=1, files=1))
    with pytest.raises(ValueError, match="up to 1 files"):
        site.select("ann", [photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg")])
    assert not list(tmp_path.rglob("*.jpg"))


def test_stop_does_not_wait_for_the_look_to_be_measured(model, tmp_path):
    heard = []

    class Impatient(Batch):
        def report(self, activity, share=0):
            heard.append(activity)
            self.interruption = "Enough." if activity.startswith("Measuring") else ""
            super().report(activity, share)

    photos = [photo(tmp_path / f"{index}.jpg") for index in range(3)]
    Impatient(model, photos, Options(lock=True), tmp_path).run(threading.Lock())
    assert heard == ["Starting", "Measuring one look for all the files"]
