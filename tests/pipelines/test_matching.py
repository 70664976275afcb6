"""One look for many files: `lock`, `look`, a camera's chapters, and a piece of a clip."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import undive
from support import difference, make_clip, read, reef
from undive.pipelines.record import Record

LOSSLESS = "-c:v ffv1 -pix_fmt bgr0 -g 1"
WIDE = reef(size=(320, 180))


class Pickling(ThreadPoolExecutor):
    """Its tasks travel as a cluster's do."""

    def submit(self, *task, **keywords):
        return super().submit(*pickle.loads(pickle.dumps(task)), **keywords)


@pytest.fixture
def tiles(tmp_path):
    (tmp_path / "tiles").mkdir()
    Image.fromarray(WIDE[:130, :200]).save(tmp_path / "tiles/a.png")
    Image.fromarray(WIDE[60:, 100:]).save(tmp_path / "tiles/b.png")
    return tmp_path / "tiles"


def overlap(results):
    first, second = (np.asarray(Image.open(path)) for path in results)
    return difference(first[60:, 100:], second[:70, :100])


def descent(count=80):
    """The water deepens quickly, so the steady look lags well behind each frame's own."""
    frames = np.stack([np.roll(reef(), index, 1) for index in range(count)])
    return (frames * np.linspace((1, 1, 1), (0.3, 0.8, 1.1), count)[:, None, None]).clip(0, 255).astype(np.uint8)


def test_locked_tiles_match(tiles, tmp_path):
    assert overlap(undive.enhance_folder(tiles, tmp_path / "free")).mean() > 3
    with Pickling(1) as executor:
        locked = undive.enhance_folder(tiles, tmp_path / "locked", lock=True, executor=executor)
    assert overlap(locked).max() <= 1 and difference(Image.open(locked[0]), WIDE[:130, :200]).mean() > 15


def test_a_new_file_changes_the_lock_so_all_are_made_again(tiles, tmp_path):
    first = Record.read(undive.enhance_folder(tiles, tmp_path / "out", lock=True)[0])
    assert Record.read(undive.enhance_folder(tiles, tmp_path / "out", lock=True)[0]) == first
    Image.fromarray(WIDE // 2).save(tiles / "c.png")
    (tiles / "broken.png").write_text("junk")
    with pytest.raises(undive.BatchError) as caught:
        undive.enhance_folder(tiles, tmp_path / "out", lock=True)
    assert Record.read(caught.value.outputs[0]) != first and overlap(caught.value.outputs[:2]).max() <= 1


def test_a_locked_clip_maps_each_colour_one_way(tmp_path):
    frames = descent(30)
    frames[:, 40:50, 40:50] = frames[:, 80:90, 120:130] = (60, 130, 140)
    result = read(undive.enhance_video(make_clip(tmp_path / "a.mkv", LOSSLESS, frames=frames), lock=True))
    assert np.ptp(result[:, [45, 85], [45, 125]], axis=(0, 1)).max() <= 1


def test_a_look_is_the_same_through_every_interface(tiles, tmp_path, command):
    locked = np.asarray(Image.open(undive.enhance_folder(tiles, tiles, lock=True)[0]))  # results are then among them
    picture = WIDE[:130, :200]
    clip = make_clip(tmp_path / "a.mkv", LOSSLESS, frames=[picture])
    assert command("enhance", clip, "--look", tiles)[0] == 0
    for result in (
        read(tmp_path / "a_enhanced.mkv")[0],
        undive.Stream(look=tiles)(picture),
        undive.enhance(picture, look=tiles),
    ):
        assert difference(result, locked).max() <= 1
    assert "tiles" not in str(Record.read(tmp_path / "a_enhanced.mkv"))
    lut = undive.write_lut(tiles)
    assert lut.path == tmp_path / "tiles.cube" and lut.psnr > 38


def test_a_missing_look_is_named(clip, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        undive.enhance_video(clip, tmp_path, look=tmp_path / "absent.mp4")


def test_chapters_join_as_one_recording(tmp_path):
    frames = descent()
    whole = read(undive.enhance_video(make_clip(tmp_path / "whole.mkv", LOSSLESS, frames=frames)))
    other = reef()[::-1, :, ::-1]
    parts = {"GX010077": frames[:30], "GX010078": [other] * 2, "GX020077": frames[30:50], "GX030077": frames[50:]}
    for name, part in parts.items():
        make_clip(tmp_path / f"card/{name}.mkv", LOSSLESS, frames=part)
    with Pickling(1) as executor:
        results = {path.stem: read(path) for path in undive.enhance_folder(tmp_path / "card", executor=executor)}
    colours = np.concatenate([results[name] for name in parts if name.endswith("77")]).mean((1, 2))
    assert np.abs(np.diff(colours, axis=0))[[29, 49]].max() < np.abs(np.diff(whole.mean((1, 2)), axis=0)).max() + 0.5
    assert difference(undive.enhance(frames[50]).mean((0, 1)), colours[50]).max() > 1  # so it did not start afresh
    assert difference(results["GX010078"][0], undive.enhance(other)).max() <= 1


def test_a_piece_looks_as_it_does_in_the_whole(tmp_path):
    source = make_clip(tmp_path / "a.mkv", LOSSLESS, frames=descent())
    whole, piece = read(undive.enhance_video(source)), read(undive.enhance_video(source, tmp_path / "b.mkv", start=2.5))
    assert difference(piece, whole[50:]).mean((1, 2, 3)).max() < 1
