"""Stage 3: go on training with the temporal loss on clips (section 3.3, equations 9 to 11) beside the spatial one."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import data
import losses
import spatial
from examples import Examples
from flow import FLOWS, pick_flow
from loop import Batch, fit, parse, run
from recipes import TEMPORAL, TemporalRecipe
from undive import UnDIVE
from undive.analysis.correction import restore
from undive.analysis.scene import find_scene, unobscured
from undive.tensors import area_means

PRESETS = {"bundled": TEMPORAL, "paper": TemporalRecipe(batch=24, lr=1e-4, size=512, epochs=100, decay=False)}


class Temporal(spatial.Spatial):
    recipe: TemporalRecipe

    def __init__(self, model: UnDIVE, recipe: TemporalRecipe, flow: Callable[..., Tensor]) -> None:
        super().__init__(model, recipe)
        self.flow = flow

    def enhance(self, frames: Tensor) -> Tensor:
        thumbnails = unobscured(self.model, area_means(frames, self.model.config.size))
        correction = find_scene(self.model, thumbnails).correction()
        return restore(area_means(frames, frames.shape[2] // self.recipe.stride), correction, self.model)[0]

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        first, second = batch["frames"][: math.ceil(self.recipe.clip_share * len(batch["frames"]))].unbind(1)
        loss = losses.temporal(self.enhance, first / 255, second / 255, self.flow)
        return super().forward(batch) | {"temporal": self.recipe.temporal * loss}


def draw_frames(draw: Callable[..., Batch], clips: list[list[data.Pair]], size: int, rng: np.random.Generator) -> Batch:
    """What `draw` gives, and two consecutive frames of a clip."""
    clip = clips[rng.integers(len(clips))]
    pair = clip[rng.integers(len(clip))]
    frames = [np.asarray(still().resize((size, size))) for still in (pair.raw, pair.reference)]
    return draw(rng) | {"frames": torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)}


def clip_arguments(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("--clips", type=Path, nargs="+", required=required, help="clips, or folders of clips or frames")
    parser.add_argument("--flow", choices=FLOWS, default=FLOWS[0], help="dis (OpenCV) needs no download")
    parser.add_argument("--weights", required=required, help="the model to start from")


def train(model: UnDIVE, examples: Examples, recipe: TemporalRecipe, args: argparse.Namespace) -> bool:
    """Returns whether this process should write the result. With no clips, only the spatial loss is used."""
    if not args.clips:
        return fit(spatial.Spatial(model, recipe), examples, sum(map(len, examples.sets)), recipe, args.output)
    clips, objective = data.neighbours(args.clips, recipe.size), Temporal(model, recipe, pick_flow(args.flow, model))
    return fit(objective, partial(draw_frames, examples, clips, recipe.size), sum(map(len, clips)), recipe, args.output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    spatial.pair_arguments(parser)
    clip_arguments(parser, required=True)
    args, recipe = parse(parser, PRESETS)
    model = spatial.resumed_model(args.output) or UnDIVE.from_pretrained(args.weights, device="cpu")
    if train(model, spatial.read_examples(args, recipe, model), recipe, args):
        spatial.save(model, args.output)


if __name__ == "__main__":
    run(main)
