"""Our four networks against the official ones' outputs, on weights made from the official tensor names."""

import json
import zlib

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import spatial
import undive
from support import SHARED, needs_shared, reef
from undive import metrics
from undive.analysis.correction import Correction, illuminate, places, restore
from undive.nets.prior import UNet
from undive.weights import borrowed, convert

pytestmark = needs_shared
FACTORS = {"guide.conv1.conv.weight": 2, "guide.conv2.conv.weight": 4, "coeffs.conv_out.conv.weight": 0.25}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def weight(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    z = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    if len(shape) > 1:
        doubled = key.endswith("to_qkv.weight") or key.startswith("pconv")
        z = z / np.sqrt(np.prod(shape[1:])) * FACTORS.get(key, 1 + doubled)
    else:
        z = 1 + 0.1 * abs(z) if key.endswith("running_var") else key.endswith(".weight") + 0.1 * z
    if key == "coeffs.conv_out.conv.bias":
        z += np.where(np.arange(96) % 12 >= 9, 0.55, 0.1)
    return torch.tensor(z + (key == "guide.conv2.conv.bias"), dtype=torch.float32)


def official(name):
    shapes = json.loads((SHARED / f"reference/{name}_keys.json").read_text())
    return {key: weight(key, shape) for key, shape in shapes.items()}


def golden(name):
    tensors = load_file(SHARED / f"reference/golden/{name}.safetensors")
    return {key: value / 255 if value.dtype == torch.uint8 else value for key, value in tensors.items()}


def close(ours, theirs, tolerance):
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)


def test_the_authors_enhancer(tmp_path):
    torch.save(official("undive"), tmp_path / "UnDIVE_100.pth")
    model, expected = undive.UnDIVE.from_pretrained(tmp_path / "UnDIVE_100.pth", device="cpu"), golden("undive")
    low, full = expected["low"], expected["full"]
    prior = model.prior_features(low)
    grid, _ = model.grid(model.grid.features(low, prior))
    close(prior[..., ::4, ::4], expected["prior"], 1e-3)
    close(grid, expected["grid"], 1e-4)
    close(model.guide(full), expected["guide"], 1e-5)
    close(illuminate(grid, model.guide(full), full, places(full)), expected["illumination"], 5e-4)
    plain = Correction(torch.eye(3)[None], torch.zeros(1, 3, 1, 1), grid, torch.ones(1))
    close(restore(full, plain, model)[0], expected["enhanced"], 2e-3)

    model.save_pretrained(tmp_path / "folder")
    assert (
        undive.enhance(reef(), weights=tmp_path / "folder", device="cpu") == undive.enhance(reef(), model=model)
    ).all()


def test_the_authors_ddpm(tmp_path):
    state = official("ddpm")
    torch.save({"epoch": 99, "loss": np.array(0.1), "model_state_dict": state}, tmp_path / "DDPM_100.pth")
    network, expected = UNet(), golden("ddpm")
    network.load_state_dict(convert.unet(state))
    close(network(expected["x"], expected["t"])[0], expected["noise"], 2e-4)
    prior = spatial.new_model(tmp_path / "DDPM_100.pth", authors=True).prior
    close(prior.encode(expected["x"], prior.embed(expected["t"]))[0], expected["bottleneck"], 2e-4)


def test_fastflownet(model, tmp_path):
    torch.save(official("fastflownet"), tmp_path / "flow.pth")
    expected = golden("fastflownet")
    flow = model.estimate_flow(expected["frame1"].flip(1), expected["frame2"].flip(1), weights=tmp_path / "flow.pth")
    close(flow, expected["flow"], 5e-4)


def test_slowtv(model, tmp_path, monkeypatch):
    state = {f"nets.depth.{key}": value for key, value in official("slowtv").items()}
    torch.save({"state_dict": state | {"nets.pose.weight": torch.ones(1)}, "epoch": 1}, tmp_path / "kbr.ckpt")
    monkeypatch.setenv("UNDIVE_SLOWTV", str(tmp_path / "kbr.ckpt"))
    network, expected = borrowed.slowtv(model.device), golden("slowtv")
    for level, feature in enumerate(network.encode(expected["image"])):
        close(feature, expected[f"feature{level}"], 1e-4)
    close(network.disparity(expected["image"]), expected["disparity"], 2e-5)
    assert model.estimate_depth(expected["image"][..., :9, :]).shape == (1, 1, 9, 96)
    assert (undive.enhance(reef(), model=model, dehaze=1, depth="slowtv") != undive.enhance(reef(), dehaze=1)).any()
    borrowed.slowtv.cache_clear()
    (tmp_path / "kbr.ckpt").unlink()


@pytest.mark.parametrize(
    ("name", "uicm", "uism", "uiconm", "uciqe"),
    [("full", 11.6579, 4.8493, 0.1240, 0.6435), ("low", 16.9972, 5.6530, 0.1509, 0.6443)],
)
def test_metrics_against_the_authors(name, uicm, uism, uiconm, uciqe):
    picture = golden("undive")[name]
    height, width = picture.shape[2:]
    whole = (height // 10) * (width // 10) / (height * width / 100)  # they divide by a count that includes part blocks
    blue = metrics.uism(picture[:, [2, 2, 2]]).item()  # and weigh blue by 0.144
    assert metrics.uicm(picture).item() == pytest.approx(uicm, abs=0.01)
    assert (metrics.uism(picture).item() + 0.03 * blue) * whole == pytest.approx(uism, abs=0.002)
    assert metrics.uiconm(picture).item() * whole == pytest.approx(uiconm, abs=1e-4)
    assert metrics.uciqe(picture).item() == pytest.approx(uciqe, abs=0.003)  # OpenCV's Lab is fixed-point
