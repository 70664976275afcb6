"""Making and inspecting media, without the code under test wherever that is possible."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from imageio_ffmpeg import get_ffmpeg_exe
from PIL import Image

from undive.tools import sample

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
TONE = "-f lavfi -i sine=440:d=1"


@cache
def reef(time=0.0, size=(160, 96)):
    return np.asarray(Image.fromarray(sample.underwater(time)).resize(size))


def tensor(array):
    return torch.tensor(np.array(array)).movedim(-1, -3).reshape(-1, 3, *np.shape(array)[-3:-1]) / 255


def ffmpeg(*arguments, data=None):
    """Strings are split into words; paths are not."""
    words = [word for part in arguments for word in ([f"file:{part}"] if isinstance(part, Path) else part.split())]
    done = subprocess.run([get_ffmpeg_exe(), "-y", "-v", "error", *words], input=data or b"", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def make_clip(path, *arguments, frames=None, rate=20):
    frames = np.stack([np.roll(reef(), index, 1) for index in range(20)] if frames is None else frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    source = f"-f rawvideo -pix_fmt rgb24 -s {frames.shape[2]}x{frames.shape[1]} -r {rate} -i -"
    ffmpeg(source, *(arguments or [TONE, "-pix_fmt yuv420p"]), path, data=frames.tobytes())
    return path


def read(path, layout="rgb24"):
    with av.open(f"file:{path}") as container:
        return np.stack([frame.to_ndarray(format=layout) for frame in container.decode(video=0)])


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float))


def psnr(a, b):
    return 10 * np.log10(255**2 / max((difference(a, b) ** 2).mean(), 1e-9))


def python(*arguments, **options):
    options = {"env": ENVIRONMENT, "capture_output": True, "text": True} | options
    done = subprocess.run([sys.executable, *map(str, arguments)], **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
