"""Previews and LUTs."""

import numpy as np
import pytest
from PIL import Image

import undive
from support import difference, ffmpeg, make_clip, psnr, read, reef


def test_a_lut_applied_by_ffmpeg_matches_the_full_result(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    source = make_clip(tmp_path / "in.mkv", "-c:v ffv1 -pix_fmt yuv444p")
    status, out, _ = command("lut", source, "-o", "look.cube")
    ffmpeg("-i", source, "-vf format=gbrp,lut3d=look.cube -c:v ffv1", tmp_path / "graded.mkv")
    measured = psnr(read(tmp_path / "graded.mkv"), read(undive.enhance_video(source)))
    assert status == 0 and measured > 28 and float(out.split()[1]) == pytest.approx(measured, abs=4)
    table = np.loadtxt("look.cube", skiprows=2).reshape(33, 33, 33, 3)
    assert max(np.abs(np.diff(table, 2, axis)).max() for axis in range(3)) < 0.12 and table[0, 0, 0].max() < 0.05


def test_a_lut_of_no_strength_is_the_identity(tmp_path):
    Image.fromarray(reef()).save(tmp_path / "a.png")
    table = np.loadtxt(undive.write_lut(tmp_path / "a.png", strength=0).path, skiprows=2)
    assert table[[1, 33, 33 * 33]] == pytest.approx(np.eye(3) / 32, abs=1e-3)


@pytest.mark.parametrize(("name", "rate"), [("a.mp4", 20), ("a.mp4", 1), ("a.mkv", 1), ("a.mts", 1)])
def test_a_preview_spans_the_clip(name, rate, tmp_path):
    frames = [(reef() * light).astype(np.uint8) for light in np.linspace(0.5, 1, 60)]
    source = make_clip(tmp_path / name, "-c:v libx264 -pix_fmt yuv420p -g 2", frames=frames, rate=rate)
    output = undive.enhance_video(source, preview=True)
    tiles = np.asarray(Image.open(output)).reshape(6, 96, 4, 160, 3)[:, 30:].swapaxes(1, 2)
    assert output.name == "a_preview.jpg" and (np.diff(tiles[:, 0].mean((1, 2, 3))) > 3).all()
    assert (np.diff(difference(tiles, tiles[:, :1]).mean((2, 3, 4))) > 1).all()
