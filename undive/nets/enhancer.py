"""The enhancer's networks, in one module tree."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .grid import GridNet
from .guide import Guide
from .head import Head
from .prior import Encoder


class Networks(nn.Module):
    """Without `head`, and with both sizes at 256, these are the authors' networks."""

    def __init__(self, head: bool, size: int, prior_size: int) -> None:
        super().__init__()
        self.size, self.prior_size = size, prior_size
        self.prior = Encoder().requires_grad_(False)
        self.grid = GridNet(6 if head else 3, size, prior_size)
        self.guide = Guide()
        self.head = Head() if head else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        return self.guide.out.bias.device

    def prior_features(self, picture: Tensor) -> Tensor:
        """(B, 3, n, n) in [0, 1] -> the diffusion encoder's bottleneck."""
        return self.prior(2 * F.adaptive_avg_pool2d(picture, self.prior_size) - 1)
