"""Turning a pair into a training example, and making the examples that should be left as they are."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from data import Pair, crop_box, tensor


def noise(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def clouds(rng: np.random.Generator, channels: int, size: int, cells: int) -> Tensor:
    """Smooth noise, (channels, size, size)."""
    return F.interpolate(noise(rng, 1, channels, cells, cells), size, mode="bilinear")[0]


def squashed(pair: Pair, size: int) -> Tensor:
    """Raw and reference, whole: (2, 3, size, size)."""
    return torch.stack([tensor(still().resize((size, size), Image.Resampling.BICUBIC)) for still in pair[1:]])


def reframed(pair: Pair, size: int, rng: np.random.Generator) -> Tensor:
    """The same random crop, flip and quarter turn of both pictures: (2, 3, size, size)."""
    box, turn = np.reshape(crop_box((1, 1), rng, 0.7), (2, 2)), int(rng.integers(8))
    both = []
    for picture in pair.raw(), pair.reference():
        corners = np.minimum(box * picture.size, picture.size).flatten()
        picture = picture.resize((size, size), Image.Resampling.BICUBIC, tuple(corners))
        both.append(tensor(picture.transpose(Image.Transpose(turn)) if turn < 7 else picture))
    return torch.stack(both)


def degraded(raw: Tensor, rng: np.random.Generator) -> Tensor:
    """Another camera's view of the scene: exposure, white balance and, one time in five, a crushed and noisy red."""
    raw = raw * (0.06 * noise(rng, 1) + 0.04 * noise(rng, 3)).exp()[:, None, None]
    if rng.random() < 0.2 and raw[0].mean() < 0.8 * raw[1:].mean():
        raw[0] = (raw[0] - rng.uniform(0, 1.5) * raw[0].mean()) * rng.uniform(0.1, 0.7)
        raw[0] += rng.uniform(0, 0.02) * clouds(rng, 1, len(raw[0]), int(rng.integers(12, 64)))[0]
        if rng.random() < 0.5:  # with subsampled chroma, what is left of red is an echo of the luma's detail
            luma = raw[None, 1:2]
            detail = (luma - F.avg_pool2d(luma, 5, 1, 2, count_include_pad=False))[0, 0]
            raw[0] = raw[0].clamp(min=0) + rng.uniform(0.3, 1) * detail + rng.uniform(0, 0.08) * (1 - luma[0, 0])
    return raw.clamp(0, 1)


def flat(raw: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Open water of the picture's colour, with sensor noise."""
    colour = raw.mean((1, 2), keepdim=True) * rng.uniform(0.2, 1.2)
    water = colour * (1 + rng.uniform(0, 0.08) * clouds(rng, 1, len(raw[0]), 2))
    water = (water + rng.uniform(0, 0.03) * noise(rng, *raw.shape)).clamp(0, 1)
    return water, water


def dark(raw: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A lamp's pool of light in black water, which should be only a little brighter afterwards."""
    lamp = (3 * clouds(rng, 1, len(raw[0]), 3) - rng.uniform(0, 3)).sigmoid() * rng.uniform(0.15, 0.8)
    tint = (0.15 * noise(rng, 3, 1, 1)).exp()
    lit = raw.lerp(raw.mean(0), rng.uniform(0.5, 1)) * tint * lamp + rng.uniform(0, 0.03) * tint
    return lit.clamp(0, 1), (1.3 * lit).clamp(0, 1)


def pale(raw: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A bright, nearly colourless scene, such as a lit panel or white sand in the shallows."""
    size, detail = len(raw[0]), raw.mean(0) - raw.mean()
    things = (8 * clouds(rng, 1, size, 5)[0] - rng.uniform(-4, 10)).sigmoid()
    light = rng.uniform(0.6, 1) * (1 + rng.uniform(0, 0.2) * clouds(rng, 1, size, 3)[0].clamp(-1.5, 1))
    grey = light + things * (rng.uniform(0.3, 1.5) * detail + rng.uniform(-0.25, 0.1))
    picture = (grey * (0.05 * noise(rng, 3, 1, 1)).exp() + 0.15 * things * (raw - raw.mean(0))).clamp(0, 1)
    return picture, picture


def dry(reference: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A stand-in for a good photo taken in air: a reference's texture in the colours of land, sky and things."""
    size = len(reference[0])
    canvas = Image.new("RGB", (size, size))
    pen, warmth, vivid = ImageDraw.Draw(canvas), rng.uniform(0, 0.45), rng.uniform(0.05, 0.35)
    for reach in size * np.geomspace(3, 0.04, 24):
        hue = warmth * np.array([1, 0, -1]) * rng.uniform(-0.4, 2) + vivid * rng.normal(size=3) * (1, 0.6, 1)
        colour = tuple(np.minimum(rng.uniform(15, 250) * np.exp(hue - hue.max() / 2), 255).astype(int))
        x, y, sides = *rng.uniform(0, size, 2), int(rng.integers(3, 9))
        pen.regular_polygon((x, y, reach), sides, rng.uniform(0, 360), fill=colour)
    things, grey = tensor(canvas), reference.mean(0)
    if rng.random() < 0.5:
        picture = things * ((grey + 0.02) / (grey.mean() + 0.02)) ** rng.uniform(0.3, 1.2)
    else:  # the warmest channel becomes red, so that water turns to sand, wood or grass
        order = reference.mean((1, 2)).argsort(descending=True)
        picture = reference[order if rng.random() < 0.7 else order[[1, 0, 2]]].lerp(grey, rng.uniform(0, 0.7))
        picture = picture.lerp(things, rng.uniform(0, 0.3))
    if rng.random() < 0.35:
        sky = torch.tensor([0.45, 0.65, 0.92]).lerp(torch.ones(3), rng.uniform(-0.3, 1)) * rng.uniform(0.8, 1)
        skyline = torch.linspace(0, 1, size)[:, None] + 0.06 * clouds(rng, 1, size, 6) < rng.uniform(0.15, 0.55)
        picture = torch.where(skyline, sky[:, None, None] + 0.03 * clouds(rng, 1, size, 4), picture)
    picture = picture.clamp(0, 1).rot90(int(rng.integers(4)), (1, 2))
    return picture, picture


def example(pair: Pair, size: int, unchanged: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """An input and its target. A share `unchanged` of them teach the model when to do little or nothing."""
    raw, reference = reframed(pair, size, rng)
    if rng.random() >= unchanged:
        return degraded(raw, rng), reference
    kind = rng.choice(4, p=(0.06, 0.14, 0.2, 0.6))
    return (flat, dark, pale)[kind](raw, rng) if kind < 3 else dry(reference, rng)
