import errno
import os
import shutil
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from PIL import Image

import undive
import undive.model
from support import ROOT, difference, ffmpeg, make_clip, read, reef, tensor
from undive.metrics import flicker
from undive.pipelines import study


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def card(tmp_path, clip):
    (folder := tmp_path / "card/DCIM").mkdir(parents=True)
    (folder / ".Trashes").mkdir()
    for name in "GX01.MP4", "GL01.LRV", "._GX01.MP4", ".Trashes/old.mp4":
        shutil.copy(clip, folder / name)
    for name in "a.JPG", "GX01.THM":
        Image.fromarray(reef()).save(folder / name, "JPEG")
    return folder.parent


def test_a_card_is_mirrored_once(card, command):
    output = card / "out"
    assert command("enhance", card, "-o", output)[0] == 0
    times = [path.stat().st_ctime_ns for path in output.rglob("*.*")]
    status, said, errors = command("enhance", card, "-o", output)
    assert (status, errors) == (0, [])
    assert said == f"0 done, 2 skipped as finished, 0 failed, 0 not supported; results are in {output}/DCIM\n"
    assert files(output) == ["DCIM/GX01.MP4", "DCIM/a.JPG"]
    assert times == [path.stat().st_ctime_ns for path in output.rglob("*.*")]


def test_results_beside_the_inputs_never_replace_them(card):
    before = (card / "DCIM/a.JPG").read_bytes()
    assert undive.enhance_folder(card)[0].parent == card.parent / "card_enhanced/DCIM"
    for _ in range(2):
        names = [path.name for path in undive.enhance_folder(card, card, overwrite=True)]
    assert names == ["GX01_enhanced.MP4", "a_enhanced.JPG"] and (card / "DCIM/a.JPG").read_bytes() == before


def test_no_two_inputs_share_an_output(clip, tmp_path):
    for name in "one/DCIM/a.avi", "one/DCIM/a.mov", "two/DCIM/A.mov":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        ffmpeg("-i", clip, "-frames:v 2", tmp_path / name)
    undive.enhance_folder([tmp_path / "one/DCIM", tmp_path / "two/DCIM"], tmp_path / "out")
    assert files(tmp_path / "out") == ["DCIM/A_2.mov", "DCIM/a.mov", "DCIM/a_3.mov"]


def test_an_output_never_lands_on_another_input(tmp_path):
    (tmp_path / "card/card").mkdir(parents=True)
    for name in "card/a.png", "card/card/a.png":
        Image.fromarray(reef()).save(tmp_path / name)
    undive.enhance_folder(tmp_path / "card", tmp_path, overwrite=True)
    assert (np.asarray(Image.open(tmp_path / "card/a.png")) == reef()).all()


def test_a_bad_file_does_not_stop_the_rest(card, tmp_path, command):
    (card / "0.jpg").write_text("junk")
    (card / "0.mp4").write_text("junk")
    status, _, errors = command("enhance", card, tmp_path / "gone.mp4", "-o", tmp_path / "out")
    assert status == 1 and len(errors) == 4
    assert errors[-1].startswith("undive: 2 done, 0 skipped as finished, 3 failed, 0 not supported")
    assert files(tmp_path / "out") == ["card/DCIM/GX01.MP4", "card/DCIM/a.JPG"]


def test_every_file_is_enhanced_or_accounted_for(card, clip, tmp_path, command):
    for name in "wreck_preview.mp4", "no_such_extension.xyz", "raw.CR3":
        shutil.copy(clip, card / name)
    for name in "notes.txt", "more.TXT", "LICENSE", "DCIM/GX01.XMP", "Thumbs.db":
        (card / name).write_text("words")
    os.mkfifo(card / "pipe")
    undive.enhance_image(card / "DCIM/a.JPG")
    status, said, [summary] = command("enhance", card, "-o", tmp_path / "out", "--quiet")
    assert (status, said) == (0, "")
    assert files(tmp_path / "out") == ["DCIM/GX01.MP4", "DCIM/a.JPG", "no_such_extension.mp4", "wreck_preview.mp4"]
    assert (
        "4 done, 0 skipped as finished, 0 failed, 5 not supported (2 with no extension, 2 .txt, 1 .cr3; raw" in summary
    )
    assert "1 left alone" in summary


def test_a_card_with_nothing_to_enhance_says_what_it_holds(tmp_path):
    (tmp_path / "a.ARW").touch()
    with pytest.raises(undive.MediaError, match=r"1 not supported \(1 .arw; raw photos"):
        undive.enhance_folder(tmp_path)


def test_links_are_followed_once_and_faults_stop_nothing(tmp_path, monkeypatch):
    card, output = tmp_path / "card", tmp_path / "out"
    for name in "card/real/a.png", "card/locked/b.png", "elsewhere/c.png":
        (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(reef()).save(tmp_path / name)
    links = {
        "alias": "real",
        "linked": "../elsewhere",
        "real/back": "..",
        "up": "..",
        "loop": "loop",
        "gone": "nowhere",
    }
    for name, destination in links.items():
        (card / name).symlink_to(destination)

    def iterdir(folder, real=Path.iterdir):  # permissions would not stop root
        if folder.name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied", str(folder))
        return real(folder)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    with pytest.raises(undive.BatchError) as caught:
        undive.enhance_folder(card, output)
    assert {path.name for path in caught.value.failures} == {"locked", "loop", "gone"}
    assert files(output) == ["linked/c.png", "real/a.png"]


@pytest.mark.parametrize("trouble", ["", "a broken file", "no room"])
def test_photos_that_are_analysed_together_come_out_as_they_do_alone(trouble, tmp_path, monkeypatch):
    (card := tmp_path / "card").mkdir()
    for index in range(12):
        (tags := Image.Exif())[0x0112] = (1, 6, 3)[index % 3]
        picture = reef(index / 3, (160 - index, 96)) * (1, 1 - index / 30, 1)
        Image.fromarray(picture.astype(np.uint8)).save(card / f"{index}.png", exif=tags)
    if trouble == "a broken file":
        (card / "1b.png").write_text("junk")
    if trouble == "no room":
        monkeypatch.setattr(study, "HELD_BYTES", 50_000)
    with pytest.raises(undive.BatchError) if trouble == "a broken file" else nullcontext():
        undive.enhance_folder(card, tmp_path / "out", clarity=0.5)
    for name in (f"{index}.png" for index in range(12)):
        alone = undive.enhance_image(card / name, tmp_path / name, clarity=0.5)
        assert difference(Image.open(tmp_path / "out" / name), Image.open(alone)).max() <= 1


def test_the_callers_warning_filters_stay(tmp_path):
    for index in range(24):
        Image.fromarray(reef()).save(tmp_path / f"{index}.png")
    undive.enhance_image(tmp_path / "0.png")  # imports add filters of their own
    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as executor:
        undive.enhance_folder(tmp_path, tmp_path / "out", executor=executor)
    assert warnings.filters == before


def test_only_the_workers_need_the_device(card, tmp_path, monkeypatch):
    submitter, asked = threading.current_thread(), set()

    def pick_device(name, real=undive.model.pick_device):
        if threading.current_thread() is submitter:
            return real(name)
        asked.add(name)
        return real("cpu")

    monkeypatch.setattr(undive.model, "pick_device", pick_device)
    with ThreadPoolExecutor(1) as executor:
        outputs = undive.enhance_folder(card, tmp_path / "out", executor=executor, device="cuda:99")
    undive.model.bundled.cache_clear()
    assert len(outputs) == 2 and asked == {"cuda:99"}


def test_an_executor_sees_a_files_fault_as_its_tasks(tmp_path):
    """A cluster retries and reports only the tasks that raise."""
    tasks = []

    class Watching(ThreadPoolExecutor):
        def submit(self, *task, **keywords):
            tasks.append(super().submit(*task, **keywords))
            return tasks[-1]

    (tmp_path / "a.jpg").write_text("junk")
    with Watching(1) as executor, pytest.raises(undive.BatchError):
        undive.enhance_folder(tmp_path, tmp_path / "out", executor=executor)
    assert [type(task.exception()) for task in tasks] == [undive.MediaError]


def test_any_executor_shares_one_model_load(card, tmp_path, model, monkeypatch):
    model.save_pretrained(tmp_path / "model")
    loads, load = [], undive.UnDIVE.from_pretrained
    monkeypatch.setattr(undive.UnDIVE, "from_pretrained", lambda *a, **k: loads.append(a) or load(*a, **k))
    with ThreadPoolExecutor(2) as executor:
        outputs = undive.enhance_folder(card, tmp_path / "out", executor=executor, weights=tmp_path / "model")
    assert len(loads) == 1 and len(read(outputs[0])) == 20


def test_numbered_frames_are_one_steady_clip(tmp_path, command):
    (frames := tmp_path / "frames").mkdir()
    for index in range(14):
        Image.fromarray((np.roll(reef(), index, 1) * (1 - 0.06 * (index % 2))).astype(np.uint8)).save(
            frames / f"f{index}.png"
        )
    for output in "out", "out.mkv":
        assert command("enhance", frames, "-o", tmp_path / output, "--sequence", 25, "--codec", "ffv1")[0] == 0
    result = [np.asarray(Image.open(tmp_path / f"out/f{index}.png")) for index in range(14)]
    assert flicker(tensor(result)) < 0.5 and difference(read(tmp_path / "out.mkv"), result).max() == 0

    (tmp_path / "out/f9.png").unlink()
    undive.enhance_folder(frames, tmp_path / "out", sequence=25)
    assert (np.asarray(Image.open(tmp_path / "out/f9.png")) == result[9]).all()


def test_a_cluster_survives_a_killed_worker(tmp_path, command):
    source, output = make_clip(tmp_path / "in/0.mp4", frames=[reef()] * 120), tmp_path / "out"
    for index in range(1, 8):
        shutil.copy(source, source.with_stem(str(index)))
    local = {"host": "127.0.0.1", "dashboard_address": None, "env": {"PYTHONPATH": str(ROOT)}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, ThreadPoolExecutor(1) as pool:

        def kill():
            deadline = time.monotonic() + 120
            while len(list(output.glob(".undive-*"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.005)
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            return {path: path.stat().st_ctime_ns for path in output.glob("*.mp4")}

        killed = pool.submit(kill)
        assert command("enhance", source.parent, "-o", output, "--cluster", cluster.scheduler_address)[0] == 0
    assert len(killed.result()) < 8 and all(path.stat().st_ctime_ns == then for path, then in killed.result().items())
    assert [len(read(path)) for path in output.iterdir()] == [120] * 8
