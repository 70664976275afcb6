"""The colour head: a levels stretch from the picture's quantiles, and learned changes to it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..tensors import in_order
from .grid import WIDTH

QUANTILES = (0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995)
NARROWEST = 0.25  # no channel is stretched by more than its inverse


class Levels(NamedTuple):
    """A picture's quantiles (B, 3, 7), and the stretch `gain * picture - offset` that they call for (each (B, 3))."""

    quantiles: Tensor
    gain: Tensor
    offset: Tensor

    @classmethod
    def measure(cls, picture: Tensor) -> "Levels":
        ordered = in_order(picture[..., ::2, ::2].flatten(2))
        quantiles = ordered[..., [round(q * (int(ordered.shape[2]) - 1)) for q in QUANTILES]]
        low, span = quantiles[..., 0], quantiles[..., -1] - quantiles[..., 0]
        # A narrow channel leaves part of the range unused. Share that out so that the channel keeps its level.
        low = low - (NARROWEST - span).clamp(min=0) * low / (1 - span).clamp(min=NARROWEST)
        gain = 1 / span.clamp(min=NARROWEST)
        return cls(quantiles, gain, gain * low)

    def stretch(self, picture: Tensor) -> Tensor:
        return (picture * self.gain[..., None, None] - self.offset[..., None, None]).clamp(0, 1)


def content(picture: Tensor) -> Tensor:
    """(B,): 0 for an empty picture, in which only noise could be amplified, rising to 1."""
    ordered = in_order(F.avg_pool2d(picture, 4).flatten(2))  # the pooling takes out the noise
    edge = ordered.shape[2] // 100
    return (((ordered[..., -1 - edge] - ordered[..., edge]).amax(1) - 0.03) / 0.08).clamp(0, 1)


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(3 * len(QUANTILES) + 3, 128), nn.SiLU(), nn.Linear(128, WIDTH))
        self.hidden, self.out = nn.Sequential(nn.Linear(WIDTH, 128), nn.SiLU()), nn.Linear(128, 15)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def context(self, levels: Levels) -> Tensor:
        """What the quantiles add to the grid network's global features: (B, 64)."""
        return self.embed(torch.cat([4 * levels.quantiles.flatten(1) - 2, 2 * levels.gain.log() - 1], 1))

    def forward(self, levels: Levels, scene: Tensor) -> tuple[Tensor, Tensor]:
        """The colour matrix (B, 3, 3) and the backscatter (B, 3). The latter is never negative: black stays black."""
        with torch.autocast(scene.device.type, enabled=False):
            amount, shift, mix = self.out(self.hidden(scene)).split([3, 3, 9], 1)
            amount = 1.5 * (2 * amount + 0.7).sigmoid()  # of the stretch: about 1 at the start
            mix = torch.eye(3, device=scene.device) + 0.5 * mix.view(-1, 3, 3)
            gain, offset = 1 + amount * (levels.gain - 1), amount * levels.offset
            return mix * gain[:, None], ((mix * offset[:, None]).sum(2) + 0.25 * shift).clamp(min=0)
