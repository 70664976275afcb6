"""Print the mean flicker of some clips, before and after: python benchmarks/flicker.py CLIP..."""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch

import undive
from undive.media.encoder import write_clip
from undive.options import Options


def read(path: Path) -> np.ndarray:
    with av.open(path) as container:
        frames = islice(container.decode(video=0), 120)
        return np.stack([f.to_ndarray(width=320, height=180, format="rgb24", interpolation="BICUBIC") for f in frames])


def measure(frames: np.ndarray) -> list[float]:
    """The input's flicker, a file's and a stream's."""
    with tempfile.TemporaryDirectory() as folder:
        write_clip(path := Path(folder, "clip.mkv"), frames, 30, Options(codec="ffv1"))
        clips = frames, read(undive.enhance_video(path, quiet=True)), np.stack(list(map(undive.Stream(), frames)))
    return [undive.metrics.flicker(torch.from_numpy(clip).permute(0, 3, 1, 2) / 255).item() for clip in clips]


def main() -> None:
    rng, clips = np.random.default_rng(0), [read(Path(name)) for name in sys.argv[1:]]
    print("| | Input | `enhance_video` | `Stream` |\n|---|---|---|---|")
    for name, jitter in ("As recorded", 0), ("Each frame's gain jittered by up to 5%", 0.05):
        shaken = (clip * rng.uniform(1 - jitter, 1 + jitter, (len(clip), 1, 1, 1)) for clip in clips)
        means = np.mean([measure(clip.round().clip(0, 255).astype(np.uint8)) for clip in shaken], 0)
        print(f"| {name} |", *(f"{value:.2f} |" for value in means))


if __name__ == "__main__":
    main()
