"""Teach the bundled model your own look or your own water, from a few dozen pairs of pictures."""

import argparse
from dataclasses import replace

import numpy as np

import data
import spatial
import temporal
from evaluate import score_pairs
from loop import parse, run
from undive import UnDIVE

PRESETS = {
    "quick": replace(
        temporal.OURS,
        batch=8,
        lr=5e-4,
        steps=300,
        precision="no",
        unchanged=0.0,
        glare=0.0,
        purple=0.0,
        blotches=0.0,
        save_every=100,
    )
}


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
    sets, shares = spatial.read_sets(args, recipe)
    kept, held = zip(*(hold_out(pairs, args.hold_out, recipe.seed) for pairs in sets), strict=True)
    scored = [pair for pairs in held for pair in pairs[:: len(pairs) // 200 + 1]]
    model = UnDIVE.from_pretrained(args.weights, device="cpu")
    before = score_pairs(model, scored)
    if temporal.train(model, list(kept), shares, recipe, args):
        spatial.save(model, args.output)
        for when, scores in ("before", before), ("after", score_pairs(model, scored)):
            print(f"{when}: {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.3f} on {len(scored)} held-out pairs")
        print(f"use it with: undive enhance INPUT --weights {args.output}")


if __name__ == "__main__":
    run(main)
