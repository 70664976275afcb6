"""The still-picture model as an ONNX file, for ONNX Runtime or TensorRT. It is traced from the torch definition."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ..media.staging import resolve, staging
from ..model import UnDIVE, choose_model
from ..options import Loading, PathLike, documented

OPSET = 20  # the first whose GridSample takes a volume


@contextmanager
def hushed() -> Iterator[None]:
    """The exporter remarks on torchvision and on its own workings, none of which the user can act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


@documented
def write_onnx(
    output: PathLike | None = None,
    *,
    model: UnDIVE | None = None,
    weights: PathLike | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the model, by default to `undive.onnx`. It needs the `onnx` extra.

    Its input `picture` and its output `enhanced` are (1, 3, height, width) float32 RGB in [0, 1], of any size.
    """
    import onnxscript  # noqa: F401  the exporter needs it, and would not say so plainly

    target = resolve(Path("undive.onnx"), output, "undive.onnx")
    still = copy.deepcopy(choose_model(model, Loading(weights=weights))).cpu().eval()
    free = {2: torch.export.Dim("height"), 3: torch.export.Dim("width")}
    with staging(target, overwrite) as part, hushed():
        program: Any = torch.onnx.export(
            still,
            (torch.rand(1, 3, 200, 300),),
            input_names=["picture"],
            output_names=["enhanced"],
            opset_version=OPSET,
            dynamic_shapes=[free],
            dynamo=True,
            verbose=False,
        )
        for node in program.model.graph:  # these hold the paths of the source files
            node.metadata_props.clear()
        program.save(part, external_data=False)
    return target
