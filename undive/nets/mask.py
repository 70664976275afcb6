"""The mask: what is in the picture but not in the water, such as a timestamp, a logo or a slate."""

import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 12


class Mask(nn.Module):
    """(B, 3, n, n) in [0, 1] -> logits (B, 1, n/2, n/2), positive on an overlay."""

    def __init__(self) -> None:
        super().__init__()
        self.look = nn.Conv2d(3, WIDTH, 4, 2, 1)
        self.cast = nn.Sequential(nn.Linear(3, 32), nn.SiLU(), nn.Linear(32, WIDTH))  # an overlay does not share it
        self.spread = nn.Conv2d(WIDTH, WIDTH, 3, padding=2, dilation=2)
        self.out = nn.Conv2d(WIDTH, 1, 3, padding=3, dilation=3)
        self.out.bias = nn.Parameter(self.out.weight.new_full((1,), -1.0))

    def forward(self, picture: Tensor) -> Tensor:
        mean = picture.mean((2, 3))
        seen = F.relu(self.look(6 * (picture - mean[..., None, None])) + self.cast(4 * mean - 2)[..., None, None])
        return 4 * self.out(F.relu(seen + self.spread(seen))).float()


def fill(picture: Tensor, logits: Tensor) -> Tensor:
    """The picture with its overlays, and a margin around them, painted in the colours of their surroundings."""
    covered = (2.5 * F.max_pool2d(logits.detach().sigmoid(), 3, 1, 1) - 0.5).clamp(0, 1)
    kept = 1 - covered
    sums = F.avg_pool2d(F.avg_pool2d(picture, 2) * kept, 4)
    weights = F.avg_pool2d(kept, 4)
    # Where little is known close by, a wider neighbourhood takes over, and at last the whole picture.
    sums, weights = (
        part + 0.1 * F.avg_pool2d(part, 5, 1, 2) + 1e-3 * part.mean((2, 3), keepdim=True) for part in (sums, weights)
    )
    around = F.interpolate(sums / (weights + 1e-9), picture.shape[2:], mode="bilinear")
    return picture.lerp(around, F.interpolate(covered, picture.shape[2:]))
