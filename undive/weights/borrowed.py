"""SlowTV and FastFlowNet. They stay out of the model's module tree, so that they are never saved or published.

`path` is the user's own copy of the weights, if any.
"""

from functools import cache

import torch
from torch import nn

from ..nets.fastflownet import FastFlowNet
from ..nets.slowtv import SlowTV
from . import download, store


def ready(network: nn.Module, state: store.State, device: torch.device) -> nn.Module:
    store.fill(network, state)
    return network.to(device).eval().requires_grad_(False)


@cache
@torch.inference_mode(False)  # whoever asks first, training may ask later
def slowtv(device: torch.device, path: str = "") -> nn.Module:
    state = download.fetch(download.SLOWTV, path)
    return ready(SlowTV(), state, device)


@cache
@torch.inference_mode(False)  # whoever asks first, training may ask later
def fastflownet(device: torch.device, path: str = "") -> nn.Module:
    state = download.fetch(download.FASTFLOWNET, path)
    return ready(FastFlowNet(), state, device)
