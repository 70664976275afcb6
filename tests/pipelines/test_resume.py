"""After a run is killed outright, the next one goes on from where it was."""

import os
import shutil
import signal
import subprocess
import sys

import av
import numpy as np
import pytest

import undive
from support import ENVIRONMENT, TONE, difference, ffmpeg, make_clip, psnr, read, reef
from undive.media import staging
from undive.media.mp4 import stretches
from undive.pipelines import resume, video

H264 = "-c:v libx264 -pix_fmt yuv420p -g 4"
UNEVEN = r"-vf setpts=(N+2*floor(N/3))/20/TB -fps_mode passthrough"


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(resume, "STRETCH", 0.29)
    monkeypatch.setattr(resume, "REMEMBERED", 0.2)


@pytest.fixture
def rendered(monkeypatch):
    """The times of the frames that are enhanced."""
    times, finish = [], video.finish
    monkeypatch.setattr(video, "finish", lambda item, *rest: times.append(item.time) or finish(item, *rest))
    return times


def kill(run, folder, after=2):
    """Leave in `folder` what `run` would, if it died with this many stretches written."""
    append, saved, calls = stretches.append, folder.with_name("saved"), []

    def dying(*arguments):
        calls.append(append(*arguments))
        if len(calls) == after:
            shutil.copytree(folder, saved)
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stretches, "append", dying)
        run()
    assert not list(folder.glob(".*"))
    shutil.copytree(saved, folder, dirs_exist_ok=True)
    shutil.rmtree(saved)


def timing(path):
    """The length, every frame's time, and every packet of sound."""
    with av.open(path) as container:
        frames, sound = [], []
        for packet in container.demux():
            if packet.stream.type == "video":
                frames += [(packet.stream_index, frame.time) for frame in packet.decode()]
            elif packet.size:
                sound.append((packet.pts, bytes(packet)))
        return container.duration, sorted(frames), sound


def in_one_go(model, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resume, "STRETCH", 1000)
        return model.enhance_video(*arguments, **options)


@pytest.mark.parametrize(
    ("name", "made", "output", "options"),
    [
        ("in.mp4", H264, "a.mp4", {}),
        ("in.mp4", f"{H264} {UNEVEN}", "a.mkv", {"codec": "hevc"}),
        ("in.mp4", H264, "a.mov", {"codec": "prores", "start": 0.1, "end": 0.95}),
        ("in.mkv", f"{H264} {UNEVEN}", "a.mp4", {"codec": "av1"}),
        ("in.mkv", "-c:v ffv1", "a.mkv", {"compare": True}),
        ("in.avi", H264, "a.mov", {}),
        ("in.mts", H264, "a.mp4", {}),
        ("in.h264", H264, "a.mp4", {}),
    ],
)
def test_the_result_is_that_of_an_unbroken_run(name, made, output, options, tmp_path, model, rendered):
    source, target = make_clip(tmp_path / name, TONE, made), tmp_path / "out" / output
    whole = in_one_go(model, source, tmp_path / output, **options)
    kill(lambda: model.enhance_video(source, target, **options), target.parent)
    rendered.clear()
    model.enhance_video(source, target, **options)
    assert 0 < len(rendered) <= len(read(whole)) - 8
    assert timing(target) == timing(whole) and min(map(psnr, read(target), read(whole))) > 28
    assert list(target.parent.iterdir()) == [target]


def test_the_look_goes_on_across_the_seam(tmp_path, model, monkeypatch):
    frames = [np.roll(reef(), index, 1) * (1, 1 - index / 200, 1 - index / 100) for index in range(60)]
    source, target = make_clip(tmp_path / "in.mkv", "-c:v ffv1", frames=np.uint8(frames)), tmp_path / "out/a.mkv"
    monkeypatch.setattr(resume, "STRETCH", 1)
    kill(lambda: model.enhance_video(source, target), target.parent)
    gaps = difference(read(model.enhance_video(source, target)), read(in_one_go(model, source))).mean((1, 2, 3))
    assert gaps[:40].max() == 0 and gaps[40] < 0.6  # though only 0.2 s were read again


@pytest.mark.parametrize("sizes", [("160x96", "160x96"), ("80x48", "160x96")], ids=["clock", "size"])
@pytest.mark.parametrize("after", [2, 5])
def test_joined_recordings_resume(sizes, after, tmp_path, model):
    parts = [make_clip(tmp_path / "part.ts", TONE, H264, f"-s {size}").read_bytes() for size in sizes]
    (source := tmp_path / "in.ts").write_bytes(b"".join(parts))
    target, whole = tmp_path / "out/a.mp4", in_one_go(model, source)
    kill(lambda: model.enhance_video(source, target), target.parent, after)
    assert timing(model.enhance_video(source, target)) == timing(whole) and read(target).shape == (40, 96, 160, 3)


def test_each_lens_resumes(clip, tmp_path, model, rendered):
    ffmpeg("-i", clip, "-map 0:v -map 0:v -map 0:a -c copy", source := tmp_path / "in.mp4")
    target, whole = tmp_path / "out/a.mp4", in_one_go(model, source)
    kill(lambda: model.enhance_video(source, target), target.parent, after=5)
    rendered.clear()
    assert timing(model.enhance_video(source, target)) == timing(whole) and len(rendered) == 14


@pytest.mark.parametrize(("harm", "left"), [("cut", 14), ("zeros", 14), ("junk after", 8), ("empty", 20)])
def test_what_a_power_cut_spoilt_is_done_again(harm, left, clip, tmp_path, model, rendered):
    target = tmp_path / "out/a.mp4"
    kill(lambda: model.enhance_video(clip, target), target.parent)
    picture = max(target.parent.glob(".*/*"), key=os.path.getsize)
    data = picture.read_bytes()
    harmed = {"cut": data[:-9], "zeros": data[:-900] + bytes(400) + data[-500:], "junk after": data + data[:999]}
    picture.write_bytes(harmed.get(harm, b""))
    rendered.clear()
    assert len(read(model.enhance_video(clip, target))) == 20 and len(rendered) == left


@pytest.mark.parametrize("change", ["options", "input", "weights"])
def test_any_change_starts_afresh(change, clip, tmp_path, rendered):
    source, target = shutil.copy(clip, tmp_path), tmp_path / "out/a.mp4"
    model = undive.UnDIVE.from_pretrained(device="cpu")
    kill(lambda: model.enhance_video(source, target), target.parent)
    if change == "input":
        os.utime(source, (1, 1))
    if change == "weights":
        next(model.parameters()).data += 0.001
    rendered.clear()
    model.enhance_video(source, target, strength=0.5 if change == "options" else 1)
    assert len(rendered) == 20 and list(target.parent.iterdir()) == [target]


def test_a_living_run_keeps_its_picture(clip, tmp_path, model, rendered):
    target = tmp_path / "out/a.mp4"
    kill(lambda: model.enhance_video(clip, target), target.parent)
    (hidden,) = target.parent.iterdir()
    rendered.clear()
    with staging.lock(hidden):
        before = sorted(hidden.iterdir())
        model.enhance_video(clip, target)
        assert len(rendered) == 20 and sorted(hidden.iterdir()) == before


def test_a_folder_run_survives_sigkill(clip, tmp_path, command, rendered):
    (card := tmp_path / "card").mkdir()
    shutil.copy(clip, card)
    script = (
        "import os, sys\nfrom undive import cli\nfrom undive.pipelines import resume\n"
        "resume.STRETCH, resume.flush_name = 0.29, lambda _: os.kill(os.getpid(), 9)\n"
        "cli.main(sys.argv[1:])"
    )
    arguments = ["enhance", card, "-o", tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", script, *arguments], env=ENVIRONMENT).returncode == -signal.SIGKILL
    assert command(*arguments)[0] == 0 and len(rendered) == 14
    assert [len(read(path)) for path in (tmp_path / "out").iterdir()] == [20]
