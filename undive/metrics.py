"""Quality metrics. Pictures are (B, 3, H, W) floats in [0, 1], and each metric gives one value a picture, (B,).

docs/metrics.md lists where these differ from scikit-image's and from the authors' code.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .tensors import transform, warp

SSIM_WINDOW, BLOCK = 7, 10
XYZ_OVER_WHITE = [[0.433953, 0.376219, 0.189828], [0.212671, 0.715160, 0.072169], [0.017758, 0.109477, 0.872766]]


def psnr(picture: Tensor, reference: Tensor) -> Tensor:
    """In dB; 100 for equal pictures."""
    return -10 * (picture - reference).square().mean((1, 2, 3)).clamp(min=1e-10).log10()


def ssim(picture: Tensor, reference: Tensor) -> Tensor:
    """As scikit-image's defaults: a uniform 7x7 window, sample covariances and a mean over channels."""
    if min(picture.shape[2:]) < SSIM_WINDOW:
        raise ValueError(f"SSIM needs at least 7x7 pixels, got {tuple(picture.shape)}")
    with torch.autocast(picture.device.type, enabled=False):
        maps = torch.cat([picture, reference, picture**2 + reference**2, picture * reference], 1)
        box = maps.new_full((maps.shape[1], 1, SSIM_WINDOW, SSIM_WINDOW), SSIM_WINDOW**-2)
        x, y, squares, product = F.conv2d(maps, box, groups=len(box)).chunk(4, 1)
    sample = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    cross, power = x * y, x**2 + y**2
    structure = (2 * sample * (product - cross) + 0.03**2) / (sample * (squares - power) + 0.03**2)
    return ((2 * cross + 0.01**2) / (power + 0.01**2) * structure).mean((1, 2, 3))


def uciqe(picture: Tensor) -> Tensor:
    """On the paper's scale: from 8-bit Lab over 255, with the offset of a and b left in."""
    linear = torch.where(picture > 0.04045, ((picture + 0.055) / 1.055) ** 2.4, picture / 12.92)
    xyz = transform(picture.new_tensor(XYZ_OVER_WHITE), linear).flatten(2)
    x, y, z = torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 16 / 116).unbind(1)
    light, a, b = (v.round() / 255 for v in (2.55 * (116 * y - 16), 500 * (x - y) + 128, 200 * (y - z) + 128))
    chroma = a.hypot(b)
    spread = (1 - (chroma.mean(1, keepdim=True) / chroma) ** 2).abs().mean(1).sqrt()
    low, high = (light.kthvalue(math.ceil(q * light.shape[1])).values for q in (0.01, 0.99))
    contrast = (high - low) / (light.amax(1) - light.amin(1)).clamp(min=1e-6)
    return 0.4680 * spread + 0.2745 * contrast + 0.2576 * (chroma / chroma.hypot(light)).mean(1)


def uicm(picture: Tensor) -> Tensor:
    """Colourfulness, from the two opponent channels' 10% trimmed means and their spread."""
    red, green, blue = 255 * picture.flatten(2).transpose(0, 1)
    opponent = torch.stack([red - green, (red + green) / 2 - blue], 1).sort().values
    trim = opponent.shape[2] // 10
    mean = opponent[..., trim : opponent.shape[2] - trim].mean(2, keepdim=True)
    return -0.0268 * mean.norm(dim=(1, 2)) + 0.1586 * (opponent - mean).square().mean(2).sum(1).sqrt()


def block_extremes(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The least and greatest value in each whole 10x10 block: (B, C, blocks) twice."""
    if min(maps.shape[2:]) < BLOCK:
        raise ValueError(f"UIQM needs at least 10x10 pixels, got {tuple(maps.shape)}")
    return -F.max_pool2d(-maps, BLOCK).flatten(2), F.max_pool2d(maps, BLOCK).flatten(2)


def uism(picture: Tensor) -> Tensor:
    """Sharpness: the contrast within blocks of each channel, weighted by its Sobel edges."""
    padded = F.pad((255 * picture).round(), (1, 1, 1, 1), "replicate")  # whole levels, so that flat areas are exactly 0
    across, down = padded[..., 2:] - padded[..., :-2], padded[:, :, 2:] - padded[:, :, :-2]
    across = across[:, :, :-2] + 2 * across[:, :, 1:-1] + across[:, :, 2:]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    least, greatest = block_extremes(across.hypot(down) * picture)
    return 2 * torch.where(least > 0, greatest / least, 1).log().mean(2) @ picture.new_tensor([0.299, 0.587, 0.114])


def uiconm(picture: Tensor) -> Tensor:
    """Contrast: the entropy of the blocks' Michelson contrast."""
    least, greatest = block_extremes(picture)
    least, greatest = least.amin(1), greatest.amax(1)
    ratio = (greatest - least) / (greatest + least).clamp(min=1e-9)
    return -ratio.xlogy(ratio).mean(1)


def uiqm_parts(picture: Tensor) -> dict[str, Tensor]:
    """UIQM and its three components, by name."""
    parts = {"uicm": uicm(picture), "uism": uism(picture), "uiconm": uiconm(picture)}
    return {"uiqm": 0.0282 * parts["uicm"] + 0.2953 * parts["uism"] + 3.5753 * parts["uiconm"]} | parts


def uiqm(picture: Tensor) -> Tensor:
    """Not on the scale of the paper's Table 1."""
    return uiqm_parts(picture)["uiqm"]


def warping_error(first: Tensor, second: Tensor, flow: Tensor) -> Tensor:
    """Mean absolute difference, in levels of 255, between `first` and `second` moved back along `flow(first, second)`.

    Pixels that leave the frame do not count.
    """
    inside = warp(torch.ones_like(second), flow, "zeros") > 0.999
    error = (first - warp(second, flow)).abs() * inside
    return 255 * error.sum((1, 2, 3)) / inside.sum((1, 2, 3)).clamp(min=1)


def flicker(frames: Tensor) -> Tensor:
    """One value for a clip (T, 3, H, W): the mean absolute second difference of its mean R, G and B, in levels."""
    if len(frames) < 3:
        raise ValueError(f"flicker needs at least 3 frames, got {len(frames)}")
    return 255 * frames.mean((2, 3)).diff(2, 0).abs().mean()
