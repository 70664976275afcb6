"""The depth and flow networks' official files, fetched on first use."""

import hashlib
import http.client
import os
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path
from shutil import copyfileobj
from typing import NamedTuple

import torch
from tqdm import tqdm

from ..media.staging import staging
from . import convert
from .convert import State, read_checkpoint


class Release(NamedTuple):
    name: str
    url: str
    variable: str  # of the environment, in which a user may name their own copy
    convert: Callable[[State], State]
    blob: str = ""  # git's SHA-1 of the file, where one is published
    notice: str = ""


SLOWTV = Release(
    "kbr.ckpt",
    "https://www.dropbox.com/s/o8j4wyhnhgvh4o7/kbr.ckpt?dl=1",
    "UNDIVE_SLOWTV",
    convert.slowtv,
    notice="SlowTV is licensed under GPL-3.0 with the Commons Clause: non-commercial use only. "
    "See https://github.com/jspenmar/slowtv_monodepth.",
)
FASTFLOWNET = Release(
    "fastflownet_ft_mix.pth",
    "https://raw.githubusercontent.com/ltkong218/FastFlowNet/484108870e4ced569d42ecc33faa32c5a46e5ac8"
    "/checkpoints/fastflownet_ft_mix.pth",
    "UNDIVE_FASTFLOWNET",
    convert.fastflownet,
    blob="08579a92d8dae0c9b481c022c50ee1661ec77370",
)


def download(release: Release, target: Path) -> None:
    """Raises, and leaves nothing, unless the whole of a real checkpoint arrives."""
    if release.notice:
        print(release.notice, file=sys.stderr)
    with staging(target, overwrite=True) as part:
        with urllib.request.urlopen(release.url, timeout=30) as response, part.open("wb") as file:
            with tqdm.wrapattr(response, "read", response.length, desc=release.name, disable=None) as counted:
                copyfileobj(counted, file)
            if response.length:
                raise ValueError("the download was cut short")
        if release.blob:
            data = part.read_bytes()
            if hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest() != release.blob:
                raise ValueError("what arrived has the wrong hash")
        try:
            read_checkpoint(part)
        except ValueError:
            raise ValueError("what arrived is not a checkpoint that loads safely") from None


def fetch(release: Release, path: str | os.PathLike[str] | None = None) -> State:
    """Converted weights: from `path`, else the file that the environment names, else torch's cache or the network."""
    path = path or os.environ.get(release.variable)
    if not path:
        path = Path(torch.hub.get_dir(), "checkpoints", release.name)
        try:
            if not path.exists():
                download(release, path)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ConnectionError(
                f"could not fetch {release.name} ({error}). Download {release.url} and save it as {path}, "
                f"or name your copy in {release.variable}"
            ) from error
    return release.convert(read_checkpoint(Path(path)))
