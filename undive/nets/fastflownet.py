"""FastFlowNet (Kong et al., ICRA 2021), with its correlation in plain torch."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..tensors import warp

REACH, FLOW_SCALE, LEVELS = 4, 20, range(6, 1, -1)
# Dense near the centre, a chequerboard further out.
SHIFTS = [(y, x) for y, x in product(range(-REACH, REACH + 1), repeat=2) if (y + x) % 2 == 0 or max(y * y, x * x) <= 4]


def conv(inputs: int, outputs: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    layers = nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, groups=groups), nn.LeakyReLU(0.1))
    return layers.append(nn.ChannelShuffle(groups)) if groups > 1 else layers


def correlate(first: Tensor, second: Tensor) -> Tensor:
    height, width = first.shape[2:]
    second = F.pad(second, [REACH] * 4)
    shifted = (second.narrow(2, REACH + y, height).narrow(3, REACH + x, width) for y, x in SHIFTS)
    return torch.stack([(first * other).mean(1) for other in shifted], 1)


def decoder() -> nn.Sequential:
    grouped = (conv(96, 96, groups=3) for _ in range(3))
    return nn.Sequential(conv(len(SHIFTS) + 34, 96), *grouped, conv(96, 64), conv(64, 32), nn.Conv2d(32, 2, 3, 1, 1))


class FastFlowNet(nn.Module):
    """Two RGB batches (B, 3, H, W) in [0, 1] -> x and y in pixels (B, 2, H, W): first(p) matches second(p + flow)."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(3, 16, 2), conv(16, 16), conv(16, 32, 2), conv(32, 32), conv(32, 32))
        self.coarse = nn.Sequential(conv(32, 64, 2), conv(64, 64), conv(64, 64))
        self.context = nn.ModuleDict({str(level): conv(64 if level > 2 else 32, 32) for level in LEVELS})
        self.decoders = nn.ModuleDict({str(level): decoder() for level in LEVELS})
        self.up = nn.ModuleDict({str(level): nn.ConvTranspose2d(2, 2, 4, 2, 1) for level in LEVELS[:-1]})

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        height, width = first.shape[2:]
        size = [-(-side // 64) * 64 for side in (height, width)]
        both = torch.stack([first, second]).flip(2)  # it was trained on BGR
        both = F.interpolate((both - both.mean((0, 3, 4), keepdim=True)).flatten(0, 1), size, mode="bilinear")
        pyramid = [self.fine(both)]
        pyramid.append(self.coarse(pyramid[0]))
        for _ in range(3):
            pyramid.append(F.avg_pool2d(pyramid[-1], 2))

        flow = first.new_zeros(len(first), 2, *pyramid[-1].shape[2:])
        for level in LEVELS:
            here, there = pyramid.pop().chunk(2)
            cost = correlate(here, warp(there, flow * FLOW_SCALE / 2**level, "zeros"))
            flow = flow + self.decoders[str(level)](torch.cat([cost, self.context[str(level)](here), flow], 1))
            flow = self.up[str(level)](flow) if pyramid else F.interpolate(flow, size, mode="bilinear")
        stretch = flow.new_tensor([width / size[1], height / size[0]]).view(2, 1, 1)
        return FLOW_SCALE * stretch * F.interpolate(flow, (height, width), mode="bilinear")
