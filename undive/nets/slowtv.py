"""SlowTV's KBR depth network (Spencer et al., ICCV 2023): a ConvNeXt-B encoder and a Monodepth decoder."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTHS, DEPTHS = (128, 256, 512, 1024), (3, 3, 27, 3)
DECODER = (1024, 256, 128, 64, 32, 16)


class ChannelNorm(nn.LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw, self.norm = nn.Conv2d(width, width, 7, padding=3, groups=width), ChannelNorm(width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        h = self.norm(self.conv_dw(x)).movedim(1, -1)
        return x + (self.gamma * self.fc2(F.gelu(self.fc1(h)))).movedim(-1, 1)


def reflected(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")


class SlowTV(nn.Module):
    """RGB (B, 3, H, W) in [0, 1], any size -> relative depth (B, 1, H, W) from 0.1 to 100. Large is far."""

    def __init__(self) -> None:
        super().__init__()
        self.downsample = nn.ModuleList(
            [nn.Sequential(nn.Conv2d(3, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0]))]
            + [nn.Sequential(ChannelNorm(a), nn.Conv2d(a, b, 2, 2)) for a, b in pairwise(WIDTHS)]
        )
        self.stages = nn.ModuleList(
            nn.Sequential(*(Block(width) for _ in range(depth))) for width, depth in zip(WIDTHS, DEPTHS, strict=True)
        )
        self.decoder = nn.ModuleList()
        for (a, b), skip in zip(pairwise(DECODER), (512, 256, 128, 0, 0), strict=True):
            self.decoder.extend([reflected(a, b), reflected(b + skip, b)])
        self.decoder.append(reflected(DECODER[-1], 1))

    def encode(self, picture: Tensor) -> list[Tensor]:
        mean, spread = picture.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        features = [(picture - mean) / spread]
        for downsample, stage in zip(self.downsample, self.stages, strict=True):
            features.append(stage(downsample(features[-1])))
        return features[1:]

    def disparity(self, picture: Tensor) -> Tensor:
        """In (0, 1), large where near, for sides that are multiples of 32."""
        *skips, x = self.encode(picture)
        for level in range(0, 10, 2):
            x = F.interpolate(F.elu(self.decoder[level](x)), scale_factor=2)
            x = F.elu(self.decoder[level + 1](torch.cat([x, skips.pop()], 1) if skips else x))
        return self.decoder[10](x).sigmoid()

    def forward(self, picture: Tensor) -> Tensor:
        height, width = picture.shape[2:]
        sides = (640 * height // width, 640) if width >= height else (384, 384 * width // height)
        resized = F.interpolate(picture, [max(32 * round(side / 32), 64) for side in sides], mode="bilinear")
        return 1 / (0.01 + 9.99 * F.interpolate(self.disparity(resized), (height, width), mode="bilinear"))
