"""Steadiness, through both the look-ahead of files and the causal stream, with a stand-in for the networks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import undive
from support import SHARED, difference, ffmpeg, make_clip, needs_shared, read, reef, tensor
from undive.analysis.analyser import Analyser
from undive.analysis.scene import Scene
from undive.metrics import flicker
from undive.options import Look
from undive.pipelines.steady import Steadier


def stretch(analyser, thumbnail):
    """A levels stretch that answers every jitter and every fish, so any steadiness is the steadier's.

    What is dark is near, and is made redder, so nearness that lags shows as a red trail.
    """
    low, high = thumbnail.flatten(2).quantile(torch.tensor([0.02, 0.85]), 2)
    gain, count = 0.7 / (high - low).clamp(min=0.3), len(thumbnail)
    grid = (torch.arange(12) >= 9).float().view(12, 1, 1, 1).repeat(count, 2, 1, analyser.networks.config.bins, 1, 1)
    grid[:, 0, 9] = 0.6
    grey, white = F.adaptive_avg_pool2d(thumbnail, 16).mean(1, keepdim=True), high.mean(1).view(-1, 1, 1, 1)
    nearness = (1.5 - 10 / 3 * grey / white.clamp(min=1e-3)).clamp(0, 1)
    veil, none = (0.15 * gain * low)[:, None].expand(-1, 2, -1), torch.zeros(count)
    return Scene(gain.diag_embed(), veil, grid, nearness, thumbnail.mean((2, 3)), none + 0.5, none)


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setattr(Analyser, "analyse", stretch)


@pytest.fixture(params=["file", "stream"])
def run(request, tmp_path):
    def enhance(frames, rate=30, **options):
        frames = np.clip(frames, 0, 255).round().astype(np.uint8)
        if request.param == "stream":
            return np.stack(list(map(undive.Stream(fps=rate, **options), frames)))
        source = make_clip(tmp_path / "in.mkv", "-c:v ffv1 -pix_fmt bgr0", frames=frames, rate=rate)
        return read(undive.enhance_video(source, overwrite=True, **options))

    return enhance


def pan(count, speed=1):
    return np.stack([np.roll(reef(), speed * index, 1) for index in range(count)])


def jittered(frames, channels=1):
    return frames * np.random.default_rng(0).uniform(0.95, 1.05, (len(frames), 1, 1, channels))


@pytest.mark.parametrize("channels", [1, 3], ids=["exposure", "white balance"])
def test_the_cameras_jitter_is_removed(channels, run):
    frames = jittered(pan(60), channels)
    assert flicker(tensor(frames)) > 4 and flicker(tensor(run(frames))) < 0.5


@needs_shared
@pytest.mark.parametrize(("jitter", "most"), [(False, 0.27), (True, 0.5)])
def test_real_clips(jitter, most, run):
    found = []
    for name in "reef_gopro_1080p", "reef_transect_720p", "jamstec_debris_a":
        data = ffmpeg("-i", SHARED / f"data/clips/{name}.mp4", "-frames 120 -s 320x180 -pix_fmt rgb24 -f rawvideo -")
        frames = np.frombuffer(data, np.uint8).reshape(-1, 180, 320, 3)
        found.append(flicker(tensor(run(jittered(frames) if jitter else frames))))
    assert np.mean(found) <= most


@pytest.mark.parametrize("fish", [(250, 240, 230), (20, 70, 80), (250, 120, 30)])
def test_a_passing_fish_neither_pumps_nor_trails(fish, run):
    frames = pan(90, speed=0)
    for index, frame in enumerate(frames[10:]):
        frame[35:65, max(3 * index - 45, 0) : 3 * index] = fish
    result, untouched = run(frames), (frames == frames[0]).all(3)
    assert max(difference(frame, result[0])[mask].mean() for frame, mask in zip(result, untouched, strict=True)) < 1


def test_nearness_follows_a_diver_with_no_trail(run):
    frames = pan(30, speed=0)
    for index, frame in enumerate(frames):
        frame[24:72, 10 + 4 * index : 40 + 4 * index] = (25, 15, 20)
    result = run(frames)
    for index in 15, 22, 29:
        change = difference(result[index], undive.enhance(frames[index]))[30:66, :, 0]
        assert change[:, 10:40].mean() < 2 and change[:, 20 + 4 * index : 30 + 4 * index].mean() < 3


@pytest.mark.parametrize("speed", [4, 60], ids=["swims in", "darts in"])
def test_a_large_subject_in_still_water_gets_its_own_look_at_once(speed, run):
    water = np.linspace((10, 110, 150), (5, 70, 110), 96)[:, None].repeat(160, 1)
    frames = np.stack([water] * 60).round().astype(np.uint8)
    for index, frame in enumerate(frames[15:]):
        reach = min(speed * index, 80)
        frame[16:80, :reach] = 150 + reef()[32:, :reach] // 2
    far = [difference(ours, undive.enhance(frame)).mean() > 15 for ours, frame in zip(run(frames), frames, strict=True)]
    assert sum(far) <= 15 and difference(undive.enhance(frames[-1]), undive.enhance(frames[0]))[:, 90:].mean() > 20


def test_a_jump_of_white_balance_does_not_show(run):
    frames = pan(40, speed=0) * np.where(np.arange(40)[:, None] < 20, 1, (1.24, 1, 0.85))[:, None, None]
    assert np.ptp(run(frames).mean((1, 2))[15:], axis=0).max() < 3


def spotlit():
    y, x = np.mgrid[:96, :160]
    return reef() * 0.5 + np.exp(-((np.hypot(y - 55, x - 80) / 35) ** 2))[..., None] * (130, 90, 60)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (reef(), reef(2.0)[::-1, :, [0, 2, 1]]),
        (reef() * 0.25, reef()),
        (reef(), reef() * 0.25),
        (reef() * 0.5, spotlit()),
    ],
    ids=["cut", "lamp on", "lamp off", "spotlight"],
)
def test_both_sides_of_a_cut_are_right_at_once(before, after, run):
    result = run([before] * 15 + [after] * 15)
    for index, frame in (14, before), (15, after):
        assert difference(result[index], undive.enhance(frame.round().astype(np.uint8))).max() <= 1


@pytest.mark.parametrize("speed", [0, 1])
@pytest.mark.parametrize("length", [15, 60])
def test_a_fade_stays_a_fade(length, speed, run):
    light = np.r_[np.ones(20), np.linspace(1, 0, length), np.zeros(5)]
    means = run(pan(len(light), speed) * light[:, None, None, None]).mean((1, 2, 3))
    assert np.diff(means[20:]).max() < 1 and means[-1] == 0
    assert means / means[0] == pytest.approx(light, abs=0.17)


def test_a_fade_in_arrives_at_the_right_look(run):
    light = np.r_[np.linspace(0, 1, 30), np.ones(75)]
    result = run(pan(len(light), 0) * light[:, None, None, None])
    assert result[0].max() == 0 and np.diff(result.mean((1, 2, 3))).min() > -3
    assert difference(result[-1], undive.enhance(reef())).mean() < 6


def test_a_slow_change_of_water_is_followed(run):
    frames = pan(150) * np.linspace((1, 1, 1), (0.6, 1, 0.6), 150)[:, None, None]
    assert difference(run(frames)[-1], undive.enhance(frames[-1].astype(np.uint8))).mean() < 12


@pytest.mark.parametrize("dehaze", [0, 0.5])
@pytest.mark.parametrize(("count", "rate"), [(1, 30), (2, 30), (5, 1), (100, 240)])
def test_any_length_and_rate_gives_the_same_result_twice(count, rate, dehaze, run):
    frames = np.stack([np.roll(reef(), 30 * index // rate, 1) for index in range(count)])
    result = run(frames, rate, dehaze=dehaze)
    assert result.shape == frames.shape and (result == run(frames, rate, dehaze=dehaze)).all()
    assert difference(result[-1], undive.enhance(frames[-1], dehaze=dehaze)).mean() < 6


def test_a_stream_forgets_on_reset_a_new_size_or_a_step_back_in_time(picture):
    stream, dim = undive.Stream(), (picture * 0.93).astype(np.uint8)
    for frame, time, reset in (dim, 0.1, True), (dim[:80], 0.1, False), (dim, -5, False):
        stream.reset()
        stream(picture, time=0)
        if reset:
            stream.reset()
        assert difference(stream(frame, time=time), undive.enhance(frame)).max() <= 1


def test_a_stream_keeps_a_bounded_past():
    stream = undive.Stream(fps=5)
    for frame in pan(150, speed=2):
        stream(frame)
    assert len(stream.steadier.latest[0].keyframes) < 20 and not stream.steadier.waiting


def test_analysing_keyframes_as_a_batch_changes_nothing(model):
    """A GPU lets many frames through at once."""
    thumbnails = [tensor(np.roll(reef(size=(128, 128)), 3 * index, 1)) for index in range(40)]
    results = []
    for held in 10, 40:
        steady, found = Steadier(Analyser(model, Look()), lead=0.3), []
        for index, thumbnail in enumerate(thumbnails):
            steady.push(thumbnail, index / 30)
            found += [steady.pop()] if index >= held else []
        results.append([c.matrix.numpy() for c in found + [steady.pop() for _ in range(held)]])
    assert difference(*results).max() < 1e-4
