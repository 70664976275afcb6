"""Keeping a grey subject from turning to rust.

The red gain that far water calls for is too much for an animal close by, which has lost little red. A red thing on a
reef is believed. A subject alone in open water that would be red nearly all over, where the camera saw no red, is not.
"""

import torch
from torch import Tensor

from ..nets.enhancer import Networks
from ..nets.nearness import weighted_mean
from .correction import EVIDENCE, restore
from .open_water import featureless, ramp
from .scene import Scene

# Each runs from where the red is believed to where it is not.
RUSTY = (0.1, 0.35)  # the share of the subject that comes out red
APART = (0.12, 0.22)  # how much more of its red the subject has kept than the rest of the picture
ALONE = (0.4, 0.6)  # the share of the picture that has no texture
STRICTEST = 1.7  # the limit, in inverse browns


def with_red_limit(scene: Scene, seen: Tensor, networks: Networks) -> Scene:
    """`seen` is the `coarse` picture."""
    if networks.brown is None:
        return scene
    with torch.no_grad():
        result = restore(seen, scene.correction(), networks)[0]
        invented = result[:, :1] - result[:, 1:2] - EVIDENCE * (seen[:, :1] - seen[:, 1:2]).clamp(min=0)
        rusty = (2 * invented / networks.brown - 1).clamp(0, 1)
        kept = (seen[:, :1] + 0.05) / (seen[:, 1:].mean(1, keepdim=True) + 0.05)
        lead = (kept - kept.mean((2, 3), keepdim=True)).clamp(min=0)
        subject = lead**2 + 1e-4
        doubt = ramp(weighted_mean(rusty, subject), RUSTY) * ramp(weighted_mean(lead, subject), APART)
        doubt = doubt * ramp(featureless(seen), ALONE)
    return scene._replace(red_limit=STRICTEST * doubt[:, 0] / networks.brown)
