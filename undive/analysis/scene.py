"""What the networks find in a picture: a correction for what is near, one for what is far, and which is where."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..nets.enhancer import Networks
from ..nets.grid import CELLS
from ..nets.head import Head, Levels, content
from ..nets.mask import fill
from ..nets.nearness import Colours
from ..tensors import area_means
from . import backscatter
from .correction import EPSILON, Correction

NEAR, FAR = 0, 1
MATRIX, RED_LIMIT = slice(9), -1  # where they are among a scene's `numbers`


class Scene(NamedTuple):
    """For a batch of pictures. Scenes interpolate linearly, field by field."""

    matrix: Tensor  # (B, 3, 3)
    veil: Tensor  # (B, 2, 3): the backscatter's colour, near and far
    grid: Tensor  # (B, 2, 12, bins, h, w): near and far. h and w are 1 in a model that has nearness.
    nearness: Tensor  # (B, 1, 16, 16), from 0 (open water) to 1
    water: Tensor  # (B, 3): the colour of what is far, as the camera saw it
    haze: Tensor  # (B,): the share of that which is not also in front of what is near; measured only for `dehaze`
    red_limit: Tensor  # (B,), as in a `Correction`

    @classmethod
    def join(cls, parts: "list[Scene]") -> "Scene":
        return cls(*(torch.cat(fields) for fields in zip(*parts, strict=True)))

    def split(self) -> "list[Scene]":
        return [Scene(*fields) for fields in zip(*(field.split(1) for field in self), strict=True)]

    def numbers(self) -> np.ndarray:
        """All of one scene in a row, in the order of its fields. Summing these is faster than summing fields."""
        return torch.cat([field.flatten() for field in self]).cpu().numpy()

    def filled(self, numbers: np.ndarray) -> "Scene":
        """A scene of this one's shapes and device, from its `numbers`."""
        parts = torch.from_numpy(numbers).to(self.matrix).split([field.numel() for field in self])
        return Scene(*(part.view(field.shape) for part, field in zip(parts, self, strict=True)))

    def weaken(self, amount: Tensor) -> "Scene":
        """From no change at all where `amount` (B,) is 0, to this scene's where it is 1."""
        amount = amount.view(-1, 1, 1)
        unlit = (torch.arange(12, device=amount.device) >= 9).view(12, 1, 1, 1) * (1 - EPSILON)
        return self._replace(
            matrix=torch.eye(3, device=amount.device).lerp(self.matrix, amount),
            veil=self.veil * amount,
            grid=unlit + (self.grid - unlit) * amount[..., None, None, None],
        )

    def uniform(self) -> "Scene":
        """The same at every place: as it is on this scene's nearer surfaces."""
        typical = self.nearness.square().mean((2, 3), keepdim=True) / (self.nearness.mean((2, 3), keepdim=True) + 1e-6)
        return self._replace(grid=self.grid.mean((4, 5), keepdim=True), nearness=typical.expand_as(self.nearness))

    def correction(self) -> Correction:
        """Near and far, mixed by the nearness map. The backscatter is never negative, so black stays black."""
        veil = self.veil[..., None, None]
        backscatter = veil[:, FAR] + (veil[:, NEAR] - veil[:, FAR]) * self.nearness
        grid = self.grid[:, FAR] + (self.grid[:, NEAR] - self.grid[:, FAR]) * self.nearness[:, None]
        return Correction(self.matrix, backscatter.clamp(min=0), grid, torch.ones_like(self.haze), self.red_limit)


def found(matrix: Tensor, veils: Tensor, grids: Tensor, nearness: Tensor, water: Tensor) -> Scene:
    """As the networks give it. The haze and the limit on red are measured later."""
    none = torch.zeros_like(water[:, 0])
    return Scene(matrix, veils, grids, nearness, water, haze=none, red_limit=none)


def colour_nearness(picture: Tensor) -> Tensor:
    """From the loss of red alone."""
    return 1 - area_means(backscatter.colour_depth(area_means(picture, backscatter.SIZE)), CELLS)


def without_ranges(picture: Tensor, matrix: Tensor, veil: Tensor, grid: Tensor) -> Scene:
    """For a model that has no nearness: near and far are corrected alike, and told apart by the loss of red."""
    nearness = colour_nearness(picture)
    veils, grids = torch.stack([veil, veil], 1), torch.stack([grid, grid], 1)
    return found(matrix, veils, grids, nearness, Colours.measure(picture, nearness).far)


def as_the_authors(networks: Networks, picture: Tensor) -> Scene:
    """One colour of backscatter, and a grid for what is left."""
    veil = backscatter.constant_backscatter(picture)
    direct = (picture - veil[..., None, None]).clamp(min=0)
    grid, _ = networks.grid(networks.grid.features(direct, networks.prior_features(direct)))
    return without_ranges(picture, torch.eye(3, device=picture.device).expand(len(picture), 3, 3), veil, grid)


def with_head(networks: Networks, head: Head, picture: Tensor) -> Scene:
    """A colour matrix and backscatter that start from the picture's levels, and a grid."""
    # The outermost lines may hold the edge of a bar. Models from before the mask were trained with them.
    levels = Levels.measure(picture[..., 2:-2, 2:-2] if networks.mask else picture)
    both = 4 * torch.cat([picture, levels.stretch(picture)], 1) - 2
    merged, context = networks.grid.features(both, networks.prior_features(picture)), head.context(levels)
    if networks.nearness is None or networks.ranges is None:
        grid, whole = networks.grid(merged, context)
        matrix, veil = head(levels, whole)
        return without_ranges(picture, matrix, veil, grid)

    nearness = networks.nearness(merged)
    colours = Colours.measure(picture, nearness)
    grid, whole = networks.grid(merged, context + networks.ranges.context(colours, merged, nearness))
    matrix, veil, veil_step, grid_step = networks.ranges(whole, colours, *head(levels, whole))
    grid_step = grid_step[..., None, None]
    veils = torch.stack([veil + veil_step, veil - veil_step], 1)
    grids = torch.stack([grid + grid_step, grid - grid_step], 1)
    return found(matrix, veils, grids, nearness, colours.far)


def unobscured(networks: Networks, picture: Tensor) -> Tensor:
    """With any overlays painted over."""
    return picture if networks.mask is None else fill(picture, networks.mask(picture))


def find_scene(networks: Networks, picture: Tensor) -> Scene:
    """`picture` is (B, 3, size, size): upright, without bars, and `unobscured`."""
    if networks.head is None:
        return as_the_authors(networks, picture)
    return with_head(networks, networks.head, picture).weaken(content(picture))
