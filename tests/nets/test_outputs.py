"""Our four networks on made-up weights, against what they gave when they last matched the official code.

test_golden.py proves that match, but needs ../shared. This notices any change without it.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from undive import UnDIVE
from undive.nets.fastflownet import FastFlowNet
from undive.nets.prior import UNet
from undive.nets.slowtv import SlowTV
from undive.weights.convert import AUTHORS_CONFIG

RECORDED = Path(__file__).with_name("outputs.json")


def numbers(name, *shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)).float()


def filled(network):
    """Every weight matters, and the signal neither dies nor explodes."""
    for name, weight in network.state_dict().items():
        values = numbers(name, *weight.shape)
        if weight.ndim > 1:
            weight.copy_(values * (3 / weight[0].numel()) ** 0.5)
        else:
            weight.copy_(0.2 * values + name.endswith("weight"))
    return network.eval()


def picture(name, height=64, width=96):
    coarse = 0.5 + 0.5 * numbers(name, 1, 3, height // 4, width // 4)
    return torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")


def enhancer():
    model, seen = filled(UnDIVE(**AUTHORS_CONFIG)), picture("a", 256, 256)
    model.grid.out.weight *= 0.2
    model.grid.out.bias += 0.7 * (torch.arange(96) % 12 >= 9)
    return model(0.5 * seen)


NETWORKS = {
    "enhancer": enhancer,
    "ddpm": lambda: filled(UNet())(picture("a", 32, 32), torch.tensor([300]))[0],
    "slowtv": lambda: filled(SlowTV()).disparity(picture("a")),
    "fastflownet": lambda: filled(FastFlowNet())(picture("a"), picture("b")),
}


@torch.no_grad()
def sampled(name):
    output = NETWORKS[name]().flatten()
    return output[torch.linspace(0, len(output) - 1, 40).long()].tolist()


@pytest.mark.parametrize("name", NETWORKS)
def test_the_output_is_unchanged(name):
    recorded = json.loads(RECORDED.read_text())[name]
    assert sampled(name) == pytest.approx(recorded, abs=0.005 * np.std(recorded))
