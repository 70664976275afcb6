"""Which files are photos and videos, and what a video's result is called."""

import errno
import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import count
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
        "AVIF": ".avif",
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
CONTAINERS |= dict.fromkeys([".360", ".insv", ".osv"], "mp4")  # the 360-degree cameras' apps go by these names
# Formats that are only read, and the container that holds their usual sound.
REWRAPPED = {
    suffix: container
    for container, suffixes in {
        ".mov": ".avi .divx .dv .mxf .qt .y4m",
        ".mp4": ".mts .m2ts .m2t .ts .tod .mpg .mpeg .mpe .m2v .mod .vob .vro .3gp .3g2 .f4v .flv .wmv .asf .ogv .gif"
        " .rm .rmvb .nut .h264 .264 .h265 .265 .hevc",
    }.items()
    for suffix in suffixes.split()
}
HOLDS = {
    "mp4": ("h264", "hevc", "av1"),
    "mov": ("h264", "hevc", "prores"),
    "matroska": ("h264", "hevc", "av1", "prores", "ffv1"),
    "webm": ("av1",),
}
HOMES = {"prores": ".mov", "ffv1": ".mkv"}
# What cameras and editors put beside a recording: proxies, thumbnails, indexes, telemetry and edits.
SIDECARS = {*".lrv .lrf .thm .scr .xmp .xml .aae .srt .bdm .bdmv .bim .bup .clpi .cpi .ifo .moi .mpl .mpls".split()}
# What systems hide without a leading dot.
HIDDEN = {"$recycle.bin", "system volume information", "lost+found", "thumbs.db", "desktop.ini", "@eadir"}


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in HIDDEN


def is_sidecar(path: Path) -> bool:
    return path.suffix.lower() in SIDECARS


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTOS


def is_video(path: Path) -> bool:
    return path.suffix.lower() in CONTAINERS | REWRAPPED


def family(codec: str) -> str:
    return codec.removesuffix("_nvenc")


def video_suffix(source: Path, codec: str | None) -> str:
    """The source's own, if that container is written and holds the codec."""
    suffix = source.suffix if source.suffix.lower() in CONTAINERS else REWRAPPED.get(source.suffix.lower(), ".mp4")
    if codec and family(codec) not in HOLDS[CONTAINERS[suffix.lower()]]:
        return HOMES.get(codec, ".mp4")
    return suffix


def require_file(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "no such file", str(path))
    if not path.is_file():  # reading a pipe or a device could wait for ever
        raise MediaError(f"{path} is {'a folder' if path.is_dir() else 'not an ordinary file'}")


def refuse_raw(path: Path) -> None:
    if path.suffix.lower() in RAW_PHOTOS:
        raise MediaError(f"cannot read {path}: {RAW_ADVICE}")


def free_names(path: Path) -> Iterator[Path]:
    """`a_2.jpg`, `a_3.jpg` and so on for `a.jpg`, less those that are taken."""
    for number in count(2):
        name = path.with_stem(f"{path.stem}_{number}")
        if not os.path.lexists(name):
            yield name


def natural(path: Path) -> list[str | int]:
    """A sort key that puts frame 9 before frame 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", str(path)))]


def walk(top: Path) -> tuple[list[Path], dict[Path, OSError]]:
    """The files under a folder, in order and without hidden ones, and the folders that could not be read.

    Links are followed, unless they lead to a folder that is walked anyway or to one that holds `top`.
    """
    files, unreadable = list[Path](), dict[Path, OSError]()
    pending, seen = deque([top]), set(Path(os.path.realpath(top)).parents)
    while pending:
        folder = pending.popleft()
        real = Path(os.path.realpath(folder))
        if real in seen:
            continue
        seen.add(real)
        try:
            paths = sorted(path for path in folder.iterdir() if not is_hidden(path))
        except OSError as error:
            unreadable[folder] = error
            continue
        for path in paths:
            if not os.path.isdir(path):
                files.append(path)
            elif path.is_symlink():  # last, so that a folder goes by its own name and not by a link's
                pending.append(path)
            else:
                pending.appendleft(path)
    return sorted(files, key=natural), unreadable


def find_media(path: Path) -> list[Path]:
    """The file itself, or the photos and videos under a folder, by their extensions."""
    if not path.is_dir():
        require_file(path)
        return [path]
    files, unreadable = walk(path)
    for error in unreadable.values():
        raise error
    return [file for file in files if is_photo(file) or is_video(file)]
