"""Stage 2: train the enhancer on pairs (section 3.2, equations 5 to 8), with the prior's encoder frozen."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

import data
import guards
import losses
from examples import SIMULATED, UNCHANGED, Examples
from loop import Batch, begun, fit, parse, run
from recipes import SPATIAL, SpatialRecipe
from undive import UnDIVE
from undive.analysis.correction import restore
from undive.analysis.letterbox import window
from undive.analysis.rust import with_red_limit
from undive.analysis.scene import find_scene, unobscured
from undive.nets.mask import fill
from undive.nets.nearness import coarse
from undive.nets.prior import AUTHORS_WIDTHS, NARROW_WIDTHS
from undive.weights import convert, store

PRESETS = {"bundled": SPATIAL, "paper": SpatialRecipe(batch=64, lr=1e-4, size=512, epochs=100, decay=False)}
REFRAMED = 0.25  # of a batch is analysed a second time, for the framing loss


class Spatial(nn.Module):
    def __init__(self, model: UnDIVE, recipe: SpatialRecipe) -> None:
        super().__init__()
        self.model, self.recipe, self.config = model.train(), recipe, asdict(model.config)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        model, raw, reference = self.model, batch["raw"], batch["reference"]
        overlays = model.mask(batch["thumbnail"]) if model.mask else None
        scene = find_scene(model, batch["thumbnail"] if overlays is None else fill(batch["thumbnail"], overlays))
        if model.brown is not None and model.brown.requires_grad:  # otherwise the losses must see the red
            scene = with_red_limit(scene, coarse(batch["clean"]), model)
        correction = scene.correction()
        result, illumination = restore(raw, correction, model)

        # A simulated pair's reference has no water in it, so only its near surfaces are held to it.
        simulated = (batch["kind"] == SIMULATED).view(-1, 1, 1, 1)
        labelled = torch.where(simulated, reference, result)
        known = batch["has_nearness"].view(-1, 1, 1, 1)
        open_water = guards.open_water(raw, batch["nearness"]) * batch["wet"]
        terms = {
            "smoothness": lambda: losses.smoothness(illumination, raw),
            "colour": lambda: losses.colour(labelled, reference),
            "tone": lambda: guards.tone(labelled, reference),
            "truth": lambda: guards.truth(
                result, reference, simulated * (batch["nearness"] ** 3 + 0.1 * (1 - batch["wet"]))
            ),
            "nearness": lambda: (known * (scene.nearness - batch["cells"]).square()).mean(),
            "framing": lambda: self.framing(batch, result),
            "halo": lambda: guards.halo(scene, model, open_water.mean((1, 2, 3))),
            "water": lambda: guards.grey_water(result, raw, open_water),
            "blotches": lambda: guards.blotches(result, raw, (batch["kind"] != UNCHANGED).view(-1, 1, 1, 1)),
            "purple": lambda: guards.purple(result, reference),
            "glare": lambda: guards.glare(labelled, reference),
            "unevenness": lambda: guards.unevenness(correction.grid),
        }
        if overlays is not None:
            terms["mask"] = lambda: F.binary_cross_entropy_with_logits(overlays, batch["overlay"])
        weighed = {name: weight * term() for name, term in terms.items() if (weight := getattr(self.recipe, name))}
        return {"reconstruction": losses.reconstruction(labelled, reference)} | weighed

    def framing(self, batch: Batch, result: Tensor) -> Tensor:
        """The same pixels should get the same colours from a tighter framing, and without their overlay."""
        count = max(round(REFRAMED * len(result)), 1)
        half = (0.6 + 0.6 * torch.rand(count, 2, device=result.device)).clamp(max=1)
        centre = (1 - half) * torch.randn_like(half).sign()
        scene = find_scene(self.model, unobscured(self.model, window(batch["clean"][:count], centre, half)))
        raw, wide = (window(pictures[:count], centre, half, "nearest") for pictures in (batch["raw"], result))
        return F.l1_loss(restore(raw, scene.correction(), self.model)[0], wide)

    def sheet(self, batch: Batch) -> Tensor:
        """Before, after and the reference."""
        before = batch["thumbnail"][:8]
        return torch.stack([before, self.model(before), F.interpolate(batch["reference"][:8], before.shape[2:])])


def pair_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pairs", type=Path, nargs="+", required=True, help="folders that hold raw/ and reference/")
    parser.add_argument("--shares", type=float, nargs="+", help="each folder's part of a batch; default by size")
    parser.add_argument("--air", type=Path, nargs="+", help="photos taken in air, for the simulator")


def read_examples(args: argparse.Namespace, recipe: SpatialRecipe, model: UnDIVE) -> Examples:
    if args.shares and len(args.shares) != len(args.pairs):
        raise ValueError(f"--shares needs one number for each of the {len(args.pairs)} folders")
    sets = [data.pairs(folder, 2 * recipe.size) for folder in args.pairs]
    air = data.stills(args.air, 2 * recipe.size) if args.air else []
    if recipe.simulated and not air:
        print("without --air, no pairs are simulated", file=sys.stderr)
    return Examples(sets, args.shares or [len(pairs) for pairs in sets], air, recipe, model.config.size)


def resumed_model(output: Path) -> UnDIVE | None:
    """The model that a begun run was training, whatever the bundled one has since become."""
    state = begun(output)
    if state is None:
        return None
    if state["format"] == 1:  # it has no config, but there were only two
        ours = "model.head.out.bias" in state["model"]
        state["config"] = convert.PLAIN_CONFIG if ours else convert.AUTHORS_CONFIG
    model = UnDIVE(**state["config"])
    store.fill(model, {key.removeprefix("model."): value for key, value in state["model"].items()})
    return model


def new_model(prior: Path | None, authors: bool) -> UnDIVE:
    """`prior` is prior.py's result or the authors' DDPM_100.pth. Without one, the encoder stays random."""
    config = convert.AUTHORS_CONFIG if authors else {}
    if not prior:
        return UnDIVE(**config)
    state = load_file(prior) if prior.suffix == ".safetensors" else convert.unet(convert.read_checkpoint(prior))
    encoder = {key.removeprefix("encoder."): value for key, value in state.items() if key.startswith("encoder.")}
    narrow = len(encoder.get("stem.bias", ())) == NARROW_WIDTHS[0]
    model = UnDIVE(**config | {"prior_widths": NARROW_WIDTHS if narrow else AUTHORS_WIDTHS})
    store.fill(model.prior, encoder)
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
    model = resumed_model(args.output) or new_model(args.prior, authors=args.preset == "paper")
    examples = read_examples(args, recipe, model)
    if fit(Spatial(model, recipe), examples, sum(map(len, examples.sets)), recipe, args.output):
        save(model, args.output)


if __name__ == "__main__":
    run(main)
