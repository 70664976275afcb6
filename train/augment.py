"""Other framings and other cameras for a pair, and the examples that should be left as they are."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from data import Pair, crop_box, tensor
from undive.tensors import roughness


def noise(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def clouds(rng: np.random.Generator, channels: int, size: int, cells: int) -> Tensor:
    """Smooth noise, (channels, size, size)."""
    return F.interpolate(noise(rng, 1, channels, cells, cells), size, mode="bilinear")[0]


def squashed(pair: Pair, size: int) -> Tensor:
    """Raw and reference, whole: (2, 3, size, size)."""
    return torch.stack(
        [tensor(still().resize((size, size), Image.Resampling.BICUBIC)) for still in (pair.raw, pair.reference)]
    )


def reframed(pair: Pair, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor | None]:
    """The same random crop and mirroring of the raw picture, its reference and its nearness."""
    box = np.reshape(crop_box((1, 1), rng, 0.6), (2, 2))
    mirrored, turns = rng.random() < 0.5, int(rng.choice(4, p=(0.88, 0.04, 0.04, 0.04)))

    def view(picture: Image.Image) -> Tensor:
        corners = np.minimum(box * picture.size, picture.size).flatten()
        picture = picture.resize((size, size), Image.Resampling.BILINEAR, tuple(corners)).rotate(90 * turns)
        return tensor(picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else picture)

    return view(pair.raw()), view(pair.reference()), view(pair.nearness())[:1] if pair.nearness else None


def textured(raw: Tensor) -> Tensor:
    """(1, size, size), from 0 where there is nothing to see to 1 on any surface with some detail."""
    grey = F.adaptive_avg_pool2d(raw[None], 64).mean(1, keepdim=True)
    nearby = F.avg_pool2d(F.avg_pool2d(roughness(grey), 4), 3, 1, 1, count_include_pad=False)
    return F.interpolate((nearby / 0.003 - 0.3).clamp(0, 1), raw.shape[1:], mode="bilinear")[0]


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


def flattened(raw: Tensor, rng: np.random.Generator) -> Tensor:
    """As a flat or log profile records it: lifted shadows, low highlights and pale colour."""
    bend, black, white = np.exp(rng.uniform(np.log(5), np.log(200))), rng.uniform(0.03, 0.2), rng.uniform(0.6, 0.95)
    linear = raw**2.2
    linear = linear.lerp(linear.mean(0), rng.uniform(0, 0.35))
    return black + (white - black) * (bend * linear).log1p() / np.log1p(bend)


def above_water(photo: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The top of an over/under shot, a shore under some sky, and where it shows (1, size, size)."""
    size = len(photo[0])
    down = torch.linspace(0, 1, size)[:, None]
    waterline = rng.uniform(0.2, 0.55) + 0.03 * clouds(rng, 1, size, 5)[:, :1]
    sky = torch.tensor([0.45, 0.65, 0.92]).lerp(torch.ones(3), rng.uniform(-0.3, 1)) * rng.uniform(0.8, 1)
    skyline = down + 0.06 * clouds(rng, 1, size, 6) < waterline * rng.uniform(-0.5, 1.2)
    picture = torch.where(skyline, sky[:, None, None] + 0.03 * clouds(rng, 1, size, 4), photo)
    return picture.clamp(0, 1), (down < waterline).float()


def flat(raw: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Open water of the picture's colour, with sensor noise."""
    colour = raw.mean((1, 2), keepdim=True) * rng.uniform(0.2, 1.2)
    water = colour * (1 + rng.uniform(0, 0.08) * clouds(rng, 1, len(raw[0]), 2))
    water = (water + rng.uniform(0, 0.03) * noise(rng, *raw.shape)).clamp(0, 1)
    return water, water


def distant(raw: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The scene from far off in blue water. It should gain some contrast, and stay blue."""
    size, blue = len(raw[0]), rng.uniform(0.35, 0.8)
    green = blue * rng.uniform(0.6, 1.15)
    water = torch.tensor([green * (0.75 * rng.random() ** 1.5 - 0.05), green, blue]).view(3, 1, 1)
    slope = torch.linspace(-1, 1, size)[:, None] * (0.06 * noise(rng, 1, 1, 1) + 0.05 * noise(rng, 3, 1, 1))
    faint = (raw.mean(0) - raw.mean()) * rng.uniform(0.03, 0.3) * (3 * clouds(rng, 1, size, 4)).sigmoid()
    faint = faint * torch.tensor([rng.uniform(0, 1.2), 1, 0.8]).view(3, 1, 1)
    seen = (water * (1 + slope + 0.03 * clouds(rng, 1, size, 3)) + faint).clamp(0, 1)
    mean = seen.mean((1, 2), keepdim=True)
    return seen, (mean.lerp(mean.mean() + 0.12, 0.3) + 1.5 * (seen - mean) + (seen - mean).mean(0)).clamp(0, 1)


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
