"""Finished means this input, these options and these weights, whole. Each result's record says which."""

import copy
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import undive
from support import make_clip, read, reef
from undive.options import Options, option
from undive.pipelines import record
from undive.pipelines.record import Recipe, Record, fingerprint, weights_hash

LONG_AGO = 1_500_000_000  # seconds


def shoot(path, shift=0):
    """A photo, which is different for each `shift`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.roll(reef(), shift, 1)).save(path)
    return path


def written(folder):
    """What changes for each file whenever it is written, although its modification time does not."""
    return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in folder.rglob("*.*")}


@pytest.fixture
def card(tmp_path):
    (tmp_path / "card").mkdir()
    return tmp_path / "card"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_single_result_has_a_record_and_its_inputs_time(card, clip, model, tmp_path):
    model.save_pretrained(weights := tmp_path / "private")
    photo, video = shoot(card / "secret.jpg"), Path(shutil.copy(clip, card / "secret.mp4"))
    for source in photo, video:
        os.utime(source, (LONG_AGO, LONG_AGO))
    results = undive.enhance_image(photo, strength=0.5, weights=weights), undive.enhance_video(video, crf=30, end=0.2)
    start = f"undive {undive.__version__}; weights {weights_hash(model)}; input "
    assert f"{start}{fingerprint([photo])}; options strength=0.5".encode() in Image.open(results[0]).info["xmp"]
    with av.open(results[1]) as container:
        assert container.metadata["undive"] == f"{start}{fingerprint([video])}; options end=0.2 crf=30.0"
    for result in results:
        assert result.stat().st_mtime == LONG_AGO
        assert b"secret" not in result.read_bytes() and b"private" not in result.read_bytes()


def test_the_weights_hash_follows_training_in_place(model):
    trained = copy.deepcopy(model)
    assert weights_hash(trained) == weights_hash(model)
    next(trained.grid.parameters()).data.add_(1e-6)
    assert weights_hash(trained) != weights_hash(model)


def test_a_new_option_counts_and_a_look_counts_by_its_content(card, model):
    @dataclass(frozen=True, kw_only=True)
    class Later(Options):
        amount: float = option(0.0, "a number", (0, 1))

    def noted(**options):
        return Recipe.of(model, Later(**options), []).options

    assert noted(quiet=True, overwrite=True, device="cpu") == {} and noted(amount=1) == {"amount": "1.0"}
    first, same, other = shoot(card / "a.png"), shoot(card / "b.png"), shoot(card / "c.png", 1)
    assert noted(look=first) == noted(look=str(same)) != noted(look=other)
    whole_folder = noted(look=card)
    shoot(same, 2)
    assert noted(look=card) != whole_folder and "card" not in str(whole_folder)


@pytest.mark.parametrize("size", [1, 16_385, 200_000, 5_000_000])
def test_a_fingerprint_sees_both_ends_and_a_missing_middle(size, tmp_path):
    data, seen = np.random.default_rng(0).integers(1, 256, size, np.uint8), set()
    for lost in slice(0), slice(1), slice(-1, None), slice(size // 2, size // 2 + size // 10 + 1):
        changed = data.copy()
        changed[lost] = 0
        (tmp_path / "file").write_bytes(changed)
        seen.add(fingerprint([tmp_path / "file"]))
    assert len(seen) == (4 if size > 1 else 2)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.bmp", "a.mp4", "a.mov", "a.mkv"])
def test_a_result_is_finished_until_it_is_cut_short(name, card, out):
    if name.endswith((".mp4", ".mov", ".mkv")):
        make_clip(card / name, "-pix_fmt yuv420p", frames=[reef()] * 3)
    else:
        shoot(card / name)
    [result], before = undive.enhance_folder(card, out), written(out)
    assert undive.enhance_folder(card, out) == [result] and written(out) == before
    os.truncate(result, result.stat().st_size - 100)
    with pytest.raises(undive.BatchError) as caught:
        undive.enhance_folder(card, out)
    assert "cut short" in str(caught.value.failures[card / name])


def test_a_new_date_or_version_or_a_video_option_leaves_a_photo_finished(card, out, monkeypatch):
    photo = shoot(card / "a.jpg")
    undive.enhance_folder(card, out)
    before = written(out)
    os.utime(photo, (LONG_AGO, LONG_AGO))
    monkeypatch.setattr(record, "__version__", "99.0")
    undive.enhance_folder(card, out, crf=30, end=5, quiet=True)
    assert written(out) == before


def test_other_options_or_weights_make_the_result_again(card, out, model):
    photo, trained = shoot(card / "a.png"), copy.deepcopy(model)
    undive.enhance_folder(card, out)
    [result] = undive.enhance_folder(card, out, strength=0)
    assert np.array_equal(Image.open(result), Image.open(photo))
    next(trained.grid.parameters()).data.add_(0.01)
    undive.enhance_folder(card, out, strength=0, model=trained)
    assert Record.read(result).weights == weights_hash(trained) and list(out.iterdir()) == [result]


def test_a_result_that_may_have_been_edited_is_not_replaced(card, out):
    os.utime(shoot(card / "a.png"), (LONG_AGO, LONG_AGO))
    [result] = undive.enhance_folder(card, out)
    result.touch()
    with pytest.raises(undive.BatchError) as caught:
        undive.enhance_folder(card, out, strength=0.5)
    assert "edited" in str(caught.value.failures[card / "a.png"]) and Record.read(result).options == {}


def test_the_whole_clip_replaces_a_trial_but_not_the_reverse(card, out, clip):
    shutil.copy(clip, card)
    [result] = undive.enhance_folder(card, out, end=0.2)
    assert len(read(result)) == 4 and undive.enhance_folder(card, out) == [result]
    with pytest.raises(undive.BatchError):
        undive.enhance_folder(card, out, end=0.2)
    assert len(read(result)) == 20


def test_a_half_copied_input_fails_until_it_is_whole(card, out):
    source = make_clip(card / "a.mkv", "-c:v ffv1")
    whole = source.read_bytes()
    source.write_bytes(whole[: len(whole) // 2])
    for _ in range(2):
        with pytest.raises(undive.BatchError) as caught:
            undive.enhance_folder(card, out)
        assert isinstance(caught.value.failures[source], undive.DamagedInputError)
    source.write_bytes(whole)
    [result] = undive.enhance_folder(card, out)
    assert len(read(result)) == 20 and list(out.iterdir()) == [result]


def test_each_card_keeps_its_own_result_of_one_name(card, out, caplog):
    def run(shift, **options):
        shoot(card / "G1.JPG", shift)
        return undive.enhance_folder(card, out, **options)[0].name

    assert [run(0), run(1), run(2)] == ["G1.JPG", "G1_2.JPG", "G1_3.JPG"]
    assert "1 done (1 with a number added to the name)" in caplog.text
    (out / "G1_2.JPG").unlink()
    before = written(out)
    assert [run(2), run(0)] == ["G1_3.JPG", "G1.JPG"] and written(out) == before
    assert run(2, overwrite=True) == "G1_3.JPG" and written(out)[out / "G1.JPG"] == before[out / "G1.JPG"]


def test_repeating_a_wildcard_does_not_enhance_the_results(card):
    for shift in range(2):
        shoot(card / f"{shift}.jpg", shift)
    results, before = undive.enhance_folder(sorted(card.iterdir())), written(card)
    assert undive.enhance_folder(sorted(card.iterdir())) == results and written(card) == before


def test_a_file_that_is_not_ours_needs_overwrite(card, out, command):
    shoot(card / "a.jpg")
    theirs = shoot(out / "a.jpg", 1).read_bytes()
    status, _, errors = command("enhance", card, "-o", out)
    assert status == 1 and "not made by undive" in errors[0] and (out / "a.jpg").read_bytes() == theirs
    assert command("enhance", card, "-o", out, "--overwrite")[0] == 0 and Record.read(out / "a.jpg")


def test_adding_a_folder_of_the_same_name_does_only_that_one(tmp_path, out):
    cards = []
    for shift in range(3):
        cards.insert(0, shoot(tmp_path / f"{shift}/DCIM/G1.JPG", shift).parent)
        before = written(out)
        results = undive.enhance_folder(cards, out)
        assert [Record.read(result).input for result in results] == [fingerprint([card / "G1.JPG"]) for card in cards]
        assert before.items() < written(out).items() and len(written(out)) == len(cards)


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("out", {"preview": True}),
        ("out", {"compare": True}),
        ("out", {"sequence": 25}),
        ("out/a.mp4", {"sequence": 25}),
    ],
)
def test_other_kinds_of_result_are_finished_in_the_same_way(output, options, card, out, tmp_path):
    for index in range(2):
        shoot(card / f"{index}.png", index)
    results, before = undive.enhance_folder(card, tmp_path / output, **options), written(out)
    assert undive.enhance_folder(card, tmp_path / output, **options) == results and written(out) == before
    assert undive.enhance_folder(card, tmp_path / output, dehaze=0.5, **options) == results
    assert all(Record.read(result).options["dehaze"] == "0.5" for result in results)
