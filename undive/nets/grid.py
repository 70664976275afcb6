"""The network that predicts the bilateral grid of illumination coefficients (section 3.2)."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CELLS, WIDTH = 16, 64
COEFFICIENTS = 12  # a row-major 3x3 matrix, then three offsets


def convolutions(widths: list[int], strides: list[int]) -> nn.Sequential:
    layers = zip(pairwise(widths), strides, strict=True)
    return nn.Sequential(*(part for (a, b), s in layers for part in (nn.Conv2d(a, b, 3, s, 1), nn.ReLU())))


class GridNet(nn.Module):
    """A picture of side 128 or 256 and the prior's features of it -> the grid (B, 12, bins, 16, 16).

    `prior_shape` is those features' channels and side. Without `local` features the grid has one cell.
    """

    def __init__(self, channels: int, size: int, prior_shape: tuple[int, int], bins: int, local: bool) -> None:
        super().__init__()
        step = 2 if prior_shape[1] > CELLS else 1
        self.reduce = nn.Conv2d(prior_shape[0], WIDTH, step, step)
        self.splat = convolutions([channels, 8, 16, 32, WIDTH], [2, 2, 2, size // 128])
        self.merge = nn.Conv2d(2 * WIDTH, WIDTH, 1)
        self.shrink = convolutions([WIDTH] * 3, [2, 2])
        self.scene = nn.Sequential(
            nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, WIDTH)
        )
        self.local = None
        if local:
            self.local = convolutions([WIDTH] * 2, [1]).append(nn.Conv2d(WIDTH, WIDTH, 3, 1, 1, bias=False))
        self.out = nn.Conv2d(WIDTH, COEFFICIENTS * bins, 1)
        nn.init.zeros_(self.out.weight)  # start at an illumination of 1 everywhere
        self.out.bias = nn.Parameter((torch.arange(COEFFICIENTS * bins) % COEFFICIENTS >= 9).float())

    def features(self, picture: Tensor, prior: Tensor) -> Tensor:
        """The picture's own and the prior's, merged: (B, 64, 16, 16)."""
        prior = F.interpolate(self.reduce(prior), CELLS, mode="bilinear")
        return self.merge(torch.cat([prior, self.splat(picture)], 1))

    def forward(self, merged: Tensor, context: Tensor | float = 0) -> tuple[Tensor, Tensor]:
        """Returns the grid and the global features (B, 64), to which `context` has been added."""
        whole = self.scene(self.shrink(merged).flatten(1)) + context
        fused = whole[:, :, None, None]
        if self.local is not None:
            fused = self.local(merged) + fused
        with torch.autocast(merged.device.type, enabled=False):  # bfloat16 is too coarse for values near 1
            grid = self.out(F.relu(fused).float())
        return grid.unflatten(1, (-1, COEFFICIENTS)).transpose(1, 2), whole.float()
