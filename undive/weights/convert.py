"""Other people's checkpoints, renamed for our networks. A key that no rule knows is kept, so loading then fails."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..nets.prior import AUTHORS_WIDTHS

State = dict[str, Tensor]
# The authors' sizes, and none of the parts that came with format 2.
PLAIN_CONFIG: dict[str, Any] = {"prior_widths": AUTHORS_WIDTHS, "bins": 8, "guide_units": 16}
PLAIN_CONFIG |= {"mask": False, "nearness": False, "soft": False, "red_limit": False}
AUTHORS_CONFIG = PLAIN_CONFIG | {"head": False, "size": 256, "prior_size": 256}

ENCODER = [
    (r"init_conv", "stem"),
    (r"time_mlp\.1", "time1"),
    (r"time_mlp\.3", "time2"),
    (r"(downs|ups)\.(\d)\.(\d)", lambda m: f"levels.{m[2]}.{('first', 'second', 'attention', 'resample')[int(m[3])]}"),
    (r"mid_block1", "first"),
    (r"mid_block2", "second"),
    (r"mid_attn", "attention"),
    (r"block(\d)\.proj", r"conv\1"),
    (r"block(\d)\.norm", r"norm\1"),
    (r"mlp\.1", "time"),
    (r"res_conv", "skip"),
    (r"fn\.fn\.to_out\.1", "out_norm"),
    (r"fn\.fn\.to_(out|qkv)(\.0)?", r"\1"),
    (r"fn\.norm", "norm"),
]
UNET = [(r"^net\.(?!ups|final)", "encoder."), (r"^net\.", ""), (r"final_conv\.0", "last"), (r"final_conv\.1", "out")]
ENHANCER = [
    (r"coeffs\.diffmodel\.net", "prior"),
    (r"^coeffs", "grid"),
    (r"splat_addn_layer", "reduce"),
    (r"splat_cct_layer", "merge"),
    (r"conv_out\.conv", "out"),
    (r"features(\w*)\.(\d)\.(conv|fc)", lambda m: f"features{m[1]}.{2 * int(m[2])}"),
    (r"global_features_conv", "shrink"),
    (r"global_features_fc", "scene"),
    (r"_features", ""),
    (r"guide\.conv1\.conv", "guide.hidden"),
    (r"guide\.conv2\.conv", "guide.out"),
]
SLOWTV = [
    (r"encoder\.stem_", "downsample.0."),
    (r"encoder\.stages_(\d)\.downsample", r"downsample.\1"),
    (r"encoder\.stages_(\d)\.blocks", r"stages.\1"),
    (r"decoders\.disp\.|mlp\.|conv\.", ""),
]
FASTFLOWNET = [
    (r"pconv1_(\d)", lambda m: f"fine.{int(m[1]) - 1}"),
    (r"pconv2_(\d)", lambda m: f"fine.{int(m[1]) + 1}"),
    (r"pconv3_(\d)", lambda m: f"coarse.{int(m[1]) - 1}"),
    (r"rconv", "context."),
    (r"decoder(\d)\.conv(\d)", lambda m: f"decoders.{m[1]}.{int(m[2]) - 1}"),
    (r"^up", "up."),
]


def read_checkpoint(path: Path) -> State:
    """The tensors in a `torch.save` file, out of any trainer's wrapper. No code in the file is run."""
    rebuild = np.empty(0).__reduce__()[0]  # the authors' DDPM file holds its loss as a numpy array
    arrays: list[Any] = [np.ndarray, np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType]
    arrays += [rebuild, (rebuild, "numpy.core.multiarray._reconstruct")]
    with path.open("rb") as file:
        try:
            with torch.serialization.safe_globals(arrays):
                state = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # unpickling the wrong bytes can raise almost anything
            raise ValueError(
                f"{path} is not a whole torch checkpoint that holds only tensors and plain data"
            ) from error
    if not isinstance(state, Mapping):
        raise ValueError(f"{path} holds a {type(state).__name__}, not a state dict")
    state = state.get("state_dict", state.get("model_state_dict", state))
    return {key.removeprefix("module."): value for key, value in state.items() if isinstance(value, Tensor)}


def rename(state: State, rules: list[Any], unused: str = "$^") -> State:
    renamed = {}
    for key, tensor in state.items():
        if not re.search(unused, key):
            for pattern, replacement in rules:
                key = re.sub(pattern, replacement, key)
            renamed[key] = tensor
    return renamed


def enhancer(state: State) -> State:
    """`UnDIVE_100.pth` or `UIEB_pretrain_150.pth`, less an unused head, with the guide's BatchNorm folded in."""
    state = rename(state, ENHANCER + ENCODER, unused=r"depth_param|num_batches|^[abcd]$")
    try:
        gamma, beta, mean, variance = (
            state.pop(f"guide.conv1.bn.{name}") for name in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gamma / (variance + 1e-5).sqrt()
        return state | {
            "guide.hidden.weight": state["guide.hidden.weight"].flatten(1) * scale[:, None],
            "guide.hidden.bias": (state["guide.hidden.bias"] - mean) * scale + beta,
            "guide.out.weight": state["guide.out.weight"].flatten(1),
        }
    except KeyError as error:
        raise ValueError(f"this is not a checkpoint of the authors' enhancer: it lacks {error}") from None


def unet(state: State) -> State:
    """`DDPM_100.pth`."""
    return rename(state, UNET + ENCODER)


def slowtv(state: State) -> State:
    """`kbr.ckpt`, less the pose network and the outputs that only training uses."""
    depth = {key.removeprefix("nets.depth."): value for key, value in state.items() if key.startswith("nets.depth.")}
    return rename(depth or state, SLOWTV, unused=r"decoder\.1[123]\.")


def fastflownet(state: State) -> State:
    return rename(state, FASTFLOWNET)
