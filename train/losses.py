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
    """Equation 6: the illumination may change only where the picture's log brightness does.

    Its change is squared, as in the authors' code; the paper prints it unsquared.
    """
    light = (picture.mean(1, keepdim=True) + 1e-4).log()
    terms = (1.5 * illumination.diff(dim=d) ** 2 / (light.diff(dim=d).abs() ** 1.2 + 1e-4) for d in (2, 3))
    return torch.stack([term.mean() for term in terms]).mean()


def colour(result: Tensor, reference: Tensor) -> Tensor:
    """Equation 7, in radians. The offset gives black a direction."""
    result, reference = result + 0.01, reference + 0.01
    lengths = (result.square().sum(1) * reference.square().sum(1)).sqrt()
    return ((result * reference).sum(1) / lengths).clamp(max=1 - 1e-6).acos().mean()


def temporal(enhance: Callable[[Tensor], Tensor], first: Tensor, second: Tensor, flow: Callable[..., Tensor]) -> Tensor:
    """Equations 9 to 11: enhancing and warping should commute, from each frame toward the other.

    `flow(a, b)` lies on a's grid and points into b. The distance is L1, as in the authors' code.
    `enhance` may return smaller pictures than it is given.
    """
    frames = torch.cat([first, second])
    with torch.no_grad():
        flows = flow(torch.cat([second, first]), frames)
    enhanced, of_warped = enhance(torch.cat([frames, warp(frames, flows)])).chunk(2)
    scale = enhanced.shape[3] / frames.shape[3]
    return F.l1_loss(warp(enhanced, scale * F.adaptive_avg_pool2d(flows, enhanced.shape[2:])), of_warped)  # type: ignore[arg-type]
