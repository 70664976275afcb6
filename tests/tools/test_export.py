"""The model as a graph."""

import numpy as np
import onnxruntime
import pytest
import torch

import undive
from support import ROOT, difference, reef, tensor

LETTERBOXED = np.pad(reef(size=(211, 97)), ((20, 20), (0, 0), (0, 0)))


def run(path, picture):
    (result,) = onnxruntime.InferenceSession(path).run(None, {"picture": tensor(picture).numpy()})
    return 255 * result[0].transpose(1, 2, 0)


def test_onnx_matches_at_any_size(tmp_path, command):
    assert command("export", "-o", path := tmp_path / "model.onnx") == (0, f"{path}\n", [])
    assert list(tmp_path.iterdir()) == [path] and str(ROOT).encode() not in path.read_bytes()
    for picture in reef(size=(640, 360)), LETTERBOXED, reef(size=(9, 31)):
        assert difference(run(path, picture), undive.enhance(picture)).mean() < 0.5


@pytest.mark.filterwarnings("ignore")
def test_the_older_exporter_works_too(model, tmp_path):
    free, path = {"picture": {2: "height", 3: "width"}}, tmp_path / "model.onnx"
    options = {"dynamo": False, "opset_version": 20, "input_names": ["picture"], "dynamic_axes": free}
    torch.onnx.export(torch.nn.Sequential(model).eval(), (tensor(reef()),), path, **options)
    assert difference(run(path, LETTERBOXED), undive.enhance(LETTERBOXED)).mean() < 0.5


def test_it_compiles_as_one_graph(model):
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    with torch.no_grad():
        assert (compiled(tensor(reef()), exposure=0.5) - model(tensor(reef()), exposure=0.5)).abs().max() < 1 / 255
