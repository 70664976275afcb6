"""Restore the colour of underwater video and photos. Names load on first use, so that importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import metrics
    from .batch import enhance_folder
    from .errors import BatchError, DamagedInputError, MediaError
    from .lut import write_lut
    from .model import UnDIVE
    from .pipeline import enhance_video
    from .sample import write_sample
    from .scores import score
    from .stills import enhance, enhance_image
    from .stream import Stream

__version__ = "0.1.0"
_HOMES = {
    "BatchError": "errors",
    "DamagedInputError": "errors",
    "MediaError": "errors",
    "Stream": "stream",
    "UnDIVE": "model",
    "enhance": "stills",
    "enhance_folder": "batch",
    "enhance_image": "stills",
    "enhance_video": "pipeline",
    "score": "scores",
    "write_lut": "lut",
    "write_sample": "sample",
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
