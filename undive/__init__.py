"""Restore the colour of underwater video and photos. Names load on first use, so that importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import metrics
    from .errors import BatchError, DamagedInputError, MediaError
    from .model import UnDIVE
    from .pipelines.folder import enhance_folder
    from .pipelines.image import enhance, enhance_image
    from .pipelines.stream import Stream
    from .pipelines.video import enhance_video
    from .tools.export import write_onnx
    from .tools.lut import write_lut
    from .tools.sample import write_sample
    from .tools.score import score

__version__ = "0.2.0"
_HOMES = {
    "BatchError": "errors",
    "DamagedInputError": "errors",
    "MediaError": "errors",
    "Stream": "pipelines.stream",
    "UnDIVE": "model",
    "enhance": "pipelines.image",
    "enhance_folder": "pipelines.folder",
    "enhance_image": "pipelines.image",
    "enhance_video": "pipelines.video",
    "score": "tools.score",
    "write_lut": "tools.lut",
    "write_onnx": "tools.export",
    "write_sample": "tools.sample",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name == "metrics":
        return import_module(".metrics", __name__)
    raise AttributeError(f"module 'undive' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, "metrics", "__version__"]
