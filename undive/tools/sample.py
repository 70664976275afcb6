"""A simulated dive: a procedurally drawn reef, seen through the paper's water model (equation 3)."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..media.encoder import write_clip
from ..media.staging import resolve, staging
from ..options import Compression, PathLike

WIDTH, HEIGHT, RATE, SECONDS = 640, 360, 30, 4
HORIZON, OPEN_WATER = 0.36 * HEIGHT, 25.0  # the row where the sea floor would end, and metres
ATTENUATION = np.array([0.20, 0.075, 0.085], np.float32)  # per metre
SCATTERING = np.array([0.16, 0.14, 0.13], np.float32)
VEIL, DAYLIGHT = np.array([0.05, 0.42, 0.58], np.float32), np.array([0.55, 0.9, 0.9], np.float32)
CORALS = [(235, 110, 70), (240, 190, 80), (215, 95, 135), (165, 180, 90), (225, 205, 170), (190, 70, 55)]
FISH = [(255, 205, 40), (250, 120, 35), (240, 240, 235)]


def grain(rng: np.random.Generator, width: int, height: int, *scales: int) -> np.ndarray:
    """Noise around 0 with features of these sizes in pixels: (height, width, 1)."""
    layers = (Image.fromarray(rng.standard_normal((height // s + 2, width // s + 2), np.float32)) for s in scales)
    return np.mean([np.asarray(layer.resize((width, height))) for layer in layers], 0)[..., None]


def coral(rng: np.random.Generator, size: int) -> np.ndarray:
    """A rock with branching or rounded coral on it, as (size, size, 4) with its foot at the bottom."""
    sprite, colour = Image.new("RGBA", (2 * size, 2 * size)), np.array(CORALS[rng.integers(len(CORALS))])
    pen = ImageDraw.Draw(sprite)
    for x, y, reach in size * rng.uniform((0.5, 1.62, 0.08), (1.5, 1.76, 0.22), (16, 3)):
        pen.circle((x, y), reach, tuple((rng.uniform(0.15, 1) * np.array([150, 130, 105])).astype(int)))
    rounded, tips = rng.random() < 0.45, [(size * 1.0, 1.65 * size, rng.uniform(-1.1, 1.1)) for _ in range(6)]
    for level in range(5):
        grown = []
        for x, y, angle in tips:
            shade = tuple((colour * (0.35 + 0.14 * level) * rng.uniform(0.75, 1.08)).astype(int))
            reach = size * (0.2 if rounded else 0.32) * 0.78**level * rng.uniform(0.6, 1.2)
            end = x + reach * np.sin(angle), y - reach * np.cos(angle)
            girth = size * (0.17 if rounded else 0.045) * 0.75**level
            pen.line([(x, y), end], shade, round(2 * girth))
            pen.circle(end, girth, shade)
            grown += [(*end, angle + turn * rng.uniform(0.1, 0.6)) for turn in (-1, 1)]
        tips = grown
    pixels = np.asarray(sprite.reduce(2), np.float32) / 255
    pixels[..., :3] *= 1 + 0.2 * grain(rng, size, size, 2, 5)
    return pixels


def fish(rng: np.random.Generator, size: int) -> np.ndarray:
    sprite, colour = Image.new("RGBA", (120, 120)), FISH[rng.integers(len(FISH))]
    pen = ImageDraw.Draw(sprite)
    pen.polygon([(2, 38), (45, 60), (2, 82), (12, 60)], colour)
    pen.ellipse((25, 35, 118, 85), colour)
    for x in (50, 76):
        pen.ellipse((x, 37, x + 9, 83), (25, 20, 20))
    pen.circle((103, 55), 3.5, "black")
    return np.asarray(sprite.resize((size, size), Image.Resampling.LANCZOS), np.float32) / 255


@cache
def reef() -> tuple[np.ndarray, list[tuple[float, float, int, float, np.ndarray]]]:
    """The sand's texture, and things from far to near: distance, left edge, top edge, pixels a second and sprite."""
    rng, things = np.random.default_rng(7), []
    sand = np.array([0.86, 0.78, 0.62], np.float32) * (1 + 0.16 * grain(rng, 2 * WIDTH, HEIGHT, 1, 3, 9, 30))
    for distance in np.geomspace(12, 1.4, 75):
        size = round(rng.uniform(210, 370) / distance)
        top = round(HORIZON + 330 / distance - 0.95 * size)
        if rng.random() < distance / 4:
            things.append((distance, rng.uniform(-100, WIDTH), top, -40 / distance, coral(rng, size)))
        if rng.random() < 0.3:
            left, top = rng.uniform(-100, WIDTH - 100), round(rng.uniform(0.1, 0.55) * HEIGHT)
            things.append((distance, left, top, rng.uniform(50, 110) / distance, fish(rng, size // 3)))
    return sand, things


def scene(time: float) -> tuple[np.ndarray, np.ndarray]:
    """The reef without water, (H, W, 3) in [0, 1], and its distance in metres, (H, W, 1)."""
    (sand, things), rows = reef(), np.arange(HEIGHT, dtype=np.float32)[:, None]
    floor = np.minimum(330 / np.maximum(rows - HORIZON, 1), OPEN_WATER)
    columns = (np.arange(WIDTH) + (40 * time / floor).astype(int)) % sand.shape[1]
    colour = np.take_along_axis(sand, columns[..., None], 1) * (floor < OPEN_WATER)[..., None]
    distance = np.repeat(floor, WIDTH, 1)[..., None]
    for far, start, top, speed, sprite in things:
        left, size = round(start + speed * time), len(sprite)
        area = np.s_[max(top, 0) : max(top + size, 0), max(left, 0) : max(left + size, 0)]
        part = sprite[max(-top, 0) :, max(-left, 0) :][: colour[area].shape[0], : colour[area].shape[1]]
        solid = part[..., 3:] > 0.5
        np.copyto(colour[area], part[..., :3], where=solid)
        np.copyto(distance[area], far, where=solid)
    return colour.clip(0, 1), distance


def underwater(time: float) -> np.ndarray:
    """The direct signal plus the backscatter, as (H, W, 3) uint8."""
    colour, distance = scene(time)
    seen = colour * DAYLIGHT * np.exp(-ATTENUATION * distance) + VEIL * (1 - np.exp(-SCATTERING * distance))
    return (255 * seen).round().astype(np.uint8)


def labelled(frame: np.ndarray) -> np.ndarray:
    image = Image.fromarray(frame)
    ImageDraw.Draw(image).text((10, 8), "simulated", (110, 190, 205), font_size=14)
    return np.asarray(image)


def write_sample(output: PathLike | None = None, *, overwrite: bool = False) -> Path:
    """Write four seconds of a simulated reef dive, by default to `sample.mp4`. Returns the path."""
    target = resolve(Path("sample.mp4"), output, "sample.mp4")
    with staging(target, overwrite) as part:
        write_clip(part, (labelled(underwater(index / RATE)) for index in range(RATE * SECONDS)), RATE, Compression())
    return target
