"""Backscatter as a function of depth (section 3.2), fitted to the darkest pixels at each depth."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..tensors import area_means

SIZE = 64  # of the pictures and depth maps that it is fitted to
DEPTH_BINS = 10
DARKEST = 0.01
THINNEST, THICKEST = 0.3, 0.7  # the limits of `haze`
FASTEST = 5.0  # the largest coefficient tried, for depths scaled to [0, 1]


class Water(NamedTuple):
    """B(z) = veil (1 - exp(-scattering z)) + residue exp(-attenuation z). Each field is (B, 3)."""

    veil: Tensor
    scattering: Tensor
    residue: Tensor
    attenuation: Tensor

    def backscatter(self, depth: Tensor) -> Tensor:
        """(B, 1, H, W) -> (B, 3, H, W)."""
        veil, scattering, residue, attenuation = (field[..., None, None] for field in self)
        return veil * (1 - torch.exp(-scattering * depth)) + residue * torch.exp(-attenuation * depth)


def normalise(depth: Tensor, narrowest: float = 1e-6) -> Tensor:
    """Shift and scale each map of (B, 1, H, W) into [0, 1]; one that spans less than `narrowest` does not fill it."""
    depth = depth - depth.amin((2, 3), keepdim=True)
    return depth / depth.amax((2, 3), keepdim=True).clamp(min=narrowest)


def colour_depth(picture: Tensor) -> Tensor:
    """Depth in [0, 1] from the loss of red: blurred max(G, B) - R. (B, 3, H, W) -> (B, 1, H, W)."""
    cue = picture[:, 1:].amax(1, keepdim=True) - picture[:, :1]
    return normalise(F.avg_pool2d(cue, 5, 1, 2, count_include_pad=False), narrowest=0.1)


def dark_pixels(picture: Tensor, depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The darkest 1% of each depth bin: their mean colour (B, 3, 10), mean depth (B, 1, 10) and number (B, 1, 10)."""
    pixels = torch.cat([picture, depth], 1).flatten(2)
    bins = (pixels[:, 3:] * DEPTH_BINS).long().clamp(0, DEPTH_BINS - 1)
    member = bins == torch.arange(DEPTH_BINS, device=picture.device)[:, None]
    count = (member.sum(2) * DARKEST).ceil()
    norms = pixels[:, :3].square().sum(1, keepdim=True).where(member, torch.inf)
    darkest = norms.topk(math.ceil(DARKEST * pixels.shape[2]), largest=False).indices
    chosen = torch.arange(darkest.shape[2], device=picture.device) < count[..., None]
    values = pixels.gather(2, darkest.flatten(1)[:, None].expand(-1, 4, -1)).unflatten(2, darkest.shape[1:])
    means = (values * chosen[:, None]).sum(3) / count[:, None].clamp(min=1)
    return means[:, :3], means[:, 3:], count[:, None]


def constant_backscatter(picture: Tensor) -> Tensor:
    """The mean dark pixel (B, 3), which is what the fit in the authors' code amounts to."""
    colour, _, count = dark_pixels(picture, colour_depth(picture))
    return (colour * count).sum(2) / count.sum(2)


def fit_water(picture: Tensor, depth: Tensor) -> Water:
    """Bounded least squares with no random starts: search both coefficients, and solve for both amplitudes."""
    colour, z, count = dark_pixels(picture, depth)
    steps = torch.linspace(0, FASTEST, 101, device=picture.device)
    scattering, attenuation = torch.cartesian_prod(steps[1:], steps[::10]).T
    used = count.clamp(max=1)
    rising, falling = (1 - torch.exp(-scattering[:, None] * z)) * used, torch.exp(-attenuation[:, None] * z) * used

    rr, ff, rf = ((a * b).sum(2)[:, None] for a, b in ((rising, rising), (falling, falling), (rising, falling)))
    rc, fc = colour @ rising.mT, colour @ falling.mT  # (B, 3, candidates)
    residue = ((rr * fc - rf * rc) / (rr * ff - rf**2 + 1e-6)).clamp(0, 1)
    veil = ((rc - rf * residue) / (rr + 1e-6)).clamp(0, 1)
    residue = ((fc - rf * veil) / (ff + 1e-6)).clamp(0, 1)
    error = veil * (veil * rr - 2 * rc) + residue * (residue * ff - 2 * fc) + 2 * veil * residue * rf
    best = error.argmin(2, keepdim=True)
    return Water(
        *(field.expand_as(error).gather(2, best)[..., 0] for field in (veil, scattering, residue, attenuation))
    )


def haze(picture: Tensor, nearness: Tensor, water: Tensor) -> Tensor:
    """(B,): the backscatter that comes between the nearest surface and the farthest, as a share of `water` (B, 3)."""
    depth = normalise(1 - F.interpolate(nearness, SIZE, mode="bilinear"), narrowest=0.1)
    ends = depth.new_tensor([0, 1]).view(1, 1, 1, 2)
    added = fit_water(area_means(picture, SIZE), depth).backscatter(ends).diff(dim=3).sum((1, 2, 3))
    return (added / (water.sum(1) + 0.01)).clamp(THINNEST, THICKEST)
