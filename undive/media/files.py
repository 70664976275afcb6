"""Which files are photos and videos, and what a video's result is called."""

import errno
import os
import re
from pathlib import Path

from ..errors import MediaError

PHOTOS = {
    suffix: kind
    for kind, suffixes in {
        "JPEG": ".jpg .jpeg .jpe .jfif",
        "PNG": ".png",
        "TIFF": ".tif .tiff",
        "WEBP": ".webp",
        "HEIF": ".heic .heif .hif",
        "BMP": ".bmp",
    }.items()
    for suffix in suffixes.split()
}
RAW_PHOTOS = {
    *".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw".split(),
    *".nef .nrw .orf .ori .pef .raf .raw .rw2 .rwl .sr2 .srf .srw .x3f".split(),
}
RAW_ADVICE = "raw photos are not supported: export a 16-bit TIFF or a JPEG from your raw editor, and enhance that"
CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
# Formats that are only read, and the container that holds their usual sound.
REWRAPPED = dict.fromkeys([".avi", ".mxf"], ".mov") | dict.fromkeys([".mts", ".m2ts", ".ts", ".mpg", ".gif"], ".mp4")
HOLDS = {
    "mp4": ("h264", "hevc", "av1"),
    "mov": ("h264", "hevc", "prores"),
    "matroska": ("h264", "hevc", "av1", "prores", "ffv1"),
    "webm": ("av1",),
}
HOMES = {"prores": ".mov", "ffv1": ".mkv"}


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTOS


def is_video(path: Path) -> bool:
    return path.suffix.lower() in CONTAINERS | REWRAPPED


def family(codec: str) -> str:
    return codec.removesuffix("_nvenc")


def video_suffix(source: Path, codec: str | None) -> str:
    """The source's own, if that container is written and holds the codec."""
    suffix = source.suffix if source.suffix.lower() in CONTAINERS else REWRAPPED.get(source.suffix.lower(), ".mp4")
    return suffix if not codec or family(codec) in HOLDS[CONTAINERS[suffix.lower()]] else HOMES.get(codec, ".mp4")


def require_file(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "no such file", str(path))
    if not path.is_file():  # reading a pipe or a device could wait for ever
        raise MediaError(f"{path} is {'a folder' if path.is_dir() else 'not an ordinary file'}")


def natural(path: Path) -> list[str | int]:
    """A sort key that puts frame 9 before frame 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", str(path)))]


def find_media(path: Path) -> list[Path]:
    """The file itself, or the photos and videos under a folder, in order and without hidden ones."""
    if not path.is_dir():
        require_file(path)
        return [path]

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for folder, folders, names in os.walk(path, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith((".", "$", "System Volume Info", "lost+found"))]
        found += (Path(folder, name) for name in names if not name.startswith("."))
    return sorted((file for file in found if is_photo(file) or is_video(file)), key=natural)
