"""What the bundled weights do to pictures."""

import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F

import undive
from support import SHARED, difference, needs_shared, psnr, reef, tensor
from undive.analysis import backscatter
from undive.tools import sample


def test_the_simulated_reef_gets_its_colours_back():
    truth, distance = sample.scene(0)
    seen, near = sample.underwater(0), distance[..., 0] < 4
    assert psnr(undive.enhance(seen)[near], 255 * truth[near]) > psnr(seen[near], 255 * truth[near]) + 5


@needs_shared
@pytest.mark.parametrize(
    ("folder", "least_psnr", "least_ssim"), [("lsui/val", 22.4, 0.868), ("clip_pairs", 25.5, 0.89)]
)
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
    assert difference(result.mean((0, 1)), water).max() < 25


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

    assert contrast(1) > contrast(0.5) > contrast(0) and contrast(1) > 1.3 * contrast(0)
