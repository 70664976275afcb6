"""Black bars: keep them out of the analysis, and put what it finds back in the frame's coordinates."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .correction import places

BLACK = 0.08  # bars encoded in the wrong range sit at 16/255


def margin(lines: Tensor) -> Tensor:
    """How many of the leading lines of (B, lines, length) are a bar, counting the one that its edge falls in."""
    brightest = lines.amax(2)
    level = brightest[:, :1]
    count = (((brightest >= BLACK) | (brightest >= level + 0.02)).long().cumsum(1) == 0).sum(1)
    first = (count + 1).clamp(max=lines.shape[1] - 1)
    inside = lines.gather(1, first.view(-1, 1, 1).expand(-1, 1, lines.shape[2]))[:, 0]
    # Dark water fades into the picture; a bar ends at an edge that runs most of its length.
    edge = (inside > level + 0.04).float().mean(1) > 0.5
    return torch.where(edge & (count > 0), count + 1, 0)


def find_picture(thumbnail: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and half-size, each (B, 2) as x and y in [-1, 1], of the picture within (B, 3, n, n)."""
    grey = thumbnail.detach().amax(1)
    sides = torch.cat([grey.transpose(-1, -2), grey])  # from the left, then from the top
    margins = margin(torch.cat([sides, sides.flip(1)])) / grey.shape[1]
    before, after = margins.view(2, 2, -1).transpose(-1, -2).unbind()
    half = 1 - before - after
    return torch.where(half > 0.15, before - after, 0), torch.where(half > 0.15, half, 1)


def window(maps: Tensor, centre: Tensor, half: Tensor, mode: str = "bilinear") -> Tensor:
    """Resample (B, C, h, w) so that the given rectangle fills it. One that reaches outside repeats the border."""
    where = centre[:, None, None] + half[:, None, None] * places(maps)
    return F.grid_sample(maps.float(), where, mode, "border", align_corners=False)
