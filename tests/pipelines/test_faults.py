"""Each fault gives one line and a non-zero exit, and costs the user nothing."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import undive
from support import ENVIRONMENT, TONE, ffmpeg, make_clip, python, read
from undive.media import remux
from undive.pipelines.record import Record


def listing(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("missing.mp4", "no such file"),
        ("missing.jpg", "no such file"),
        ("junk.mp4", "not a video"),
        ("junk.jpg", "not a JPEG"),
        ("empty.mp4", "not a video"),
        ("no_index.mp4", "cut off"),
        ("sound.mp4", "no video"),
        ("playlist.mp4", "not a video"),
        ("concat.mkv", "not a video"),
        ("http://127.0.0.1:1/dive.mp4", "no such file"),
        ("pipe.mp4", "not an ordinary file"),
        ("dive.mp4 -o dive.mp4 --overwrite", "is the input"),
        ("dive.mp4 -o link.mp4 --overwrite", "is the input"),
        ("dive.mp4 -o hard.mp4 --overwrite", "is the input"),
        ("link.mp4 -o dive.mp4 --overwrite", "is the input"),
        ("dive.mp4 -o junk.mp4", "--overwrite"),
        ("dive.mp4 -o junk.mp4/out.mp4", "junk.mp4"),
        ("dive.mp4 -o out.mp4 --codec prores", "cannot hold"),
        ("dive.mp4 -o out.txt", "ending in"),
        ("dive.mp4 --codec divx", "invalid choice"),
        ("dive.mp4 --crf 60", "crf"),
        ("dive.mp4 --strength 2", "strength"),
        ("dive.mp4 --strength nan", "strength"),
        ("dive.mp4 --start 5", "no frame"),
        ("dive.mp4 --start 0.5 --end 0.2", "after start"),
        ("dive.mp4 --weights nowhere", "no model"),
        ("dive.mp4 --weights junk.jpg", "checkpoint"),
        ("dive.mp4 --device abacus", "device"),
    ],
)
def test_a_refusal_changes_nothing(arguments, said, clip, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, "dive.mp4")
    os.symlink("dive.mp4", "link.mp4")
    os.link("dive.mp4", "hard.mp4")
    os.mkfifo("pipe.mp4")
    ffmpeg(TONE, tmp_path / "sound.mp4")
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\ndive.mp4\n#EXT-X-ENDLIST\n"
    files = {"junk.mp4": b"junk" * 99, "junk.jpg": b"junk", "empty.mp4": b"", "no_index.mp4": clip.read_bytes()[:3000]}
    for name, data in (
        files | {"playlist.mp4": playlist, "concat.mkv": b"ffconcat version 1.0\nfile dive.mp4\n"}
    ).items():
        (tmp_path / name).write_bytes(data)
    before = listing(tmp_path)
    status, _, errors = command("enhance", *arguments.split())
    assert status and len(errors) == 1 and said in errors[0]
    assert listing(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["-dash.mp4", "a:b.mp4", "100%d %s.mp4", "concat:x|y.mp4", "Риф 珊瑚.mp4", "$(x) 'q'.mp4", "caf\udce9.mp4"]
)
def test_any_name_works(name, clip, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, name)
    assert command("enhance", "--quiet", f"--output=new/deeper/{name}", "--", name) == (0, "", [])
    assert len(read(tmp_path / "new/deeper" / name)) == 20


def test_overwrite_replaces_only_the_output(clip, tmp_path):
    (output := tmp_path / "out.mp4").write_text("old")
    with pytest.raises(FileExistsError):
        undive.enhance_video(clip, output)
    assert len(read(undive.enhance_video(clip, output, overwrite=True))) == 20
    assert list(tmp_path.iterdir()) == [output]


def test_a_video_past_the_limit_is_refused(tmp_path):
    ffmpeg("-f lavfi -i color=s=16400x16 -frames 1 -c:v ffv1", tmp_path / "wide.mkv")
    with pytest.raises(undive.MediaError, match="16400x16"):
        undive.enhance_video(tmp_path / "wide.mkv")


def test_8k_is_within_the_limit(tmp_path):
    ffmpeg("-f lavfi -i color=teal:s=8192x4320 -frames 1 -preset ultrafast", tmp_path / "8k.mp4")
    assert read(undive.enhance_video(tmp_path / "8k.mp4", preset="ultrafast"), "gray").shape == (1, 4320, 8192)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.avi", "in.mts"])
def test_a_cut_recording_is_enhanced_as_far_as_it_goes(name, tmp_path, command):
    layout = "-movflags faststart" if name == "in.mp4" else ""
    source = make_clip(tmp_path / name, TONE, "-c:v libx264 -pix_fmt yuv420p -g 1 -c:a mp3", layout)
    source.write_bytes(source.read_bytes()[: int(source.stat().st_size * 0.6)])
    decodable = len(ffmpeg("-i", source, "-an -fps_mode passthrough -s 2x2 -pix_fmt gray -f rawvideo -")) // 4
    status, _, errors = command("enhance", source, "-o", tmp_path / "out.mp4")
    assert status and len(errors) == 1 and f"recovered {decodable} frames" in errors[0]
    assert 5 < len(read(tmp_path / "out.mp4")) == decodable < 20


@pytest.mark.parametrize("name", ["in.mkv", "in.gif", "in.ts", "in.webm"])
def test_losing_only_the_last_bytes_is_noticed(name, tmp_path):
    source = make_clip(tmp_path / name, "-an")
    source.write_bytes(source.read_bytes()[:-100])
    with pytest.raises(undive.DamagedInputError) as caught:
        undive.enhance_video(source)
    assert len(read(caught.value.output)) > 15


def test_sound_that_fails_late_does_not_lose_the_picture(clip, tmp_path, monkeypatch, caplog):
    def failing(*arguments, real=remux.ffmpeg):
        if "-c:1" in arguments:
            raise undive.MediaError("invalid data")
        real(*arguments)

    monkeypatch.setattr(remux, "ffmpeg", failing)
    with pytest.raises(undive.DamagedInputError):
        undive.enhance_video(clip, tmp_path / "out.mkv")
    assert len(read(tmp_path / "out.mkv")) == 20 and "audio track 1" in caplog.text
    assert Record.read(tmp_path / "out.mkv").damaged


def test_random_damage_never_hangs_or_crashes(tmp_path):
    rng, names = np.random.default_rng(0), ["a.mp4", "a.mkv", "a.mts", "a.avi"]
    for name in names:
        layout = "-movflags faststart" if name == "a.mp4" else ""
        data = make_clip(tmp_path / name, TONE, "-c:v libx264 -pix_fmt yuv420p", layout).read_bytes()
        for index in range(10):
            broken = np.frombuffer(data, np.uint8).copy()
            broken[rng.integers(len(data) // (1 + index % 3 * 4), size=8)] = rng.integers(256, size=8)
            (tmp_path / f"{index}{name}").write_bytes(data[: rng.integers(len(data))] if index < 3 else broken)
    script = (
        "import sys, undive\nfor name in sys.argv[1:]:\n"
        "    try: undive.enhance_video(name, name + '.mp4'); print('whole')\n"
        "    except undive.MediaError as error: print(type(error).__name__)"
    )
    outcomes = python("-c", script, *tmp_path.glob("?a.*"), timeout=200).split()
    assert len(outcomes) == 40 and {"DamagedInputError", "MediaError"} <= set(outcomes)
    assert not list(tmp_path.glob(".*"))


def start(*arguments, **options):
    command = [sys.executable, "-m", "undive", "enhance", *map(str, arguments)]
    return subprocess.Popen(
        command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True, start_new_session=True, **options
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_partial(number, clip, tmp_path):
    ffmpeg("-stream_loop 600 -i", clip, "-c copy", source := tmp_path / "long.mp4")
    process, folder = start(source, "-o", tmp_path / "out/a.mp4"), tmp_path / "out"
    while not any(path.stat().st_size for path in folder.glob(".*/picture.*")) and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(number)
    errors = process.communicate(timeout=30)[1]
    assert process.returncode and not (folder / "a.mp4").exists()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    if number == signal.SIGKILL:  # nothing could tidy up, so the next run does
        undive.enhance_video(clip, folder / "a.mp4").unlink()
    else:
        assert errors == "undive: stopped\n"
    assert not list(folder.iterdir())


@pytest.mark.parametrize("room", [2000, 60_000], ids=["while encoding", "while joining"])
def test_running_out_of_room_leaves_nothing(room, tmp_path):
    source = make_clip(tmp_path / "in.mov", TONE, "-pix_fmt yuv420p -ar 8000 -c:a pcm_s16le -af apad=whole_dur=20")
    undive.enhance_video(source, tmp_path / "warm.mov")  # so that the kernel's cache needs no writing
    process = start(
        source, "-o", tmp_path / "out/a.mov", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    errors = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1 and len(errors) == 1 and f"cannot write {tmp_path}/out/a.mov" in errors[0]
    assert not list((tmp_path / "out").iterdir())
