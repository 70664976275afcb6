"""Black bars: keep them out of the analysis, and put what it finds back in the frame's coordinates."""

import torch
import torch.nn.functional as F
from torch import Tensor

BLACK = 0.08  # bars encoded in the wrong range sit at 16/255


def margin(lines: Tensor) -> Tensor:
    """How many of the leading lines of (B, lines, length) are a bar, counting the one that its edge falls in."""
    brightest = lines.amax(2)
    level = brightest[:, :1]
    count = ((brightest < BLACK) & (brightest < level + 0.02)).cumprod(1).sum(1)
    inside = lines[torch.arange(len(lines)), (count + 1).clamp(max=lines.shape[1] - 1)]
    # Dark water fades into the picture; a bar ends at an edge that runs most of its length.
    edge = inside.median(1).values > level[:, 0] + 0.04
    return torch.where(edge & (count > 0), count + 1, 0)


def find_picture(thumbnail: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and half-size, each (B, 2) as x and y in [-1, 1], of the picture within (B, 3, n, n)."""
    grey = thumbnail.detach().amax(1)
    left, top, right, bottom = (margin(side) / len(grey[0]) for side in (grey.mT, grey, grey.mT.flip(1), grey.flip(1)))
    before, after = torch.stack([left, top], 1), torch.stack([right, bottom], 1)
    half = 1 - before - after
    return torch.where(half > 0.15, before - after, 0), torch.where(half > 0.15, half, 1)


def window(maps: Tensor, centre: Tensor, half: Tensor, mode: str = "bilinear") -> Tensor:
    """Resample (B, C, h, w) so that the given rectangle fills it. One that reaches outside repeats the border."""
    if (half == 1).all():
        return maps
    theta = torch.cat([torch.diag_embed(half), centre[..., None]], 2)
    with torch.autocast(maps.device.type, enabled=False):
        where = F.affine_grid(theta, list(maps.shape), align_corners=False)
        return F.grid_sample(maps, where, mode, "border", align_corners=False)
