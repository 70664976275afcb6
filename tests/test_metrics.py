import json

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import undive
from support import make_clip, reef, tensor
from undive import metrics


def test_psnr_and_ssim_are_scikit_images():
    a, b = reef(), reef(0.2)
    assert metrics.psnr(tensor(a), tensor(b)).item() == pytest.approx(peak_signal_noise_ratio(a, b), abs=1e-4)
    assert metrics.ssim(tensor(a), tensor(b)).item() == pytest.approx(
        structural_similarity(a, b, channel_axis=2), abs=1e-4
    )


@pytest.mark.parametrize("metric", [metrics.uciqe, metrics.uiqm, metrics.uicm, metrics.uism, metrics.uiconm])
def test_each_picture_of_a_batch_is_scored_alone(metric):
    batch = tensor([reef(), undive.enhance(reef()), 0 * reef()])
    torch.testing.assert_close(metric(batch), torch.cat([metric(picture) for picture in batch.split(1)]))
    assert metric(batch)[1] > metric(batch)[2]


def test_flicker_ignores_a_ramp():
    ramp = torch.linspace(0, 0.5, 10).view(10, 1, 1, 1).expand(10, 3, 4, 4)
    assert metrics.flicker(ramp) < 1e-4
    assert metrics.flicker(ramp + (torch.arange(10) % 2).view(10, 1, 1, 1) / 255).item() == pytest.approx(2, abs=1e-3)


def test_warping_error_forgives_motion_only():
    first, flow = tensor(reef()), torch.tensor([3.0, 0]).view(1, 2, 1, 1).expand(1, 2, 96, 160)
    assert metrics.warping_error(first, first.roll(3, 3), flow) < 0.01
    assert metrics.warping_error(first, first.roll(3, 3) + 5 / 255, flow).item() == pytest.approx(5, abs=0.01)


def test_scoring_folders_and_clips(tmp_path, command):
    for folder, name, shift in ("ours", "A_enhanced.png", 0), ("truth", "a.tif", 5):
        make_clip(
            tmp_path / folder / "deep/b.mkv",
            "-c:v ffv1 -pix_fmt bgr0",
            frames=[reef() + shift + 2 * (i % 2) for i in range(5)],
        )
        Image.fromarray(reef() + shift).save(tmp_path / folder / name)
    found = json.loads(command("score", tmp_path / "ours", "--reference", tmp_path / "truth", "--json")[1])
    assert found["psnr"] == pytest.approx(20 * np.log10(255 / 5), abs=0.01)
    assert found["files"]["deep/b.mkv"]["flicker"] == pytest.approx(4, abs=0.01)
    assert command("score", tmp_path / "truth/a.tif")[1].split()[:2] == ["uciqe", "uiqm"]

    Image.fromarray(reef()[:50]).save(tmp_path / "truth/a.tif")
    assert "160x50" in command("score", tmp_path / "ours", "--reference", tmp_path / "truth")[2][0]
    (tmp_path / "truth/a.tif").unlink()
    assert "no reference" in command("score", tmp_path / "ours", "--reference", tmp_path / "truth")[2][0]
