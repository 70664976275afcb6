"""Only the colours may change: every property of a video, before and after."""

import hashlib
import struct

import av
import numpy as np
import pytest

import undive
from support import SHARED, TONE, difference, ffmpeg, make_clip, needs_shared, psnr, read, reef
from undive.media.clocks import advance

H264 = "-c:v libx264 -preset ultrafast -bf 2 -pix_fmt yuv420p"
HEVC10 = "-c:v libx265 -preset ultrafast -pix_fmt yuv420p10le"
WIDE = "color_primaries=bt2020:colorspace=bt2020nc"
DISPLAY = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=900,300"
UNEVEN = "-vf settb=1/1000,setpts=N*30+floor(N/6)*400+mod(N\\,3)*7 -fps_mode passthrough -enc_time_base 1/1000 -bf 0"
DERIVED = {
    "plain.MP4": f"{TONE} {H264} -metadata creation_time=2024-05-06T07:08:09Z -metadata location=+27.2500+033.8000/",
    "uneven.mp4": f"{H264} {UNEVEN}",
    "uneven.mkv": f"{H264} {UNEVEN}",
    "late_sound.mp4": f"-itsoffset 0.4 {TONE} {H264}",
    "late_picture.mp4": f"{TONE} {H264} -vf setpts=PTS+0.5/TB -fps_mode passthrough",
    "two_sounds.mov": f"{TONE} {TONE} -map 0 -map 1 -map 2 {H264} -c:a:1 pcm_s24le -metadata:s:a:1 language=fra",
    "timecode.mov": f"{H264} -timecode 01:02:03:04",
    "stream.MTS": f"{TONE} {H264} -c:a ac3",
    "interlaced.mts": f"{H264} -vf setfield=tff,setsar=4/3 -flags +ildct",
    "b_frames.avi": f"{TONE} {H264} -c:a pcm_s16le",
    "mjpeg.AVI": "-c:v mjpeg -pix_fmt yuvj422p",
    "broadcast.mxf": f"{TONE} -c:v mpeg2video -pix_fmt yuv422p -r 25 -ar 48000",
    "web.webm": f"{TONE} -c:v libvpx-vp9 -deadline realtime -pix_fmt yuv420p",
    "odd.mkv": "-vf scale=161:97 -c:v ffv1 -pix_fmt yuv420p",
    "odd.mp4": "-vf scale=161:97 -preset ultrafast -pix_fmt yuv444p",
    "full.mp4": f"{H264} -vf scale=out_range=pc:out_color_matrix=bt709",
    "deep.mp4": HEVC10,
    "twelve_bits.mkv": "-c:v ffv1 -pix_fmt yuv444p12le",
    "hlg.mov": f"{HEVC10} -vf setparams={WIDE}:color_trc=arib-std-b67",
    "hdr10.mp4": f"{HEVC10} -vf setparams={WIDE}:color_trc=smpte2084 -x265-params {DISPLAY}",
    "prores.mov": "-c:v prores_aw -pix_fmt yuv422p10le",
    "rgb.mkv": "-c:v ffv1 -pix_fmt bgr0",
    "rgb16.mkv": "-c:v ffv1 -pix_fmt gbrp16le",
    "alpha.mkv": "-c:v ffv1 -vf format=yuva420p,lut=a=128",
    "grey.mkv": "-c:v ffv1 -pix_fmt gray",
    "dv_chroma.mkv": "-c:v ffv1 -pix_fmt yuv411p",
    "palette.gif": "-an",
}
REMUXED = {
    "turned.mp4": "-display_rotation 90 -i {} -c copy",
    "mirrored.mov": "-display_rotation 90 -display_hflip -i {} -c copy",
    "edit_list.mp4": "-ss 0.32 -i {} -c copy",
    "notes.mp4": "-i {} -i {srt} -i {chapters} -map 0 -map 1 -map_chapters 2 -c copy -c:s mov_text",
    "notes.mkv": "-i {} -i {srt} -i {chapters} -map 0 -map 1 -map_chapters 2 -c copy",
}
CAMERA = [path.name for path in sorted(SHARED.glob("data/camera/*")) if path.suffix.lower() in (".mp4", ".mov", ".mts")]
CASES = [*DERIVED, *REMUXED, *(pytest.param(name, marks=needs_shared) for name in CAMERA)]


def build(name, folder):
    if name in CAMERA:
        return SHARED / "data/camera" / name
    if name in DERIVED:
        return make_clip(folder / name, DERIVED[name])
    (srt := folder / "a.srt").write_text("1\n00:00:00,200 --> 00:00:00,700\n18 metres\n")
    chapter = "[CHAPTER]\nTIMEBASE=1/1000\nSTART={}\nEND={}\ntitle={}\n"
    (chapters := folder / "a.txt").write_text(
        ";FFMETADATA1\n" + chapter.format(0, 500, "Down") + chapter.format(500, 1000, "Reef")
    )
    ffmpeg(REMUXED[name].format(make_clip(folder / "base.mp4"), srt=srt, chapters=chapters), folder / name)
    return folder / name


def properties(path):
    """What must be equal, and times in seconds from the file's start, which must be within a millisecond."""
    with av.open(str(path)) as container:
        video, zero = container.streams.video[0], max(container.start_time or 0, 0) / 1e6
        video.codec_context.thread_type = "AUTO"
        kept = [s for s in container.streams if s.type in ("audio", "subtitle") or "GoPro MET" in str(s.metadata)]
        digests, starts, times, frame = {s.index: hashlib.md5() for s in kept}, {}, [], None
        for packet in container.demux():
            if packet.stream.index == video.index:
                for frame in packet.decode():
                    times.append(
                        (frame.dts * frame.time_base if path.suffix == ".avi" and frame.dts else frame.time) - zero
                    )
                    if len(times) == 1:
                        sides = {kind.name: bytes(frame.side_data[kind]) for kind in frame.side_data}
            elif packet.stream.index in digests and packet.size > 2:
                starts.setdefault(packet.stream.index, float(packet.pts * packet.time_base) - zero)
                digests[packet.stream.index].update(bytes(packet))
        ratios = np.frombuffer(sides.get("MASTERING_DISPLAY_METADATA", b"")[:80], np.int32)
        tags = container.metadata | {
            key: value for s in container.streams for key, value in s.metadata.items() if key == "timecode"
        }
        return {
            "size": (frame.width, frame.height, video.sample_aspect_ratio or 1, bool(frame.interlaced_frame)),
            "pixels": (frame.format.name.replace("yuvj", "yuv"), frame.color_range == 2, frame.colorspace),
            "light": (frame.color_primaries, frame.color_trc, list((ratios[::2] / ratios[1::2]).round(3))),
            "levels": sides.get("CONTENT_LIGHT_LEVEL"),
            "turn": sides.get("DISPLAYMATRIX") and np.sign(struct.unpack("9i", sides["DISPLAYMATRIX"])[:5]).tolist(),
            "tracks": [(s.type, s.language or "und", digests[s.index].hexdigest()) for s in kept],
            "chapters": [
                (c["metadata"]["title"], round(float(c["start"] * c["time_base"]), 3)) for c in container.chapters()
            ],
            "tags": {
                k: v for k, v in tags.items() if k in ("creation_time", "location", "timecode") or "com.apple" in k
            },
        }, (times, [starts[index] for index in sorted(starts)])


@pytest.mark.parametrize("name", CASES)
def test_everything_but_the_colours_is_kept(name, tmp_path, model):
    source = build(name, tmp_path)
    output = model.enhance_video(source, f"{tmp_path}/out/", preset="superfast")
    (before, (times, starts)), (after, (new_times, new_starts)) = properties(source), properties(output)
    if name == "palette.gif":  # becomes an ordinary MP4
        assert after["pixels"] == ("yuv420p", False, 1)
        before |= {"pixels": after["pixels"], "light": after["light"]}
    if name in ("mjpeg.AVI", "broadcast.mxf"):  # 8 bits of 4:2:2 are made to play anywhere
        before["pixels"] = ("yuv420p", *before["pixels"][1:])
    if name in ("b_frames.avi", "mjpeg.AVI"):  # its last frames have no times of their own
        times, new_times = times[:-2], new_times[:-2]
    assert after == before
    assert new_times == pytest.approx(times, abs=1e-3)
    assert new_starts == pytest.approx(starts, abs=1e-3)


def stored(path, count=4):
    with av.open(str(path)) as container:
        for frame, _ in zip(container.decode(video=0), range(count), strict=False):
            if frame.format.is_rgb and not frame.format.is_planar:
                yield frame.to_ndarray(format="rgba")
                continue
            for plane in frame.planes:
                values = np.frombuffer(plane, np.uint8 if frame.format.components[0].bits == 8 else np.uint16)
                yield values.reshape(plane.height, -1)[:, : plane.width]


@pytest.mark.parametrize("name", CASES)
def test_no_strength_is_lossless(name, tmp_path, model):
    source = build(name, tmp_path)
    output = model.enhance_video(
        source, tmp_path / "out.mkv", strength=0, codec="ffv1", end=0.1 if name in CAMERA else None
    )
    worst = [difference(a, b).max() for a, b in zip(stored(source), stored(output), strict=False)]
    assert worst and max(worst) <= 1


@pytest.mark.parametrize(
    ("codec", "suffix", "tag", "layout"),
    [
        (None, ".mp4", "avc1", "yuv420p"),
        ("hevc", ".mp4", "hvc1", "yuv420p"),
        ("av1", ".mp4", "av01", "yuv420p"),
        ("prores", ".mov", "apch", "yuv422p10le"),
        ("ffv1", ".mkv", None, "yuv420p"),
    ],
)
def test_every_codec_gives_the_same_picture(codec, suffix, tag, layout, clip, tmp_path, model, capfd):
    output = model.enhance_video(clip, tmp_path, codec=codec)
    assert output.name == "dive_enhanced" + suffix
    assert "Svt" not in capfd.readouterr().err
    with av.open(output) as container:
        assert container.streams.video[0].codec_context.format.name == layout
        assert not tag or container.streams.video[0].codec_context.codec_tag == tag
    assert psnr(read(output)[0], undive.enhance(read(clip)[0])) > 26


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((160, 96), "-vf scale=out_color_matrix=bt601,setparams=colorspace=unknown -pix_fmt yuv444p"),
        ((1280, 96), "-vf scale=out_color_matrix=bt709,setparams=colorspace=unknown -pix_fmt yuv444p"),
        ((160, 96), "-vf scale=out_color_matrix=bt709:out_range=pc -pix_fmt yuv444p10le"),
        ((160, 96), "-vf scale=out_color_matrix=bt2020 -pix_fmt yuv444p"),
    ],
)
def test_colours_are_read_as_players_read_them(size, options, tmp_path, model):
    frames = [reef(size=size)]
    source = make_clip(tmp_path / "in.mkv", "-c:v ffv1", options, frames=frames)
    expected = make_clip(tmp_path / "want.mkv", "-c:v ffv1", options, frames=[undive.enhance(frames[0])])
    pairs = zip(stored(model.enhance_video(source)), stored(expected), strict=True)
    assert max(difference(a, b).mean() / (4 if a.itemsize == 2 else 1) for a, b in pairs) < 1.2


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_looks_as_sdr_does(transfer, tmp_path, model):
    sdr, hdr = "t=bt709:p=bt709:m=bt709", f"t={transfer}:p=bt2020:m=bt2020nc"
    lossless = "-c:v ffv1 -pix_fmt yuv444p10le"
    tagged = "-vf scale=out_color_matrix=bt709,setparams=color_trc=bt709:color_primaries=bt709"
    source = make_clip(tmp_path / "sdr.mkv", tagged, lossless)
    ffmpeg("-i", source, f"-vf zscale={hdr}:npl=203:agamma=0", lossless, tmp_path / "hdr.mkv")
    enhanced = model.enhance_video(tmp_path / "hdr.mkv")
    ffmpeg("-i", enhanced, f"-vf zscale={sdr}:npl=203:agamma=0", lossless, tmp_path / "back.mkv")
    assert psnr(read(tmp_path / "back.mkv"), read(model.enhance_video(source))) > 32


def test_hdr_highlights_are_not_clipped(tmp_path, model):
    frame = (0.75 * reef()).astype(np.uint8)
    frame[:8, :8], frame[:8, 8:16], frame[:8, 16:24] = 191, 220, 250  # reference white, and two highlights
    tags = f"-vf scale=out_color_matrix=bt2020,setparams={WIDE}:color_trc=arib-std-b67"
    source = make_clip(tmp_path / "in.mkv", tags, "-c:v ffv1 -pix_fmt yuv444p10le", frames=[frame])
    assert read(model.enhance_video(source))[0, 4, [4, 12, 20], 1] == pytest.approx([191, 220, 250], abs=6)


def test_hdr_highlights_lose_their_cast_too(tmp_path, model):
    """The reef's white is at HLG's peak, so that its sand is far above reference white."""
    sdr, hdr = "t=bt709:p=bt709:m=bt709", "t=arib-std-b67:p=bt2020:m=bt2020nc"
    lossless = "-c:v ffv1 -pix_fmt yuv444p10le"
    tagged = "-vf scale=out_color_matrix=bt709,setparams=color_trc=bt709:color_primaries=bt709"
    source = make_clip(tmp_path / "sdr.mkv", tagged, lossless, frames=[(1.3 * reef()).clip(0, 255).astype(np.uint8)])
    ffmpeg("-i", source, f"-vf zscale={hdr}:npl=700:agamma=0", lossless, tmp_path / "hdr.mkv")
    ffmpeg(
        "-i",
        model.enhance_video(tmp_path / "hdr.mkv"),
        f"-vf zscale={sdr}:npl=700:agamma=0",
        lossless,
        tmp_path / "back.mkv",
    )
    before, ours, wanted = (read(path)[0] for path in (source, tmp_path / "back.mkv", model.enhance_video(source)))
    bright = before.max(2) > 170
    cast, left, right = (np.mean(p[bright, 0] / p[bright, 1]) for p in (before, ours, wanted))
    assert abs(left - right) < 0.4 * abs(cast - right)
    assert (ours[:8, :, 0] < ours[:8, :, 1]).all()  # the water is neither violet nor pink


def sound(path):
    return np.frombuffer(
        ffmpeg("-i", path, "-af aresample=8000:async=1:min_hard_comp=0.001:first_pts=0 -f s16le -"), np.int16
    )


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.mts", "in.mov"])
def test_a_piece_keeps_its_sound_in_step(name, tmp_path, command):
    frames = [reef() // (1 if index == 40 else 3) for index in range(60)]  # a flash and a beep at 2 s
    source = make_clip(
        tmp_path / name, "-f lavfi -i aevalsrc=sin(3000*t)*between(t\\,2\\,2.1):d=3", H264, "-g 25", frames=frames
    )
    status, out, _ = command("enhance", source, "--start", "0:01.5", "--end", 2.5, "--strength", 0)
    output = type(source)(out.strip())
    pictures, samples = read(output), sound(output)
    with av.open(output) as container:
        times = [frame.time - max(container.start_time, 0) / 1e6 for frame in container.decode(video=0)]
    assert (status, len(pictures)) == (0, 20)
    assert np.argmax(np.abs(samples) > 3000) / 8000 == pytest.approx(
        times[pictures.mean((1, 2, 3)).argmax()], abs=0.005
    )
    assert len(samples) / 8000 == pytest.approx(1, abs=0.06)


def test_a_piece_has_its_own_timecode():
    assert advance("01:02:03:04", 2.2, 25) == "01:02:05:09"
    assert advance("00:00:59;29", 1001 / 30000, 30000 / 1001) == "00:01:00;02"
    assert advance("00:09:59;29", 1001 / 30000, 30000 / 1001) == "00:10:00;00"


@pytest.mark.parametrize(
    "name", ["uneven.mkv", "uneven.mp4", pytest.param("apple_hlg_editlist_vfr_rot.mp4", marks=needs_shared)]
)
def test_an_uneven_clip_keeps_its_length(name, tmp_path, model):
    source = build(name, tmp_path)
    output = model.enhance_video(source, tmp_path / "out.mp4", codec="h264", preset="superfast")
    with av.open(source) as before, av.open(output) as after:
        assert after.duration == pytest.approx(before.duration, abs=2000)


def test_joined_transport_streams_play_on(tmp_path, model):
    part = make_clip(tmp_path / "part.ts", TONE, H264, "-c:a ac3").read_bytes()
    (joined := tmp_path / "joined.ts").write_bytes(part * 2)
    output = model.enhance_video(joined)
    assert np.diff(properties(output)[1][0]) == pytest.approx([0.05] * 39, abs=1e-3)
    assert len(sound(output)) / 8000 == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("name", "options", "output", "named"),
    [
        ("in.m2ts", f"{TONE} {H264} -ar 48000 -ac 2 -c:a pcm_bluray", "out.mov", "pcm_bluray"),
        ("in.avi", f"{TONE} -c:a adpcm_ms", "out.mp4", "adpcm_ms"),
        ("in.mp4", f"{TONE} {H264}", "out.webm", "aac"),
        ("in.mkv", f"{TONE} -map 0 -map 0 -map 1 {H264}", "out.mkv", "video track 1"),
        ("in.avi", f"{TONE} -c:v mjpeg -pix_fmt yuvj422p -c:a pcm_s16le", "out.mov", "yuvj422p (now yuv"),
    ],
)
def test_what_cannot_be_kept_is_named_in_one_line(name, options, output, named, tmp_path, command):
    status, _, errors = command("enhance", make_clip(tmp_path / name, options), "-o", tmp_path / output)
    assert status == 0 and len(errors) == 1 and named in errors[0]
    assert np.abs(sound(tmp_path / output)).max() > 1000


def test_subtitles_cross_containers(tmp_path, model):
    for name, output in ("notes.mp4", "a.mkv"), ("notes.mkv", "a.mp4"):
        assert b"18 metres" in ffmpeg("-i", model.enhance_video(build(name, tmp_path), tmp_path / output), "-f srt -")


def test_a_subtitles_lost_styles_are_named(tmp_path, command):
    ffmpeg("-i", build("notes.mkv", tmp_path), "-c copy -c:s ass", source := tmp_path / "styled.mkv")
    status, _, (line,) = command("enhance", source, "-o", tmp_path / "out.mp4")
    assert status == 0 and "the styles of subtitle track 2" in line


@pytest.mark.parametrize("name", ["plain.MP4", "turned.mp4", "mirrored.mov", "odd.mkv"])
def test_compare_shows_the_input_on_the_left(name, tmp_path, model):
    source = build(name, tmp_path)

    def shown(path):
        ffmpeg("-i", path, "-frames 1", tmp_path / "frame.png")
        return read(tmp_path / "frame.png")[0]

    left, right = np.split(shown(model.enhance_video(source, compare=True, crf=5)), 2, 1)
    assert psnr(left, shown(source)) > 30
    assert psnr(right, shown(model.enhance_video(source, crf=5))) > 24
