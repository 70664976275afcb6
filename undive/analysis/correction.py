"""What analysis says about a frame, and the definition of applying it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nets.enhancer import Networks
from ..nets.head import NARROWEST
from ..tensors import transform

EPSILON = 1e-3
TOE = 0.06  # the direct signal bends toward black from here down
DEEPEST = 0.06  # and never falls below this share of the input,
DARKEST = 0.018  # nor below this, unless that is over half of the input
EVIDENCE = 2  # times the redness that the camera saw is always allowed
KNEE, TOP = 0.87, 0.99  # the result bends from the first, and never reaches the second unless the input did
LUMA = (0.2126, 0.7152, 0.0722)


class Grade(NamedTuple):
    """The user's changes to the result."""

    gain: Tensor  # (B, 3), before the shoulder
    saturation: float
    water: Tensor  # (B, 3): a colour whose product with this reaches 1 counts wholly as water
    drain: Tensor  # (B, 1, h, w): how much of its saturation water loses at each place


class Correction(NamedTuple):
    """All that rendering needs to know about a batch of frames. Each map is stretched over the whole frame."""

    matrix: Tensor  # (B, 3, 3)
    backscatter: Tensor  # (B, 3, h, w), subtracted after the matrix
    grid: Tensor  # (B, 12, bins, 16, 16): a row-major 3x3 matrix, then three offsets, for each guide bin and cell
    brightness: Tensor  # (B,), a factor on the result: below 1 only during a fade
    red_limit: Tensor | None = None  # (B,): the inverse of the most `redness` allowed; 0 is no limit
    contrast: Tensor | None = None  # (B, 1, h, w): this much of the luma after the matrix is added to every channel
    grade: Grade | None = None
    strength: float = 1.0


def luma(picture: Tensor) -> Tensor:
    """(B, 3, H, W) -> (B, 1, H, W)."""
    return LUMA[0] * picture[:, :1] + LUMA[1] * picture[:, 1:2] + LUMA[2] * picture[:, 2:]


def places(band: Tensor, top: int = 0, height: int | None = None) -> Tensor:
    """Each pixel's x and y in [-1, 1], (B, H, W, 2), for the rows from `top` of frames that are `height` high."""
    count, _, rows, width = band.shape
    x = (2 * torch.arange(width, device=band.device) + 1) / width - 1
    y = (2 * (top + torch.arange(rows, device=band.device)) + 1) / (rows if height is None else height) - 1
    return torch.stack([x.expand(count, rows, width), y[:, None].expand(count, rows, width)], -1)


def sampled(maps: Tensor, where: Tensor) -> Tensor:
    return F.grid_sample(maps, where, padding_mode="border", align_corners=False)


def illuminate(grid: Tensor, guide: Tensor, direct: Tensor, where: Tensor) -> Tensor:
    """Slice the grid at each pixel's place and guide value, and apply the coefficients found there: S, unclipped."""
    sliced = sampled(grid, torch.cat([where[:, None], 2 * guide[..., None] - 1], -1))[:, :, 0]
    return (sliced[:, :9].unflatten(1, (3, 3)) * direct[:, None]).sum(2) + sliced[:, 9:]


def illumination_limits(networks: Networks) -> tuple[float, float]:
    """The authors' illumination can only brighten. Ours can darken too, and cannot blow up a dark pixel."""
    return (0.0, 1.0) if networks.head is None else (NARROWEST, 1 / NARROWEST)


def toe(direct: Tensor, seen: Tensor) -> Tensor:
    """Shadows are compressed, not cut off. It never lifts a pixel above its input, so black stays black."""
    rounded = direct.clamp(min=0) + (TOE - direct.abs()).clamp(min=0) ** 2 / (4 * TOE)
    return rounded.minimum(direct.maximum(seen)).maximum((seen / 2).clamp(max=DARKEST).maximum(DEEPEST * seen))


def shoulder(result: Tensor, seen: Tensor) -> Tensor:
    """Highlights are compressed, not clipped. It never takes a pixel below its input, so white stays white."""
    over = (result - KNEE).clamp(min=0)
    return (result - over * over / (over + (TOP - KNEE))).maximum(result.minimum(seen))


def redness(picture: Tensor) -> Tensor:
    """How far red is above green, or for orange above green and blue: (B, 1, H, W)."""
    red, green, blue = picture.split(1, 1)
    return red - green.minimum((green + blue) / 2)


def limit_red(result: Tensor, seen: Tensor, red_limit: Tensor) -> Tensor:
    """Red that the camera did not see fades toward grey, from half of the limit on."""
    half = (1 / (red_limit.view(-1, 1, 1, 1) + EPSILON) + EVIDENCE * redness(seen).clamp(min=0)) / 2
    over, grey = (redness(result) - half).clamp(min=0), luma(result)
    return result + (over / (over + half)) ** 2 * (grey - result)


def saturate(result: Tensor, grade: Grade, where: Tensor) -> Tensor:
    watery = (result * grade.water[..., None, None]).sum(1, keepdim=True).clamp(0, 1)
    grey = luma(result)
    return (grey + grade.saturation * (1 - watery * sampled(grade.drain, where)) * (result - grey)).clamp(0, 1)


def restore(
    frames: Tensor,
    correction: Correction,
    networks: Networks,
    where: Tensor | None = None,
    shared: Callable[[Tensor], Tensor] = lambda direct: direct,
) -> tuple[Tensor, Tensor]:
    """Equations 3 and 4 on (B, 3, H, W) in [0, 1], differentiably. Returns the result and the illumination.

    `where` are the `places` of a band, if these are not whole frames. In video, pixels that share a chroma sample
    share their place and guide too: `shared` gives each the mean of its own group.
    """
    with torch.autocast(frames.device.type, enabled=False):
        seen, soft, grade = frames.clamp(0, 1), networks.config.soft, correction.grade
        where = places(frames) if where is None else where
        direct = transform(correction.matrix, seen)
        if correction.contrast is not None:
            direct = direct + sampled(correction.contrast, where) * luma(direct)
        direct = direct - sampled(correction.backscatter, where)
        direct = toe(direct, seen) if soft else direct.clamp(min=0)

        illumination = illuminate(correction.grid, networks.guide(shared(direct)), direct, where)
        illumination = illumination.clamp(*illumination_limits(networks))
        if not soft:
            illumination = illumination.maximum(direct)
        result = direct / (illumination + EPSILON)
        if correction.red_limit is not None:
            result = limit_red(result, seen, correction.red_limit)
        if grade is not None:
            result = saturate(shoulder(grade.gain[..., None, None] * result, seen), grade, where)
        elif soft:
            result = shoulder(result, seen)
        result = correction.brightness.view(-1, 1, 1, 1) * result
        return frames + correction.strength * (result - frames), illumination
