"""A model folder of the first release opens, and gives the picture that it gave.

The tensors' names and shapes, and the picture, come from that release. A change needs a migration, not new numbers.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import undive

HERE = Path(__file__).parent


def write_folder(folder):
    state = {}
    for key, shape in json.loads((HERE / "format_1.json").read_text()).items():
        values = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
        values *= np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
        state[key] = torch.tensor(values + ("norm" in key and key.endswith("weight")), dtype=torch.float32)
    state["grid.out.bias"] += torch.arange(96) % 12 >= 9
    save_file(state, folder / "model.safetensors")
    (folder / "config.json").write_text('{"format_version": 1, "head": true, "size": 128, "prior_size": 48}')


def samples(folder):
    coarse = np.random.RandomState(0).uniform(0, (90, 200, 220), (9, 12, 3)) + 20
    picture = np.pad(coarse.repeat(10, 0).repeat(10, 1), ((15, 5), (0, 0), (0, 0))).astype(np.uint8)
    return undive.enhance(picture, weights=folder)[5::20, 5::20].flatten().tolist()


def test_it_gives_the_same_picture(tmp_path):
    write_folder(tmp_path)
    recorded = json.loads((HERE / "format_1_picture.json").read_text())
    assert samples(tmp_path) == pytest.approx(recorded, abs=1)
    undive.UnDIVE.from_pretrained(tmp_path).save_pretrained(tmp_path / "again")
    assert samples(tmp_path / "again") == pytest.approx(recorded, abs=1)
