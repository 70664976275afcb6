"""The user's controls."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import undive
from support import difference, make_clip, read, reef, tensor
from undive.tools import sample

SEEN, DISTANCE = sample.underwater(0), sample.scene(0)[1][..., 0]
ALL = {"exposure": 0.5, "warmth": 0.4, "tint": -0.3, "saturation": 1.2, "water": 0.4, "clarity": 0.5, "dehaze": 0.3}


def chroma(picture):
    return np.ptp(picture.astype(int), axis=2)


def local_contrast(picture):
    grey = picture.mean(2)
    return np.abs(grey - cv2.blur(grey, (15, 15))).mean()


def test_a_stop_doubles_the_light_and_clips_nothing():
    plain, darker, brighter = (undive.enhance(SEEN, exposure=stops) / 255 for stops in (0, -1, 2))
    middle = (plain > 0.2) & (plain < 0.8)
    assert np.median((darker[middle] / plain[middle]) ** 2.2) == pytest.approx(0.5, abs=0.01)
    assert brighter.mean() > 1.4 * plain.mean() and brighter.max() < 1


@pytest.mark.parametrize("amount", [-1, 1])
def test_warmth_leans_to_yellow_and_tint_to_magenta(amount):
    def lab(**options):
        return cv2.cvtColor(undive.enhance(SEEN, **options), cv2.COLOR_RGB2LAB).mean((0, 1))

    warmed, tinted = amount * (lab(warmth=amount) - lab()), amount * (lab(tint=amount) - lab())
    assert warmed[2] > 10 and warmed[2] > 1.8 * np.abs(warmed[:2]).max()
    assert tinted[1] > 10 and tinted[1] > 1.8 * np.abs(tinted[[0, 2]]).max()


def test_saturation_runs_from_grey_to_double():
    assert chroma(undive.enhance(SEEN, saturation=0)).max() <= 1
    assert chroma(undive.enhance(SEEN, saturation=2)).mean() > 1.5 * chroma(undive.enhance(SEEN)).mean()


def test_water_turns_neutral_and_near_things_stay():
    plain, neutral, open_water = undive.enhance(SEEN), undive.enhance(SEEN, water=0), DISTANCE > 20
    assert chroma(neutral)[open_water].mean() < 0.15 * chroma(plain)[open_water].mean()
    assert difference(neutral, plain)[DISTANCE < 2].mean() < 2


def test_clarity_doubles_the_contrast_of_murk():
    murk = (0.15 * SEEN + 0.85 * np.array([40, 110, 130])).astype(np.uint8)
    assert local_contrast(undive.enhance(murk, clarity=1)) > 1.8 * local_contrast(undive.enhance(murk))


@pytest.mark.parametrize("control", ["clarity", "dehaze"])
@pytest.mark.parametrize("subject", [(10, 30, 40), (150, 200, 210)])
def test_a_subject_in_open_water_gets_no_halo(control, subject):
    picture = np.full((256, 256, 3), (20, 110, 150), np.uint8)
    picture[80:176, 80:176] = subject
    change = (undive.enhance(picture, **{control: 1}).astype(int) - undive.enhance(picture))[128, :78]
    assert np.ptp(change, axis=0).max() <= 6


def test_every_interface_takes_them_alike(model, tmp_path, command):
    expected = undive.enhance(reef(), **ALL)
    assert difference(expected, undive.enhance(reef())).mean() > 15
    clip = make_clip(tmp_path / "in.mkv", "-c:v ffv1 -pix_fmt bgr0", frames=[reef()] * 3)
    assert command("enhance", clip, *(f"--{name}={value}" for name, value in ALL.items()))[0] == 0
    assert difference(read(tmp_path / "in_enhanced.mkv"), expected).max() <= 1
    assert difference(undive.Stream(**ALL)(reef()), expected).max() <= 1
    for learning in False, True:
        with torch.set_grad_enabled(learning):
            assert (model(tensor(reef()), **ALL) - tensor(expected)).abs().max() < 1 / 255
    sheet = np.asarray(Image.open(undive.enhance_video(clip, preview=True, **ALL)))
    assert difference(sheet[30:96, -160:], expected[30:]).mean() < 6


@pytest.mark.parametrize("name", list(ALL))
def test_a_value_out_of_range_is_named(name):
    with pytest.raises(ValueError, match=name):
        undive.enhance(reef(), **{name: 2.5})
