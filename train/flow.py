"""Optical flow for training and evaluation: `flow(a, b)` is (B, 2, H, W), lies on a's grid and points into b."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from undive import UnDIVE

FLOWS = ("fastflownet", "dis")


def dis(first: Tensor, second: Tensor) -> Tensor:
    """OpenCV's dense inverse search."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    greys = ((255 * frames.mean(1)).byte().cpu().numpy() for frames in (first, second))
    flows = np.stack([search.calc(a, b, None) for a, b in zip(*greys, strict=True)])  # type: ignore[call-overload]
    return torch.from_numpy(flows).permute(0, 3, 1, 2).to(first.device)


def pick_flow(name: str, model: UnDIVE) -> Callable[[Tensor, Tensor], Tensor]:
    return dis if name == "dis" else model.estimate_flow
