"""From MP4 or MOV to either, everything but the picture stays as it was. FFmpeg is the witness for the samples."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

import undive
from support import SHARED, TONE, ffmpeg, make_clip, needs_shared, psnr, read, reef
from undive.media import boxes
from undive.media.mp4.headers import Edit, Header, pack_edits, read_edits
from undive.media.mp4.layout import BLOCK, with_tracks
from undive.media.mp4.movie import Movie
from undive.media.mp4.track import STBL

TRAILER = b"\x01\x02gyro" * 50 + b"8db42d694ccc418790edff439fe026bf"
XMP = (b"uuid", bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + b"<x:xmpmeta/>")
SPHERICAL = (b"uuid", bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + b"<Spherical>true</Spherical>")
APERTURE = (b"clap", struct.pack(">8I", 156, 1, 92, 1, 0, 1, 0, 1))
OWN = [(b"FIRM", b"HD9.01"), (b"amve", b"ambient!"), APERTURE, SPHERICAL, XMP, (b"NEW1", b"unheard of")]
FRAGMENTED = ["frag_keyframe+empty_moov", "frag_keyframe", "frag_keyframe+empty_moov+default_base_moof+delay_moov"]


def change_index(path, change):
    with path.open("r+b") as file:
        boxes.replace_index(file, change(boxes.load(file, b"moov")))


def camera_clip(path, *options):
    """Two seconds with sound, timecode, a gyro track of a kind that nobody knows, and boxes at every level."""
    cues = (
        f"{n + 1}\n00:00:0{n // 4},{n % 4 * 250:03} --> 00:00:0{(n + 1) // 4},{(n + 1) % 4 * 250:03}\n"
        for n in range(8)
    )
    (srt := path.with_suffix(".srt")).write_text("\n".join(f"{cue}gyro {n}\n" for n, cue in enumerate(cues)))
    inputs = "-f lavfi -i sine=440:d=2 -i", srt, "-map 0 -map 1 -map 2 -c:s mov_text -timecode 01:02:03:04"
    make_clip(path, *inputs, "-pix_fmt yuv420p -g 10", *options, frames=[np.roll(reef(), n, 1) for n in range(40)])

    def change(moov):
        found = boxes.parse(moov.replace(b"tx3g", b"gyr0").replace(b"sbtl", b"meta"))
        trak = found[1][1] + boxes.pack([SPHERICAL])
        stsd = boxes.find(trak, *STBL, b"stsd")
        ((kind, description),) = boxes.parse(stsd[8:])
        stsd = stsd[:8] + boxes.pack([(kind, description + boxes.pack(OWN[1:3]))])
        found[1] = (b"trak", boxes.put(trak, [*STBL, b"stsd"], stsd))
        return boxes.put(boxes.pack([*found, OWN[-1]]), [b"udta", OWN[0][0]], OWN[0][1])

    change_index(path, change)
    path.write_bytes(path.read_bytes() + boxes.pack([XMP]) + TRAILER)
    return path


def samples(path):
    """The time and bytes of each sample of each track but the first picture."""
    with av.open(path) as container:
        found = {stream.index: [] for stream in container.streams if stream.index != container.streams.video[0].index}
        for packet in container.demux():
            if packet.size and packet.stream_index in found:
                found[packet.stream_index].append(((packet.pts or 0) * packet.time_base, bytes(packet)))
    return [[(float(time), data) for time, data in track] for track in found.values()]


def joined(track):
    return b"".join(data for _, data in track)


def all_but_the_picture(path):
    """Every box but the picture's track and our record, less what must change: where samples lie, and the length."""
    found = []
    for kind, contents in boxes.parse(data := path.read_bytes()):
        for inner, box in boxes.parse(contents) if kind == b"moov" else [(kind, contents)]:
            if inner == b"trak" and boxes.find(box, b"mdia", b"hdlr")[8:12] != b"vide":
                found.append(boxes.put(box, STBL, boxes.without(boxes.find(box, *STBL), (b"stco", b"co64"))))
            elif inner == b"udta":
                found += boxes.parse(boxes.without(box, [b"meta"]))
            elif inner not in (b"trak", b"mvhd", b"mdat"):
                found.append((inner, box))
    return sorted(found, key=repr), boxes.tail(data)


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    return camera_clip(tmp_path_factory.mktemp("camera") / "in.mp4")


def test_unknown_tracks_and_boxes_are_kept(camera, tmp_path, command):
    output = tmp_path / "out.mp4"
    assert command("enhance", "--quiet", camera, "-o", output) == (0, "", [])
    assert samples(output) == samples(camera) and b"gyro 7" in joined(samples(output)[1])
    assert all_but_the_picture(output) == all_but_the_picture(camera)
    assert all(boxes.pack([box]) in output.read_bytes() for box in OWN) and output.read_bytes().endswith(TRAILER)


@needs_shared
@pytest.mark.parametrize("name", ["sony_rtmd.MP4", "dji_djmd.MP4", "insta360_trailer.mp4", "iphone16_apac.mov"])
def test_the_cameras_data_is_kept(name, tmp_path, command):
    source = SHARED / "data/reported" / name
    output = tmp_path / name
    assert command("enhance", "--quiet", source, "-o", output) == (0, "", [])
    assert samples(output) == samples(source) and all_but_the_picture(output) == all_but_the_picture(source)


@pytest.mark.parametrize(("name", "other", "brand"), [("in.mp4", "out.mov", b"qt  "), ("in.mov", "out.mp4", b"isom")])
def test_mp4_and_mov_exchange_everything(name, other, brand, tmp_path, command):
    source = camera_clip(tmp_path / name, "-c:a pcm_s24le -tag:s tx3g")
    output = tmp_path / other
    assert command("enhance", "--quiet", source, "-o", output) == (0, "", [])
    assert list(map(joined, samples(output))) == list(map(joined, samples(source)))
    data = output.read_bytes()
    assert data[8:12] == brand and (b"in24" if other == "out.mov" else b"ipcm") in data
    assert all(boxes.pack([box]) in data for box in OWN) and data.endswith(TRAILER)


def test_matroska_names_what_it_has_no_place_for(camera, tmp_path, command):
    status, _, (line,) = command("enhance", camera, "-o", tmp_path / "out.mkv")
    assert status == 0 and all(name in line for name in ("data track 2", "FIRM", "uuid", "end of the file"))


def test_a_piece_has_its_own_part_of_each_track(camera, tmp_path, command):
    status, _, (line,) = command("enhance", camera, "-o", output := tmp_path / "out.mp4", "--start", 0.5, "--end", 1.5)
    assert status == 0 and "timing of the camera's data" in line and output.read_bytes().endswith(TRAILER)
    assert [(time, data[2:]) for time, data in samples(output)[1]] == [(n / 4, b"gyro %d" % (n + 2)) for n in range(4)]
    with av.open(output) as container:
        assert container.duration == 1_000_000 and container.streams.video[0].metadata["timecode"] == "01:02:03:14"


def test_telemetry_stays_in_step_when_a_piece_begins_within_a_sample(camera, tmp_path, model):
    output = model.enhance_video(camera, tmp_path / "out.mp4", start=0.6, end=1.2)
    assert [(time, data[2:]) for time, data in samples(output)[1]] == [
        (0, b"gyro 2"),
        (0.15, b"gyro 3"),
        (0.4, b"gyro 4"),
    ]


def test_ffmpeg_finds_the_record_when_the_cameras_tags_come_first(tmp_path, model):
    source = make_clip(tmp_path / "in.mp4")
    change_index(source, lambda moov: boxes.pack(sorted(boxes.parse(moov), key=lambda box: box[0] == b"trak")))
    with av.open(model.enhance_video(source)) as container:
        assert container.metadata["undive"].startswith("undive")


@pytest.mark.parametrize("codec", ["pcm_s16be", "pcm_s24le", "pcm_mulaw", "pcm_f32le -ar 96000", "alac"])
def test_a_piece_has_exactly_its_own_sound(codec, tmp_path, model):
    source = make_clip(tmp_path / "in.mov", TONE, "-pix_fmt yuv420p -ac 2 -c:a", codec)
    output = model.enhance_video(source, start=0.25, end=0.75)
    whole, piece = (ffmpeg("-threads 1 -i", path, "-f s16le -") for path in (source, output))
    assert piece[: len(whole) // 2] == whole[len(whole) // 4 :][: len(whole) // 2]


def test_a_piece_in_the_other_container_has_exactly_its_own_sound(tmp_path, model):
    source = make_clip(tmp_path / "in.mov", "-f lavfi -i sine=433:d=4 -pix_fmt yuv420p -c:a pcm_s16le", rate=5)
    output = model.enhance_video(source, tmp_path / "out.mp4", start=2, end=3)
    whole, piece = (ffmpeg("-i", path, "-f s16le -") for path in (source, output))
    assert piece[: len(whole) // 4] == whole[len(whole) // 2 :][: len(whole) // 4]


def test_a_piece_has_its_own_chapters_and_highlights(tmp_path, model):
    chapters = (f"[CHAPTER]\nTIMEBASE=1/10\nSTART={n}\nEND={n + 2}\ntitle=At {n}\n" for n in range(0, 10, 2))
    (notes := tmp_path / "a.txt").write_text(";FFMETADATA1\n" + "".join(chapters))
    source = make_clip(tmp_path / "in.mp4", "-i", notes, "-map_chapters 1 -pix_fmt yuv420p")
    change_index(source, lambda moov: boxes.put(moov, [b"udta", b"HMMT"], struct.pack(">4I", 3, 100, 500, 900)))
    output = model.enhance_video(source, start=0.3, end=0.7)
    with av.open(output) as container:
        found = [(c["metadata"]["title"], float(c["start"] * c["time_base"])) for c in container.chapters()]
    assert found == [("At 2", 0), ("At 4", 0.1), ("At 6", 0.3)]
    assert b"HMMT" + struct.pack(">4I", 1, 200, 0, 0) in output.read_bytes()


@pytest.mark.parametrize("flags", FRAGMENTED)
def test_a_fragmented_file_becomes_an_ordinary_one(flags, tmp_path, model):
    sounds = f"{TONE} {TONE} -map 0 -map 1 -map 2 -c:a:1 pcm_s16le"
    source = make_clip(tmp_path / "in.mp4", sounds, "-pix_fmt yuv420p -g 5 -movflags", flags)
    output = model.enhance_video(source)
    (aac, pcm), (new_aac, new_pcm) = samples(source), samples(output)
    assert (joined(new_aac), joined(new_pcm)) == (joined(aac), joined(pcm)) and b"moof" not in output.read_bytes()
    assert [time for time, _ in new_aac] == pytest.approx([time for time, _ in aac], abs=1e-3)
    with av.open(source) as before, av.open(output) as after:
        times, new_times = ([frame.time for frame in file.decode(video=0)] for file in (before, after))
    assert new_times == pytest.approx(times, abs=1e-3)


@pytest.mark.parametrize("flags", ["faststart", FRAGMENTED[0]])
def test_a_cut_recording_keeps_the_sound_that_it_has(flags, tmp_path):
    source = make_clip(tmp_path / "in.mp4", TONE, "-pix_fmt yuv420p -g 1 -movflags", flags)
    sound = joined(samples(source)[0])
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 6 // 10])
    with pytest.raises(undive.DamagedInputError) as caught:
        undive.enhance_video(source)
    kept = joined(samples(caught.value.output)[0])
    assert len(kept) > len(sound) / 3 and sound.startswith(kept) and not boxes.tail(caught.value.output.read_bytes())


def test_sound_that_the_index_misplaces_counts_as_damage(clip, tmp_path):
    data = bytearray(clip.read_bytes())
    data[data.rindex(b"stco") + 20] = 0x7F  # the third chunk
    (source := tmp_path / "in.mp4").write_bytes(data)
    with pytest.raises(undive.DamagedInputError) as caught:
        undive.enhance_video(source)
    assert len(read(caught.value.output)) == 20


def test_a_track_in_another_file_is_named(camera, tmp_path, command):
    data = bytearray(camera.read_bytes())
    place = data.rindex(b"url ", 0, data.index(b"gyr0"))
    data[place + 4 : place + 8] = (2).to_bytes(4)  # without the flag that says that its samples are in this file
    (source := tmp_path / "in.mp4").write_bytes(data)
    status, _, (line,) = command("enhance", source, "-o", tmp_path / "out.mp4")
    assert status == 0 and "data track 2 (gyr0)" in line and samples(tmp_path / "out.mp4")[0] == samples(camera)[0]


def test_data_that_a_box_points_at_moves_with_it(tmp_path, model):
    source = make_clip(tmp_path / "in.mp4")
    place = source.stat().st_size + boxes.HEADER
    iloc = bytes(4) + struct.pack(">BBHHHHII", 0x44, 0, 1, 1, 0, 1, place, 12)
    more = [(b"mdat", b"lens profile"), (b"meta", bytes(4) + boxes.pack([(b"iloc", iloc)]))]
    source.write_bytes(source.read_bytes() + boxes.pack(more))
    data = model.enhance_video(source).read_bytes()
    place, length = struct.unpack(">II", boxes.find(data, b"meta")[-8:])
    assert data[place : place + length] == b"lens profile"


def test_both_lenses_are_enhanced_and_other_video_is_named(tmp_path, command):
    source = make_clip(tmp_path / "in.360", "-map 0 -map 0 -map 0 -filter:v:2 scale=80:48 -pix_fmt yuv420p -f mp4")
    status, _, (line,) = command("enhance", source)
    assert status == 0 and "old colours in video track 2" in line
    before, after = samples(source), samples(output := tmp_path / "in_enhanced.360")
    with av.open(output) as container:
        second = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=1)])
    assert (
        psnr(second, read(output)) > 35 > psnr(second, read(source)) and after[0] != before[0] and after[1] == before[1]
    )


class Sparse(io.FileIO):
    """Passes over whole blocks, which only the empty box below has, so that gigabytes take no room and no time."""

    zeros = bytes(BLOCK)

    def read(self, size=-1):
        if size != BLOCK or self.tell() < BLOCK:
            return super().read(size)
        self.seek(BLOCK, io.SEEK_CUR)
        return self.zeros

    def write(self, data):
        if data is not self.zeros:
            return super().write(data)
        self.seek(BLOCK, io.SEEK_CUR)
        return BLOCK


def test_a_file_may_pass_four_gigabytes(clip, tmp_path):
    data, gap = clip.read_bytes(), 2**32
    with (source := tmp_path / "in.mp4").open("wb") as file:  # the same clip, with its index first and a vast box next
        file.write(boxes.pack([(b"ftyp", boxes.find(data, b"ftyp"))]))
        with clip.open("rb") as original:
            movie, start = Movie(original), boxes.locate(original, b"mdat").start
        traks = [track.packed(track.samples.offsets + gap - start, True, 1000) for track in movie.tracks.values()]
        file.write(boxes.pack([(b"moov", boxes.pack(with_tracks(movie.moov, traks)))]))
        file.write(struct.pack(">I4sQ", 1, b"free", gap - file.tell()))
        file.seek(gap)
        file.write(boxes.pack([(b"mdat", boxes.find(data, b"mdat"))]))
    with Sparse(source) as file, Sparse(output := tmp_path / "out.mp4", "w") as sparse:
        movie = Movie(file)
        movie.write(sparse, {1: movie.tracks[1]}, Fraction(0), False, b"", "")
    assert output.stat().st_size > gap and samples(output) == samples(clip) and np.array_equal(read(output), read(clip))


def test_long_lengths_take_the_wide_forms():
    assert boxes.header(b"mdat", 2**32) == b"\0\0\0\1mdat" + (2**32 + 16).to_bytes(8)
    header = Header(bytes(3), 1, 2, 720_000, b"", 2**33, b"rest")
    assert Header.read(header.packed()) == header
    edits = [Edit(Fraction(1), Fraction(9000), 5)]
    assert read_edits(pack_edits(edits, 720_000)[0], 720_000) == edits
