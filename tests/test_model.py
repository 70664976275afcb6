"""What the bundled weights do to pictures."""

import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageOps

import undive
from support import SHARED, difference, needs_shared, psnr, reef, tensor
from undive.analysis import backscatter
from undive.tools import sample


def test_the_simulated_reef_gets_its_colours_back():
    truth, distance = sample.scene(0)
    seen, near = sample.underwater(0), distance[..., 0] < 4
    assert psnr(undive.enhance(seen)[near], 255 * truth[near]) > psnr(seen[near], 255 * truth[near]) + 5


@needs_shared
@pytest.mark.parametrize(("folder", "least_psnr", "least_ssim"), [("lsui/val", 21.5, 0.85), ("clip_pairs", 24.8, 0.88)])
def test_scores(folder, least_psnr, least_ssim, model):
    import data
    import evaluate

    scores = evaluate.score_pairs(model, data.pairs(SHARED / "data" / folder, None, every=8))
    assert scores["psnr"] >= least_psnr and scores["ssim"] >= least_ssim


@pytest.mark.parametrize("water", [(10, 90, 140), (40, 130, 110), (8, 20, 30), (0, 160, 200), (110, 120, 70)])
@pytest.mark.parametrize("sigma", [2, 6, 12])
@pytest.mark.parametrize("size", [(120, 160), (480, 640)])
def test_empty_water_stays_water(water, sigma, size):
    frame = np.random.default_rng(0).normal(water, sigma, (*size, 3)).clip(0, 255).astype(np.uint8)
    result = undive.enhance(frame)
    assert (result.std((0, 1)) <= 4 * frame.std((0, 1))).all()
    assert difference(result.mean((0, 1)), frame.mean((0, 1))).max() < 25


def test_black_stays_black():
    assert not undive.enhance(np.zeros((50, 70, 3), np.uint8)).any()


@pytest.mark.parametrize("bars", [(45, 45, 0, 0), (0, 0, 107, 107), (31, 0, 0, 0), (0, 0, 0, 90), (9, 60, 200, 13)])
def test_bars_stay_black_and_change_little(bars):
    picture, (top, _, left, _) = sample.underwater(0), bars
    result = undive.enhance(np.pad(picture, (bars[:2], bars[2:], (0, 0))))
    inside = result[top : top + 360, left : left + 640]
    assert difference(inside, undive.enhance(picture)).mean() < 4
    assert result.sum() == inside.sum()


def test_photos_taken_in_air_barely_change():
    photos = [getattr(skimage.data, name)() for name in ("astronaut", "coffee", "chelsea", "rocket")]
    assert np.mean([difference(undive.enhance(photo), photo).mean() for photo in photos]) <= 10


@pytest.mark.parametrize("overlay", ["text", "slate"])
def test_an_overlay_leaves_the_rest_alone(overlay):
    picture = sample.underwater(0)
    stamped = Image.fromarray(picture)
    if overlay == "text":
        ImageDraw.Draw(stamped).text((20, 12), "2024-05-06 07:08:09  18.4 m", "white", font_size=22)
    else:
        stamped.paste("white", (480, 40, 570, 92))
    rest = (np.asarray(stamped) == picture).all(2)
    assert difference(undive.enhance(stamped), undive.enhance(picture))[rest].mean() < 2


def test_a_grey_animal_in_open_water_does_not_rust():
    y, x = np.mgrid[:180, :320]
    picture = np.linspace((5, 140, 160), (2, 145, 135), 180)[:, None].repeat(320, 1)
    body = np.hypot((x - 170) / 110, (y - 90) / 35) < 1
    picture[body] = (np.array([85, 95, 90]) * (1.3 - (y[..., None] - 55) / 100))[body]
    result = undive.enhance(picture.astype(np.uint8)).astype(int)
    assert (result[..., 0] - result[..., 1]).max() < 25
    assert (result[~body, 1:].max(1) - result[~body, 0]).min() > 25  # and its water is neither grey nor purple


def test_water_around_a_faint_blur_stays_blue():
    y, x = np.mgrid[:180, :320]
    blur = np.exp(-(((x - 70) / 70) ** 2) - ((y - 125 + x / 6) / 10) ** 2)[..., None]
    picture = (np.linspace((75, 140, 200), (55, 110, 160), 180)[:, None] + blur * (25, 25, -25)).astype(np.uint8)
    water = undive.enhance(picture)[60:, 200:].mean((0, 1))
    assert water[2] - water[0] > 50


def test_nothing_is_newly_clipped_or_crushed():
    picture = (0.3 * sample.underwater(0) + 0.7 * np.array([30, 110, 120])).astype(np.uint8)
    picture[200:210, 200:210], picture[200:210, 300:310] = (150, 235, 235), (12, 30, 35)
    result = undive.enhance(picture)
    assert result.max() < 254 and result.max(2).min() > 2


def test_nearness_ranks_distance(model):
    nearness, distance = (
        model.estimate_nearness(tensor(sample.underwater(0)))[0, 0].detach(),
        sample.scene(0)[1][..., 0],
    )
    bands = [nearness[(distance >= near) & (distance < far)].mean() for near, far in ((0, 2), (3, 6), (20, 99))]
    assert bands[0] > bands[1] > bands[2] and bands[0] - bands[2] > 0.5


def test_a_log_picture_gets_normal_contrast():
    picture = sample.underwater(0)
    flat = (25 + 170 * np.log1p(30 * (picture / 255) ** 2.2) / np.log(31)).astype(np.uint8)
    assert undive.enhance(flat).mean(2).std() > 0.8 * undive.enhance(picture).mean(2).std()


def test_the_water_half_of_an_over_under_shot_is_corrected():
    picture, truth = sample.underwater(0), 255 * sample.scene(0)[0]
    picture[:140] = np.linspace((120, 170, 235), (235, 240, 245), 140)[:, None]
    picture[100:140] = skimage.data.coffee()[200:240, np.arange(640) % 600]
    result, sand = undive.enhance(picture), np.s_[280:]
    assert psnr(result[sand], truth[sand]) > psnr(picture[sand], truth[sand]) + 4
    assert (result[:40, :, 2].astype(int) - result[:40, :, 0]).min() > 0  # the sky stays blue


@pytest.mark.parametrize("orientation", [3, 5, 6, 8])
def test_a_turned_photo_gets_the_same_colours(orientation, tmp_path):
    (tags := Image.Exif())[0x0112] = orientation
    Image.fromarray(reef(size=(256, 256))).save(tmp_path / "a.png", exif=tags)
    result = ImageOps.exif_transpose(Image.open(undive.enhance_image(tmp_path / "a.png")))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    assert difference(result, undive.enhance(upright)).max() <= 1


def test_the_overshoot_of_a_resize_is_taken(model):
    batch = F.interpolate((tensor(reef()) > 0.4).float(), scale_factor=1.7, mode="bicubic")
    assert batch.min() < -0.1 and batch.max() > 1.1
    assert (model(batch) - model(batch.clamp(0, 1))).abs().mean() < 0.02


def test_strength_blends_with_the_input(picture):
    assert (undive.enhance(picture, strength=0) == picture).all()
    assert difference(undive.enhance(picture, strength=0.5), picture / 2 + undive.enhance(picture) / 2).max() <= 1


def test_a_batch_is_its_pictures_one_by_one(model):
    batch = tensor([reef(), reef(2.0)[::-1] // 2]).double()
    result = model(batch)
    assert result.dtype == batch.dtype
    torch.testing.assert_close(result[1:], model(batch[1:]), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("batch", "said"),
    [
        (torch.rand(3, 8, 8), r"\(3, 8, 8\)"),
        (torch.zeros(1, 3, 8, 8, dtype=torch.uint8), "uint8"),
        (torch.full((1, 3, 8, 8), 255.0), "255"),
        (torch.full((1, 3, 8, 8), torch.nan), "NaN"),
    ],
)
def test_a_bad_batch_is_named(batch, said, model):
    with pytest.raises(ValueError, match=said):
        model(batch)


def test_the_fit_recovers_simulated_water():
    torch.manual_seed(0)
    veil, scattering = (
        torch.tensor([[0.1, 0.4, 0.6], [0.2, 0.5, 0.3]]),
        torch.tensor([[3.0, 2.0, 1.5], [1.0, 2.5, 4.0]]),
    )
    water = backscatter.Water(veil, scattering, 0 * veil, 0 * veil)
    depth = torch.linspace(0, 1, 10).repeat_interleave(12).expand(2, 1, 120, 120)
    scene = torch.rand(2, 3, 120, 120) * (torch.rand(2, 1, 120, 120) > 0.05) * torch.exp(-2 * depth)
    found = backscatter.fit_water(scene + water.backscatter(depth), depth)
    torch.testing.assert_close(found.veil, veil, atol=0.01, rtol=0)
    torch.testing.assert_close(found.scattering, scattering, atol=0.1, rtol=0)


def test_dehaze_clears_distant_water():
    far = (sample.scene(0)[1][..., 0] > 5) & (sample.scene(0)[1][..., 0] < 12)

    def contrast(dehaze):
        grey = tensor(undive.enhance(sample.underwater(0), dehaze=dehaze)).mean(1, keepdim=True)
        around = F.avg_pool2d(grey, 9, 1, 4, count_include_pad=False)
        return ((grey - around).abs() / (around + 0.02))[0, 0].numpy()[far].mean()

    assert contrast(1) > contrast(0.5) > contrast(0) and contrast(1) > 1.25 * contrast(0)
