"""Stage 2: train the enhancer on pairs (section 3.2, equations 5 to 8), with the prior's encoder frozen."""

import argparse
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

import augment
import data
import losses
from loop import Batch, Recipe, fit, parse, run
from undive import UnDIVE
from undive.analysis.analyser import Analyser
from undive.analysis.correction import restore
from undive.options import Look
from undive.weights import convert, store


@dataclass(frozen=True)
class SpatialRecipe(Recipe):
    stride: int = 1  # the loss sees every nth pixel
    augment: bool = False
    unchanged: float = 0.0  # the share of flat, dark, pale and above-water examples
    smoothness: float = 0.2  # this and the rest weigh the losses, beside reconstruction's 1
    colour: float = 0.1
    glare: float = 0.0
    unevenness: float = 0.0
    purple: float = 0.0
    blotches: float = 0.0


OURS = SpatialRecipe(
    batch=16, lr=1.5e-3, size=256, steps=4000, weight_decay=0.05, precision="bf16", save_every=500,
    stride=6, augment=True, unchanged=0.18, glare=0.22, unevenness=10.0, purple=1.0, blotches=3.0,
)  # fmt: skip
PRESETS = {"bundled": OURS, "paper": SpatialRecipe(batch=64, lr=1e-4, size=512, epochs=100, decay=False)}


class Spatial(nn.Module):
    def __init__(self, model: UnDIVE, recipe: SpatialRecipe) -> None:
        super().__init__()
        self.model, self.recipe = model.train(), recipe

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        raw, reference, correction = (
            batch["raw"],
            batch["reference"],
            Analyser(self.model, Look()).analyse(batch["thumbnail"]),
        )
        result, illumination = restore(raw, correction, self.model)
        weighed = {
            "smoothness": losses.smoothness(illumination, raw),
            "colour": losses.colour(result, reference),
            "glare": losses.glare(result, reference),
            "unevenness": losses.unevenness(correction.grid),
            "blotches": losses.blotches(result, raw),
            "purple": losses.purple(result, reference),
        }
        weighed = {name: weight * loss for name, loss in weighed.items() if (weight := getattr(self.recipe, name))}
        return {"reconstruction": losses.reconstruction(result, reference)} | weighed

    def sheet(self, batch: Batch) -> Tensor:
        """Before, after and the reference."""
        before = batch["thumbnail"][:8]
        return torch.stack([before, self.model(before), F.interpolate(batch["reference"][:8], before.shape[2:])])


def draw_pair(
    sets: list[list[data.Pair]], shares: list[float], recipe: SpatialRecipe, size: int, rng: np.random.Generator
) -> Batch:
    """`size` is the model's thumbnail's."""
    pairs = sets[rng.choice(len(sets), p=np.divide(shares, sum(shares)))]
    pair, sample = pairs[rng.integers(len(pairs))], slice(recipe.stride // 2, None, recipe.stride)
    raw, reference = (
        augment.example(pair, recipe.size, recipe.unchanged, rng)
        if recipe.augment
        else augment.squashed(pair, recipe.size)
    )
    thumbnail = F.adaptive_avg_pool2d(raw, size)
    return {"thumbnail": thumbnail, "raw": raw[:, sample, sample], "reference": reference[:, sample, sample]}


def pair_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pairs", type=Path, nargs="+", required=True, help="folders that hold raw/ and reference/")
    parser.add_argument("--shares", type=float, nargs="+", help="each folder's part of a batch; default by size")


def read_sets(args: argparse.Namespace, recipe: Recipe) -> tuple[list[list[data.Pair]], list[float]]:
    if args.shares and len(args.shares) != len(args.pairs):
        raise ValueError(f"--shares needs one number for each of the {len(args.pairs)} folders")
    sets = [data.pairs(folder, 2 * recipe.size) for folder in args.pairs]
    return sets, args.shares or [len(pairs) for pairs in sets]


def new_model(prior: Path | None, authors: bool) -> UnDIVE:
    """`prior` is prior.py's result or the authors' DDPM_100.pth. Without one, the encoder stays random."""
    model = UnDIVE(**convert.AUTHORS_CONFIG) if authors else UnDIVE()  # type: ignore[arg-type]
    if prior:
        state = load_file(prior) if prior.suffix == ".safetensors" else convert.unet(convert.read_checkpoint(prior))
        store.fill(model.prior, {k.removeprefix("encoder."): v for k, v in state.items() if k.startswith("encoder.")})
    return model


def save(model: UnDIVE, folder: Path) -> None:
    """Rounded to half precision, which halves the file and moves no score."""
    model.half().float().eval().save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    pair_arguments(parser)
    prior = parser.add_mutually_exclusive_group(required=True)
    prior.add_argument("--prior", type=Path, help="prior.safetensors, or the authors' DDPM_100.pth")
    prior.add_argument("--no-prior", action="store_true", help="leave the encoder untrained")
    args, recipe = parse(parser, PRESETS)
    (sets, shares), model = read_sets(args, recipe), new_model(args.prior, authors=args.preset == "paper")
    draw = partial(draw_pair, sets, shares, recipe, model.size)
    if fit(Spatial(model, recipe), draw, sum(map(len, sets)), recipe, args.output):
        save(model, args.output)


if __name__ == "__main__":
    run(main)
