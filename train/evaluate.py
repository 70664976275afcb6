"""Score a model: against references on pairs, and for steadiness on clips. Prints one JSON line for each."""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

import augment
import data
from flow import FLOWS, pick_flow
from loop import run
from undive import UnDIVE, metrics
from undive.tools.score import Scores, average

SIZE, CLIP_FRAMES, CLIP_SIZE = 256, 120, (320, 180)


@torch.no_grad()
def score_pairs(model: UnDIVE, pairs: list[data.Pair], names: Sequence[str] = ("psnr", "ssim")) -> Scores:
    """Both pictures are first resized to 256x256, and the result is rounded to 8 bits."""
    rows = []
    for pair in pairs:
        raw, reference = augment.squashed(pair, SIZE).split(1)
        result = (255 * model(raw)).round() / 255
        found = {name: getattr(metrics, name)(result, reference) for name in ("psnr", "ssim") if name in names}
        if "quality" in names:
            found |= {"uciqe": metrics.uciqe(result)} | metrics.uiqm_parts(result)
        rows.append({name: value.item() for name, value in found.items()})
    return average(rows)


@torch.no_grad()
def score_clip(model: UnDIVE, clip: Path, flow: Callable[[Tensor, Tensor], Tensor]) -> Scores:
    """The network alone, with each of the first 120 frames as a still. The flow is the input's."""
    stills = data.frames(clip, max(CLIP_SIZE), count=CLIP_FRAMES)
    frames = torch.stack([data.tensor(still().resize(CLIP_SIZE)) for still in stills])
    result = model(frames)
    errors = [
        metrics.warping_error(result[i : i + 1], result[i + 1 : i + 2], flow(*frames[i : i + 2].split(1)))
        for i in range(len(frames) - 1)
    ]
    return {"flicker": metrics.flicker(result).item(), "warping_error": torch.cat(errors).mean().item()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", help="default: the bundled ones")
    parser.add_argument("--pairs", type=Path, nargs="+", default=[], help="folders that hold raw/ and reference/")
    parser.add_argument("--every", type=int, default=8, help="of a paired clip, score every nth frame; default 8")
    parser.add_argument("--clips", type=Path, nargs="+", default=[], help="video files")
    parser.add_argument("--flow", choices=FLOWS, default=FLOWS[0], help="dis (OpenCV) needs no download")
    args = parser.parse_args()
    if not args.pairs and not args.clips:
        parser.error("give --pairs, --clips or both")
    model = UnDIVE.from_pretrained(args.weights)

    def show(path: Path, scores: Scores) -> None:
        print(json.dumps({"data": str(path)} | {name: round(value, 4) for name, value in scores.items()}))

    for folder in args.pairs:
        show(folder, score_pairs(model, data.pairs(folder, None, args.every), ("psnr", "ssim", "quality")))
    for clip in args.clips:
        show(clip, score_clip(model, clip, pick_flow(args.flow, model)))


if __name__ == "__main__":
    run(main)
