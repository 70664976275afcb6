"""What analysis says about a frame, and the definition of rendering it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nets.enhancer import Networks
from ..nets.head import NARROWEST
from ..tensors import transform

EPSILON = 1e-3


class Correction(NamedTuple):
    """A batch of colour corrections, about 100 KB each. They interpolate linearly, field by field."""

    matrix: Tensor  # (B, 3, 3)
    backscatter: Tensor  # (B, 3, h, w), subtracted after the matrix
    grid: Tensor  # (B, 12, 8, 16, 16): a row-major 3x3 matrix, then three offsets, for each guide bin and cell
    brightness: Tensor  # (B,), a factor on the result: below 1 only during a fade

    @classmethod
    def join(cls, parts: "list[Correction]") -> "Correction":
        return cls(*(torch.cat(fields) for fields in zip(*parts, strict=True)))

    def split(self) -> "list[Correction]":
        return [Correction(*fields) for fields in zip(*(field.split(1) for field in self), strict=True)]

    def average(self, weights: Tensor) -> "Correction":
        """The one correction that is this batch's weighted sum."""
        return Correction(*((weights @ field.reshape(len(field), -1)).view(1, *field.shape[1:]) for field in self))

    def weaken(self, amount: Tensor) -> "Correction":
        """From no change at all where `amount` (B,) is 0, to this correction where it is 1."""
        eye, amount = torch.eye(3, device=amount.device), amount.view(-1, 1, 1)
        unlit = (torch.arange(12, device=amount.device) >= 9).view(12, 1, 1, 1) * (1 - EPSILON)
        return self._replace(
            matrix=eye.lerp(self.matrix, amount),
            backscatter=self.backscatter * amount[..., None],
            grid=unlit.lerp(self.grid, amount[..., None, None]),
        )

    def dehazed(self, haze: Tensor | None) -> "Correction":
        """The correction that first subtracts `haze` (B, 3, h, w) from the frame, then does what this one does."""
        if haze is None:
            return self
        return self._replace(backscatter=(self.backscatter + transform(self.matrix, haze)).clamp(min=0))


def illuminate(grid: Tensor, guide: Tensor, direct: Tensor) -> Tensor:
    """Slice the grid at each pixel's place and guide value, and apply the coefficients found there: S, unclipped."""
    height, width = direct.shape[2:]
    y, x = ((2 * torch.arange(n, device=direct.device) + 1) / n - 1 for n in (height, width))
    where = torch.stack(torch.broadcast_tensors(x, y[:, None], 2 * guide - 1), -1)
    sliced = F.grid_sample(grid, where, padding_mode="border", align_corners=False)[:, :, 0]
    return (sliced[:, :9].unflatten(1, (3, 3)) * direct[:, None]).sum(2) + sliced[:, 9:]


def illumination_limits(networks: Networks) -> tuple[float, float]:
    """The authors' illumination can only brighten. Ours can darken too, and cannot blow up a dark pixel."""
    return (0.0, 1.0) if networks.head is None else (NARROWEST, 1 / NARROWEST)


def restore(frames: Tensor, correction: Correction, networks: Networks, strength: float = 1.0) -> tuple[Tensor, Tensor]:
    """Equations 3 and 4 on (B, 3, H, W) in [0, 1], differentiably. Returns the result and the illumination."""
    with torch.autocast(frames.device.type, enabled=False):
        backscatter = F.interpolate(correction.backscatter, frames.shape[2:], mode="bilinear")
        direct = (transform(correction.matrix, frames.clamp(0, 1)) - backscatter).clamp(min=0)
        illumination = illuminate(correction.grid, networks.guide(direct), direct)
        illumination = illumination.clamp(*illumination_limits(networks)).maximum(direct)
        result = correction.brightness.view(-1, 1, 1, 1) * direct / (illumination + EPSILON)
        return frames.lerp(result, strength), illumination
