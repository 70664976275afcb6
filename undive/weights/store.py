"""Model folders: the bundled one, a user's, or one on the Hub."""

import json
import os
import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from . import convert
from .convert import State

FORMAT = 2
BUNDLED = Path(__file__).parent / "bundled"
BUNDLED_CARD = BUNDLED / "README.md"
FILES = ["config.json", "model.safetensors"]


def locate(source: str | os.PathLike[str], **hub: Any) -> Path:
    """The file or folder that `source` names. Only text that looks like `owner/name` is looked for on the Hub."""
    if Path(source).exists():
        return Path(source)
    if not (isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+(?<!\.pth)(?<!\.pt)", source)):
        raise FileNotFoundError(f"no model at {source}")
    from huggingface_hub import hf_hub_download

    try:
        config, _ = (hf_hub_download(source, name, **hub) for name in FILES)
    except OSError as error:
        raise FileNotFoundError(f"{source} is neither a folder nor a model that the Hub would serve") from error
    return Path(config).parent


def read(path: Path) -> tuple[dict[str, Any], State]:
    """The configuration and weights in a model folder, or in one of the authors' checkpoints."""
    if path.is_file() and path.name not in FILES:
        return convert.AUTHORS_CONFIG, convert.enhancer(convert.read_checkpoint(path))
    folder = path if path.is_dir() else path.parent
    try:
        config, state = json.loads((folder / FILES[0]).read_bytes()), load_file(folder / FILES[1])
    except (json.JSONDecodeError, SafetensorError) as error:
        raise ValueError(f"the model in {folder} is damaged: {error}") from None
    version = config.pop("format_version", None)
    if version == 1:
        return convert.PLAIN_CONFIG | config, state
    if version != FORMAT:
        raise ValueError(
            f"{folder / FILES[0]} has format_version {version}; this release of undive reads 1 to {FORMAT}"
        )
    return config, state


def fill(network: nn.Module, state: State) -> None:
    """Load strictly, with an error of one line."""
    expected = network.state_dict()
    wrong = [key for key in expected | state if key not in state or key not in expected]
    wrong = wrong or [key for key, value in state.items() if value.shape != expected[key].shape]
    if wrong:
        raise ValueError(
            f"these are not {type(network).__name__}'s weights: {len(wrong)} tensors are missing, unexpected or of "
            f"the wrong shape, among them {wrong[0]}"
        )
    network.load_state_dict(state)


def is_bundled_card(path: Path) -> bool:
    """And unedited. Its front matter is reformatted on saving, so only the text counts."""
    theirs, ours = (file.read_text("utf-8", "replace").partition("\n---\n")[2] for file in (path, BUNDLED_CARD))
    return theirs == ours


def card(state: State) -> str:
    """The model card. Only the bundled weights get the one that holds their scores."""
    ours = read(BUNDLED)[1]
    same = state.keys() == ours.keys() and all(value.cpu().float().equal(ours[k].float()) for k, value in state.items())
    return (BUNDLED_CARD if same else BUNDLED.with_name("other_card.md")).read_text("utf-8")
