"""Pairs whose reference is the true colour: photos taken in air, arranged at distances and seen through `water`."""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from data import Still, crop_box
from water import RANGES, random_optics

GAMMA = 2.2
CLEAR = 0.5  # a surface is not near, even if it is the nearest, when less of its light than this arrives
ROUND = np.linspace(0, 2 * np.pi, 24, endpoint=False)


class Simulated(NamedTuple):
    seen: Tensor  # (3, size, size) in [0, 1]
    truth: Tensor
    nearness: Tensor  # (1, size, size): 1 on the nearest surface, and 0 in open water


def clouds(rng: np.random.Generator, size: int, cells: int) -> np.ndarray:
    """Smooth noise, (size, size)."""
    return np.asarray(Image.fromarray(rng.standard_normal((cells, cells), np.float32)).resize((size, size)))


def photo_crop(photos: list[Still], size: int, rng: np.random.Generator) -> np.ndarray:
    """(size, size, 3) in [0, 1]."""
    photo = photos[rng.integers(len(photos))]()
    return np.asarray(photo.resize((size, size), Image.Resampling.BILINEAR, crop_box(photo.size, rng, 0.4)), "f") / 255


def drained(surface: np.ndarray, rng: np.random.Generator, warmth: float, contrast: float) -> np.ndarray:
    """With most of its colour gone, and some of its contrast: sand, rock or an animal's skin."""
    grey = (surface @ np.full(3, 1 / 3, "f"))[..., None]
    tint = np.exp(warmth * np.array([0.65, 0.3, -1]) + rng.normal(0, 0.015, 3)).astype("f")
    shades = rng.uniform(0.3, 0.7) + contrast * (grey - grey.mean())
    return (shades * tint + rng.uniform(0, 0.45) * contrast * (surface - grey)).clip(0.02, 1)


def backdrop(size: int, rng: np.random.Generator) -> np.ndarray:
    """Distances (size, size), in no particular unit: a wall, a floor that runs to a horizon, or open water."""
    down, kind = np.linspace(0, 1, size, dtype="f")[:, None], rng.random()
    if kind < 0.35:
        return np.exp(rng.uniform(0, 1) * (1 - down) + rng.uniform(0, 0.25) * clouds(rng, size, 5))
    if kind < 0.85:
        horizon = rng.uniform(-0.5, 0.55) + rng.uniform(0, 0.1) * clouds(rng, size, 6)
        return (1 - horizon).clip(0.1) / (down - horizon).clip(1e-3)
    return np.full((size, size), 1000, "f")


def outline(size: int, rng: np.random.Generator, reach: float, corners: bool) -> np.ndarray:
    """A rounded shape, or a board: (size, size) booleans."""
    angles = ROUND[3::6] if corners else ROUND
    radii = size * reach * (1 + 0.15 * np.sin(rng.integers(2, 5) * angles + rng.uniform(0, 7)) * rng.random())
    points = radii * (np.cos(angles) + 1j * rng.uniform(0.3, 1) * np.sin(angles)) * np.exp(1j * rng.normal(0, 0.6))
    points += size * complex(rng.uniform(0.15, 0.85), rng.uniform(0.25, 0.9))
    shape = Image.new("1", (size, size))
    ImageDraw.Draw(shape).polygon([(point.real, point.imag) for point in points], 1)
    return np.asarray(shape)


def paintwork(size: int, rng: np.random.Generator) -> np.ndarray:
    """A diver's gear: white or grey, or small patches of any colour."""
    if rng.random() < 0.5:
        return np.full((size, size, 3), rng.uniform(0.5, 0.95), "f")
    cells = int(rng.integers(10, 30))
    greys, tints = rng.uniform(0.1, 0.9, (cells, cells, 1)), rng.normal(0, 0.2, (cells, cells, 3))
    colours = greys + tints * rng.random((cells, cells, 1))
    patches = Image.fromarray((255 * colours.clip(0.03, 0.95)).astype(np.uint8))
    return np.asarray(patches.resize((size, size), Image.Resampling.NEAREST), "f") / 255


def arrange(photos: list[Still], size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Surfaces (size, size, 3), and their distances as multiples of the nearest."""
    surface, distance = photo_crop(photos, size, rng), backdrop(size, rng)
    if rng.random() < 0.65:
        surface = drained(surface, rng, rng.uniform(0, 0.22), rng.uniform(0.25, 1))
    behind = min(distance.min(), 8)
    count = rng.integers(1, 4) if behind == 8 else rng.integers(4)
    for _ in range(count):
        kind = rng.random()
        if kind < 0.35:  # a grey animal, often far closer than the floor
            thing = drained(photo_crop(photos, size, rng), rng, rng.normal(0.02, 0.03), rng.uniform(0.15, 0.6))
            thing, shape, closer = rng.uniform(0.5, 1.1) * thing, outline(size, rng, rng.uniform(0.1, 0.6), False), 0.12
        elif kind < 0.65:
            thing, shape, closer = paintwork(size, rng), outline(size, rng, 0.05 * 8 ** rng.random(), True), 0.6
        else:
            thing, shape, closer = photo_crop(photos, size, rng), outline(size, rng, rng.uniform(0.1, 0.4), False), 0.4
        np.copyto(surface, thing, where=shape[..., None])
        distance[shape] = behind * closer ** rng.random()
    return surface.clip(0, 1), distance / distance.min()


def simulate(photos: list[Still], size: int, rng: np.random.Generator, shallow: bool = False) -> Simulated:
    """A `shallow` scene is one photo as it is, so that only its cast tells it from those that should not change."""
    if shallow:
        truth, distance = photo_crop(photos, size, rng), np.ones((size, size), "f")
    else:
        truth, distance = arrange(photos, size, rng)
    linear = truth**GAMMA
    optics = random_optics(rng, float(linear.mean()), shallow)
    step = (np.log(distance) * ((len(RANGES) - 1) / np.log(RANGES[-1]))).astype(int).clip(0, len(RANGES) - 1)
    glow = np.exp(rng.uniform(0, 1.2) * np.linspace(0.5, -0.5, size, dtype="f"))[:, None, None]  # daylight is above
    seen = np.einsum("yxij,yxj->yxi", optics.matrices.take(step, 0), linear) + glow * optics.veils.take(step, 0)

    sample = seen[::4, ::4].max(2)
    exposure = min(rng.uniform(0.12, 0.5) / sample.mean(), rng.uniform(0.7, 1.6) / np.quantile(sample, 0.98))
    seen = (float(exposure) * seen).clip(0, 1) ** (1 / GAMMA)
    seen += rng.uniform(0, 0.5) * (seen * seen * (3 - 2 * seen) - seen)  # the camera's contrast curve
    seen += rng.uniform(0, 0.02) * (rng.random(seen.shape, np.float32) - 0.5)
    by_range = optics.transmission / max(optics.transmission[0], CLEAR) / RANGES.astype("f") ** 0.3
    nearness = by_range.take(step)[..., None]
    return Simulated(*(torch.from_numpy(part.clip(0, 1)).permute(2, 0, 1) for part in (seen, truth, nearness)))
