"""Old and odd kinds of video, uneven rates, very short pieces, and inputs that move."""

import av
import numpy as np
import pytest

import undive
from support import SHARED, TONE, ffmpeg, make_clip, needs_shared, read, reef
from undive.media import codecs
from undive.media.source import Reading, Source
from undive.pipelines import video

KINDS = {
    "a.wmv": TONE,
    "a.VOB": f"{TONE} -r 25 -c:a ac3",
    "a.mod": f"{TONE} -r 25 -f vob",
    "a.mpeg": f"{TONE} -r 25",
    "a.m2t": f"{TONE} -r 25 -f mpegts",
    "a.m2v": "-r 25",
    "a.3gp": f"{TONE} -s 176x144 -c:a aac",
    "a.flv": f"{TONE} -ar 44100",
    "a.ogv": TONE,
    "a.dv": f"{TONE} -s 720x576 -r 25 -t 0.2 -pix_fmt yuv420p -ar 48000 -ac 2",
    "a.h264": "-pix_fmt yuv420p",
    "a.insv": f"{TONE} -pix_fmt yuv420p -f mp4",
}
GAPS = "-vf settb=1/1000,setpts=N*30+floor(N/{})*400 -fps_mode passthrough -enc_time_base 1/1000 -bf 0 -pix_fmt yuv420p"
DISPLAY = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=900,300"


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_is_found_and_enhanced(name, tmp_path):
    source = make_clip(tmp_path / "card" / name, KINDS[name])
    undive.enhance_folder(source.parent, tmp_path / "out")
    (output,) = (tmp_path / "out").iterdir()
    assert read(output).shape == read(source).shape
    if TONE in KINDS[name]:
        assert np.abs(np.frombuffer(ffmpeg("-i", output, "-f s16le -"), np.int16)).max() > 1000


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.vob", "-r 25 -c:a pcm_dvd -ar 48000 -f dvd"), ("a.wmv", "-ar 48000"), ("a.mkv", "-c:a libvorbis")],
)
def test_a_piece_has_its_own_sound_when_that_is_converted(name, options, tmp_path, model):
    beep = "-f lavfi -i aevalsrc=sin(3000*t)*between(t\\,2\\,2.1):d=3"
    source = make_clip(tmp_path / name, beep, options, frames=[reef()] * 60)
    output = model.enhance_video(source, tmp_path / "out.mp4", start=1.6, end=2.6)
    sound = np.frombuffer(ffmpeg("-i", output, "-af aresample=8000:async=1:first_pts=0 -f s16le -"), np.int16)
    assert np.argmax(np.abs(sound) > 3000) / 8000 == pytest.approx(0.4, abs=0.05)
    assert len(sound) / 8000 == pytest.approx(1, abs=0.06)


def test_a_piece_of_a_bare_stream(tmp_path, model):
    assert len(read(model.enhance_video(make_clip(tmp_path / "a.h264", KINDS["a.h264"]), start=0.3, end=0.8))) == 10


@pytest.mark.parametrize("name", ["a.wmv", "a.flv"])
def test_a_cut_file_is_noticed(name, tmp_path):
    source = make_clip(tmp_path / name, KINDS[name], "-g 1")
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    with pytest.raises(undive.DamagedInputError):
        undive.enhance_video(source)


@pytest.mark.parametrize("every", [6, 9, 19])
@pytest.mark.parametrize(("name", "output"), [("a.mp4", "b.mp4"), ("a.mp4", "b.mkv"), ("a.mkv", "b.mov")])
def test_an_uneven_clip_keeps_b_frames_and_its_length(name, output, every, tmp_path, model):
    source = make_clip(tmp_path / name, GAPS.format(every), frames=[reef()] * 20)
    with av.open(source) as before, av.open(model.enhance_video(source, tmp_path / output)) as after:
        frames, new_frames = list(before.decode(video=0)), list(after.decode(video=0))
        assert [frame.time for frame in new_frames] == pytest.approx([frame.time for frame in frames], abs=1e-4)
        assert av.video.frame.PictureType.B in [frame.pict_type for frame in new_frames]
        assert after.duration == pytest.approx(before.duration, abs=1000)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_hevc_of_very_few_frames(count, clip, tmp_path, model):
    for attempt in range(3):  # x265 gave these whatever was in its memory
        output = model.enhance_video(clip, tmp_path / f"{attempt}.mp4", codec="hevc", end=count / 20)
        with av.open(output) as container:
            assert [frame.time for frame in container.decode(video=0)] == [index / 20 for index in range(count)]
            assert container.duration == count * 50_000


@pytest.mark.parametrize("name", ["in.mp4", "in.mts"])
def test_the_input_may_be_renamed_and_replaced_meanwhile(name, tmp_path, model, monkeypatch):
    source, transcode = make_clip(tmp_path / name), video.transcode

    def rename_first(*arguments):
        source.rename(tmp_path / "renamed")
        source.write_bytes(b"another file")
        return transcode(*arguments)

    monkeypatch.setattr(video, "transcode", rename_first)
    output = model.enhance_video(source)
    assert len(read(output)) == 20 and len(ffmpeg("-i", output, "-f s16le -")) >= 2 * 44100


def test_two_passes_do_not_disturb_each_other(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (12, 96, 160, 3), np.uint8)
    with Source(make_clip(tmp_path / "in.mkv", "-c:v ffv1", frames=noise)) as source:
        pairs = list(zip(source.frames(Reading()), source.frames(Reading()), strict=True))
    assert len(pairs) == 12 and all(bytes(a.planes[0])[:160] == bytes(b.planes[0])[:160] for a, b in pairs)


def test_a_video_that_starts_small_keeps_its_largest_size(tmp_path, model, caplog):
    parts = (
        make_clip(tmp_path / f"{size}.ts", f"-s {size} -c:v libx264 -pix_fmt yuv420p")
        for size in ("80x48", "160x96", "320x192")
    )
    (source := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert read(model.enhance_video(source)).shape == (60, 192, 320, 3) and not caplog.text


def test_no_loss_is_claimed_where_there_is_none(clip, tmp_path, command):
    assert command("enhance", "--quiet", clip, "-o", tmp_path / "out.mov", "--codec", "prores") == (0, "", [])


@pytest.mark.parametrize(
    ("codec", "layout", "stored", "chosen"),
    [
        ("h264", "yuvj422p", "mjpeg", "yuv420p"),
        ("h264", "yuv411p", "dvvideo", "yuv420p"),
        ("h264", "yuv422p", "dnxhd", "yuv422p"),
        ("hevc", "yuv422p10le", "h264", "yuv422p10le"),
        ("h264_nvenc", "yuv422p", "dnxhd", "yuv420p"),
        ("h264_nvenc", "yuv422p10le", "h264", "yuv420p"),
        ("hevc_nvenc", "yuv422p10le", "h264", "p010le"),
        ("av1_nvenc", "yuv444p10le", "hevc", "p010le"),
    ],
)
def test_the_pixel_format_is_one_that_players_and_cards_take(codec, layout, stored, chosen):
    if "nvenc" in codec and codec not in av.codecs_available:
        pytest.skip("this build of PyAV has no NVENC")
    frame = av.VideoFrame(64, 64, layout)
    assert codecs.choose_format(codec, frame, stored).name == chosen
    assert bool(codecs.losses(frame, av.VideoFormat(chosen))) == (layout != chosen)


@pytest.mark.parametrize("codec", ["prores", "ffv1"])
def test_hdr10_levels_outlive_an_encoder_that_has_no_place_for_them(codec, tmp_path, model):
    options = f"-frames 3 -c:v libx265 -pix_fmt yuv420p10le -color_trc smpte2084 -x265-params {DISPLAY}"
    with av.open(model.enhance_video(make_clip(tmp_path / "in.ts", options), codec=codec)) as container:
        found = next(container.decode(video=0)).side_data
    assert np.frombuffer(found["CONTENT_LIGHT_LEVEL"], np.uint32).tolist() == [900, 300]
    ratios = np.frombuffer(found["MASTERING_DISPLAY_METADATA"], np.int32, 20)
    assert (ratios[::2] / ratios[1::2])[[0, 1, 8, 9]] == pytest.approx([0.68, 0.32, 0.005, 1000])


def test_a_camcorders_date_is_kept(tmp_path, model):
    room = f"-bsf:v h264_metadata=sei_user_data=17ee8c60f84d11d98cd60800200c9a66+{'x' * 15}"
    stream = make_clip(tmp_path / "a.h264", "-pix_fmt yuv420p -bf 0", room)
    stream.write_bytes(stream.read_bytes().replace(b"x" * 15, b"MDPM" + bytes.fromhex("02 1844201904 1924222401")))
    ffmpeg("-i", stream, "-c copy", avchd := tmp_path / "a.mts")
    dv = make_clip(tmp_path / "b.dv", KINDS["a.dv"], "-metadata creation_time=2004-08-09T10:11:12Z")
    for source, date in (avchd, "2019-04-24T22:24:01"), (dv, "2004-08-09T10:11:12"):
        with av.open(model.enhance_video(source)) as container:
            assert container.metadata["creation_time"].startswith(date)


@needs_shared
def test_a_real_avchd_date(tmp_path, model):
    with av.open(model.enhance_video(SHARED / "data/reported/sony_avchd.MTS", tmp_path, end=0.1)) as container:
        assert container.metadata["date"] == "2019-04-24T22:24:00+0200"
