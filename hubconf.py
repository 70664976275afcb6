"""The entry point for `torch.hub.load("OWNER/undive", "undive", trust_repo=True)`."""

import typing

dependencies = [
    "torch",
    "numpy",
    "numba",
    "safetensors",
    "huggingface_hub",
    "av",
    "imageio_ffmpeg",
    "PIL",
    "tifffile",
    "imagecodecs",
    "tqdm",
    "filelock",
]


def undive(weights: str | None = None, device: str | None = None) -> typing.Any:
    """UnDIVE in eval mode, with the bundled weights or those in a folder, a Hub repository or the authors' .pth.

    `model(batch)` takes (B, 3, H, W) floats in [0, 1], and `model.enhance_video(path)` a whole file.
    """
    from undive import UnDIVE

    return UnDIVE.from_pretrained(weights, device=device)
