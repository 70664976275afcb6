"""The diffusion U-Net of section 3.1. Its encoder, frozen and at t = 0, is the enhancer's prior."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

AUTHORS_WIDTHS = (20, 32, 64, 128, 256)  # channels after the stem, and after each level
NARROW_WIDTHS = (8, 16, 32, 64, 96)  # the bundled model's, at about a fifth of the cost
TIME = 128
HEADS = 4


class Residual(nn.Module):
    """Two normalised convolutions with the time step added between them."""

    def __init__(self, inputs: int, outputs: int, timed: bool = True) -> None:
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs)
        self.conv2, self.norm2 = nn.Conv2d(outputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs)
        self.time = nn.Linear(TIME, outputs) if timed else None
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        h = F.silu(self.norm1(self.conv1(x)))
        if self.time is not None:
            h = h + self.time(time)[:, :, None, None]
        return F.silu(self.norm2(self.conv2(h))) + self.skip(x)


class Attention(nn.Module):
    """Residual self-attention over positions: the linear kind, or the full kind at the bottleneck."""

    def __init__(self, width: int, head_width: int, linear: bool = True) -> None:
        super().__init__()
        self.head_width, self.linear = head_width, linear
        self.norm = nn.GroupNorm(1, width)
        self.qkv = nn.Conv2d(width, 3 * HEADS * head_width, 1, bias=False)
        self.out = nn.Conv2d(HEADS * head_width, width, 1)
        self.out_norm = nn.GroupNorm(1, width) if linear else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.norm(x).flatten(2).transpose(-1, -2)
        to_q, to_k, to_v = self.qkv.weight.flatten(1).chunk(3)
        to_out = self.out.weight.flatten(1)
        if self.linear:
            # Pooling over positions first lets the value and output projections act on a few rows, not on every pixel.
            pooled = ((to_k @ tokens.transpose(-1, -2)).softmax(2) @ tokens).unflatten(1, (HEADS, -1))
            context = pooled @ to_v.unflatten(0, (HEADS, -1)).transpose(-1, -2) @ to_out.T.unflatten(0, (HEADS, -1))
            q = to_q @ tokens.transpose(-1, -2)  # along pixels in memory, which is faster
            q = q.unflatten(1, (HEADS, -1)).softmax(2)
            mixed = q.flatten(1, 2).transpose(-1, -2) @ (context.flatten(1, 2) * self.head_width**-0.5)
        else:
            q, k, v = (F.linear(tokens, w).unflatten(2, (HEADS, -1)).transpose(1, 2) for w in (to_q, to_k, to_v))
            mixed = F.linear(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2), to_out)
        mixed = mixed + self.out.bias.to(mixed.dtype)  # type: ignore[union-attr]
        return x + self.out_norm(mixed.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2))


class Level(nn.Module):
    """One resolution of the U-Net. Returns its features before and after `resample`."""

    def __init__(self, inputs: int, outputs: int, head_width: int, resample: nn.Module) -> None:
        super().__init__()
        self.first, self.second = Residual(inputs, outputs), Residual(outputs, outputs)
        self.attention, self.resample = Attention(outputs, head_width), resample

    def forward(self, x: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        x = self.attention(self.second(self.first(x, time), time))
        return x, self.resample(x)


def head_width(widths: Sequence[int]) -> int:
    """32 in the authors' network, and less in a narrower one."""
    return widths[-1] // 8


class Encoder(nn.Module):
    """(B, 3, H, W) in [-1, 1], sides divisible by 8 -> (B, widths[-1], H/8, W/8)."""

    def __init__(self, widths: Sequence[int] = AUTHORS_WIDTHS) -> None:
        super().__init__()
        deepest, heads = widths[-1], head_width(widths)
        self.time1, self.time2 = nn.Linear(32, TIME), nn.Linear(TIME, TIME)
        self.stem = nn.Conv2d(3, widths[0], 7, padding=3)
        self.levels = nn.ModuleList()
        for inputs, outputs in pairwise(widths):
            halve = nn.Conv2d(outputs, outputs, 4, 2, 1) if outputs < deepest else nn.Identity()
            self.levels.append(Level(inputs, outputs, heads, halve))
        self.first, self.second = Residual(deepest, deepest), Residual(deepest, deepest)
        self.attention = Attention(deepest, heads, linear=False)

    def embed(self, t: Tensor) -> Tensor:
        """Time steps (B,) -> (B, 128)."""
        angles = t[:, None] * 10000 ** (-torch.arange(16, device=t.device) / 15)
        return F.silu(self.time2(F.gelu(self.time1(torch.cat([angles.sin(), angles.cos()], 1)))))

    def encode(self, x: Tensor, time: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The bottleneck and each level's skip connection."""
        x, skips = self.stem(x), []
        for level in self.levels:
            skip, x = level(x, time)
            skips.append(skip)
        return self.second(self.attention(self.first(x, time)), time), skips

    def forward(self, x: Tensor) -> Tensor:
        return self.encode(x, self.embed(x.new_zeros(1)))[0]


class UNet(nn.Module):
    """Noisy pictures (B, 3, H, W) and their time steps (B,) -> the noise in them (equation 2), and the bottleneck."""

    def __init__(self, widths: Sequence[int] = AUTHORS_WIDTHS) -> None:
        super().__init__()
        self.encoder = Encoder(widths)
        self.levels = nn.ModuleList()
        for inputs, outputs in pairwise(widths[:0:-1]):
            double = nn.ConvTranspose2d(outputs, outputs, 4, 2, 1)
            self.levels.append(Level(2 * inputs, outputs, head_width(widths), double))
        self.last, self.out = Residual(widths[1], widths[1], timed=False), nn.Conv2d(widths[1], 3, 1)

    def forward(self, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        time = self.encoder.embed(t)
        bottleneck, skips = self.encoder.encode(x, time)
        x = bottleneck
        for level in self.levels:
            _, x = level(torch.cat([x, skips.pop()], 1), time)
        return self.out(self.last(x, time)), bottleneck
