"""`undive enhance - -o -`."""

import io
import os
import pty
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import av
import numpy as np
import pytest

import undive
from support import ENVIRONMENT, TONE, difference, make_clip, read
from undive.options import Options
from undive.pipelines.live import write_stream

LIVE = [sys.executable, "-m", "undive", "enhance", "-", "-o", "-"]
CAMERA = "-c:v libx264 -pix_fmt yuv420p -tune zerolatency -g 5 -c:a aac"


def streamed(source, **options):
    output = source.with_stem("out")
    with source.open("rb") as pipe, output.open("wb") as file:
        write_stream(pipe, file.fileno(), Options(**options))
    return output


def contents(path):
    """The frames' times, and the sound's times and samples. Times count from the first frame."""
    with av.open(path) as container:
        frames = list(container.decode())
    pictures = [frame.time for frame in frames if isinstance(frame, av.VideoFrame)]
    sound = [frame for frame in frames if isinstance(frame, av.AudioFrame)]
    times = np.array(pictures + [frame.time for frame in sound]) - pictures[0]
    return times, b"".join(frame.to_ndarray().tobytes() for frame in sound)


@pytest.mark.parametrize(
    ("name", "coding"), [("in.mkv", "libopus"), ("in.nut", "pcm_alaw"), ("in.ts", "aac"), ("in.ts", "mp2")]
)
def test_frames_times_and_sound_go_through(name, coding, tmp_path, caplog):
    source = make_clip(tmp_path / name, TONE, "-c:v libx264 -pix_fmt yuv420p -c:a", coding)
    output = streamed(source)
    (times, sound), (old_times, old_sound) = contents(output), contents(source)
    assert times == pytest.approx(old_times, abs=0.002) and sound == old_sound and not caplog.text
    assert difference(read(output), read(source)).mean() > 5


def test_the_look_is_that_of_a_live_camera(tmp_path, model):
    source = make_clip(tmp_path / "in.nut", "-c:v rawvideo")
    camera = undive.Stream(fps=20, model=model, warmth=0.5, look=source)
    output = streamed(source, codec="ffv1", warmth=0.5, look=source, compare=True)
    before, after = np.split(read(output), 2, axis=2)
    assert (before == read(source)).all() and difference(after, list(map(camera, before))).max() <= 1


def one_frame_at_a_time(source, form):
    """The source as a camera would send it: the bytes that leave with each frame."""
    sent, pieces = io.BytesIO(), []
    options = {"flush_packets": "1", "max_interleave_delta": "1"}
    if form == "matroska":
        options["cluster_size_limit"] = "0"
    with (
        av.open(source) as old,
        av.open(SimpleNamespace(write=sent.write), "w", form, container_options=options) as new,
    ):
        streams = [new.add_stream_from_template(stream) for stream in old.streams]
        for packet in filter(lambda packet: packet.size, old.demux()):
            packet.stream = streams[packet.stream_index]
            new.mux(packet)
    with av.open(io.BytesIO(data := sent.getvalue())) as container:
        starts = [packet.pos for packet in container.demux(video=0) if packet.size]
    for start, end in zip([0, *starts[1:]], [*starts[1:], len(data)], strict=True):
        pieces.append(data[start:end])
    return pieces


def frames_in(path):
    try:
        with av.open(path) as container:
            return sum(packet.size > 0 for packet in container.demux(video=0))
    except (av.FFmpegError, IndexError):
        return 0


@pytest.mark.parametrize(
    ("form", "sound", "codec", "most"),
    [
        ("nut", "", "h264", 0),
        ("nut", "", "av1", 0),
        ("matroska", "", "prores", 1),
        ("nut", TONE, "hevc", 1),
        ("matroska", "", "ffv1", 1),
        ("matroska", TONE, "h264", 2),
        ("mpegts", "", "hevc", 2),
        ("mpegts", TONE, "h264", 3),
    ],
)
def test_the_delay(form, sound, codec, most, tmp_path):
    pieces = one_frame_at_a_time(make_clip(tmp_path / "in.mp4", sound, CAMERA), form)
    output, delays = tmp_path / "out", []

    class Camera(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            deadline = time.monotonic() + 30  # the encoder has a thread of its own, so let it catch up
            while (delay := 20 - len(pieces) - frames_in(output)) > most and time.monotonic() < deadline:
                time.sleep(0.005)
            delays.append(delay)
            piece = pieces.pop(0) if pieces else b""
            buffer[: len(piece)] = piece
            return len(piece)

    with output.open("wb") as file:
        write_stream(io.BufferedReader(Camera(), 2**16), file.fileno(), Options(codec=codec))
    assert max(delays) <= most and len(read(output)) == 20, delays


def test_a_transport_stream_may_be_joined_anywhere_and_start_again(tmp_path):
    data = make_clip(tmp_path / "in.ts", TONE, CAMERA).read_bytes()
    (tmp_path / "in.ts").write_bytes(data[1001:] + data)
    with av.open(streamed(tmp_path / "in.ts")) as container:
        times = [frame.time for frame in container.decode(video=0)]
    assert len(times) == 35 and np.diff(times) == pytest.approx(0.05)


@pytest.mark.parametrize("data", [b"", b"not video" * 99, None], ids=["nothing", "text", "mp4"])
def test_other_input_is_refused(data, clip, tmp_path):
    (source := tmp_path / "in").write_bytes(clip.read_bytes() if data is None else data)
    with pytest.raises(undive.MediaError, match="Matroska, NUT or MPEG-TS"):
        streamed(source)
    assert not (tmp_path / "out").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("enhance dive.mp4 -o -", "ffmpeg -i FILE"),
        ("enhance . -o -", "ffmpeg -i FILE"),
        ("enhance - -o out.mp4", "> FILE"),
        ("enhance -", "> FILE"),
        ("enhance - dive.mp4 -o -", "alone"),
        ("enhance - -o - --start 0", "--start does not apply"),
        ("enhance - -o - --lock", "--lock does not apply"),
        ("lut dive.mp4 -o -", "standard output"),
        ("sample -o -", "standard output"),
    ],
)
def test_a_refusal_makes_nothing(arguments, said, clip, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    os.symlink(clip, "dive.mp4")
    status, out, errors = command(*arguments.split())
    assert status == 1 and not out and len(errors) == 1 and said in errors[0] and os.listdir() == ["dive.mp4"]


def test_video_is_never_written_to_a_terminal():
    ours, terminal = pty.openpty()
    with open(ours), open(terminal):
        done = subprocess.run(LIVE, env=ENVIRONMENT, input=b"", stdout=terminal, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"terminal" in done.stderr


@pytest.mark.parametrize("ending", ["closed pipe", "Ctrl-C"])
def test_it_ends_quietly(ending, tmp_path):
    data = make_clip(tmp_path / "in.nut", TONE, CAMERA).read_bytes()
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(LIVE, env=ENVIRONMENT, bufsize=0, **pipes) as process:
        process.stdin.write(data[: len(data) // 2])
        assert process.stdout.read(4) == b"nut/"
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(data[len(data) // 2 :])
        assert process.wait(60) == (-signal.SIGINT if ending == "Ctrl-C" else 0) and not process.stderr.read()
