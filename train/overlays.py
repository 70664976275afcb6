"""What cameras and editors put on top of a picture: timestamps, telemetry, logos and slates."""

from functools import cache

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

SIDE = 256  # they are drawn at this size, and then reduced as a frame is
LETTERS = list("0123456789" * 3 + "ABCDEFGHKLMNPRSTUVWXYZadeghmnpt::://..--" + " " * 12)
INKS = [(255, 255, 255)] * 8 + [(0, 0, 0), (255, 255, 0), (255, 140, 0), (255, 0, 0), (0, 255, 0)]


@cache
def lettering(number: int) -> Image.Image:
    """One of a few hundred long lines of text, which are slow to draw."""
    rng = np.random.default_rng(number)
    line = Image.new("L", (900, 28))
    text, font = "".join(rng.choice(LETTERS, 80)), ImageFont.load_default(26)
    ImageDraw.Draw(line).text((0, -2), text, 255, font, stroke_width=int(rng.integers(2)), stroke_fill=255)
    return line


def place(width: int, height: int, rng: np.random.Generator) -> tuple[int, int]:
    """Most often near an edge."""
    x, y = rng.beta(0.4, 0.4, 2)
    return round(x * (SIDE - width)), round(y * (SIDE - height))


def random_overlay(size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Its colour (3, size, size), already multiplied by its opacity, and that opacity (1, size, size)."""
    layer = Image.new("CMYK", (SIDE, SIDE))  # four channels, none of which Pillow treats as alpha
    for _ in range(rng.integers(1, 4)):
        ink = np.array(INKS[rng.integers(len(INKS))] if rng.random() < 0.9 else rng.integers(256, size=3))
        colour = (*(ink * min(rng.uniform(0.8, 1.3), 1)).astype(int), 255)
        if rng.random() < 0.4:
            area, shape = SIDE**2 * np.exp(rng.uniform(np.log(0.002), np.log(0.05))), np.exp(rng.normal(0, 0.4))
            width, height = (min(round(area**0.5 * factor), SIDE) for factor in (shape, 1 / shape))
            left, top = place(width, height, rng)
            layer.paste(colour, (left, top, left + width, top + height))
            continue
        height, width = round(np.exp(rng.uniform(np.log(4), np.log(20)))), int(rng.integers(30, 220))
        shown = min(28 * width / height * rng.uniform(1, 1.9), 900)  # a wide frame is squeezed into the square
        text = lettering(int(rng.integers(300))).resize((width, height), Image.Resampling.BOX, (0, 0, shown, 28))
        left, top = place(width, height, rng)
        if rng.random() < 0.25 and ink.any():
            layer.paste((0, 0, 0, 255), (left - 1, top - 1, left + width + 1, top + height + 1))
        layer.paste(colour, (left, top), text)
    pixels = torch.from_numpy(np.array(layer.resize((size, size), Image.Resampling.BOX))).permute(2, 0, 1) / 255
    return pixels[:3], pixels[3:]
