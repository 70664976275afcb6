"""DINOv2's features of the training pictures, which the prior learns to agree with while it denoises (REPA)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from data import Still, tensor

MODEL = "facebook/dinov2-small"
PATCHES, PATCH_SIDE = 12, 14
FEATURES = 64  # principal components that are kept, of DINOv2's 384
AT_ONCE = 32
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@torch.no_grad()
def describe(pictures: list[Still]) -> Tensor:
    """A map (FEATURES, PATCHES, PATCHES) for each picture."""
    from transformers import AutoModel

    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = AutoModel.from_pretrained(MODEL).to(device).eval()
    mean, spread = torch.tensor([IMAGENET_MEAN, IMAGENET_SPREAD])[..., None, None]
    side, found = PATCHES * PATCH_SIDE, []
    for first in tqdm(range(0, len(pictures), AT_ONCE), "DINOv2", mininterval=2):
        batch = torch.stack([tensor(still().resize((side, side))) for still in pictures[first : first + AT_ONCE]])
        tokens = network(((batch - mean) / spread).to(device)).last_hidden_state
        found.append(tokens[:, 1:].cpu())  # the first token stands for the whole picture
    patches = torch.cat(found).flatten(0, 1)
    patches -= patches.mean(0)
    directions = torch.linalg.eigh(patches.T @ patches).eigenvectors[:, -FEATURES:]
    return (patches @ directions).view(-1, PATCHES, PATCHES, FEATURES).permute(0, 3, 1, 2)


def crop(features: Tensor, corners: np.ndarray, cells: int) -> Tensor:
    """The part of a map between `corners`, (left, top) and (right, bottom) in [0, 1], as (FEATURES, cells, cells)."""
    (left, top), (right, bottom) = corners
    theta = torch.tensor([[[right - left, 0, left + right - 1], [0, bottom - top, top + bottom - 1]]]).float()
    where = F.affine_grid(theta, [1, 1, 2 * cells, 2 * cells], align_corners=False)
    return F.avg_pool2d(F.grid_sample(features[None], where, padding_mode="border", align_corners=False), 2)[0]
