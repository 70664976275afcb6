"""The line that says that undive made a video."""

import av
import pytest

from support import make_clip, reef
from undive.media.container import Container, read_record
from undive.media.encoder import write_clip
from undive.media.source import Reading, Source
from undive.options import Options

RECORD = 'undive 1.0 input=ab12 options={"strength": 0.5}; \\ %s'


def join(source, picture, output, record):
    with Source(source) as video:
        Container(video, output).write(picture, 1.0, Reading(), record=record)
    return output


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_a_clip_has_its_record_unless_it_is_cut_short(suffix, tmp_path):
    write_clip(path := tmp_path / f"a{suffix}", [reef()] * 3, 20, Options(), record=RECORD)
    assert read_record(path) == RECORD
    whole = path.read_bytes()
    for length in (0, 3, 40, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert read_record(path) == ""


@pytest.mark.parametrize("flags", ["", "-movflags use_metadata_tags -metadata com.apple.quicktime.make=Apple"])
@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_a_record_replaces_only_an_earlier_one(suffix, flags, clip, tmp_path):
    source = make_clip(tmp_path / "in.mov", "-pix_fmt yuv420p -metadata comment=Wreck", flags)
    first = join(source, clip, tmp_path / f"first{suffix}", "earlier")
    second = join(first, clip, tmp_path / f"second{suffix}", RECORD)
    assert [read_record(path) for path in (source, first, second)] == ["", "earlier", RECORD]
    assert b"earlier" not in second.read_bytes()
    with av.open(second) as container:
        tags = {key.lower(): value for key, value in container.metadata.items()}
    assert (tags["undive"], tags["comment"]) == (RECORD, "Wreck")


def test_what_is_not_a_video_has_no_record(tmp_path):
    assert read_record(tmp_path) == read_record(tmp_path / "missing.mp4") == ""
