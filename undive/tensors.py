"""Operations on batches of pictures (B, C, H, W) that the networks, the renderer and the metrics share."""

import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

if hasattr(os, "register_at_fork"):  # a forked child lacks torch's pool of threads, and would wait for it for ever
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def transform(matrix: Tensor, picture: Tensor) -> Tensor:
    """Multiply every pixel of (B, 3, H, W) by (3, 3) or (B, 3, 3)."""
    return (matrix @ picture.flatten(2)).reshape(picture.shape)


def is_tracing() -> bool:
    """Whether a graph is being recorded, which cannot depend on values or leave torch."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def in_order(values: Tensor) -> Tensor:
    """Sorted along the last axis, with no gradient. On the CPU numpy does that twenty times as fast."""
    if values.device.type != "cpu" or is_tracing():
        return values.detach().sort().values
    return torch.from_numpy(np.sort(values.detach().float().numpy()))


def shares(cells: int, length: int, like: Tensor) -> Tensor:
    """(cells, length): each pixel's weight in each cell's mean. A cell takes every pixel that it touches."""
    cell, pixel = torch.arange(cells, device=like.device)[:, None], torch.arange(length, device=like.device)
    inside = ((pixel + 1) * cells > cell * length) & (pixel * cells < (cell + 1) * length)
    return inside.to(like.dtype) / inside.sum(1, keepdim=True)


def area_means(picture: Tensor, side: int) -> Tensor:
    """`adaptive_avg_pool2d` to a square, in a form that MPS and the exporters take for any size."""
    with torch.autocast(picture.device.type, enabled=False):
        return shares(side, picture.shape[2], picture) @ picture @ shares(side, picture.shape[3], picture).T


def roughness(grey: Tensor) -> Tensor:
    """How far each pixel of (B, 1, H, W) is from the mean of the nine around it."""
    return (grey - F.avg_pool2d(F.pad(grey, [1] * 4, "replicate"), 3, 1)).abs()


def warp(picture: Tensor, flow: Tensor, padding: str = "border") -> Tensor:
    """Equation 9: result(p) = picture(p + flow(p)), for a flow (B, 2, H, W) of x and y in pixels."""
    height, width = picture.shape[2:]
    picture, flow = picture.float(), flow.float()  # bfloat16 cannot tell neighbouring pixels' places apart
    x = (torch.arange(width, device=flow.device) + flow[:, 0] + 0.5) / width
    y = (torch.arange(height, device=flow.device)[:, None] + flow[:, 1] + 0.5) / height
    return F.grid_sample(picture, 2 * torch.stack([x, y], -1) - 1, padding_mode=padding, align_corners=False)
