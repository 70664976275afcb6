"""The user's controls, folded into a `Correction`. At their defaults they leave it as it is."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nets.enhancer import Networks
from ..options import Look
from ..tensors import transform
from .correction import Correction, Grade, luma, restore
from .open_water import ramp
from .scene import Scene

GAMMA = 2.2  # of the values that are corrected
YELLOW, MAGENTA = (0.11, 0.0, -0.22), (0.17, -0.06, 0.03)  # logarithms of the gains at full warmth, and at full tint
SIDE = 64  # of the maps of local contrast
CLEAREST = 3.0  # how many times over full clarity adds the detail again
DETAIL = 0.07  # of the frame: how far around a pixel clarity looks
EDGE = 0.04  # of white: a spread this far beyond the picture's texture is an edge, which must get no halo
WATER_REACH = 0.25  # of the frame: how far around a pixel dehaze looks for the water's brightness
FAINTEST_WATER = 0.03  # a colour that leans this far toward the water's hue is water
DISTANT = (0.8, 0.45)  # nearness from which `water` does nothing, and up to which it does all
LIKE_WATER = (0.15, 0.07)  # and the same for the difference from the water's colour


def blurred(maps: Tensor, reach: float) -> Tensor:
    """(B, C, SIDE, SIDE) under a tent that reaches this share of the frame."""
    steps = torch.arange(SIDE, device=maps.device)
    tent = (1 - (steps[:, None] - steps).abs() / (reach * SIDE)).clamp(min=0)
    tent = tent / tent.sum(1, keepdim=True)
    return tent @ maps @ tent.T


def clarity(light: Tensor, amount: float) -> tuple[Tensor, Tensor]:
    """A guided filter's detail (He et al., 2010), as the maps in `gain * light - offset`."""
    mean, square = blurred(torch.cat([light, light * light], 1), DETAIL).split(1, 1)
    variance = (square - mean * mean).clamp(min=0)
    texture = (variance + 1e-5).log().mean((2, 3), keepdim=True).exp()  # a few edges hardly move this mean
    edge = EDGE**2 + texture
    flat = edge / (variance + edge)
    flat = flat * flat  # so that it is nothing at all beside a strong edge
    gain, offset = (amount * CLEAREST * blurred(torch.cat([flat, flat * mean], 1), DETAIL / 2)).split(1, 1)
    return gain, offset


def dehaze(light: Tensor, scene: Scene, amount: float) -> tuple[Tensor, Tensor]:
    """Equation 3 undone for the haze that grows with distance, as the maps in `gain * light - offset`.

    The veil is taken away and the rest is scaled up again, so open water keeps its brightness and gets no glow. Only
    luma is changed: taking blue from a faint subject would turn it to rust.
    """
    distance = 1 - F.interpolate(scene.nearness, SIDE, mode="bilinear")
    veiled = amount * scene.haze.view(-1, 1, 1, 1) * distance
    far = distance**4 + 1e-4
    water, weight = blurred(torch.cat([far * light, far], 1), WATER_REACH).split(1, 1)
    gain = veiled / (1 - veiled)
    return gain, gain * water / weight


def with_contrast(correction: Correction, scene: Scene, thumbnail: Tensor, look: Look) -> Correction:
    light = luma(transform(correction.matrix, F.avg_pool2d(thumbnail, thumbnail.shape[2] // SIDE)))
    parts = []
    if look.clarity:
        parts.append(clarity(light, look.clarity))
    if look.dehaze:
        parts.append(dehaze(light, scene, look.dehaze))
    gain, offset = (torch.stack(maps).sum(0) for maps in zip(*parts, strict=True))
    backscatter = F.interpolate(correction.backscatter, SIDE, mode="bilinear") + offset
    return correction._replace(contrast=gain, backscatter=backscatter.clamp(min=0))


def water_hue(scene: Scene, networks: Networks) -> Tensor:
    """(B, 3), of length 1 unless the water comes out grey: the way that it leans once it is corrected."""
    far = scene._replace(nearness=torch.zeros_like(scene.nearness[..., :1, :1]))
    colour = restore(scene.water[..., None, None], far.correction(), networks)[0].flatten(1)
    lean = colour - colour.mean(1, keepdim=True)
    return lean / (lean.norm(dim=1, keepdim=True) + 0.01)


def where_water_is(scene: Scene, thumbnail: Tensor) -> Tensor:
    """What is far, and what has the far water's colour: nearness is coarse, and would leave a rim around a subject."""
    cells = F.avg_pool2d(thumbnail, thumbnail.shape[2] // scene.nearness.shape[2])
    ours, waters = (c / (c.mean(1, keepdim=True) + 0.05) for c in (cells, scene.water[..., None, None]))
    alike = F.max_pool2d(ramp((ours - waters).abs().amax(1, keepdim=True), LIKE_WATER), 3, 1, 1)
    return ramp(scene.nearness, DISTANT).maximum(alike)


def grade_of(scene: Scene, thumbnail: Tensor, look: Look, networks: Networks, locked: bool) -> Grade:
    logarithms = [look.warmth * yellow + look.tint * magenta for yellow, magenta in zip(YELLOW, MAGENTA, strict=True)]
    gain = scene.water.new_tensor([2 ** (look.exposure / GAMMA) * math.exp(each) for each in logarithms])
    hue = water_hue(scene, networks) if look.water < 1 else torch.zeros_like(scene.water)
    # Under a lock every place is alike, so water is known by its colour alone.
    distant = torch.ones_like(scene.nearness) if locked or look.water == 1 else where_water_is(scene, thumbnail)
    return Grade(gain.expand_as(hue), look.saturation, hue / FAINTEST_WATER, (1 - look.water) * distant)


def graded(scene: Scene, thumbnail: Tensor, look: Look, networks: Networks, locked: bool) -> Correction:
    """The correction of a frame of this scene."""
    correction = scene.correction()._replace(strength=look.strength)
    with torch.autocast(thumbnail.device.type, enabled=False):
        if look.clarity or look.dehaze:
            correction = with_contrast(correction, scene, thumbnail, look)
        if look.exposure or look.warmth or look.tint or look.saturation != 1 or look.water != 1:
            correction = correction._replace(grade=grade_of(scene, thumbnail, look, networks, locked))
    return correction
