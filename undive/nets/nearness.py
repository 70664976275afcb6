"""Nearness: how much of each place is a surface close by, and what that changes in the correction."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .grid import CELLS, COEFFICIENTS, WIDTH

HIDDEN = 32
SIDE = 32  # of the picture that colours are measured on


class Nearness(nn.Module):
    """The grid network's merged features (B, 64, 16, 16) -> (B, 1, 16, 16), from 0 (open water) to 1 (the nearest)."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(WIDTH + 1, HIDDEN, 1)
        self.whole = nn.Linear(2 * HIDDEN, HIDDEN)
        self.second = nn.Conv2d(HIDDEN, HIDDEN, 3, padding=1, padding_mode="replicate")
        self.out = nn.Conv2d(HIDDEN, 1, 1)

    def forward(self, merged: Tensor) -> Tensor:
        height = torch.linspace(-2, 2, CELLS, device=merged.device).view(CELLS, 1).expand(len(merged), 1, CELLS, CELLS)
        local = F.relu(self.first(torch.cat([merged, height.to(merged.dtype)], 1)))
        whole = self.whole(torch.cat([local.mean((2, 3)), local.amax((2, 3))], 1))  # nearness is relative
        return self.out(F.relu(self.second(local) + whole[..., None, None])).float().sigmoid()


def weighted_mean(maps: Tensor, weights: Tensor) -> Tensor:
    return (maps * weights).sum((2, 3)) / (weights.sum((2, 3)) + 1e-9)


def coarse(picture: Tensor) -> Tensor:
    """(B, 3, SIDE, SIDE), with no gradient. It has little noise, and is quick to measure."""
    return F.avg_pool2d(picture.detach(), picture.shape[2] // SIDE)


class Colours(NamedTuple):
    """A picture's mean colours, each (B, 3)."""

    near: Tensor
    bright: Tensor  # of what is near and bright
    dark: Tensor  # of what is near and dark
    far: Tensor

    @classmethod
    def measure(cls, picture: Tensor, nearness: Tensor) -> "Colours":
        small = coarse(picture)
        nearness = F.interpolate(nearness.detach(), SIDE, mode="bilinear")
        near, grey = nearness**3 + 1e-4, small.mean(1, keepdim=True) + 0.05
        ratio = grey / weighted_mean(grey, near)[..., None, None]
        weights = near, near * ratio**6, near / ratio**6, (1 - nearness) ** 6 + 1e-6
        return cls(*(weighted_mean(small, weight) for weight in weights))


class Ranges(nn.Module):
    """Balances the head's colour matrix on near surfaces, and tells the near correction from the far one."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(6 * len(Colours._fields) + WIDTH, 128), nn.SiLU(), nn.Linear(128, WIDTH))
        self.hidden = nn.Sequential(nn.Linear(WIDTH, 128), nn.SiLU())
        self.sizes = [3, 3, 3, 3, COEFFICIENTS * bins]
        self.out = nn.Linear(128, sum(self.sizes))
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def context(self, colours: Colours, merged: Tensor, nearness: Tensor) -> Tensor:
        """What near and far add to the grid network's global features: (B, 64)."""
        means = torch.stack(colours, 1)
        casts = (means + 0.05).log() - (means + 0.05).log().mean(2, keepdim=True)
        features = weighted_mean(merged.float(), nearness.detach() ** 2)
        return self.embed(torch.cat([4 * means.flatten(1) - 2, 2 * casts.flatten(1), features], 1))

    def forward(self, scene: Tensor, colours: Colours, matrix: Tensor, veil: Tensor) -> tuple[Tensor, ...]:
        """The new matrix (B, 3, 3) and veil (B, 3), then what nearness adds to the veil and the grid (B, 12, bins)."""
        with torch.autocast(scene.device.type, enabled=False):
            stops, on_near, on_bright, veil_step, grid_step = self.out(self.hidden(scene)).split(self.sizes, 1)
            gain = (0.7 * stops.tanh()).exp()
            matrix, veil = gain[..., None] * matrix, gain * veil
            # What a colour lacks of grey is made from all three channels, so an empty red channel is not amplified.
            for colour, share in (colours.near, on_near), (colours.bright, on_bright):
                corrected = (matrix @ colour[..., None])[..., 0] - veil
                lack = (corrected.mean(1, keepdim=True) - corrected) * (3 * share - 0.7).sigmoid()
                along = colour / (colour.square().sum(1, keepdim=True) + 0.003)
                matrix = matrix + lack[..., None] * along[:, None]
            return matrix, veil, 0.25 * veil_step, 0.5 * grid_step.view(len(scene), COEFFICIENTS, -1)
