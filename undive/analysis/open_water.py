"""Pictures that are nearly all open water."""

from torch import Tensor

from ..tensors import roughness
from .scene import Scene

SMOOTH = 0.012  # detail, against brightness
BLURRED = (0.0075, 0.005)  # RMS detail over which the correction is eased off
EASED = 0.5  # and by how much
MISTAKEN = (0.3, 0.6)  # nearness from which the networks have taken that blur for a surface


def ramp(values: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((values - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


def detail(seen: Tensor) -> Tensor:
    """(B, 1, n, n): how far each place is from its neighbours, against its brightness."""
    grey = seen.mean(1, keepdim=True)
    return roughness(grey) / (grey + 0.1)


def featureless(seen: Tensor) -> Tensor:
    """(B, 1): the share of each picture that has no texture."""
    return (1.5 - detail(seen) / SMOOTH).clamp(0, 1).mean((2, 3))


def keeping_water(scene: Scene, seen: Tensor) -> Scene:
    """With nothing but a blur to balance on, the whole correction would turn the water grey. `seen` is `coarse`."""
    seen = seen[..., 1:-1, 1:-1]  # a bar's edge may be at the rim
    blurred = ramp(detail(seen).square().mean((1, 2, 3)).sqrt(), BLURRED)
    return scene.weaken(1 - EASED * blurred * ramp(scene.nearness.amax((1, 2, 3)), MISTAKEN))
