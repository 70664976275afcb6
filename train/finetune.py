"""Teach the bundled model your own look or your own water, from a few dozen pairs of pictures."""

import argparse
from dataclasses import replace

import numpy as np

import data
import spatial
import temporal
from evaluate import score_pairs
from loop import parse, run
from recipes import TEMPORAL
from undive import UnDIVE

# The references alone say what the colours should be. What keeps the model steady and robust stays on.
QUICK = replace(
    TEMPORAL, batch=8, lr=7e-4, steps=500, save_every=100,
    simulated=0.0, shallows=0.0, unchanged=0.0, log_curves=0.0, over_under=0.0,
    truth=0.0, mask=0.0, nearness=0.0, water=0.0, blotches=0.0, purple=0.0, framing=0.2,
)  # fmt: skip
PRESETS = {"quick": QUICK}


def freeze_perception(model: UnDIVE) -> None:
    """A few dozen pairs have no labels for overlays or nearness, so what finds those is left as it is."""
    if model.mask and model.nearness:
        for part in model.mask, model.nearness, model.grid.splat, model.grid.reduce, model.grid.merge:
            part.requires_grad_(False)
    if model.brown is not None:
        model.brown.requires_grad_(True)


def hold_out(pairs: list[data.Pair], share: float, seed: int) -> tuple[list[data.Pair], list[data.Pair]]:
    """Those to train on and those to score. A clip stays on one side; a single clip gives up its end."""
    names = sorted({pair.name for pair in pairs})
    if len(pairs) < 2 or not 0 < share < 1:
        raise ValueError("fine-tuning needs at least two pairs, and a --hold-out between 0 and 1")
    if len(names) == 1:
        kept = min(max(round(len(pairs) * (1 - share)), 1), len(pairs) - 1)
        return pairs[:kept], pairs[kept:]
    count = min(max(round(share * len(names)), 1), len(names) - 1)
    held = set(np.random.default_rng(seed).permutation(names)[:count])
    return [pair for pair in pairs if pair.name not in held], [pair for pair in pairs if pair.name in held]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    spatial.pair_arguments(parser)
    temporal.clip_arguments(parser, required=False)
    parser.add_argument("--hold-out", type=float, default=0.2, help="the share of pairs kept for scoring; default 0.2")
    args, recipe = parse(parser, PRESETS)
    model = spatial.resumed_model(args.output) or UnDIVE.from_pretrained(args.weights, device="cpu")
    freeze_perception(model)
    examples = spatial.read_examples(args, recipe, model)
    kept, held = zip(*(hold_out(pairs, args.hold_out, recipe.seed) for pairs in examples.sets), strict=True)
    scored = [pair for pairs in held for pair in pairs[:: len(pairs) // 200 + 1]]
    before = score_pairs(UnDIVE.from_pretrained(args.weights, device="cpu"), scored)
    if temporal.train(model, replace(examples, sets=list(kept)), recipe, args):
        spatial.save(model, args.output)
        for when, scores in ("before", before), ("after", score_pairs(model, scored)):
            print(f"{when}: {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.3f} on {len(scored)} held-out pairs")
        print(f"use it with: undive enhance INPUT --weights {args.output}")


if __name__ == "__main__":
    run(main)
