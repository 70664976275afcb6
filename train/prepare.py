"""Lay out the bundled weights' data for the trainers, with a tenth of the pairs and of the photos held out."""

import argparse
import shutil
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from loop import run

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def side(name: str) -> str:
    """Crops of one picture stay together, and frames of clips are all for training."""
    held = zlib.crc32(name.removesuffix("_crop").encode()) % 10 == 0 and not name.startswith("clip_")
    return "held_out" if held else "train"


def recoloured(reference: Path, colours: Path, share: float) -> Image.Image:
    """The reference's brightness, with its broad colour moved toward the other picture's."""
    full, small = Image.open(reference).convert("RGB"), Image.open(colours).convert("RGB")
    change = np.asarray(small.resize(full.size), "f") - np.asarray(full.resize(small.size).resize(full.size), "f")
    change -= (change @ LUMA)[..., None]
    return Image.fromarray((np.asarray(full) + share * change).round().clip(0, 255).astype(np.uint8))


def weighted_by_height(nearness: Path) -> Image.Image:
    """The labels are noisy, and make too little of the floor's running away from the camera."""
    label = np.asarray(Image.open(nearness).convert("L"), "f")
    weighted = label * np.linspace(0.4, 1, len(label))[:, None]
    return Image.fromarray((weighted * label.max() / (weighted.max() + 1e-6)).round().astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds blend/, lsui/train/, fgdpa/, nearness/ and air/")
    parser.add_argument("output", type=Path)
    parser.add_argument("--recolour", type=float, default=0.4, help="how far colour moves from blend's to FGDPA's")
    args = parser.parse_args()

    def home(name: str, *folders: str) -> Path:
        folder = args.output.joinpath(side(name), *folders)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    for photo in (args.data / "air").iterdir():
        shutil.copyfile(photo, home(photo.stem, "air") / photo.name)
    for raw in (args.data / "blend/raw").iterdir():
        if "dolphin" in raw.name:  # its references are red
            continue
        name, reference = raw.stem, args.data / "blend/reference" / raw.name
        shutil.copyfile(raw, home(name, "pairs", "raw") / raw.name)
        weighted_by_height(args.data / f"nearness/blend/{name}.png").save(
            home(name, "pairs", "nearness") / f"{name}.png"
        )
        share = args.recolour if side(name) == "train" else 0
        picture = recoloured(reference, args.data / "fgdpa" / raw.name, share)
        picture.save(home(name, "pairs", "reference") / f"{name}.png", compress_level=1)
    for role in "raw", "reference":
        shutil.copytree(args.data / "lsui/train" / role, args.output / "train/lsui" / role, dirs_exist_ok=True)
    (maps := args.output / "train/lsui/nearness").mkdir(exist_ok=True)
    for nearness in (args.data / "nearness/lsui").iterdir():
        weighted_by_height(nearness).save(maps / nearness.name)


if __name__ == "__main__":
    run(main)
