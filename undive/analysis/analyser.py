"""Running the networks on thumbnails."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nets.enhancer import Networks
from ..nets.head import Head, Levels, content
from ..options import Look
from ..weights import borrowed
from . import backscatter, letterbox
from .correction import Correction

HAZE_SIZE, SLOWTV_SIZE = 64, 512


def as_the_authors(networks: Networks, picture: Tensor) -> Correction:
    """One colour of backscatter, and a grid for what is left."""
    veil = backscatter.constant_backscatter(picture)[..., None, None]
    direct = (picture - veil).clamp(min=0)
    grid, _ = networks.grid(direct, networks.prior_features(direct))
    unmixed = torch.eye(3, device=picture.device).expand(len(picture), 3, 3)
    return Correction(unmixed, veil, grid, picture.new_ones(len(picture)))


def with_head(networks: Networks, head: Head, picture: Tensor) -> Correction:
    """A colour matrix and backscatter that start from the picture's levels, and a grid."""
    levels = Levels.measure(picture)
    both = 4 * torch.cat([picture, levels.stretch(picture)], 1) - 2
    grid, scene = networks.grid(both, networks.prior_features(picture), head.context(levels))
    matrix, veil = head(levels, scene)
    return Correction(matrix, veil[..., None, None], grid, picture.new_ones(len(picture)))


class Analyser:
    """A model's networks, set to a look. Thumbnails are (B, 3, size, size) in [0, 1], on `device`."""

    def __init__(self, networks: Networks, look: Look) -> None:
        self.networks, self.look, self.device = networks, look, networks.device
        self.size = SLOWTV_SIZE if look.dehaze and look.depth == "slowtv" else networks.size

    def analyse(self, thumbnail: Tensor, haze: Tensor | None = None) -> Correction:
        """The correction that each picture needs once `haze` has been taken from it."""
        centre, half = letterbox.find_picture(thumbnail)
        if haze is not None:
            thumbnail = (thumbnail - F.interpolate(haze, thumbnail.shape[2:], mode="bilinear")).clamp(min=0)
        picture = F.adaptive_avg_pool2d(letterbox.window(thumbnail, centre, half, "nearest"), self.networks.size)
        if self.networks.head is None:
            found, amount = as_the_authors(self.networks, picture), picture.new_ones(len(picture))
        else:
            found, amount = with_head(self.networks, self.networks.head, picture), content(picture)
        grid = letterbox.window(found.grid.flatten(1, 2), -centre / half, 1 / half).reshape(found.grid.shape)
        return found._replace(grid=grid).weaken(amount)

    def haze(self, thumbnail: Tensor) -> Tensor | None:
        """The depth-dependent backscatter that the look asks to remove: (B, 3, 64, 64), or None."""
        if not self.look.dehaze:
            return None
        centre, half = letterbox.find_picture(thumbnail)
        picture = letterbox.window(thumbnail.detach(), centre, half, "nearest")
        small = F.adaptive_avg_pool2d(picture, HAZE_SIZE)
        if self.look.depth == "slowtv":  # in logarithms, or open water would take nine of the ten depth bins
            metres = borrowed.slowtv(self.device)(picture)
            depth = backscatter.normalise(F.adaptive_avg_pool2d(metres.log(), HAZE_SIZE))
        else:
            depth = backscatter.colour_depth(small)
        return self.look.dehaze * letterbox.window(backscatter.haze(small, depth), -centre / half, 1 / half)

    def correct(self, thumbnail: Tensor) -> Correction:
        """The whole correction of a batch of stills."""
        haze = self.haze(thumbnail)
        return self.analyse(thumbnail, haze).dehazed(haze)
