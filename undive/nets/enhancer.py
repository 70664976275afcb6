"""The enhancer's networks, in one module tree."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..tensors import area_means
from .grid import GridNet
from .guide import Guide
from .head import Head
from .mask import Mask
from .nearness import Nearness, Ranges
from .prior import NARROW_WIDTHS, Encoder

BROWN = 0.1


@dataclass(frozen=True, kw_only=True)
class Config:
    """What a model's config.json holds. The defaults are the bundled model's."""

    size: int = 128  # of the thumbnail
    prior_size: int = 48
    prior_widths: Sequence[int] = NARROW_WIDTHS
    bins: int = 4  # of the grid
    guide_units: int = 4
    head: bool = True  # a colour matrix, from the picture's levels
    mask: bool = True  # overlays are left out of the analysis
    nearness: bool = True  # the correction varies with nearness alone, not with the grid network's local features
    soft: bool = True  # a toe and a shoulder, in place of clipping
    red_limit: bool = True  # a subject that would come out mostly red, where the camera saw none, stops at brown


class Networks(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.prior = Encoder(config.prior_widths).requires_grad_(False)
        self.grid = GridNet(
            channels=6 if config.head else 3,
            size=config.size,
            prior_shape=(config.prior_widths[-1], config.prior_size // 8),
            bins=config.bins,
            local=not config.nearness,
        )
        self.guide = Guide(config.guide_units)
        self.head = Head() if config.head else None
        self.mask = Mask() if config.mask else None
        self.nearness = Nearness() if config.nearness else None
        self.ranges = Ranges(config.bins) if config.nearness else None
        # Red over green from which a surface counts as red. Only fine-tuning moves it, for a warmer look.
        self.brown = nn.Parameter(torch.tensor(BROWN), requires_grad=False) if config.red_limit else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        return self.guide.out.bias.device

    def prior_features(self, picture: Tensor) -> Tensor:
        """(B, 3, n, n) in [0, 1] -> the diffusion encoder's bottleneck."""
        return self.prior(2 * area_means(picture, self.config.prior_size) - 1)
