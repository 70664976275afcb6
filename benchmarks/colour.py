"""Print the colour checks of the model card: python benchmarks/colour.py DATA HELD_OUT [--weights FOLDER]

DATA holds charts/, depth/, clips/, clip_pairs/ and lsui/. HELD_OUT is that folder of train/prepare.py's output.
"""

import argparse
import json
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.stats import spearmanr
from skimage.color import deltaE_ciede2000, rgb2lab

import undive

sys.path.append(str(Path(__file__).parents[1] / "train"))
import augment
import data
import evaluate
import simulator

Enhance = Callable[[np.ndarray], np.ndarray]
Figures = dict[str, float]


def read(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


def cie76(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(rgb2lab(first) - rgb2lab(second), axis=-1)


def median_at(picture: np.ndarray, mark: list[float], radius: float) -> np.ndarray:
    height, width = picture.shape[:2]
    x, y, reach = round(mark[0] * width), round(mark[1] * height), max(round(radius * width), 1)
    return np.median(picture[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1], (0, 1))


def charts(enhance: Enhance, folder: Path) -> Figures:
    """CIEDE2000 of Macbeth charts once their exposure is matched, and white boards' angle to grey in degrees."""
    marks, errors = json.loads((folder / "charts.json").read_text()), dict[str, list[float]]()
    macbeth = np.array(marks.pop("macbeth_srgb"), float)
    for name, chart in marks.items():
        result, places = enhance(read(folder / name)), chart.get("patches") or chart["white"]
        found = np.array([median_at(result, place, chart["radius"]) for place in places if place])
        if "white" in chart:
            error = np.degrees(np.arccos(found.sum(1) / (3**0.5 * np.linalg.norm(found, axis=1)))).tolist()
        else:
            truth = macbeth[[place is not None for place in places]]
            matched = (found * truth.mean() / found.mean()).clip(0, 255)
            error = [deltaE_ciede2000(rgb2lab(matched / 255), rgb2lab(truth / 255)).mean()]
        errors.setdefault(chart["set"], []).extend(error)
    return {name: float(np.mean(errors[name])) for name in ("sea", "boards", "pool")}


def simulated(enhance: Enhance, photos: list[data.Still]) -> Figures:
    """The distance in a* and b* of near surfaces from their true colour, once their exposure is matched."""
    errors = []
    for seed in range(100):
        seen, truth, nearness = (
            part.permute(1, 2, 0).numpy() for part in simulator.simulate(photos, 128, np.random.default_rng(seed))
        )
        near = nearness[..., 0] > 0.75
        if not near.any():
            continue
        found, true = enhance(seen)[near], truth[near]
        matched = (found * true.mean() / found.mean()).clip(0, 1)
        errors.append(np.linalg.norm((rgb2lab(matched) - rgb2lab(true))[:, 1:], axis=1).mean())
    return {"simulated": float(np.mean(errors))}


def robustness(enhance: Enhance, pictures: list[np.ndarray]) -> Figures:
    """CIE76 that a line of white text, a white slate on 2% and another framing cause; and clipped pixels, in %."""
    rows = []
    for picture in pictures:
        height, width = picture.shape[:2]
        plain, changes = enhance(picture), []
        text, slate = Image.fromarray(picture), Image.fromarray(picture)
        ImageDraw.Draw(text).text(
            (width / 40, height / 40), "2024-05-06 07:08:09  18.4 m", "white", font_size=height / 16
        )
        slate.paste("white", tuple(round(x) for x in (0.7 * width, 0.7 * height, 0.842 * width, 0.842 * height)))
        for stamped in map(np.array, (text, slate)):
            changes.append(
                cie76(enhance(stamped)[::2, ::2], plain[::2, ::2])[(stamped == picture).all(2)[::2, ::2]].mean()
            )
        quarter = width // 4
        left, right = enhance(picture[:, :-quarter])[::2, quarter:], enhance(picture[:, quarter:])[::2, :-quarter]
        clipped = ((plain >= 254) & (picture < 250)).any(2) | ((plain.max(2) <= 2) & (picture.max(2) > 10))
        rows.append([*changes, cie76(left, right).mean(), 100 * clipped.mean()])
    return dict(zip(("text", "slate", "crops"), np.mean(rows, 0), strict=False)) | {"clipped": np.max(rows, 0)[3]}


def rust(enhance: Enhance, frames: list[np.ndarray]) -> Figures:
    """The worst frame's share, in %, of pixels with red over green by 35 levels where the input's red is not over."""
    shares = []
    for frame in frames:
        result = enhance(frame).astype(int)
        shares.append(100 * ((result[..., 0] - result[..., 1] > 35) & (frame[..., 0] <= frame[..., 1])).mean())
    return {"dolphin": max(shares)}


def depth(model: undive.UnDIVE, folder: Path, pairs: list[data.Pair]) -> Figures:
    """Spearman's correlation of distance with measured depth, and of nearness with held-out labels."""
    measured, labelled = [], []
    for path in sorted(folder.glob("*.jpg")):
        millimetres = np.asarray(Image.open(path.with_name(f"{path.stem}_mm.png")))
        picture = Image.open(path).resize(millimetres.shape[::-1])
        nearness, known = model.estimate_nearness(data.tensor(picture)[None])[0, 0].numpy(), millimetres > 0
        measured.append(spearmanr(-nearness[known][::7], millimetres[known][::7])[0])
    for pair in (pair for pair in pairs if pair.nearness):
        found = model.estimate_nearness(data.tensor(pair.raw().resize((140, 140)))[None])[0, 0, 3::7, 3::7]
        labelled.append(spearmanr(found.flatten(), np.asarray(pair.nearness())[..., 0].flatten())[0])  # type: ignore[misc]
    return {"depth": float(np.mean(measured)), "nearness": float(np.nanmean(labelled))}


def agreement(enhance: Enhance, pairs: list[data.Pair]) -> Figures:
    """With held-out labels: PSNR, how much brighter we are in levels, and our contrast over theirs."""
    rows = []
    for pair in pairs:
        raw, reference = augment.squashed(pair, 128).permute(0, 2, 3, 1).numpy()
        result = enhance(raw)
        ours, theirs = result.mean(2), reference.mean(2)
        rows.append(
            [
                -10 * np.log10(np.mean((result - reference) ** 2)),
                255 * (ours - theirs).mean(),
                ours.std() / theirs.std(),
            ]
        )
    return dict(zip(("labels", "brighter", "contrast"), np.mean(rows, 0), strict=True))


def in_air(enhance: Enhance, photos: list[data.Still]) -> Figures:
    """The mean change, in levels."""
    pictures = (np.array(photo()) for photo in photos)
    return {"air": float(np.mean([np.abs(enhance(picture) - picture.astype(int)).mean() for picture in pictures]))}


@cache
def dolphin_frames(folder: Path) -> list[np.ndarray]:
    return [np.array(still()) for still in data.frames(folder / "clips/dolphin_1080p.mp4", 256)]


def checks(model: undive.UnDIVE, folder: Path, held_out: Path) -> dict[str, Callable[[], Figures]]:
    enhance: Enhance = partial(undive.enhance, model=model)
    air, pairs = data.stills([held_out / "air"], 256), data.pairs(held_out / "pairs", None)
    scored = {name: data.pairs(folder / name, None, 8) for name in ("lsui/val", "clip_pairs")}
    return {
        "charts": lambda: charts(enhance, folder / "charts"),
        "simulated": lambda: simulated(enhance, air),
        "dolphin": lambda: rust(enhance, dolphin_frames(folder)),
        "robustness": lambda: robustness(enhance, [np.array(pair.raw()) for pair in scored["lsui/val"]]),
        "depth": lambda: depth(model, folder / "depth", pairs),
        "labels": lambda: agreement(enhance, pairs),
        "psnr": lambda: {name: evaluate.score_pairs(model, each, ["psnr"])["psnr"] for name, each in scored.items()},
        "air": lambda: in_air(enhance, air),
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--weights", nargs="+", default=[None])
    parser.add_argument("--only", nargs="+", help="charts, simulated, dolphin, robustness, depth, labels, psnr, air")
    args = parser.parse_args()
    for weights in args.weights:
        available = checks(undive.UnDIVE.from_pretrained(weights, device="cpu"), args.data, args.held_out)
        found = (figure for name in args.only or available for figure in available[name]().items())
        print(weights or "bundled", *(f"{name} {value:.3f}" for name, value in found), sep="  ", flush=True)


if __name__ == "__main__":
    main()
