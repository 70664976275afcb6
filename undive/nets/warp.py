"""Moving a picture along an optical flow."""

import torch
import torch.nn.functional as F
from torch import Tensor


def warp(picture: Tensor, flow: Tensor, padding: str = "border") -> Tensor:
    """Equation 9: result(p) = picture(p + flow(p)), for a flow (B, 2, H, W) of x and y in pixels."""
    height, width = picture.shape[2:]
    x = (torch.arange(width, device=flow.device) + flow[:, 0] + 0.5) / width
    y = (torch.arange(height, device=flow.device)[:, None] + flow[:, 1] + 0.5) / height
    return F.grid_sample(picture, 2 * torch.stack([x, y], -1) - 1, padding_mode=padding, align_corners=False)
