"""Keeping a grey subject from turning to rust.

The red gain that a far floor needs is too much for an animal close by, which has lost little red. A red thing among
others is believed; a subject that would be red nearly all over, where the camera saw no red, is not.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nets.enhancer import Networks
from ..nets.nearness import SIDE, weighted_mean
from .correction import restore
from .scene import Scene

BELIEVED, DOUBTED = 0.1, 0.22  # shares of the subject that come out red


def with_red_limit(scene: Scene, picture: Tensor, networks: Networks) -> Scene:
    if networks.brown is None:
        return scene
    with torch.no_grad():
        seen = F.avg_pool2d(picture, picture.shape[2] // SIDE)
        result = restore(seen, scene.correction(), networks)[0]
        invented = result[:, :1] - result[:, 1:2] - (seen[:, :1] - seen[:, 1:2]).clamp(min=0)
        # The subject is what has kept the most red, against the water.
        redness = (seen[:, :1] + 0.05) / (seen[:, 1:].mean(1, keepdim=True) + 0.05)
        subject = (redness - redness.mean((2, 3), keepdim=True)).clamp(min=0) + 0.01
        share = weighted_mean((2 * invented / networks.brown - 1.2).clamp(0, 1), subject)[:, 0]
        doubt = ((share - BELIEVED) / (DOUBTED - BELIEVED)).clamp(0, 1)
    return scene._replace(red_limit=doubt / networks.brown)
