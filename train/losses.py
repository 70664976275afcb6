"""The paper's losses, equations 5 to 11. Pictures are (B, 3, H, W) in [0, 1]; each loss is a mean over pixels."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from undive.metrics import ssim
from undive.tensors import warp


def reconstruction(result: Tensor, reference: Tensor) -> Tensor:
    """Equation 5."""
    return 0.85 * (1 - ssim(result, reference).mean()) + 0.15 * F.l1_loss(result, reference)


def smoothness(illumination: Tensor, picture: Tensor) -> Tensor:
    """Equation 6: the illumination may change only where the picture's log brightness does."""
    light = (picture.mean(1, keepdim=True) + 1e-4).log()
    terms = (1.5 * illumination.diff(dim=d) ** 2 / (light.diff(dim=d).abs() ** 1.2 + 1e-4) for d in (2, 3))
    return torch.stack([term.mean() for term in terms]).mean()


def colour(result: Tensor, reference: Tensor) -> Tensor:
    """Equation 7, in radians. The offset gives black a direction."""
    result, reference = result + 0.01, reference + 0.01
    lengths = (result.square().sum(1) * reference.square().sum(1)).sqrt()
    return ((result * reference).sum(1) / lengths).clamp(max=1 - 1e-6).acos().mean()


def glare(result: Tensor, reference: Tensor) -> Tensor:
    """Not in the paper: too bright costs more than too dark, since blown sand cannot be graded back."""
    return (result - reference).clamp(min=0).mean()


def purple(result: Tensor, reference: Tensor) -> Tensor:
    """Not in the paper: how far green falls below both red and blue, beyond half of the reference's own purple."""
    ours, theirs = ((p[:, 0].minimum(p[:, 2]) - p[:, 1]).clamp(min=0) for p in (result, reference))
    return (ours - 0.5 * theirs).clamp(min=0).mean()


def blotches(result: Tensor, picture: Tensor) -> Tensor:
    """Not in the paper: red with no evidence. Where the camera saw none, stop at grey; where it saw grey, at brown."""
    missing = (1 - picture[:, 0] / (0.3 * picture[:, 1] + 0.01)).clamp(min=0)
    ours, seen = ((p[:, 0] - p[:, 1]).clamp(min=0) for p in (result, picture))
    return (missing * ours + (ours - 0.14 - 4 * seen).clamp(min=0)).mean()


def unevenness(grid: Tensor) -> Tensor:
    """Not in the paper: a grid that traces objects leaves halos behind them when it is smoothed over time."""
    return grid.diff(dim=3).square().mean() + grid.diff(dim=4).square().mean()


def temporal(enhance: Callable[[Tensor], Tensor], first: Tensor, second: Tensor, flow: Callable[..., Tensor]) -> Tensor:
    """Equations 9 to 11: enhancing and warping should commute, from each frame toward the other.

    `flow(a, b)` lies on a's grid and points into b. `enhance` may return smaller pictures than it is given.
    """
    frames = torch.cat([first, second])
    with torch.no_grad():
        flows = flow(torch.cat([second, first]), frames)
    enhanced, of_warped = enhance(torch.cat([frames, warp(frames, flows)])).chunk(2)
    scale = enhanced.shape[3] / frames.shape[3]
    return F.mse_loss(warp(enhanced, scale * F.adaptive_avg_pool2d(flows, enhanced.shape[2:])), of_warped)  # type: ignore[arg-type]
