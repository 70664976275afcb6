"""Losses that are not in the paper. Each guards against a fault that was seen. Pictures are (B, 3, H, W) in [0, 1]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from undive.analysis.correction import restore
from undive.analysis.scene import Scene
from undive.nets.enhancer import Networks
from undive.tensors import roughness

COLOUR_OVER_BRIGHTNESS = 6
LIVELIER = 1.05  # the labels are averages of several models' results, and so a little flat
WHITE = 8  # a white or light grey surface counts this many times more, since the eye judges colour by it
BROWN = 0.07  # red over green that any surface may have


def tone(result: Tensor, reference: Tensor) -> Tensor:
    """Each picture's RMS error, and its error in contrast. Equation 5 alone lets a picture be dark and flat."""
    ours, theirs = ((picture.mean(1).var((1, 2)) + 1e-6).sqrt() for picture in (result, reference))
    error = ((result - reference).square().mean((1, 2, 3)) + 1e-6).sqrt()
    return (error + (ours - LIVELIER * theirs).abs() / 2).mean()


def truth(result: Tensor, scene: Tensor, weights: Tensor) -> Tensor:
    """Against a simulated scene without its water, where `weights` (B, 1, H, W) say, once the exposure is matched."""
    trust = weights.amax((1, 2, 3))  # a scene in which nothing is near should not be made neutral
    light, neutral = 5 * scene.amin(1, keepdim=True) - 2.75, 1 - scene.std(1, keepdim=True) / 0.04
    whiteness = light.clamp(0, 1) * neutral.clamp(min=0)
    weights = weights * (1 + WHITE * whiteness)
    weights = weights / (weights.sum((2, 3), keepdim=True) + 1e-6)
    ours, theirs = ((weights * picture).sum((1, 2, 3), keepdim=True) + 1e-3 for picture in (result, scene))
    error = result * (theirs / ours).clamp(0.5, 2) - scene
    brightness = error.mean(1, keepdim=True)
    both = brightness.abs() + COLOUR_OVER_BRIGHTNESS * (error - brightness).abs().mean(1, keepdim=True)
    return (trust * (weights * both).sum((1, 2, 3))).mean()


def wetness(picture: Tensor) -> Tensor:
    """How blue or green a colour is, from 0 (grey) to 1: (B, 1, H, W)."""
    strongest = picture[:, 1:].amax(1, keepdim=True)
    return (strongest - picture[:, :1]) / (strongest + 0.05)


def open_water(picture: Tensor, nearness: Tensor) -> Tensor:
    """From 0 to 1, (B, 1, H, W): what is far and has no texture. With less texture, it may be labelled nearer."""
    texture = F.avg_pool2d(roughness(picture.mean(1, keepdim=True)), 5, 1, 2, count_include_pad=False)
    return (3 - 2 * (nearness / 0.6 + texture / 0.02)).clamp(0, 1)


def grey_water(result: Tensor, picture: Tensor, where: Tensor) -> Tensor:
    """Open water keeps most of its blue or green, and does not lean to violet."""
    green = (8 * (picture[:, 1:2] - picture[:, 2:]) - 0.5).clamp(0, 1)  # which is less welcome than blue
    greyed = (((0.7 - 0.4 * green) * wetness(picture)).clamp(max=0.5) - wetness(result)).clamp(min=0)
    ours, seen = (p[:, :1] - p[:, 1:2] + 0.5 * (p[:, 2:] - p[:, 1:2]).clamp(min=0) for p in (result, picture))
    return (where * (greyed + 2 * (ours - seen.clamp(min=0)).clamp(min=0))).mean()


def halo(scene: Scene, networks: Networks, share: Tensor) -> Tensor:
    """Water's own colour should come out the same at any nearness, or it would glow around a subject and behind it.

    `share` (B,) is how much of each picture is open water.
    """
    steps = torch.linspace(0, 1, 4, device=share.device).expand(len(share), 1, 1, 4)
    water = scene.water[..., None, None].expand(-1, -1, 1, 4)
    results, _ = restore(water, scene._replace(nearness=steps).correction(), networks)
    return ((4 * share).clamp(max=1) * results.diff(dim=3).abs().sum(3).mean((1, 2))).mean()


def blotches(result: Tensor, picture: Tensor, where: Tensor) -> Tensor:
    """Red with no evidence. Where the camera saw no red, stop at grey; over a wide area, stop at brown."""
    missing = (1 - picture[:, :1] / (0.15 * picture[:, 1:2] + 0.01)).clamp(min=0)
    ours, seen = (p[:, :1] - p[:, 1:2] for p in (result, picture))
    side = max(result.shape[2] // 8, 1)
    invented = F.avg_pool2d(ours - 3 * seen.clamp(min=0), side, max(side // 2, 1))
    return (where * missing * ours.clamp(min=0)).mean() / 3 + (where * (invented - BROWN).clamp(min=0)).mean()


def purple(result: Tensor, reference: Tensor) -> Tensor:
    """Purple, pink and lavender, beyond half of what the reference has."""

    def amount(picture: Tensor) -> Tensor:
        red, green, blue = picture.unbind(1)
        return (red.minimum(blue) - green + 0.3 * (red - blue).abs().clamp(max=0.1)).clamp(min=0)

    return (amount(result) - 0.5 * amount(reference)).clamp(min=0).mean()


def glare(result: Tensor, reference: Tensor) -> Tensor:
    """Too bright costs more than too dark, since blown sand cannot be graded back."""
    return (result - reference).clamp(min=0).mean()


def unevenness(grid: Tensor) -> Tensor:
    """A grid that traces objects leaves halos behind them when it is smoothed over time."""
    return grid.diff(dim=3).square().mean() + grid.diff(dim=4).square().mean()
